"""The gate of --fail-above: its limits, and its verdict on a record.

A file passes only where it has been shown to be within the limits.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real

from veilbench.core.errors import InputError, unknown
from veilbench.core.formatting import format_value
from veilbench.core.spec import FileSpec
from veilbench.io.parsing import folded, number

LINK, UNIQUE = "link", "unique"
# What the limits on `link` and `unique` need.
_NEEDS = {
    LINK: "a defense other than none: unprotected rows are their own sources.",
    UNIQUE: "columns to count people on. Name what an outsider knows, with --known A,B.",
}


@dataclass(frozen=True)
class Limits:
    """The highest scores that the gate accepts."""

    every_secret: float | None = None
    # The keys are case-folded: names of secrets, `link` and `unique`. `every_secret` does not apply
    # to the last two.
    named: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for limit in (self.every_secret or 0, *self.named.values()):
            if not (isinstance(limit, Real) and 0 <= limit <= 1):
                raise InputError(
                    f"--fail-above takes a score from 0 to 1, such as an AUC, "
                    f"not {format_value(limit)}."
                )

    @classmethod
    def of(cls, given: "Limits | float | Mapping[str, float] | None") -> "Limits":
        if isinstance(given, Mapping):
            return cls(None, {folded(name): limit for name, limit in given.items()})
        return given if isinstance(given, Limits) else cls(given)

    @classmethod
    def of_spec(cls, spec: FileSpec) -> "Limits":
        return cls(spec.fail_above, spec.named_limits)

    def __bool__(self) -> bool:
        """Whether any limit is set."""
        return self.every_secret is not None or bool(self.named)

    @classmethod
    def parse(cls, given: Sequence[str] | None) -> "Limits":
        """Reads the values of --fail-above. Of two limits on one name, the later holds."""
        found = {}
        for each in given or ():
            name, _, value = each.rpartition("=")
            limit = number(value)
            if math.isnan(limit) or ("=" in each and not name.strip()):
                raise InputError(
                    f"--fail-above takes VALUE or NAME=VALUE, from 0 to 1; not {each!r}."
                )
            found[folded(name)] = limit
        return cls(found.pop("", None), found)

    def check_names(self, secrets: Sequence[str], has_link: bool, has_groups: bool) -> None:
        """Refuses a limit on something that is not measured, since it would always pass."""
        valid = set(map(folded, secrets))
        if has_link:
            valid.add(LINK)
        if has_groups:
            valid.add(UNIQUE)
        for name in self.named.keys() - valid:
            if name in _NEEDS:
                raise InputError(f"--fail-above {name}=VALUE needs {_NEEDS[name]}")
            raise unknown("name in --fail-above:", name, valid)
        if self.every_secret is not None and not secrets:
            raise InputError(
                "--fail-above VALUE is a limit on secrets, and none is scored. To limit the share "
                "of people who can be picked out, write it as unique=0.01."
            )

    @property
    def are_on_unique_alone(self) -> bool:
        return self.every_secret is None and self.named.keys() <= {UNIQUE}

    def of_secret(self, name: str) -> float | None:
        return self.named.get(folded(name), self.every_secret)
