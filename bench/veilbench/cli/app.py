"""Assembles the `bench` command, and turns errors into messages and exit statuses.

Each subcommand imports its libraries when it is called, so that --help is quick.
"""

import atexit
import gc
import signal
import sys
from importlib import metadata
from pathlib import Path

import typer

from veilbench.cli import data
from veilbench.cli.audit import audit, protect
from veilbench.cli.console import notice
from veilbench.cli.external import export, score
from veilbench.cli.plugins import check, list_plugins, new
from veilbench.cli.run import run
from veilbench.cli.sweep import sweep
from veilbench.core.errors import InputError

BAD_INPUT, TERMINATED = 2, 128 + signal.SIGTERM
HELP = """Measure what shared data or vectors give away, and how much a defense hides.

\b
To score a defense:     bench run --defense gan --attack all
To see the best ones:   bench leaderboard --dataset mooc
To test your own file:  bench audit FILE --secret COLUMN
"""

app = typer.Typer(
    help=HELP,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
# The commands of leaderboard/ are entry points, since the package may not import that folder.
_points = metadata.distribution("veilbench").entry_points.select(group="veilbench.commands")
for name, command in (
    *((each.__name__, each) for each in (run, sweep, audit, protect, export, score)),
    *((point.name, point.load()) for point in _points),
    *(("new", new), ("check", check), ("list", list_plugins)),
):
    # Without `short_help`, the list of commands would cut a sentence that needs two lines.
    app.command(name, short_help=(command.__doc__ or "").partition("\n")[0])(command)
app.add_typer(data.app, name="data")


class _Terminated(BaseException):
    """Raised on SIGTERM, so that partial files are removed. `except Exception` does not stop it."""


def _terminate(*signal_and_frame: object) -> None:
    raise _Terminated


def _use_utf_8_when_redirected() -> None:
    """Replaces the legacy code page that Windows gives to a file or a pipe."""
    for output in (sys.stdout, sys.stderr):
        if hasattr(output, "reconfigure"):
            encoding = output.encoding if output.isatty() else "utf-8"
            output.reconfigure(encoding=encoding, errors="backslashreplace")


def _warn_of_unused_checkout() -> None:
    """Warns in a checkout that is not the installed copy, since files added to it are not found."""
    package = Path("bench/veilbench")
    if (package / "__init__.py").is_file() and not package.samefile(Path(__file__).parents[1]):
        notice(
            "Warning: this is an installed copy of Veilbench, which does not read the defenses/, "
            "attacks/ and leaderboard/ of this checkout. To use those, run `pip install -e .` here."
        )


def main() -> None:
    # By default the garbage collector takes a fifth of the time that loading the libraries needs,
    # and as much again at exit.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    _use_utf_8_when_redirected()
    _warn_of_unused_checkout()
    previous_handler = signal.signal(signal.SIGTERM, _terminate)
    try:
        app()
    except _Terminated:
        sys.exit(TERMINATED)
    except MemoryError:
        notice("Error: this machine has too little memory for that. Use a sample of the rows.")
        sys.exit(BAD_INPUT)
    except InputError as error:
        notice(f"Error: {error}")
        sys.exit(BAD_INPUT)
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
        # The catalog is slow to import, and has problems to report only if a command loaded it.
        catalog = sys.modules.get("veilbench.runner.catalog")
        for source, problem in getattr(catalog, "problems", {}).items():
            notice(f"Warning: the plug-in {source} is broken, and was left out. {problem}")
