"""Defines `bench audit` and `bench protect`, as calls of the Python API."""

import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast

from typer import Exit

from veilbench.cli.console import notice, progress, show, warn
from veilbench.cli.file_flags import protect_flags, shared_flags, taking
from veilbench.core.formatting import comma_list

if TYPE_CHECKING:
    from veilbench.api.results import Result

AnyResult = TypeVar("AnyResult", bound="Result")
# These flags take lists with commas, and Python takes lists.
COMMA_LISTS = ("features", "known", "keep")


@taking(shared_flags)
def audit(as_json: bool, verbose: bool, **flags: Any) -> None:
    """Find what your own table, embeddings or texts give away."""
    from veilbench.api import files

    result = _call(files.audit, flags)
    _show(result, as_json, verbose)
    if result["status"] == "failed" or ("verdict" in result and not result.passed):
        raise Exit(1)


@taking(protect_flags, shared_flags)
def protect(as_json: bool, verbose: bool, **flags: Any) -> None:
    """Fit a defense on your file, write the protected rows, and audit them."""
    from veilbench.api import files

    result = _call(files.protect, flags)
    _show(result, as_json, verbose)
    if result.rows is None:
        raise Exit(1)


def _call(function: Callable[..., "AnyResult"], flags: dict[str, Any]) -> "AnyResult":
    """Parses the flags that are typed as text, and calls the API. It returns a failure too."""
    from veilbench.api.results import AuditFailedError
    from veilbench.report.gate import parse_limits

    arguments = {name: value for name, value in flags.items() if value not in (None, [])}
    for name in arguments.keys() & COMMA_LISTS:
        arguments[name] = comma_list(arguments[name])
    arguments["fail_above"] = parse_limits(flags["fail_above"])
    if "settings" in arguments:
        from veilbench.runner.resolve import parse_settings

        arguments["settings"] = parse_settings(arguments["settings"])
    try:
        with progress() as stages:
            return function(**arguments, progress=stages)
    except AuditFailedError as error:
        return cast("AnyResult", error.result)


def _show(result: "Result", as_json: bool, verbose: bool) -> None:
    """Prints the report. With --json, its verdict and its cautions go to standard error."""
    from veilbench.report.summary import recovered_words

    report, record = result.report, result.record
    if as_json and result:
        print(record.to_json() if record else json.dumps(result, indent=1))
    if report and as_json:
        for line in filter(None, [report.headline.text, report.evidence, *report.notes]):
            notice(line)
        warn(report.warnings)
    elif report and record:
        examples = recovered_words(record) if verbose or not result.passed else ()
        show(report.summary(verbose), *examples)
    for line in result.digest.notices:
        notice(line)
