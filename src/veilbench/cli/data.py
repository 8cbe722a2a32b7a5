"""`bench data list` and `bench data fetch`."""

from veilbench import catalog
from veilbench.bench.data.sources import cache_folder, data_folder, locate
from veilbench.bench.datasets.loader import Loader
from veilbench.bench.errors import InputError
from veilbench.bench.plugins import find
from veilbench.cli.console import notice, show
from veilbench.leaderboard.terminal import plain


def show_datasets() -> None:
    for name, loader in catalog.datasets().items():
        show(plain(f"{name}: {loader.state()}", "bold"))
        show(plain(f"{loader.summary()}\nOrigin: {loader.origin}\nTerms: {loader.terms}\n"))
    show(plain(f"VEILBENCH_DATA: {data_folder()}\nVEILBENCH_CACHE: {cache_folder()}", "dim"))


def fetch_dataset(name: str, mirror: str | None) -> None:
    loader = find(name, catalog.datasets(), Loader, "dataset")
    if loader.download is None and not loader.state().startswith("missing"):
        show(plain(f"There is nothing to fetch: {name} is {loader.state()}."))
        return
    notice(f"Origin: {loader.origin}\nTerms: {loader.terms}")
    if loader.download is None:
        raise InputError(f"{name} has no pinned download, and is {loader.state()}")
    if loader.download.has_genuine_copy():
        show(
            plain(f"{name} is already at {locate([loader.download.path])}, and its hash is right.")
        )
        return
    saved = loader.download.fetch([mirror] if mirror else ())
    show(plain(f"Saved {saved}; its hash is right."))
    if (used := locate([loader.download.path])) != saved:
        notice(f"Runs will still read {used}, a different copy. Move it away to use this one.")
