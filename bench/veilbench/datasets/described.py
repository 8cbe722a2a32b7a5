"""Tables that need no code: those in descriptions/, and a user's own FILE.toml."""

import re
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from veilbench.core.dataset import Dataset
from veilbench.core.errors import InputError
from veilbench.datasets.loader import FromFiles, LoadOptions
from veilbench.io.archives import files_in
from veilbench.io.description import Description, parse_description
from veilbench.io.downloads import Download
from veilbench.io.folders import cache_folder, data_folder
from veilbench.io.text import read_text

if TYPE_CHECKING:
    from veilbench.io.roles import AssignedTable

BUILT_IN = Path(__file__).parent / "descriptions"
MOST_DOWNLOAD_BYTES = 50_000_000
_FLAG = re.compile(r"--(person|features|text|sheet|encoding|bins)\b( COLUMN| 0)?")


class Described(FromFiles):
    description: ClassVar[Description]
    # The folder of a user's description. A built-in's files are under the data folder.
    folder: ClassVar[Path | None] = None

    @property
    def kind(self) -> str:
        return "text" if self.description.text else "table"

    @classmethod
    def downloads(cls) -> tuple[Download, ...]:
        """A user's description may come from anyone, so it cannot write to the cache."""
        copies = {} if cls.folder else cls.description.download
        return tuple(
            Download(f"{cls.patterns[0]}/{name}", tuple(c.urls), (c.sha256,), MOST_DOWNLOAD_BYTES)
            for name, c in copies.items()
        )

    @classmethod
    def located(cls) -> list[Path]:
        if not (source := cls.description.source):
            return [cls.folder] if cls.folder else []
        folders = filter(None, (cls.folder, data_folder(), cache_folder()))
        places = (folder / Path(source).expanduser() for folder in folders)
        # A download that failed leaves an empty folder.
        return [place for place in places if place.exists() and files_in(place)][:1]

    @classmethod
    def how_to_get(cls) -> str:
        if cls.folder is None:
            return super().how_to_get()
        return f"Put it at {cls.folder / cls.patterns[0]}, or add --set source=PATH."

    def assigned(self) -> "AssignedTable":
        from veilbench.io.described import assign_described
        from veilbench.io.gathering import frames_at_paths, frames_in_source
        from veilbench.io.stacking import stacked

        (path,), description = self.paths(), self.description
        gather = frames_in_source if self.source or description.source else frames_at_paths
        try:
            assigned = assign_described(stacked(self.name, gather(description, path)), description)
        except InputError as error:
            raise InputError(_with_keys(str(error))) from None
        dataset = replace(
            assigned.dataset,
            name=self.name,
            notes=tuple(map(_with_keys, assigned.dataset.notes)),
            warnings=tuple(w._replace(text=_with_keys(w.text)) for w in assigned.dataset.warnings),
        )
        return replace(assigned, dataset=dataset)

    def build(self, options: LoadOptions) -> Dataset:
        options.stages(f"Reading {self.name}")(0)
        return self.assigned().dataset


def _with_keys(message: str) -> str:
    """The readers' advice names flags of `bench audit`, each of which is a key here."""
    message = message.replace("`audit`, `protect` or `data import`", "the description")
    return _FLAG.sub(lambda flag: f"`{flag[1]}{' = 0' * (flag[2] == ' 0')}`", message)


def is_description(name: object) -> bool:
    return isinstance(name, str) and name.lower().endswith(".toml")


def users_table(path: Path) -> type[Described]:
    """Its name keeps the suffix, which no built-in's has, so that they never share a board."""
    path = path.expanduser()
    return _loader(path.name, read_text(path), path, path.absolute().parent)


def built_in_tables() -> dict[str, type[Described]]:
    paths = sorted(BUILT_IN.glob("*.toml"))
    return {path.stem: _loader(path.stem, path.read_text("utf-8"), path, None) for path in paths}


# By the text, so that an edit is seen at once and all the cells of a sweep share one class.
@lru_cache(maxsize=1000)
def _loader(name: str, text: str, path: Path, folder: Path | None) -> type[Described]:
    description = parse_description(text, path)
    body: dict[str, Any] = {
        "__doc__": description.summary,
        "__module__": __name__,
        "name": name,
        "origin": description.credit,
        "terms": description.terms,
        "patterns": (description.source or "",),
        "description": description,
        "folder": folder,
    }
    return type("Described", (Described,), body)
