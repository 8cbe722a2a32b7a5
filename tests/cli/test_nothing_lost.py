"""Outputs and saved releases replace earlier files only whole, and only when asked."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from made_files import QUICK, harmless, protected

import veilbench

SAVING = f"{QUICK} --defense leace --save release"
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs file modes and locks")


def contents():
    files = (each for each in Path().rglob("*") if each.is_file() and each.name != "rows.csv")
    return {each: each.read_bytes() for each in files}


@pytest.fixture
def earlier(bench):
    assert protected(bench, harmless(100), SAVING).status == 0
    return contents()


@pytest.mark.slow
def test_a_release_is_replaced_only_with_overwrite(bench, earlier):
    done = protected(bench, harmless(100, seed=1), SAVING)
    assert (done.status, "--overwrite" in done.err, contents()) == (2, True, earlier)
    assert protected(bench, harmless(100, seed=1), f"{SAVING} --overwrite").status == 0
    assert len(contents()) == len(earlier)
    assert not contents().items() & earlier.items()


def test_python_replaces_a_release_only_with_overwrite(earlier):
    table = harmless(100, seed=1)
    release = veilbench.Protector("inlp", {"rounds": 1})
    release.fit(table[["a", "b"]], sensitive_features=table.sex)
    with pytest.raises(ValueError, match="overwrite"):
        release.save("release")
    assert contents() == earlier
    release.save("release", overwrite=True)
    assert veilbench.load("release").defense == "inlp"


@pytest.mark.slow
@pytest.mark.parametrize("failing", ["out.csv", "release.json", ".safetensors"])
def test_if_one_file_cannot_land_then_none_does(bench, earlier, monkeypatch, failing):
    replace, failures = os.replace, [OSError(28, "No space left on device")]

    def unreliable(source, target):
        if str(target).endswith(failing) and failures:
            raise failures.pop()
        replace(source, target)

    monkeypatch.setattr(os, "replace", unreliable)
    done = protected(bench, harmless(100, seed=1), f"{SAVING} --overwrite")
    assert (done.status, "No space" in done.err, contents()) == (2, True, earlier)


@pytest.mark.slow
@posix
def test_replaced_files_keep_their_permissions(bench, earlier):
    for path in earlier:
        path.chmod(0o640)
    assert protected(bench, harmless(100, seed=1), f"{SAVING} --overwrite").status == 0
    assert {path.stat().st_mode & 0o777 for path in contents()} == {0o640}


WRITER = """
import sys
from veilbench.cli.app import main
from veilbench.release import output

def stalls(path, *given):
    path.write_text("half of the rows")
    print("writing", file=sys.__stdout__, flush=True)
    sys.stdin.read()

output.write_rows = stalls
main()
"""


@pytest.mark.slow
@posix
def test_a_partial_file_is_removed_once_its_writer_is_dead_and_no_sooner(bench, earlier):
    line = "protect rows.csv --load release --output other.csv"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", WRITER, *line.split()], **pipes) as writer:
        assert writer.stdout.readline() == b"writing\n"
        assert bench(line).status == 0
        (partial,) = Path().glob(".*.partial")
        writer.kill()
    assert partial.exists()
    assert bench(line).status == 0
    assert not partial.exists()
