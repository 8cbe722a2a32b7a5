"""Searches for the settings of published boards, runs them, and publishes the records.

python scripts/renew_boards.py FOLDER [BOARD...]

The records are saved under FOLDER, so the same command resumes. Without a name it renews every
board. A board's grid and records are replaced only when its search has finished.
"""

import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from veilbench.leaderboard.published import BOARDS

MINI_LM = "hf:sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "hf:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

FOR_ANY_ROWS = (
    *("gan", "adv-classifier", "adv-generation", "decluster", "laplace", "inlp", "leace", "hsic"),
    *("prediction", "fare", "mondrian", "pass", "bottleneck", "channel"),
)
# These treat all columns alike, so they suit embeddings and do not suit a table's mixed units.
FOR_VECTORS = ("project", "quantize", "metric-noise")
# These need several rows of every person.
FOR_WHOLE_PEOPLE = ("centre", "transport", "warp")
WITHOUT_LABELS = (*FOR_VECTORS, "laplace", "adv-generation")


class BoardPlan(NamedTuple):
    dataset: str
    folds: int
    defenses: tuple[str, ...]
    encoder: str | None = None


# A board has one fold only where three would take more than two hours of one core.
PLANS = {
    "mooc": BoardPlan("mooc", 5, FOR_ANY_ROWS + FOR_WHOLE_PEOPLE),
    "adult": BoardPlan("adult", 3, FOR_ANY_ROWS),
    "acs": BoardPlan("acs", 1, FOR_ANY_ROWS),
    "ufrgs": BoardPlan("ufrgs", 3, FOR_ANY_ROWS),
    "oulad": BoardPlan("oulad", 3, FOR_ANY_ROWS),
    "diabetes": BoardPlan("diabetes", 1, FOR_ANY_ROWS),
    "epm": BoardPlan("epm", 5, FOR_ANY_ROWS + FOR_VECTORS + FOR_WHOLE_PEOPLE),
    "ag-news": BoardPlan("ag-news", 3, FOR_ANY_ROWS + FOR_VECTORS),
    "b2w": BoardPlan("b2w", 3, FOR_ANY_ROWS + FOR_VECTORS),
    "b2w-pretrained": BoardPlan("b2w", 3, FOR_ANY_ROWS + FOR_VECTORS, MULTILINGUAL),
    "blog": BoardPlan("blog", 1, FOR_ANY_ROWS + FOR_VECTORS),
    "blog-pretrained": BoardPlan("blog", 1, FOR_ANY_ROWS + FOR_VECTORS, MINI_LM),
    "cranfield": BoardPlan("cranfield", 5, WITHOUT_LABELS),
    "ag-words": BoardPlan("ag-words", 3, WITHOUT_LABELS),
    "motionsense": BoardPlan("motionsense", 3, FOR_ANY_ROWS + FOR_VECTORS + FOR_WHOLE_PEOPLE),
    "mitbih": BoardPlan("mitbih", 3, FOR_ANY_ROWS + FOR_VECTORS + FOR_WHOLE_PEOPLE),
    "ravdess": BoardPlan("ravdess", 5, FOR_ANY_ROWS + FOR_VECTORS + FOR_WHOLE_PEOPLE),
}


def renew(name: str, folder: Path) -> None:
    plan, grid = PLANS[name], BOARDS / f"{name}.toml"
    flags = {
        "dataset": plan.dataset,
        "encoder": plan.encoder,
        "defense": ",".join(plan.defenses),
        "folds": plan.folds,
        "results": folder / name,
        "output": grid,
    }
    given = [f"--{flag}={value}" for flag, value in flags.items() if value]
    subprocess.run([sys.executable, "-m", "veilbench", "search", *given], check=True)
    # A setting that the defense refused has left a failed record, which is in no grid.
    for path in (folder / name).glob("*.failed.json"):
        path.unlink()
    publish = Path(__file__).with_name("publish.py")
    subprocess.run([sys.executable, publish, folder / name], check=True)


def main() -> None:
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= PLANS.keys():
        sys.exit(f"{__doc__}\nThe boards are {', '.join(PLANS)}.")
    for name in sys.argv[2:] or PLANS:
        renew(name, Path(sys.argv[1]))


if __name__ == "__main__":
    main()
