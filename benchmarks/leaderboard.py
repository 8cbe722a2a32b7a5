"""Times the rendering of 10,000 records, made by varying the published ones, in each format."""

import itertools
import tempfile
from pathlib import Path

from commands import measure

from veilbench.io import store
from veilbench.leaderboard.published import BOARDS

RECORDS, DATASETS = 10_000, 20


def main() -> None:
    published, _ = store.load_all(BOARDS)
    with tempfile.TemporaryDirectory() as folder:
        for number, record in zip(range(RECORDS), itertools.cycle(published), strict=False):
            seed, dataset = divmod(number // len(published), DATASETS)
            renamed = record.dataset.model_copy(update={"name": f"dataset-{dataset}"})
            varied = record.model_copy(update={"seed": seed, "dataset": renamed})
            (Path(folder) / f"{number}.json").write_text(varied.to_json())
        for style in ("table", "json", "html"):
            seconds, gb = measure(["leaderboard", "--results", folder, "--format", style], None)
            print(f"{style}: {seconds:.1f} s, {gb:.2f} GB")


if __name__ == "__main__":
    main()
