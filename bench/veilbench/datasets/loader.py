"""What a named dataset is: settings, its terms, and a way to load its rows."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from veilbench.core.dataset import Dataset
from veilbench.core.errors import InputError
from veilbench.core.plugin import Plugin
from veilbench.core.progress import Stages, quietly
from veilbench.io.downloads import Download
from veilbench.io.folders import data_folder, locate_all


@dataclass(frozen=True)
class LoadOptions:
    """For loaders that run a model."""

    device: str = "cpu"
    stages: Stages = quietly


class Loader(Plugin):
    """Subclasses set `name`, `origin` and `terms`, and write `build`."""

    origin: ClassVar[str] = ""
    terms: ClassVar[str] = ""
    download: ClassVar[Download | None] = None
    # In place of the one that suits its kind of input.
    default_encoder: ClassVar[str | None] = None

    @property
    def kind(self) -> str:
        """Of its inputs: table, text or events."""
        return "table"

    @classmethod
    def downloads(cls) -> tuple[Download, ...]:
        return (cls.download,) if cls.download else ()

    @classmethod
    def located(cls) -> list[Path]:
        """The files or folders that it would be read from."""
        return []

    @classmethod
    def is_present(cls) -> bool:
        return True

    @classmethod
    def state(cls) -> str:
        return "built in"

    @property
    def changed_settings(self) -> dict[str, Any]:
        """Without `source`: a path says nothing about the rows, and their hash says it all."""
        return self.model_dump(mode="json", exclude_defaults=True, exclude={"source"})

    def build(self, options: LoadOptions) -> Dataset:
        raise NotImplementedError(f"{type(self).__name__} must define build(options).")

    def load(self, options: LoadOptions | None = None) -> Dataset:
        return replace(
            self.build(options or LoadOptions()), name=self.name, settings=self.changed_settings
        )


class Simulated(Loader):
    origin = "Veilbench's seeded simulator."
    terms = "MIT, like the code."

    @classmethod
    def state(cls) -> str:
        return "built in, simulated"


class FromFiles(Loader):
    """Subclasses give `patterns`, and write `read`."""

    # Where its files may be, under the data folder or the cache. The first to match is used.
    patterns: ClassVar[tuple[str, ...]]

    source: str = ""
    """Read this file or folder, and not the one under VEILBENCH_DATA."""

    @classmethod
    def located(cls) -> list[Path]:
        return locate_all(cls.patterns)

    @classmethod
    def locate(cls) -> Path | None:
        return next(iter(cls.located()), None)

    @classmethod
    def is_present(cls) -> bool:
        return cls.locate() is not None

    @classmethod
    def state(cls) -> str:
        paths = ", ".join(map(str, cls.located()))
        return f"present at {paths}" if paths else f"missing. {cls.how_to_get()}"

    @classmethod
    def how_to_get(cls) -> str:
        fetch = f"Run `bench data fetch {cls.name}`, or put" if cls.downloads() else "Put"
        return f"{fetch} it at {data_folder() / cls.patterns[0]}, or add --set source=PATH."

    def read(self, path: Path, options: LoadOptions) -> Dataset:
        raise NotImplementedError

    def paths(self) -> list[Path]:
        paths = [Path(self.source).expanduser()] if self.source else self.located()
        if not paths:
            raise InputError(f"The data for {self.name} is missing. {self.how_to_get()}")
        if not paths[0].exists():
            raise InputError(f"There is no file or folder at {paths[0]}.")
        return paths

    def build(self, options: LoadOptions) -> Dataset:
        path, *others = self.paths()
        if others:
            raise InputError(
                f"Both {path} and {others[0]} could be {self.name}. Add --set source=PATH."
            )
        return self.read(path, options)
