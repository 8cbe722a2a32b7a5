"""The kinds of input: tables, event sequences, texts and signals.

A new kind is a class here that follows `Inputs`, and is listed in `INPUT_KINDS`. Only the
encoders that read it need to know more about it.
"""

import functools
import hashlib
import json
import unicodedata
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, Protocol, Self

import numpy as np

from veilbench.stats.arrays import Floats, Ints


class Inputs(Protocol):
    """The rows of a dataset before an encoder turns them into vectors."""

    # The name under which records store the kind, and encoders list it in `reads`.
    kind: ClassVar[str]
    # What messages call such inputs.
    description: ClassVar[str]
    # The encoder that is used when none is named.
    default_encoder: ClassVar[str]

    def __len__(self) -> int: ...

    def take(self, rows: Ints) -> Self:
        """Returns a copy of these rows that keeps no reference to the others."""

    def content(self) -> bytes:
        """Returns everything that can affect a result, for hashing."""

    def raw_columns(self) -> dict[str, Any]:
        """Returns the Arrow columns that an export writes beside each row's vector."""


@dataclass(frozen=True)
class Table:
    """A matrix of numbers with named columns."""

    kind: ClassVar[str] = "table"
    description: ClassVar[str] = "a table"
    default_encoder: ClassVar[str] = "mlp"

    values: Floats
    columns: tuple[str, ...] = ()
    # For each column, the one in the user's file that it was made from, if that is known.
    sources: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Ints) -> Self:
        return replace(self, values=self.values[rows])

    def only(self, sources: Container[str]) -> "Table":
        """Returns the columns that were made from these columns of the user's file."""
        kept = [at for at, each in enumerate(self.sources) if each in sources]
        names = tuple(self.columns[at] for at in kept)
        return Table(self.values[:, kept], names, tuple(self.sources[at] for at in kept))

    def content(self) -> bytes:
        return repr((self.values.shape, self.columns)).encode() + self.values.tobytes()

    def raw_columns(self) -> dict[str, Any]:
        return {}


def table_values(inputs: Inputs) -> Floats:
    if not isinstance(inputs, Table):
        raise TypeError(f"Expected a table, not {inputs.kind}.")
    return inputs.values


@dataclass(frozen=True)
class Steps:
    """Sequences of different lengths, stored end to end.

    Each step is a token, such as a word or an action, and some numbers.
    """

    tokens: Ints
    values: Floats
    lengths: Ints

    @classmethod
    def of_tokens(cls, rows: Sequence[Sequence[int]]) -> "Steps":
        tokens = np.concatenate([np.asarray(row, np.int64) for row in rows])
        return cls(tokens, np.zeros((len(tokens), 0)), np.array([len(row) for row in rows]))

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def starts(self) -> Ints:
        return np.cumsum(self.lengths) - self.lengths

    @property
    def places(self) -> Ints:
        """Each step's position in its row."""
        return np.arange(len(self.tokens)) - np.repeat(self.starts, self.lengths)

    def take(self, rows: Ints, most: int | None = None) -> "Steps":
        """Returns these rows, each cut to its first `most` steps if that is given."""
        lengths = self.lengths[rows] if most is None else np.minimum(self.lengths[rows], most)
        shifts = self.starts[rows] - (np.cumsum(lengths) - lengths)
        kept = np.arange(lengths.sum()) + np.repeat(shifts, lengths)
        return Steps(self.tokens[kept], self.values[kept], lengths)


@dataclass(frozen=True)
class Events:
    """Sequences of actions. The first column of each step's values is its time, in seconds."""

    kind: ClassVar[str] = "events"
    description: ClassVar[str] = "events"
    default_encoder: ClassVar[str] = "lstm"

    steps: Steps
    actions: tuple[str, ...]
    # What each row is about, such as the video watched; from 0 to `items` − 1.
    item: Ints | None = None
    items: int = 0

    def __len__(self) -> int:
        return len(self.steps)

    def take(self, rows: Ints) -> Self:
        item = None if self.item is None else self.item[rows]
        return replace(self, steps=self.steps.take(rows), item=item)

    def content(self) -> bytes:
        numbers = [self.steps.tokens, self.steps.lengths]
        if self.item is not None and self.items:
            numbers.append(self.item)
        parts = (np.asarray(each, "<i8").tobytes() for each in numbers)
        return b"".join((repr(self.actions).encode(), *parts, self.steps.values.tobytes()))

    def raw_columns(self) -> dict[str, Any]:
        import pyarrow as pa

        steps = self.steps
        ends = pa.array(np.cumsum([0, *steps.lengths]), pa.int64())
        numbers = pa.FixedSizeListArray.from_arrays(steps.values.ravel(), steps.values.shape[1])
        actions = pa.array(self.actions).take(steps.tokens)
        columns = {
            "actions": pa.LargeListArray.from_arrays(ends, actions),
            "values": pa.LargeListArray.from_arrays(ends, numbers),
        }
        if self.item is not None:
            columns["item"] = self.item
        return columns


