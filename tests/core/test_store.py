import json
import os
from pathlib import Path

import pytest

from veilbench.io import store

FIXTURES = Path(__file__).parent.parent / "fixtures"


@pytest.fixture
def record():
    return store.load(FIXTURES / "record-format-1.json")


def test_a_record_of_format_1_opens_whole(record):
    stored = json.loads((FIXTURES / "record-format-1.json").read_text())
    assert holds(record.model_dump(mode="json"), stored)
    assert record.spec.command == stored["command"]
    assert record.leakage["student"].goal == "identity"


def holds(loaded, stored):
    """Loading may add keys, and must keep every stored value."""
    if isinstance(stored, dict):
        return all(holds(loaded[key], value) for key, value in stored.items())
    return loaded == stored


def test_a_record_cannot_be_changed(record):
    for part, key in ((record, "status"), (record.leakage["student"], "value")):
        with pytest.raises(ValueError, match=key):
            setattr(part, key, 0)


def test_a_failed_write_leaves_the_earlier_record(record, tmp_path, monkeypatch):
    path = store.save(record, tmp_path)

    def disk_full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        store.save(record.model_copy(update={"created": "later"}), tmp_path)
    assert list(tmp_path.iterdir()) == [path]
    assert store.load(path) == record


def test_a_failure_never_replaces_scores_but_scores_replace_a_failure(record, tmp_path):
    path = store.save(record, tmp_path)
    store.save(record.model_copy(update={"status": "failed"}), tmp_path)
    assert store.load(path) == record
    store.save(record, tmp_path)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda text: text[:300], "not valid JSON"),
        (lambda text: "[" * 100_000, "not valid JSON"),
        (lambda text: "[1]", "not a Veilbench record"),
        (lambda text: text.replace('"format": 1', '"format": 99'), "upgrade Veilbench"),
        (lambda text: text.replace('"label_only"', '"other"'), "damaged at leakage.student"),
        (lambda text: text.replace('"undefended"', '"other"'), "undefended baseline is missing"),
    ],
)
def test_a_bad_file_is_named_and_the_rest_are_read(record, tmp_path, damage, reason):
    (tmp_path / "bad.json").write_text(damage(store.save(record, tmp_path).read_text()))
    records, (skipped,) = store.load_all(tmp_path)
    assert records == [record]
    assert "bad.json" in skipped
    assert reason in skipped
