"""A command in a new interpreter, to see what it imports."""

import subprocess
import sys
from typing import NamedTuple

MAIN = """
import atexit, sys
atexit.register(lambda: print(*sys.modules))
from veilbench.cli.app import main
main()
"""


class FreshRun(NamedTuple):
    out: str
    modules: set[str]


def fresh_run(*arguments):
    said = subprocess.check_output([sys.executable, "-c", MAIN, *arguments], text=True)
    *lines, last = said.splitlines(keepends=True)
    modules = set(last.split())
    # Or a test that a module is absent would pass on any other line.
    assert "veilbench.cli.app" in modules
    return FreshRun("".join(lines), modules)
