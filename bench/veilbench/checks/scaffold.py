"""The first file of a new defense or attacker."""

import importlib.util
import keyword
import re
from pathlib import Path
from string import Template

from veilbench.base.errors import InputError, unknown
from veilbench.files.writing import writing
from veilbench.running import catalog
from veilbench.running.requests import ALL

FOLDERS = {"defense": "defenses", "attack": "attacks"}


def write_new(kind: str, name: str) -> tuple[Path, list[str]]:
    """The file, and the commands to try it with."""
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
    template = Template((Path(__file__).parent / f"templates/{kind}.py.txt").read_text("utf-8"))
    with writing(path), path.open("x", encoding="utf-8") as file:
        file.write(template.substitute(Class=title, name=name))
    called = name if folder else f"{module}:{title}"
    pair = f"{called} --attack all" if kind == "defense" else f"gan --attack {called}"
    return path, [f"bench check {called}", f"bench run --defense {pair}"]


def _checkouts_folder(name: str) -> Path | None:
    """Only where the file will be found: inside the checkout that this program runs from."""
    folder = Path(importlib.import_module(f"veilbench.{name}").__path__[0]).resolve()
    is_checkout = (folder.parent / "pyproject.toml").exists()
    return folder if is_checkout and Path.cwd().resolve().is_relative_to(folder.parent) else None
