"""The commands that records hold, as words and back. They are never given to a shell."""

import os
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from veilbench.core.errors import InputError


@dataclass(frozen=True)
class Command:
    """`bench run`, or `bench score FOLDER`, with a value after each flag."""

    start: tuple[str, ...]
    # Without their dashes.
    flags: dict[str, str] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)

    @classmethod
    def parse(cls, text: str) -> "Command":
        try:
            words = shlex.split(text)
        except ValueError:
            words = []
        size = 3 if words[:2] == ["bench", "score"] else 2
        flags, values = words[size::2], words[size + 1 :: 2]
        is_known = words[:2] in (["bench", "run"], ["bench", "score"]) and len(words) > size
        if not is_known or len(flags) != len(values) or any(e[:2] != "--" for e in flags):
            raise InputError("Its command is not one of `bench run` or `bench score`.")
        pairs = [(flag[2:], value) for flag, value in zip(flags, values, strict=True)]
        settings = dict(value.partition("=")[::2] for flag, value in pairs if flag == "set")
        return cls(tuple(words[:size]), {f: v for f, v in pairs if f != "set"}, settings)

    def __str__(self) -> str:
        pairs = [*self.flags.items(), *(("set", f"{k}={v}") for k, v in self.settings.items())]
        return shlex.join([*self.start, *(word for f, v in pairs for word in (f"--{f}", v))])


def as_argument(path: Path) -> str:
    """So that it is not taken for a flag."""
    return f".{os.sep}{path}" if str(path).startswith("-") else str(path)
