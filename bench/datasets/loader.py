"""What a named dataset is: settings, its terms, and a way to load its rows."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

from veilbench.bench.data.dataset import Dataset
from veilbench.bench.data.sources import Download, data_folder, locate
from veilbench.bench.errors import InputError
from veilbench.bench.plugins import Plugin
from veilbench.bench.progress import Stages, quietly


@dataclass(frozen=True)
class Tools:
    """For loaders that run a model."""

    device: str = "cpu"
    stages: Stages = quietly


class Loader(Plugin):
    """Subclasses set `name`, `origin` and `terms`, and write `build`."""

    origin: ClassVar[str] = ""
    terms: ClassVar[str] = ""
    download: ClassVar[Download | None] = None

    @property
    def kind(self) -> str:
        """Of its inputs: table, text or events."""
        return "table"

    @classmethod
    def state(cls) -> str:
        return "built in"

    def build(self, tools: Tools) -> Dataset:
        raise NotImplementedError(f"{type(self).__name__} must define build(tools).")

    def load(self, tools: Tools | None = None) -> Dataset:
        # A path says nothing about the rows, and the hash says it all.
        changed = self.model_dump(mode="json", exclude_defaults=True, exclude={"source"})
        return replace(self.build(tools or Tools()), name=self.name, settings=changed)


class Simulated(Loader):
    origin = "Veilbench's seeded simulator."
    terms = "MIT, like the code."

    @classmethod
    def state(cls) -> str:
        return "built in, simulated"


class FromFiles(Loader):
    """Subclasses give `patterns`, and write `read`."""

    # Where its file or folder may be, under the data folder or the cache. The first match is used.
    patterns: ClassVar[tuple[str, ...]]

    source: str = ""
    """Read this file or folder, and not the one under VEILBENCH_DATA."""

    @classmethod
    def locate(cls) -> Path | None:
        return locate(cls.patterns)

    @classmethod
    def state(cls) -> str:
        path = cls.locate()
        return f"present at {path}" if path else f"missing. {cls.how_to_get()}"

    @classmethod
    def how_to_get(cls) -> str:
        fetch = f"Run `bench data fetch {cls.name}`, or put" if cls.download else "Put"
        return f"{fetch} it at {data_folder() / cls.patterns[0]}, or add --set source=PATH."

    def read(self, path: Path, tools: Tools) -> Dataset:
        raise NotImplementedError

    def build(self, tools: Tools) -> Dataset:
        path = Path(self.source).expanduser() if self.source else self.locate()
        if path is None:
            raise InputError(f"The data for {self.name} is missing. {self.how_to_get()}")
        if not path.exists():
            raise InputError(f"There is no file or folder at {path}.")
        return self.read(path, tools)


def table_in(folder: Path, *names: str) -> Path:
    """The CSV file of one of these names, whatever its letter case, underscores or compression."""
    wanted = [name.replace("_", "").casefold() for name in names]
    for path in sorted(folder.rglob("*.*")):
        stem, _, ending = path.name.casefold().partition(".")
        if stem.replace("_", "") in wanted and ending.startswith(("csv", "tsv", "txt")):
            return path
    raise InputError(f"{folder} is not a folder that holds {names[0]}.csv.")
