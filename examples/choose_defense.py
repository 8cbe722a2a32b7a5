"""Ranks the published defenses on one dataset, and compares the first two."""

import veilbench

board = {"dataset": "adult", "track": "task", "budget": "10%", "published": True}

ranking = veilbench.rank(**board)
print(ranking[["rank", "defense", "setting", "utility_kept", "leak_share"]].round(2), end="\n\n")

first, second = ranking["defense"][:2]
print(veilbench.compare(first, second, **board))
