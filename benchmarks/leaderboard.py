"""Times the rendering of 10,000 records, made by varying the published ones, beside the release."""

import argparse
import itertools
import tempfile
from pathlib import Path

from commands import cpu_of_children, measure
from release import environments

from veilbench.io import store
from veilbench.leaderboard.published import BOARDS

RECORDS, DATASETS = 10_000, 20


def write_records(folder: Path) -> None:
    published, _ = store.load_all(BOARDS)
    folder.mkdir()
    for number, record in zip(range(RECORDS), itertools.cycle(published), strict=False):
        seed, dataset = divmod(number // len(published), DATASETS)
        renamed = record.dataset.model_copy(update={"name": f"dataset-{dataset}"})
        varied = record.model_copy(update={"seed": seed, "dataset": renamed})
        (folder / f"{number}.json").write_text(varied.to_json())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", default=["table", "json", "html"])
    styles = parser.parse_args().formats
    with tempfile.TemporaryDirectory() as scratch:
        write_records(folder := Path(scratch, "records"))
        for style, (name, side) in itertools.product(styles, environments(Path(scratch)).items()):
            command = ["leaderboard", "--format", style]
            # This compiles the code, and lets the release cache its page's drawing library.
            measure([*command, "--published", "--dataset", "mooc"], None, side)
            before = cpu_of_children()
            seconds, gb = measure([*command, "--results", str(folder)], None, side)
            cpu = cpu_of_children() - before
            print(f"{style}, {name}: {seconds:.1f} s, {cpu:.1f} s of CPU, {gb:.2f} GB", flush=True)


if __name__ == "__main__":
    main()
