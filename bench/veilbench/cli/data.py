"""The commands `bench data list`, `fetch`, `import` and `clear`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from veilbench.cli import options
from veilbench.cli.console import notice, progress, show
from veilbench.core.errors import InputError
from veilbench.core.formatting import count
from veilbench.io import baseline_files
from veilbench.io.cache import cache_folder, data_folder, locate
from veilbench.io.writing import check_output, writing
from veilbench.report.terminal import plain, table, warning_lines

if TYPE_CHECKING:
    from veilbench.datasets.courses.importing import ImportResult
    from veilbench.io.cache import Download

MIRROR_HELP = "Download from this file, zip or folder/ instead. The hashes are still checked."

app = Typer(
    help="List, fetch and import datasets, and clear cached baselines.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


@app.command("list")
def list_datasets(verbose: options.Verbose = False) -> None:
    """List the datasets, and say which are present."""
    from veilbench.runner import catalog

    loaders = catalog.datasets()
    present = sum(loader.is_present() for loader in loaders.values())
    show(plain(f"{present} of {len(loaders)} datasets are ready to use.", "bold"), "")
    for name, loader in loaders.items():
        state = loader.state()
        if state.startswith("present") and not verbose:
            state = "present"
        terms = [f"Origin: {loader.origin}", f"Terms: {loader.terms}"] if verbose else []
        show(plain(f"{name}: {state}", "bold"))
        show(*(plain(f"  {line}") for line in (loader.summary(), *terms)))
    show("", plain(f"VEILBENCH_DATA: {data_folder()}\nVEILBENCH_CACHE: {cache_folder()}"))
    if not verbose:
        notice("--verbose adds each dataset's location, origin and terms of use.")


@app.command()
def fetch(
    name: Annotated[str, Argument(metavar="NAME", help="A dataset from `bench data list`.")],
    mirror: Annotated[str | None, Option(metavar="URL", help=MIRROR_HELP)] = None,
) -> None:
    """Show a dataset's terms, download it, and check its hash."""
    from veilbench.runner import catalog

    loader = catalog.dataset(name)
    downloads = loader.downloads()
    if not downloads and loader.is_present():
        show(plain(f"There is nothing to fetch: {name} is {loader.state()}."))
        return
    notice(f"Origin: {loader.origin}\nTerms: {loader.terms}")
    if not downloads:
        raise InputError(f"{name} has no pinned download, and is {loader.state()}")
    if all(map(_is_already_present, downloads)):
        show(plain(f"{name} is already at {loader.located()[0]}, and its hash is right."))
        return
    for done, download in enumerate(downloads):
        saved = cache_folder() / download.path
        if not (saved.is_file() and download.is_genuine(saved)):
            with progress() as stages:
                stages(f"Downloading {saved.name}")(done / len(downloads))
                download.fetch(_mirror_urls(mirror, saved.name))
        show(plain(f"Saved {saved}; its hash is right."))
    # A copy in the data folder takes precedence over the one in the cache.
    in_use = loader.located()[0]
    if not saved.is_relative_to(in_use):
        notice(f"Runs will still read {in_use}, another copy. Move it away to use this one.")


def _is_already_present(download: "Download") -> bool:
    """Returns whether the copy that a run would read exists and has the pinned hash."""
    path = locate([download.path])
    return path is not None and download.is_genuine(path)


def _mirror_urls(mirror: str | None, file_name: str) -> list[str]:
    """Returns the file's URL at the mirror, if any. A mirror that ends in a slash is a folder."""
    if not mirror:
        return []
    return [mirror + file_name] if mirror.endswith("/") else [mirror]


@app.command()
def clear() -> None:
    """Remove the cached baselines, and keep the datasets."""
    with writing(baseline_files.folder()):
        freed = baseline_files.shrink_to(-1)
    show(plain(f"Removed {freed / 1e6:,.1f} MB of baselines from {baseline_files.folder()}."))


def _table_option(columns: str) -> Any:
    return Option(metavar="FILE", help=f"A table with these columns: {columns}.")


@app.command("import")
def import_course(
    files: Annotated[
        list[Path], Argument(metavar="FILE...", help="Logs, folders or archives of them.")
    ],
    log_format: Annotated[
        str, Option("--format", metavar="events|edx|coursera|xapi", help="The format of the logs.")
    ],
    name: Annotated[str, Option("--name", metavar="NAME", help="The name of the new dataset.")],
    answers: Annotated[
        Path | None, _table_option("learner, video or problem, time, correct")
    ] = None,
    problems: Annotated[Path | None, _table_option("problem, video")] = None,
    videos: Annotated[Path | None, _table_option("video, length in seconds")] = None,
    encoding: options.Encoding = None,
    output: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Also write the nine features here.")
    ] = None,
) -> None:
    """Turn a course's video logs into a named dataset."""
    from veilbench.datasets.courses.importing import import_logs
    from veilbench.datasets.imported import course_path, save_course
    from veilbench.runner import catalog

    target = course_path(name)
    # An earlier import keeps its name, even if a built-in dataset has since been given the same.
    if not target.exists() and name in catalog.built_in_datasets():
        raise InputError(f"{name} is a built-in dataset. Choose another --name.")
    if output:
        check_output(output, [*files, answers, problems, videos])
    with progress() as stages:
        result = import_logs(files, log_format, answers, problems, videos, stages, encoding)
    save_course(name, result, output)
    _show_import(name, result)
    if output:
        notice(f"Features: {output}")
    notice(
        f"Saved {target}\nNext: bench run --dataset {name} --defense none --attack all\n"
        "Add --encoder lstm to learn from the events instead of the nine features."
    )


def _show_import(name: str, result: "ImportResult") -> None:
    show(
        plain(f"Imported {name} from {count(result.lines, 'line')}.", "bold"),
        plain(result.summary()),
    )
    if result.skipped:
        rows = [(f"{lines:,}", why, first) for why, (lines, first) in result.skipped.items()]
        show("", table(("Skipped", "Reason", "First at"), rows))
    show(*warning_lines(result.warnings))
