"""Says what an audited or a protected file contains."""

from collections.abc import Sequence
from pathlib import Path

from veilbench.core.formatting import count, first_few, quoted
from veilbench.core.record import Contents, ProtectRecord, Record
from veilbench.core.spec import FileSpec
from veilbench.report.terminal import join_present

MAX_NAMED_COLUMNS = 4


def describe_contents(record: Record, is_withheld: bool) -> str:
    """`is_withheld` says that a protect released nothing."""
    spec = record.spec if isinstance(record.spec, FileSpec) else FileSpec()
    if isinstance(record, ProtectRecord) and record.contents:
        return _describe_release(record, record.contents, spec, is_withheld)
    data = record.dataset
    name = data.name if spec.file else "The data"
    rows = count(data.rows + sum(data.dropped.values()), "row")
    if data.people < data.rows:
        rows += f" of {data.people:,} people"
    if not record.leakage:
        return f"{name} has {rows}."
    held = _features(record, spec)
    if beside := side_columns(record):
        held += f" and {_columns(beside, 'other column')}"
    secrets = quoted(*record.leakage)
    return f"{name} was not changed. It was tested without {secrets}, as {rows} with {held}."


def _columns(names: Sequence[str], kind: str) -> str:
    return f"{count(len(names), kind)} ({first_few(names, MAX_NAMED_COLUMNS)})"


def side_columns(record: Record) -> list[str]:
    """Returns the columns that were attacked beside the features."""
    channels = (each for leak in record.leakage.values() for each in leak.side_channels.values())
    columns = (column for each in channels for column in each.columns)
    return [each for each in dict.fromkeys(columns) if each not in record.features]


def _features(record: Record, spec: FileSpec) -> str:
    if not spec.text and len(record.features) == 1:
        # That column may hold a whole vector in each cell.
        return f"the values in the column {quoted(*record.features)}"
    if not spec.text:
        return _columns(record.features, "feature column")
    texts = f"the texts in {quoted(spec.text)}"
    if (spec.encoder or "").startswith("hf:"):
        texts = f"embeddings of {texts}"
    return f"{texts} and other columns" if spec.features else texts


def _describe_release(record: Record, held: Contents, spec: FileSpec, is_withheld: bool) -> str:
    opening = f"{Path(spec.output).name if spec.output else 'The protected data'} holds"
    if is_withheld:
        opening = "The protected file would have held"
    rows = count(held.rows, "row")
    if held.rows < held.input_rows:
        rows = f"{held.rows:,} of the {held.input_rows:,} rows"
    order = ", shuffled" if held.shuffled else ""
    columns = count(held.released_columns, "column")
    text = (
        f"{opening} {rows} of {record.dataset.name}{order}, with {columns} made from "
        f"{_features(record, spec)}."
    )
    beside = join_present(
        ", and ",
        "a random pseudonym for each person" if held.pseudonyms else "",
        f"an unchanged copy of {quoted(*held.kept)}" if held.kept else "",
    )
    if beside:
        text += f" It also has {beside}."
    if spec.tasks and not held.kept:
        text += f" It has no copy of {quoted(*spec.tasks)}."
    # A plug-in's description may be any sentence.
    verb, _, rest = held.description.partition(" ")
    how = f" releases {rest}" if verb == "Releases" else f" was applied. {held.description}"
    text += f" The defense named {quoted(record.defense.name)}{how}".rstrip()
    words = held.description.rstrip(".").replace(",", "").split()
    if "task" in words and spec.tasks:
        text += f" That task is to predict {quoted(*spec.tasks)}."
    if "k" in words and "k" in record.defense.settings:
        text += f" Here k is {record.defense.settings['k']}."
    if held.any_share is not None:
        text += f' Of the cells, {held.any_share:.0%} say only "any", and give no value.'
    return text
