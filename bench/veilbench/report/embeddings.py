"""In words: what can be read back from vectors, how they link, and what search is left."""

from collections.abc import Iterator

from rich.console import RenderableType

from veilbench.core.record import Record
from veilbench.report.terminal import plain

# With a smaller share matched, the table says enough.
LEAST_TOLD_LINK = 0.1


def linking(record: Record) -> list[str]:
    people = record.link and record.link.whole_person
    what = (record.link, "the released ones"), (people, "the released people, by all their rows,")
    return [
        f"Whoever holds the unprotected rows can link {link.value:.1%} of {linked} to them, among "
        f"{link.candidates:,} candidates."
        for link, linked in what
        if link and link.value >= LEAST_TOLD_LINK and link.low > link.chance
    ]


def neighbours_kept(record: Record) -> list[str]:
    return [
        f"The release keeps {each.value:.1%} of a row's ten nearest neighbours"
        + (", which leaves it of little use for search." if each.value < 0.2 else ".")
        for each in record.utility.values()
        if each.goal == "neighbours"
    ]


def examples(record: Record) -> Iterator[RenderableType]:
    """For the terminal alone. They are no part of a record's JSON."""
    for name, leak in record.leakage.items():
        if leak.examples:
            yield plain(f"\nSome test rows of {name}, and the words that were read from each:")
        for text, words in leak.examples:
            yield plain(f"  text   {text}", "dim")
            yield plain(f"  words  {words or '(none)'}")