def events_of(inputs: Inputs) -> Events:
    if not isinstance(inputs, Events):
        raise TypeError(f"Expected events, not {inputs.kind}.")
    return inputs


# These scripts put no spaces between words, so each character counts as one.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"


@dataclass(frozen=True)
class Texts:
    """One text for each row."""

    kind: ClassVar[str] = "text"
    description: ClassVar[str] = "text"
    default_encoder: ClassVar[str] = "lstm"

    values: tuple[str, ...]
    # Columns that are shared with each text, undefended.
    beside: Floats | None = None
    # Their side of a search, if they are part of one. A model may have a prompt for each side.
    role: Literal["query", "document"] | None = None
    # Whether they are those of a built-in dataset. Only then may their embeddings be kept on disk.
    is_built_in: bool = False

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Ints) -> Self:
        beside = None if self.beside is None else self.beside[rows]
        return replace(self, values=tuple(self.values[row] for row in rows), beside=beside)

    def content(self) -> bytes:
        beside = b"" if self.beside is None else self.beside.tobytes()
        return json.dumps(self.values).encode() + beside

    def raw_columns(self) -> dict[str, Any]:
        import pyarrow as pa

        return {"text": pa.array(self.values, pa.large_string())}


@dataclass(frozen=True)
class Signals:
    """One signal for each row, as steps × channels. The rows may differ in length."""

    kind: ClassVar[str] = "signal"
    description: ClassVar[str] = "signals"
    default_encoder: ClassVar[str] = "summary"

    # Printing every row would make the key of a cached baseline slow to compute.
    values: tuple[Floats, ...] = field(repr=False)
    # The samples per second, if the signals are audio. Audio has one channel.
    audio_rate: int | None = None
    # Whether they are those of a built-in dataset. Only then may their embeddings be kept on disk.
    is_built_in: bool = False

    @classmethod
    def of(cls, rows: Iterable[Floats], audio_rate: int | None = None) -> Self:
        """Makes a read-only copy of each row, so that `take` can share the rows safely."""
        values = tuple(np.array(row, "<f4", order="C") for row in rows)
        for row in values:
            row.flags.writeable = False
        return cls(values, audio_rate)

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Ints) -> Self:
        return replace(self, values=tuple(self.values[row] for row in rows))

    def content(self) -> bytes:
        digest = hashlib.sha256(repr(self.audio_rate).encode())
        for row in self.values:
            digest.update(repr(row.shape).encode() + row.tobytes())
        return digest.digest()

    def raw_columns(self) -> dict[str, Any]:
        import pyarrow as pa

        ends = pa.array(np.cumsum([0, *map(len, self.values)]), pa.int64())
        steps = np.concatenate(self.values)
        if self.audio_rate:
            samples = pa.LargeListArray.from_arrays(ends, steps.ravel())
            return {"audio": samples, "rate": np.full(len(self), self.audio_rate)}
        channels = pa.FixedSizeListArray.from_arrays(steps.ravel(), steps.shape[1])
        return {"signal": pa.LargeListArray.from_arrays(ends, channels)}


def signals_of(inputs: Inputs) -> Signals:
    if not isinstance(inputs, Signals):
        raise TypeError(f"Expected signals, not {inputs.kind}.")
    return inputs


INPUT_KINDS: dict[str, type[Inputs]] = {each.kind: each for each in (Table, Events, Texts, Signals)}


def as_texts(inputs: Inputs) -> Texts:
    if not isinstance(inputs, Texts):
        raise TypeError(f"Expected text, not {inputs.kind}.")
    return inputs


def texts_of(inputs: Inputs) -> tuple[str, ...]:
    return as_texts(inputs).values


@functools.cache
def _word_pattern() -> Any:
    # Python's own \w would split a Hindi word at each vowel sign.
    import regex

    return regex.compile(rf"[\w--[{_UNSPACED}]]+|\S", regex.VERSION1)


def words(text: str) -> list[str]:
    """Splits a text into words and punctuation marks, and keeps their letter case."""
    return list(_word_pattern().findall(unicodedata.normalize("NFKC", cleaned(text))))


def cleaned(text: str) -> str:
    """Collapses white space and joins surrogate pairs, which is how Python 2 wrote emoji."""
    whole = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return " ".join(whole.replace("\0", " ").split())


def number_identical(texts: Sequence[str]) -> Ints:
    """Gives equal numbers to texts that differ only in spacing or letter case."""
    numbers: dict[str, int] = {}
    keys = ("".join(text.casefold().split()) for text in texts)
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)


def number_copies(texts: Sequence[str]) -> Ints:
    """Numbers texts as `number_identical` does, but gives each empty text its own number."""
    return number_identical([text or f"\0{at}" for at, text in enumerate(texts)])
