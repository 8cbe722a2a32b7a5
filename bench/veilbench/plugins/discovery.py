"""Finding plug-ins: the files of a package, and what other packages declare as entry points."""

import importlib
import inspect
import pkgutil
from collections.abc import Callable, Sequence
from functools import partial
from importlib import metadata

from veilbench.base.errors import first_line
from veilbench.plugins.plugin import P


def discover(
    package: str, base: type[P], problems: dict[str, str], groups: Sequence[str] = ()
) -> dict[str, type[P]]:
    found: dict[str, type[P]] = {}

    def in_module(name: str) -> list[type[P]]:
        classes = (cls for _, cls in inspect.getmembers(importlib.import_module(name)))
        own = (cls for cls in classes if inspect.isclass(cls) and cls.__module__ == name)
        return [cls for cls in own if issubclass(cls, base) and "name" in vars(cls)]

    def at_entry_point(point: metadata.EntryPoint) -> list[type[P]]:
        cls = point.load()
        if not (inspect.isclass(cls) and issubclass(cls, base) and hasattr(cls, "name")):
            raise TypeError(f"it is no subclass of {base.__name__} with a `name`")
        return [cls]

    def add(source: str, load: Callable[[], list[type[P]]]) -> None:
        try:
            for cls in load():
                if (other := found.setdefault(cls.name, cls)) is not cls:
                    raise ValueError(f"{other.__module__} already has the name {cls.name!r}")
        except (Exception, SystemExit) as error:
            problems[source] = f"{type(error).__name__}: {first_line(error)}"

    for entry in pkgutil.iter_modules(importlib.import_module(package).__path__):
        add(f"{package}.{entry.name}", partial(in_module, f"{package}.{entry.name}"))
    for point in (point for group in groups for point in metadata.entry_points(group=group)):
        add(point.value, partial(at_entry_point, point))
    return dict(sorted(found.items()))
