"""A fitted release on disk: versioned JSON, and arrays in safetensors. Loading runs no code."""

import dataclasses
import hashlib
import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import numpy as safetensors

from veilbench.core.defense import Defense
from veilbench.core.errors import InputError
from veilbench.core.inputs import Table
from veilbench.core.release import unchanged
from veilbench.core.versions import is_built_in
from veilbench.io.features import Feature
from veilbench.io.text import explained, read_text
from veilbench.io.writing import (
    check_output,
    copy_permissions,
    replacing_together,
    resolved,
    writing,
)
from veilbench.models import adversarial, boosting, frozen, partition, tree_sums
from veilbench.release.fitting import Protection
from veilbench.release.holdout import Precision, SavedProof
from veilbench.release.text_embedding import TextEmbedding
from veilbench.runner import catalog
from veilbench.stats import preprocessing

FORMAT = 3
DESCRIPTION = "release.json"
UNCHANGED, OWN = "unchanged", "own:"


@dataclasses.dataclass(frozen=True)
class Saved:
    defense: str
    settings: str
    guarantee: str | None
    # To notice when it is applied to the very rows that it learned from.
    fitted_on_sha256: str
    features: tuple[Feature, ...]
    # Of the table that it was fitted on, labels included.
    columns: int
    protection: Protection
    proof: SavedProof | None = None
    text: TextEmbedding | None = None
    # The columns that were its secrets and its person, to check the order of later files.
    secrets: tuple[str, ...] = ()
    person: str | None = None
    # Whether the categories among its features were declared, or chosen with differential privacy.
    names_privately: bool = False

    @property
    def lists_categories(self) -> bool:
        """Whether the names of the released columns show categories with no protection."""
        return self.protection.keeps_columns and not self.names_privately


# These names and their classes' fields are the format: renaming one needs a migration.
PARTS: dict[str, type[Any]] = {
    "saved": Saved,
    "proof": SavedProof,
    "precision": Precision,
    "text-embedding": TextEmbedding,
    "feature": Feature,
    "protection": Protection,
    "gaps": preprocessing.MissingValues,
    "standardiser": preprocessing.Standardiser,
    "projection": preprocessing.Projection,
    "ranks": preprocessing.Ranks,
    "axes": partition.Axes,
    "partition": partition.Partition,
    "ramps": preprocessing.PiecewiseLinearEncoding,
    "mlp": frozen.FrozenMlp,
    "table-inputs": frozen.TableInputs,
    "table-encoder": frozen.FrozenTableEncoder,
    "channel": adversarial.NoisyQuantiser,
    "boosted": boosting.Boosted,
    "tree-sum": tree_sums.TreeSum,
}


def _parts_with(defense: type[Defense] | None) -> dict[str, type[Any]]:
    """A built-in's module names its parts. A plug-in may add any dataclass of its own module."""
    own = vars(sys.modules[defense.__module__]).values() if defense else ()
    classes = (each for each in own if isinstance(each, type) and dataclasses.is_dataclass(each))
    parts = {f"{OWN}{each.__name__}": each for each in classes}
    for built_in in filter(is_built_in, catalog.defenses().values()):
        parts |= getattr(sys.modules[built_in.__module__], "SAVED_PARTS", {})
    return parts | PARTS


def sha256_of(table: Table) -> str:
    return hashlib.sha256(table.content()).hexdigest()


def check_folder(
    folder: Path, inputs: Iterable[str | Path], output: Path, overwrite: bool = False
) -> None:
    in_the_way = resolved(output).is_relative_to(resolved(folder) / DESCRIPTION)
    if in_the_way or resolved(folder).is_relative_to(resolved(output)):
        raise InputError(f"--output {output} is in the way of --save {folder}. Name them apart.")
    if resolved(folder).is_file():
        raise InputError(f"{folder} is a file. --save takes a folder.")
    check_output(path := resolved(folder) / DESCRIPTION, inputs)
    if path.exists() and b'"weights_sha256"' not in path.read_bytes():
        raise InputError(
            f"{path} is not a saved release, and is left as it is. Use another folder."
        )
    if path.exists() and not overwrite:
        raise InputError(
            f"{folder} already holds a release, and rows that it protected cannot be matched by a "
            "new fit. Use another folder, or add --overwrite (in Python, overwrite=True)."
        )


