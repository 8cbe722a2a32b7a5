"""How large a table may be. Readers ask before they spend the memory."""

import math
from collections.abc import Sequence

from veilbench.core.errors import InputError

MOST_FILE_BYTES = 4 * 2**30
MOST_ROWS = 5_000_000
MOST_COLUMNS = 20_000
MOST_VALUES = 500_000_000


def check_size(title: str, rows: int, columns: int) -> None:
    for count, most, what in ((rows, MOST_ROWS, "rows"), (columns, MOST_COLUMNS, "columns")):
        if count > most:
            raise InputError(f"{title} is over the limit of {most:,} {what}. Use a sample of it.")
    check_values(title, rows * columns)


def check_values(title: str, values: int) -> None:
    if values > MOST_VALUES:
        raise InputError(
            f"{title} is over the limit of {MOST_VALUES:,} values. Use a sample of it."
        )


def check_shape(title: str, shape: Sequence[int]) -> None:
    check_size(title, shape[0] if shape else 1, math.prod(shape[1:]))


def check_bytes(title: object, size: int) -> None:
    if size > MOST_FILE_BYTES:
        raise InputError(f"{title} is over the limit of {MOST_FILE_BYTES // 2**30} GB, unpacked.")
