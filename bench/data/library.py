"""The datasets that can be asked for by name."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from veilbench.bench.data import mooc
from veilbench.bench.data.dataset import Dataset
from veilbench.bench.data.sources import Download, data_folder
from veilbench.bench.errors import InputError, unknown


@dataclass(frozen=True)
class Entry:
    name: str
    about: str
    origin: str
    terms: str
    # Takes the source file's path, or nothing when the dataset is built in.
    read: Callable[..., Dataset]
    source: Download | None = None

    @property
    def state(self) -> str:
        if self.source is None:
            return "built in, simulated"
        return "present" if self.source.locate() else "missing"

    def load(self) -> Dataset:
        if self.source is None:
            return self.read()
        if (path := self.source.locate()) is None:
            raise InputError(
                f"The data for {self.name} is missing. Run `bench data fetch {self.name}`, or put "
                f"the file at {data_folder() / self.source.path}, or use --dataset mooc-sim."
            )
        return self.read(path)


def _real_course(name: str, least_videos: int) -> Entry:
    return Entry(
        name,
        about=f"Nine viewing features and a quiz result; students with {least_videos}+ videos.",
        origin=(
            "Coursera's 'Networks: Friends, Money, and Bytes'; matches the counts in Yang et al. "
            "A Purdue ECE 20875 handout, copied on GitHub at lritchis/20875proj."
        ),
        terms=(
            "No licence is stated, so Veilbench does not ship it. The rows describe real "
            "learners: check that your use is allowed, and do not try to find out who they are."
        ),
        read=partial(mooc.read_mooc, name=name, least_videos=least_videos),
        source=mooc.TABLE,
    )


DATASETS = {
    entry.name: entry
    for entry in (
        _real_course("mooc", 45),
        _real_course("mooc-all", 2),
        Entry(
            "mooc-sim",
            about="The same nine features, derived from the clicks of made-up students.",
            origin="Veilbench's seeded simulator.",
            terms="MIT, like the code.",
            read=mooc.simulated_mooc,
        ),
    )
}


def find_dataset(name: str) -> Entry:
    if name not in DATASETS:
        raise unknown("dataset", name, DATASETS)
    return DATASETS[name]
