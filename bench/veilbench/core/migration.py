"""Adds to an old record the keys that it lacks. It is applied whenever a record is loaded."""

import shlex
from contextlib import suppress
from typing import Any

from veilbench.core.formatting import comma_list
from veilbench.core.warnings import WarningKind

# Records without `warning_kinds` hold these fixed phrases.
WARNING_PHRASES = {
    "The papers' protocol has one plain attacker": WarningKind.WEAK_PROTOCOL,
    "even in the undefended data": WarningKind.NOTHING_TO_DEFEND,
    "the release may be useless": WarningKind.NO_UTILITY,
}


def migrated(content: Any) -> Any:
    """Returns a record's JSON content with today's keys. Damage is left for validation to name."""
    if not isinstance(content, dict) or "spec" in content:
        return content
    added: dict[str, Any] = {}
    with suppress(AttributeError, KeyError, TypeError, ValueError):
        if len(content.get("warning_kinds", ())) != len(texts := content.get("warnings", ())):
            added["warning_kinds"] = [_kind_of_warning(text) for text in texts]
        added["leakage"] = {name: _with_goal(leak) for name, leak in content["leakage"].items()}
        added["spec"] = _spec_of_command(content["command"])
    return content | added


def _kind_of_warning(text: str) -> str:
    return next((kind.value for phrase, kind in WARNING_PHRASES.items() if phrase in text), "")


def _with_goal(leak: dict[str, Any]) -> dict[str, Any]:
    """Names the kind of a secret. Only an identity has a top-k curve."""
    return leak | {"goal": leak.get("goal") or ("identity" if leak.get("top_k") else "attribute")}


def _spec_of_command(command: str) -> dict[str, Any] | None:
    """Recovers the specification of a run or a score, which old records hold only as a command."""
    _, action, *words = shlex.split(command)
    if action not in ("run", "score") or not words:
        return None
    spec: dict[str, Any] = {"action": action}
    if action == "score":
        spec["folder"] = words.pop(0)
    else:
        spec["settings"] = {}
    for flag, value in zip(words[::2], words[1::2], strict=True):
        if flag == "--set":
            key, _, setting = value.partition("=")
            spec["settings"][key] = setting
        elif flag == "--attack":
            spec["attacks"] = comma_list([value])
        elif flag in ("--folds", "--seed"):
            spec[flag[2:]] = int(value)
        elif flag[2:] in (
            "dataset",
            "defense",
            "encoder",
            "protocol",
            "name",
            "description",
            "paper",
        ):
            spec[flag[2:]] = value
        else:
            return None
    return spec if ("defense" if action == "run" else "name") in spec else None
