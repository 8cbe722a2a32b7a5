"""`bench data`."""

from veilbench.bench.data.library import DATASETS, find_dataset
from veilbench.bench.data.sources import cache_folder, data_folder
from veilbench.cli.console import notice, show
from veilbench.leaderboard.terminal import plain


def show_datasets() -> None:
    for entry in DATASETS.values():
        state = entry.state
        if entry.source:
            path = entry.source.locate()
            state += f" at {path}" if path else f"; run `bench data fetch {entry.name}`"
        show(plain(f"{entry.name}: {state}", "bold"))
        show(plain(f"{entry.about}\nOrigin: {entry.origin}\nTerms: {entry.terms}\n"))
    show(plain(f"VEILBENCH_DATA: {data_folder()}\nVEILBENCH_CACHE: {cache_folder()}", "dim"))


def fetch_dataset(name: str, mirror: str | None) -> None:
    entry = find_dataset(name)
    if entry.source is None:
        show(plain(f"{name} is built in; there is nothing to fetch."))
        return
    notice(f"Origin: {entry.origin}\nTerms: {entry.terms}")
    if entry.source.has_genuine_copy():
        show(plain(f"{name} is already at {entry.source.locate()}, and its hash is right."))
        return
    saved = entry.source.fetch([mirror] if mirror else ())
    show(plain(f"Saved {saved}; its hash is right."))
    if (used := entry.source.locate()) != saved:
        notice(f"Runs will still read {used}, a different copy. Move it away to use this one.")
