"""Files and lines that are not part of the log are skipped and reported, and change no row."""

import gzip
import json
import random
import zipfile

import pytest
from made_logs import WRITERS, extra_tables, header_of, lines_of, make_viewing, xapi_line

from veilbench.core.errors import InputError
from veilbench.datasets.courses.importing import import_logs

HISTORY = [make_viewing(n, 0, 1.0, [(9, "toggle", 0)], n % 2) for n in range(3)]
STRAY_FILES = {
    "README.md": b"# Logs\n\nExported each night.\n",
    "tracking.log.1": b"",
    "tracking.log.2.gz": gzip.compress(b""),
    "broken.log": b'{"event_type": "pl',
    "brace.log": b"{\n",
    "other.json": b'{"exported": true}\n',
    "long.log": b"x" * 2**21,
    "photo.png": b"\x89PNG\r\n\x1a\n" + random.Random(0).randbytes(5000),
    "index.html": b"<!DOCTYPE html><html></html>",
    "cut.zip": b"PK\3\4junk",
    "cut.tar.gz": b"\x1f\x8bjunk",
}


def log_text(log_format, stray=""):
    return header_of(log_format) + stray + "".join(lines_of(HISTORY, log_format))


def hash_and_result(path, log_format, folder):
    found = import_logs([path], log_format, **extra_tables(HISTORY, log_format, folder))
    return found.course.to_dataset(events=True).sha256(), found


@pytest.mark.parametrize("log_format", WRITERS)
@pytest.mark.parametrize("stray", STRAY_FILES)
def test_a_stray_file_is_skipped_and_named(tmp_path, log_format, stray):
    (logs := tmp_path / "logs").mkdir()
    (logs / "log").write_text(log_text(log_format))
    clean, _ = hash_and_result(logs, log_format, tmp_path)
    (logs / stray).write_bytes(STRAY_FILES[stray])
    with zipfile.ZipFile(tmp_path / "logs.zip", "w") as archive:
        for name in (stray, "log"):
            archive.write(logs / name, name)
    for path in (logs, tmp_path / "logs.zip"):
        same, found = hash_and_result(path, log_format, tmp_path)
        assert same == clean
        assert stray in str(found.skipped) + str(found.warnings)


@pytest.mark.parametrize("log_format", WRITERS)
@pytest.mark.parametrize(
    "stray",
    ["{\n", "[\n", '[{"a\n', "x" * 2**21 + "\n", "restarting\n" * 300],
    ids=["brace", "bracket", "list", "overlong", "many"],
)
def test_stray_lines_at_the_start_cost_only_themselves(tmp_path, log_format, stray):
    (log := tmp_path / "log").write_text(log_text(log_format))
    clean, before = hash_and_result(log, log_format, tmp_path)
    log.write_text(log_text(log_format, stray))
    same, found = hash_and_result(log, log_format, tmp_path)
    assert (same, found.lines) == (clean, before.lines + stray.count("\n"))
    assert sum(lines for lines, _ in found.skipped.values()) == stray.count("\n")


def test_a_folder_in_which_nothing_fits_is_refused(tmp_path):
    (tmp_path / "README").write_text("Logs")
    (tmp_path / "empty").touch()
    (tmp_path / "log").write_text(log_text("xapi"))
    with pytest.raises(InputError, match="--format xapi"):
        import_logs([tmp_path], "edx")


def test_a_cut_off_document_is_named_with_its_last_line(tmp_path):
    text = json.dumps([xapi_line("played", 0)], indent=2)[:-9]
    (tmp_path / "export.json").write_text(text)
    with pytest.raises(InputError, match=rf"export\.json.* line {len(text.splitlines())}\b"):
        import_logs([tmp_path / "export.json"], "xapi")
