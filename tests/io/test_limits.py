"""Tests that a small file which would fill the memory is refused before it does."""

import gzip
import subprocess
import sys
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

CAPPED = """
import resource, sys
from veilbench.core.errors import InputError
from veilbench.io.source import Source
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
for name in sys.argv[1:]:
    try:
        Source(name).read()
    except InputError as error:
        print(error)
"""


def write_header(file, shape):
    np.lib.format.write_array_header_1_0(
        file, {"descr": "<f8", "fortran_order": False, "shape": shape}
    )


def npy(path):
    with path.open("wb") as file:
        write_header(file, (4_000_000, 10_000))


def npz(path):
    with zipfile.ZipFile(path, "w") as archive:
        for name in "abc":
            with archive.open(f"{name}.npy", "w") as file:
                write_header(file, (200_000, 1000))


def many_rows(path):
    with pq.ParquetWriter(
        path, (part := pa.table({"a": np.zeros(3_000_000, bool)})).schema
    ) as file:
        file.write_table(part)
        file.write_table(part)


def one_long_text_repeated(path):
    cells = pa.DictionaryArray.from_arrays(np.zeros(100_000, np.int32), ["x" * 100_000])
    pq.write_table(pa.table({"a": cells}), path, store_schema=False)


def short_lines(path):
    path.write_bytes(gzip.compress(b"a,b\n") + gzip.compress(b"1,2\n" * 1_000_000) * 30)


def wide_lines(path):
    path.write_bytes(gzip.compress((b"1," * 9_999 + b"1\n") * 1000) * 51)


LIMITS = {
    npy: "500,000,000",
    npz: "500,000,000",
    many_rows: "5,000,000",
    one_long_text_repeated: "4 GB",
    short_lines: "5,000,000",
    wide_lines: "500,000,000",
}


@pytest.mark.skipif(sys.platform != "linux", reason="caps the memory as Linux does")
@pytest.mark.slow
def test_each_is_refused_within_a_gigabyte(tmp_path):
    names = [write.__name__ for write in LIMITS]
    for write in LIMITS:
        write(tmp_path / write.__name__)
    said = subprocess.check_output([sys.executable, "-c", CAPPED, *names], cwd=tmp_path, text=True)
    for name, limit, line in zip(names, LIMITS.values(), said.splitlines(), strict=True):
        assert name in line
        assert limit in line
