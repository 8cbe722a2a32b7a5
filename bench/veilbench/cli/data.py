"""`bench data list`, `fetch` and `import`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from veilbench.cli import options
from veilbench.cli.console import notice, progress, show
from veilbench.core.errors import InputError
from veilbench.core.formatting import count
from veilbench.io.folders import cache_folder, data_folder, locate
from veilbench.io.writing import check_output
from veilbench.report.terminal import plain, table

if TYPE_CHECKING:
    from veilbench.datasets.courses.logs.importing import ImportedLogs

MIRROR = "Download from here instead: a file, a zip, or a folder/. Hashes are still checked."

app = Typer(help="List, fetch and import datasets.", no_args_is_help=True, rich_markup_mode=None)


@app.command("list")
def list_datasets() -> None:
    """Show each dataset's state, origin and terms."""
    from veilbench.runner import catalog

    for name, loader in catalog.datasets().items():
        show(plain(f"{name}: {loader.state()}", "bold"))
        show(plain(f"{loader.summary()}\nOrigin: {loader.origin}\nTerms: {loader.terms}\n"))
    show(plain(f"VEILBENCH_DATA: {data_folder()}\nVEILBENCH_CACHE: {cache_folder()}", "dim"))


@app.command()
def fetch(
    name: str,
    mirror: Annotated[
        str | None,
        Option(metavar="URL", help=MIRROR),
    ] = None,
) -> None:
    """Show a dataset's terms, download it, and check its hash."""
    from veilbench.runner import catalog

    loader = catalog.dataset(name)
    if not (downloads := loader.downloads()) and loader.is_present():
        return show(plain(f"There is nothing to fetch: {name} is {loader.state()}."))
    notice(f"Origin: {loader.origin}\nTerms: {loader.terms}")
    if not downloads:
        raise InputError(f"{name} has no pinned download, and is {loader.state()}")
    if all((path := locate([each.path])) and each.is_genuine(path) for each in downloads):
        return show(plain(f"{name} is already at {loader.located()[0]}, and its hash is right."))
    for download in downloads:
        saved = cache_folder() / download.path
        if not (saved.is_file() and download.is_genuine(saved)):
            download.fetch([mirror + saved.name * mirror.endswith("/")] if mirror else ())
        show(plain(f"Saved {saved}; its hash is right."))
    if not saved.is_relative_to(used := loader.located()[0]):
        notice(f"Runs will still read {used}, another copy. Move it away to use this one.")


def _file(holds: str) -> Any:
    return Option(metavar="FILE", help=f"A table: {holds}.")


@app.command("import")
def import_course(
    files: Annotated[
        list[Path], Argument(metavar="FILE...", help="Logs, folders or archives of them.")
    ],
    log_format: Annotated[str, Option("--format", metavar="events|edx|coursera|xapi")],
    name: Annotated[str, Option("--name", metavar="NAME", help="For `bench run --dataset`.")],
    answers: Annotated[Path | None, _file("learner, video or problem, time, correct")] = None,
    problems: Annotated[Path | None, _file("problem, video")] = None,
    videos: Annotated[Path | None, _file("video, length in seconds")] = None,
    encoding: options.Encoding = None,
    output: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Also write the nine features here.")
    ] = None,
) -> None:
    """Turn a course's video logs into a named dataset."""
    from veilbench.datasets import imported
    from veilbench.datasets.courses.logs.importing import import_logs
    from veilbench.runner import catalog

    if not (target := imported.path_of(name)).exists() and name in catalog.built_in_datasets():
        raise InputError(f"{name} is a built-in dataset. Choose another --name.")
    if output:
        check_output(output, [*files, answers, problems, videos])
    with progress() as stages:
        found = import_logs(files, log_format, answers, problems, videos, stages, encoding)
    imported.save(name, found, output)
    _show_import(found)
    if output:
        notice(f"Features: {output}")
    notice(
        f"Saved {target}\nNext: bench run --dataset {name} --defense none --attack all\n"
        "Add --encoder lstm to learn from the events instead of the nine features."
    )


def _show_import(found: "ImportedLogs") -> None:
    show(plain(f"Read {count(found.lines, 'line')}.", "bold"), plain(found.summary()))
    if found.skipped:
        rows = [(f"{lines:,}", why, first) for why, (lines, first) in found.skipped.items()]
        show("", table(("Skipped", "Reason", "First at"), rows))
    show(*(plain(f"Warning: {warning}", "yellow") for warning in found.warnings))
