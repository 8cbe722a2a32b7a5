"""Tables that come as Arrow: Parquet files, Hugging Face datasets, and Arrow's own."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from veilbench.core.errors import readable
from veilbench.io.frame import Column, Frame, text_array
from veilbench.io.limits import check_bytes, check_size, check_values


def columns_of_arrow(title: str, table: Any) -> list[Column]:
    classes = _class_names(table.schema.metadata or {})
    columns = []
    for name, cells in zip(table.column_names, table.columns, strict=True):
        if name in classes and pa.types.is_integer(cells.type):
            # A hub dataset marks a row without a label by −1.
            labelled = pc.if_else(pc.less(cells, 0), None, cells)
            columns.append(Column(name, labelled, class_names=classes[name]))
        else:
            columns += _flat(title, name, cells)
    return columns


def _class_names(metadata: Mapping[bytes, bytes]) -> dict[str, tuple[str, ...]]:
    with suppress(KeyError, TypeError, ValueError, AttributeError):
        features = json.loads(metadata[b"huggingface"])["info"]["features"]
        return {
            name: tuple(map(str, each["names"]))
            for name, each in features.items()
            if isinstance(each, dict) and each.get("_type") == "ClassLabel"
        }
    return {}


def _flat(title: str, name: str, cells: Any) -> Iterator[Column]:
    """An object or a map such as {"user": {"age": 3}} becomes the column user.age."""
    if pa.types.is_struct(cells.type):
        inner = zip((each.name for each in cells.type), cells.flatten(), strict=True)
    elif pa.types.is_map(cells.type):
        keys = pc.unique(
            pa.chunked_array([each.keys for each in cells.chunks], cells.type.key_type)
        )
        check_size(title, len(cells), len(keys))
        inner = zip(keys.to_pylist(), (pc.map_lookup(cells, k, "first") for k in keys), strict=True)
    else:
        yield Column(name, cells)
        return
    for key, own in inner:
        for column in _flat(title, f"{name}.{key}", own):
            yield _with_absent(column, cells)


def _with_absent(column: Column, whole: Any) -> Column:
    """A reader can tell a missing object from one whose field is missing."""
    if not 0 < whole.null_count < column.cells.null_count or pa.types.is_nested(column.cells.type):
        return column
    own = column.cells if column.written is None else column.written
    pairs = zip(own.to_pylist(), whole.is_valid().to_pylist(), strict=True)
    return replace(column, written=text_array(str(c) if there else "" for c, there in pairs))


def read_parquet(path: Path) -> Frame:
    from pyarrow import parquet

    with readable(path, "Parquet"):
        about = parquet.read_metadata(path)
        check_size(path.name, about.num_rows, about.num_columns)
        groups = [about.row_group(at) for at in range(about.num_row_groups)]
        values = (each.column(at).num_values for each in groups for at in range(each.num_columns))
        check_values(path.name, sum(values))
        check_bytes(path, sum(each.total_byte_size for each in groups))
        # One long text can stand for millions of cells, so it is measured before it is spread.
        texts = [each.path for each in about.schema if each.physical_type == "BYTE_ARRAY"]
        with parquet.ParquetFile(path, read_dictionary=texts) as file:
            batches = file.iter_batches(columns=texts) if texts else ()
            check_bytes(path, sum(_spread_bytes(c) for each in batches for c in each.columns))
        with parquet.ParquetFile(path) as file:
            return Frame(path.name, columns_of_arrow(path.name, file.read()))


def _spread_bytes(cells: Any) -> int:
    if pa.types.is_struct(cells.type):
        return sum(map(_spread_bytes, cells.flatten()))
    if pa.types.is_nested(cells.type):
        return _spread_bytes(cells.values)
    if not pa.types.is_dictionary(cells.type):
        return int(cells.nbytes)
    return int(pc.sum(pc.binary_length(cells.dictionary).take(cells.indices)).as_py() or 0)


def read_hugging_face(name: str) -> Frame:
    """All its splits, one after another."""
    datasets, folder = quiet_datasets(), Path(name).expanduser()
    with readable(name, "a Hugging Face dataset"):
        if any((folder / mark).exists() for mark in ("state.json", "dataset_dict.json")):
            found = datasets.load_from_disk(str(folder))
        elif folder.is_dir():
            found = datasets.load_dataset(str(folder.resolve()))
        else:
            found = datasets.load_dataset(*name.split(":", 1))
        if isinstance(found, dict):
            found = datasets.concatenate_datasets(list(found.values()))
        return Frame(folder.name, columns_of_arrow(folder.name, table_of_dataset(name, found)))


def table_of_dataset(name: str, dataset: Any) -> Any:
    """A Hugging Face dataset's rows, with the names of its classes."""
    check_size(name, dataset.num_rows, dataset.num_columns)
    about = dataset.features.arrow_schema.metadata
    return dataset.with_format("arrow")[:].replace_schema_metadata(about)


def quiet_datasets() -> Any:
    import datasets

    datasets.disable_progress_bars()
    return datasets
