"""The base classes of named datasets. A loader has settings, terms of use and a way to get rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from veilbench.core.dataset import Dataset
from veilbench.core.errors import InputError
from veilbench.core.inputs import Signals, Texts
from veilbench.core.plugin import Plugin
from veilbench.core.progress import Stages, quietly
from veilbench.core.retrieval import Neighbours
from veilbench.core.versions import is_built_in
from veilbench.io.cache import Download, data_folder, locate_all

# The type of the `inputs` setting, for datasets of event sequences.
EventsOrFeatures = Annotated[
    Literal["events", "features"],
    Field(description="The events themselves, or a table that sums them up."),
]


@dataclass(frozen=True)
class LoadOptions:
    """Where a loader runs any model that it needs, and how it reports progress."""

    device: str = "cpu"
    stages: Stages = quietly


class Loader(Plugin):
    """Loads one named dataset. A subclass sets `name`, `origin` and `terms` and defines `build`."""

    origin: ClassVar[str] = ""
    terms: ClassVar[str] = ""
    download: ClassVar[Download | None] = None
    # When set, this replaces the default encoder for the dataset's kind of input.
    default_encoder: ClassVar[str | None] = None

    @property
    def kind(self) -> str:
        """The kind of input, as a key of `INPUT_KINDS`."""
        return "table"

    @property
    def reads_users_data(self) -> bool:
        """Whether a user's file or code supplies the rows. Nothing of them is ever cached."""
        return not is_built_in(type(self))

    @classmethod
    def downloads(cls) -> tuple[Download, ...]:
        """Returns the files that `bench data fetch` downloads."""
        return (cls.download,) if cls.download else ()

    @classmethod
    def located(cls) -> list[Path]:
        """Returns the existing files or folders that the dataset is read from by default."""
        return []

    @classmethod
    def is_present(cls) -> bool:
        """Returns whether the dataset can be loaded without supplying more files."""
        return True

    @classmethod
    def state(cls) -> str:
        """Returns the phrase that `bench data list` shows after the name."""
        return "built in"

    @property
    def changed_settings(self) -> dict[str, Any]:
        """The settings that differ from their defaults, as a record stores them.

        `source` is left out, because the dataset's hash identifies the rows and a path does not.
        """
        return self.model_dump(mode="json", exclude_defaults=True, exclude={"source"})

    def build(self, options: LoadOptions) -> Dataset:
        """Reads or generates the rows."""
        raise NotImplementedError(f"{type(self).__name__} must define build(options).")

    def load(self, options: LoadOptions | None = None) -> Dataset:
        """Builds the dataset, and labels it with this loader's name and settings.

        Texts that have no unseen task get the neighbours kept as one.
        """
        dataset = self.build(options or LoadOptions())
        has_one = any(task.unseen or isinstance(task, Neighbours) for task in dataset.tasks)
        if self.kind == "text" and not has_one:
            neighbours = replace(Neighbours.of_rows(len(dataset)), unseen=True)
            dataset = replace(dataset, tasks=(*dataset.tasks, neighbours))
        settings, is_ours = self.changed_settings, not self.reads_users_data
        if isinstance(dataset.inputs, Texts | Signals):
            dataset = replace(dataset, inputs=replace(dataset.inputs, is_built_in=is_ours))
        return replace(dataset, name=self.name, settings=settings, is_built_in=is_ours)


class SimulatedLoader(Loader):
    """Generates its rows from a fixed seed, so it needs no files."""

    origin = "Veilbench's seeded simulator."
    terms = "MIT, like the code."

    @classmethod
    def state(cls) -> str:
        return "built in, simulated"


class FileLoader(Loader):
    """Reads its rows from files. A subclass sets `patterns` and defines `read`."""

    # Glob patterns under the data folder or the cache. The first one that matches is used.
    patterns: ClassVar[tuple[str, ...]]

    source: str = ""
    """Read this file or folder, and not the one under VEILBENCH_DATA."""

    @property
    def reads_users_data(self) -> bool:
        return super().reads_users_data or bool(self.source)

    @classmethod
    def located(cls) -> list[Path]:
        return locate_all(cls.patterns)

    @classmethod
    def is_present(cls) -> bool:
        return bool(cls.located())

    @classmethod
    def state(cls) -> str:
        paths = ", ".join(map(str, cls.located()))
        return f"present at {paths}" if paths else f"missing. {cls.how_to_get()}"

    @classmethod
    def how_to_get(cls) -> str:
        """Returns a sentence that tells the user how to supply the missing files."""
        fetch = f"Run `bench data fetch {cls.name}`, or put" if cls.downloads() else "Put"
        return f"{fetch} it at {data_folder() / cls.patterns[0]}, or add --set source=PATH."

    def paths(self) -> list[Path]:
        """Returns the paths to read, or raises `InputError` if there are none."""
        paths = [Path(self.source).expanduser()] if self.source else self.located()
        if not paths:
            raise InputError(f"The data for {self.name} is missing. {self.how_to_get()}")
        if not paths[0].exists():
            raise InputError(f"There is no file or folder at {paths[0]}.")
        return paths

    def read(self, path: Path, options: LoadOptions) -> Dataset:
        """Reads the dataset from one file, folder or archive."""
        raise NotImplementedError

    def build(self, options: LoadOptions) -> Dataset:
        path, *others = self.paths()
        if others:
            raise InputError(
                f"Both {path} and {others[0]} could be {self.name}. Add --set source=PATH."
            )
        return self.read(path, options)


class Data(Loader):
    """The public base class for a dataset that a user or another package supplies.

    A subclass sets `name`, `origin` and `terms`, and defines `rows`.
    """

    text: ClassVar[bool] = False
    """Whether `data` holds texts instead of a table."""
    signal: ClassVar[bool] = False
    """Whether `data` holds windows that encoders read. Otherwise windows become their summaries."""

    @property
    def kind(self) -> str:
        return "text" if self.text else "signal" if self.signal else "table"

    @classmethod
    def state(cls) -> str:
        return f"supplied by {cls.__module__}"

    def rows(self) -> Mapping[str, Any]:
        """Returns a dict of `data` and `secret`, and perhaps `task`, `unseen_task` and `person`.

        Each takes what the same argument of `veilbench.audit` takes.
        """
        raise NotImplementedError(f"{type(self).__name__} must define rows().")

    def build(self, options: LoadOptions) -> Dataset:
        from veilbench.datasets.tables.in_memory import frame_and_roles
        from veilbench.datasets.tables.roles import assign_roles
        from veilbench.datasets.tables.signal_columns import windows_of

        assigned = assign_roles(*frame_and_roles(**self.rows(), text=self.text))
        if not self.signal:
            return assigned.dataset
        column, *others = assigned.columns
        if others or not column.channels:
            raise InputError(
                f"The data of {self.name} must be one array of rows × steps × channels."
            )
        return replace(assigned.dataset, inputs=Signals.of(windows_of(column.take(assigned.rows))))
