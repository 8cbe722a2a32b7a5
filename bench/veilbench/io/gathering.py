"""Finding the files that a description names, also in archives, and reading each as a frame."""

import glob
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path, PurePath
from typing import IO

from veilbench.core.errors import InputError
from veilbench.core.warnings import WarningKind
from veilbench.io.archives import files_in, is_archive, members, plain_path
from veilbench.io.description import Description
from veilbench.io.formats import Source
from veilbench.io.frame import Frame
from veilbench.io.naming import named
from veilbench.io.parsing import folded
from veilbench.io.stacking import differ
from veilbench.io.text import explained

TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".parquet", ".xlsx", ".jsonl")

Wanted = Callable[[PurePath], bool]
Parts = tuple[str, ...]


def frames_at_paths(description: Description, folder: Path) -> list[Frame]:
    """Each of its `files` is a path or a pattern, from this folder."""
    paths = []
    for name in description.files:
        own = os.path.expanduser(name.replace("\\", "/"))  # noqa: PTH111
        with explained(path := folder / own):
            matches = glob.iglob(own, root_dir=folder, recursive=True)  # noqa: PTH207
            found = [own] if path.exists() else sorted(matches)
        if not found:
            raise InputError(f"There is no file at {path}. Correct `files`.")
        paths += [folder / each for each in found]
    # A file that is read twice would put the same rows on both sides of a split.
    return [_only_table(description, path) for path in {p.resolve(): p for p in paths}.values()]


def frames_in_source(description: Description, source: Path) -> list[Frame]:
    """Its `files` are found by name, anywhere in a folder or an archive."""
    if not (source.is_dir() or is_archive(source)):
        return [_read(description, source)]
    names = {_bare(plain_path(name)): name for name in description.files}

    def name_of(path: PurePath) -> Parts:
        """With the folders that it gives, which tell 2019/rows.csv from 2020/rows.csv."""
        parts = _bare(path)
        return max((name for name in names if parts[-len(name) :] == name), key=len, default=())

    found: dict[Parts, Frame] = {}
    for path, frame in _frames(description, source, lambda each: bool(name_of(each))):
        if (first := found.setdefault(name_of(path), frame)) is not frame and differ(first, frame):
            twice = WarningKind.PARTLY_READ(
                f"{path.name} is there more than once, and the copies differ. Only the first was "
                "read. Keep one, or name it with --set source=PATH."
            )
            found[name_of(path)] = replace(first, warnings=(*first.warnings, twice))
    if not found and len(names) == 1:
        return [_stand_in(description, source)]
    if lacking := [name for bare, name in names.items() if bare not in found]:
        raise InputError(f"{source} lacks {', '.join(lacking)}.")
    return [found[bare] for bare in names]


def _bare(path: PurePath) -> Parts:
    """Alike for a table in each format that it may be saved in."""
    name = path.stem if path.suffix.lower() in (*TABLE_SUFFIXES, ".txt") else path.name
    return tuple(map(folded, (*path.parent.parts, name)))


def _stand_in(description: Description, source: Path) -> Frame:
    """A table under another name may be another table, unless it has the rows described."""
    frame = _only_table(description, source)
    if len(frame) == description.rows:
        return frame
    other = WarningKind.OTHER_COPY(
        f"There is no {plain_path(description.files[0]).as_posix()} in {source.name}, so its only "
        f"table, {frame.title}, was read."
    )
    return replace(frame, warnings=(*frame.warnings, other))


def _only_table(description: Description, path: Path) -> Frame:
    if not (path.is_dir() or is_archive(path)):
        return _read(description, path)
    with explained(path):
        names = [plain_path(name) for name, _ in members(path)]
    tables = [each for each in names if each.suffix.lower() in TABLE_SUFFIXES] or names
    if len(tables) != 1:
        held = ", ".join(each.name for each in tables[:9]) or "no file"
        raise InputError(
            f"{path} holds {held}, and none is clearly the table. Give the folder or archive as "
            f"`source`, and the table's name as `files` (now {description.files[0]})."
        )
    return next(_frames(description, path, tables[0].__eq__))[1]


def _frames(
    description: Description, source: Path, wanted: Wanted
) -> Iterator[tuple[PurePath, Frame]]:
    with explained(source):
        for file in files_in(source):
            if is_archive(file):
                for name, stream in members(file, wanted):
                    yield (path := plain_path(name)), _read_packed(description, stream, path.name)
            elif wanted(path := plain_path(str(file))):
                yield path, _read(description, file)


def _read_packed(description: Description, stream: IO[bytes], name: str) -> Frame:
    """The readers go over a file several times, so it is copied, under a name that is ours."""
    with tempfile.TemporaryDirectory() as folder:
        with (copy := Path(folder) / "packed-table").open("wb") as file:
            shutil.copyfileobj(stream, file)
        try:
            return replace(_read(description, copy), title=name)
        except InputError as error:
            raise InputError(str(error).replace(str(copy), name).replace(copy.name, name)) from None


def _read(description: Description, path: Path) -> Frame:
    # Absolute, so that it is never taken for the name of a dataset on the hub.
    source = Source(str(path.absolute()), encoding=description.encoding, sheet=description.sheet)
    names = description.columns
    frame = named(source, names) if names else source.read(description.needed)
    list(map(frame.find, description.needed))
    return frame
