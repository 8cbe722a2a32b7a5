"""`bench new` and `bench check`."""

import importlib.util
import keyword
import re
from dataclasses import replace
from pathlib import Path
from string import Template

from veilbench import catalog
from veilbench.bench.attacker import Attacker
from veilbench.bench.defense import Defense
from veilbench.bench.errors import InputError, unknown
from veilbench.bench.files import writing
from veilbench.bench.plugins import Plugin, find
from veilbench.bench.protocol.contract import attacker_checks, defense_checks, run_checks
from veilbench.cli.console import notice, progress, show
from veilbench.cli.run import parse_settings
from veilbench.leaderboard.terminal import plain
from veilbench.planning import ALL, Request

FOLDERS = {"defense": "defenses", "attack": "attacks"}


def write_new(kind: str, name: str) -> None:
    kind = "attack" if kind == "attacker" else kind
    if kind not in FOLDERS:
        raise unknown("kind of plug-in", kind, FOLDERS)
    module, title = name.replace("-", "_"), "".join(map(str.capitalize, re.split("[-_]", name)))
    reserved = title in ("Defense", "Attacker", "Noisy") or keyword.iskeyword(title)
    if not re.fullmatch(r"[a-z][a-z0-9_-]{0,40}", name) or keyword.iskeyword(module) or reserved:
        raise InputError(f"{name!r} cannot name a plug-in. Use small letters, digits and -.")
    if name in (ALL, *catalog.defenses(), *catalog.attackers()):
        raise InputError(f"There is already a plug-in named {name}. Choose another name.")
    folder = _checkouts_folder(FOLDERS[kind])
    path = (folder or Path()) / f"{module}.py"
    if path.exists():
        raise InputError(f"{path} exists already, and is left as it is.")
    if folder is None and importlib.util.find_spec(module):
        raise InputError(f"Python already has a module named {module}. Choose another name.")
    template = Template((Path(catalog.__file__).parent / f"templates/{kind}.py.txt").read_text())
    with writing(path), path.open("x") as file:
        file.write(template.substitute(Class=title, name=name))
    called = name if folder else f"{module}:{title}"
    pair = f"{called} --attack all" if kind == "defense" else f"gan --attack {called}"
    show(plain(f"Wrote {path}. Next:\n  bench check {called}\n  bench run --defense {pair}"))


def _checkouts_folder(name: str) -> Path | None:
    """Only where the file will be found: inside the checkout that this program runs from."""
    folder = Path(importlib.import_module(f"veilbench.{name}").__path__[0]).resolve()
    is_checkout = (folder.parent / "pyproject.toml").exists()
    return folder if is_checkout and Path.cwd().resolve().is_relative_to(folder.parent) else None


def check_plugin(name: str, settings: list[str]) -> bool:
    known: dict[str, type[Plugin]] = {**catalog.attackers(), **catalog.defenses()}
    cls = find(name, known, Plugin, "defense or attacker")
    if issubclass(cls, Attacker):
        request = Request(cls.aimed_at or "none", ["linear"], settings=parse_settings(settings))
        checks = attacker_checks(replace(request, folds=1).cell(), cls.configured({}))
    elif issubclass(cls, Defense):
        request = Request(name, ["linear"], settings=parse_settings(settings), folds=1)
        checks = defense_checks(request.cell())
    else:
        raise InputError(f"{name} is neither a defense nor an attacker.")
    with progress() as stages:
        stages(f"Checking {cls.name}")(0)
        results = list(run_checks(checks))
    for title, problem in results:
        show(plain(f"FAILED  {title}: {problem}", "red") if problem else plain(f"ok      {title}"))
    if failed := sum(problem is not None for _, problem in results):
        notice(f"{cls.name} failed {failed} of {len(results)} checks.")
    return not failed