def packed(saved: Saved, defense: type[Defense]) -> dict[str, bytes]:
    """The files of the folder, in the order to write them."""
    names, arrays = {cls: name for name, cls in _parts_with(defense).items()}, dict[str, Any]()

    def plain(thing: Any) -> Any:
        if thing is unchanged:
            return {"part": UNCHANGED}
        if isinstance(thing, np.ndarray) and thing.dtype.kind in "biuf":
            arrays[key := str(len(arrays))] = np.array(thing, order="C")
            return {"array": key}
        if type(thing) in names:
            fields = {f.name: plain(getattr(thing, f.name)) for f in dataclasses.fields(thing)}
            return {"part": names[type(thing)], "fields": fields}
        if isinstance(thing, tuple | list):
            return [plain(each) for each in thing]
        if thing is None or isinstance(thing, str | int | float | np.number | np.bool_):
            return thing.item() if isinstance(thing, np.generic) else thing
        raise InputError(
            f"The release of {saved.defense} holds a {type(thing).__name__}, so cannot be saved. "
            "Make it a dataclass of arrays and numbers, as `bench new defense` shows."
        )

    description = plain(saved)
    weights = safetensors.save(arrays)
    digest = hashlib.sha256(weights).hexdigest()
    top = {"format": FORMAT, "weights_sha256": digest, "release": description}
    top["seal"] = _seal(top)
    return {_weights_name(digest): weights, DESCRIPTION: json.dumps(top, indent=1).encode()}


def _seal(top: Mapping[str, Any]) -> str:
    """Ties the ceilings to the release that earned them. It shows an edit, and stops no forger."""
    content = json.dumps([top["weights_sha256"], top["release"]], sort_keys=True)
    return hashlib.sha256(content.encode()).hexdigest()


def _weights_name(digest: str) -> str:
    # Named by content, so that an earlier release stays whole until the description is replaced.
    return f"weights-{int(digest[:12], 16):012x}.safetensors"


@contextmanager
def placing(files: Mapping[str, bytes], folder: Path) -> Iterator[dict[Path, bytes]]:
    """Gives the files by their paths, for the caller to write. Afterwards it removes the weights
    of the release that they replaced or, after a failure, a folder that it had to create."""
    old = [
        each for each in folder.glob(_weights_name("0").replace("0", "?")) if each.name not in files
    ]
    is_new = not folder.exists()
    try:
        yield {folder / name: content for name, content in files.items()}
    except BaseException:
        if is_new:
            with suppress(OSError):
                folder.rmdir()
        raise
    for weights in old:
        # New weights have another name, so they did not take over the permissions.
        copy_permissions(weights, folder / next(iter(files)))
        weights.unlink()


def write(files: Mapping[str, bytes], folder: Path) -> None:
    with placing(files, folder) as placed, writing(folder), replacing_together([*placed]) as new:
        for partial, content in zip(new, placed.values(), strict=True):
            partial.write_bytes(content)


def load(folder: Path, defenses: Mapping[str, type[Defense]]) -> Saved:
    path = folder / DESCRIPTION
    if not path.is_file():
        raise InputError(f"{folder} holds no saved release. `bench protect --save` makes one.")
    try:
        top = json.loads(read_text(path))
        if top["format"] > FORMAT:
            raise InputError(f"{path} has format {top['format']}; upgrade Veilbench to read it.")
        with explained(file := folder / _weights_name(top["weights_sha256"])):
            weights = file.read_bytes()
        if hashlib.sha256(weights).hexdigest() != top["weights_sha256"]:
            raise InputError(f"{file} is damaged: its hash is not the one in {DESCRIPTION}.")
        parts = _parts_with(defenses.get(top["release"]["fields"]["defense"]))
        saved = _rebuilt(top["release"], parts, safetensors.load(weights))
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {error!r}.") from None
    if not isinstance(saved, Saved):
        raise InputError(f"{path} does not describe a release.")
    if saved.proof and top.get("seal") != _seal(top):
        raise InputError(
            f"{path} was edited, so its ceilings are not those of its release. Fit and save the "
            "release again."
        )
    return saved


def _rebuilt(thing: Any, parts: Mapping[str, type[Any]], arrays: Mapping[str, Any]) -> Any:
    if isinstance(thing, list):
        return tuple(_rebuilt(each, parts, arrays) for each in thing)
    if not isinstance(thing, dict):
        return thing
    if "array" in thing:
        return arrays[thing["array"]]
    if thing["part"] == UNCHANGED:
        return unchanged
    if thing["part"].startswith(OWN) and thing["part"] not in parts:
        raise InputError("This release was made by a plug-in. Name it with --defense MODULE:CLASS.")
    fields = {name: _rebuilt(each, parts, arrays) for name, each in thing["fields"].items()}
    return parts[thing["part"]](**fields)
