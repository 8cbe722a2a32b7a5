"""The errors that stop a run, and helpers that turn exceptions into messages."""

import difflib
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

Result = TypeVar("Result")


class InputError(ValueError):
    """The user asked for something that cannot be done. The message names the cause."""


class DivergedError(RuntimeError):
    """Training diverged, so no score from it can be trusted."""


def unknown(kind: str, name: str, choices: Iterable[str], most_shown: int = 100) -> InputError:
    """Returns the error for a mistyped name, with the nearest valid one."""
    valid = sorted(choices)
    if not valid:
        return InputError(f"Unknown {kind} {name!r}: there are none to choose from.")
    nearest = difflib.get_close_matches(name.lower(), valid, n=1, cutoff=0)[0]
    shown = ", ".join(valid[:most_shown])
    if len(valid) > most_shown:
        shown += ", ..."
    return InputError(f"Unknown {kind} {name!r}. Did you mean {nearest!r}? Choices: {shown}.")


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


@dataclass(frozen=True)
class Failure:
    """Why some work did not finish, in a form that can be sent between processes."""

    reason: str
    bad_input: bool = False


def attempt(work: Callable[[], Result]) -> Result | Failure:
    """Calls `work`, and returns a failure in place of any exception that it raises."""
    try:
        return work()
    except (InputError, DivergedError) as error:
        return Failure(str(error), isinstance(error, InputError))
    # A plug-in may call exit().
    except (Exception, SystemExit) as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{Path(place.filename).name}, line {place.lineno}"
        return Failure(f"{type(error).__name__}: {error} ({where})")


@contextmanager
def readable(name: object, kind: str) -> Iterator[None]:
    """Turns the failures of a library that reads one kind of file into a message."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        reason = first_line(error)
        if "pickle" in reason or "Python objects" in reason:
            reason = "it holds Python objects, which can run code. Save plain numbers or strings"
        raise InputError(f"Cannot read {name} as {kind}: {reason}") from None
