"""Measures how far the published boards' leaks on validation rows lie above those on test rows.

python benchmarks/selection_bias.py

For each board of the task track, this prints the mean difference in leak share over all settings
and secrets, for each kind of release.
"""

from collections import defaultdict
from statistics import fmean

from veilbench.io import store
from veilbench.leaderboard.boards import boards_of
from veilbench.leaderboard.published import BOARDS


def main() -> None:
    for board in boards_of([(record, False) for record in store.load_all(BOARDS)[0]]):
        differences = defaultdict(list)
        for point in board.points:
            for key, leak in point.leaks.items():
                difference = point.validation_leaks[key].value - leak.value
                differences[board.releases[point.defense]].append(difference)
        means = (f"{kind} {fmean(each):+.0%}" for kind, each in sorted(differences.items()))
        print(f"{board.title}: {', '.join(means)}")


if __name__ == "__main__":
    main()
