"""Adds to an old record the keys that it lacks, so that no reader needs a branch for old records.

It is applied whenever a record is loaded. This is the only place that reads a command or the text
of a warning, because old records hold some facts in no other form.
"""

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
# The flags of each action whose value is stored as text under the flag's name.
TEXT_FLAGS = {
    "run": ("--dataset", "--defense", "--encoder", "--protocol"),
    "score": ("--dataset", "--name", "--description", "--paper"),
}
# What damaged content raises here.
DAMAGE = (AttributeError, KeyError, TypeError, ValueError)


def migrated(content: Any) -> Any:
    """Returns a record's JSON content with today's keys. Damage is left for validation to name."""
    if not isinstance(content, dict) or "spec" in content:
        return content
    added: dict[str, Any] = {}
    with suppress(*DAMAGE):
        warnings = content.get("warnings", ())
        if len(content.get("warning_kinds", ())) != len(warnings):
            added["warning_kinds"] = [_kind_of_warning(text) for text in warnings]
    with suppress(*DAMAGE):
        added["leakage"] = {name: _migrated_leak(leak) for name, leak in content["leakage"].items()}
    with suppress(*DAMAGE):
        added["spec"] = _spec_of_command(content["command"])
    return content | added


def _kind_of_warning(text: str) -> str:
    return next((kind.value for phrase, kind in WARNING_PHRASES.items() if phrase in text), "")


def _migrated_leak(leak: dict[str, Any]) -> dict[str, Any]:
    added: dict[str, Any] = {}
    if not leak.get("goal"):
        # The first records had two kinds of secret, and only an identity has a top-k curve.
        added["goal"] = "identity" if leak.get("top_k") else "attribute"
    if leak.get("own_adversary") is not None and not leak.get("own_adversary_estimate"):
        # The adversary was scored on the same rows, so it gets an interval of the same width.
        value, margin = leak["own_adversary"], (leak["high"] - leak["low"]) / 2
        added["own_adversary_estimate"] = {
            "value": value,
            "low": value - margin,
            "high": value + margin,
        }
    return leak | added


def _spec_of_command(command: str) -> dict[str, Any] | None:
    """Recovers the specification of a run or a score. Any other command gives None."""
    program, action, *words = shlex.split(command)
    if program != "bench" or action not in TEXT_FLAGS or not words:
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
            spec[flag.removeprefix("--")] = int(value)
        elif flag in TEXT_FLAGS[action]:
            spec[flag.removeprefix("--")] = value
        else:
            return None
    required = "defense" if action == "run" else "name"
    return spec if required in spec else None
