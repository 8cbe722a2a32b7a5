"""The commands that an audit or a protect suggests run as printed, and do what they promise."""

import html
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from made_audits import audit, leak, side_channel, whole_person
from made_files import harmless, with_leak, with_task
from made_texts import embedded_table

from veilbench.report.next_steps import next_steps

QUICK = ["--attack", "linear", "--folds=1"]
# The file and the secret have names that a shell needs quoted.
FILE = "it's a $table.csv"
ROLES = [FILE, "--secret", "the sex", "--task", "passed", *QUICK]
PROTECT = ["protect", *ROLES, "--output", "out.csv", "--defense"]


@pytest.fixture(autouse=True)
def two_candidates(home, monkeypatch):
    """Leaves `--defense auto` one defense that keeps the leak, and one that clearly removes it."""
    options = [("none", {}), ("prediction", {"bins": 2})]
    monkeypatch.setattr("veilbench.release.auto.candidates", lambda data: iter(options))


def save(table):
    table.rename(columns={"sex": "the sex"}).to_csv(FILE, index=False)


def suggested(bench, line, status):
    """Runs a command, and returns those that it suggests. The page must suggest the same."""
    done = bench([*line, "--report", "page.html", "--verbose"])
    assert done.status == status, done.err
    printed = re.findall(r"(?m)^ +(bench .*)$", done.out)
    page = re.sub("</?span>", "", Path("page.html").read_text("utf-8"))
    assert printed == list(map(html.unescape, re.findall("<pre><code>(.*?)</code>", page)))
    assert all("--report page-2.html" in command for command in printed)
    assert "`bench" not in done.out + done.err
    return [shlex.split(command)[1:] for command in printed]


def run_suggested(bench, command, status=0):
    """Runs a suggested command, and returns its record. It must change no file that is there."""
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    done = bench([*command, "--json"])
    assert done.status == status, done.err
    assert all(path.read_bytes() == content for path, content in before.items())
    if command[0] == "protect":
        assert Path(command[command.index("--output") + 1]).exists() == (status == 0)
    return json.loads(done.out)


@pytest.mark.slow
def test_after_a_leak_the_suggested_protect_passes_and_explain_names_the_column(bench):
    # The suggested limit of 0.6 needs a narrow interval, so the file has many people.
    save(with_task(with_leak(harmless(8000))))
    protect, explain = suggested(bench, ["audit", *ROLES], status=0)
    record = run_suggested(bench, protect)
    assert (record["verdict"]["result"], record["defense"]["name"]) == ("pass", "prediction")
    assert {each["limit"] for each in record["verdict"]["findings"]} == {0.6}
    Path("page-2.html").unlink()
    assert run_suggested(bench, explain)["columns"]["the sex"][0]["column"] == "a"


@pytest.mark.slow
def test_after_no_leak_the_suggested_audit_uses_every_attacker(bench):
    save(harmless(200).assign(a=0, b=0, c=np.arange(200) // 100, sex=shuffled_halves(200)))
    (command,) = suggested(bench, ["audit", FILE, "--secret", "the sex", *QUICK], status=0)
    assert len(run_suggested(bench, command)["attacks"]) >= 6


def shuffled_halves(rows):
    """Returns a secret with as many of each class in either half of the rows."""
    rng = np.random.default_rng(0)
    return np.concatenate([rng.permutation(rows // 2) % 2 for _ in range(2)])


@pytest.mark.slow
def test_after_people_are_singled_out_the_suggested_protect_hides_them(bench):
    save(harmless(200).drop(columns="sex"))
    (command,) = suggested(bench, ["audit", FILE, "--known", "a,b", *QUICK], status=0)
    record = run_suggested(bench, command)
    assert (record["defense"]["name"], record["verdict"]["result"]) == ("mondrian", "pass")
    assert record["exposure"]["written"]["unique_together"] == 0


@pytest.mark.slow
def test_the_suggested_protect_refuses_where_every_defense_keeps_the_words(bench, monkeypatch):
    monkeypatch.setattr("veilbench.release.auto.candidates", lambda data: iter([("none", {})]))
    embedded_table(200).to_parquet("texts.parquet")
    (command,) = suggested(bench, ["audit", "texts.parquet", "--recover", "body", *QUICK], status=0)
    record = run_suggested(bench, command, status=1)
    assert list(record["spec"]["named_limits"]) == ["body"]
    assert [each["kind"] for each in record["verdict"]["findings"]] == ["choice"]


@pytest.mark.slow
def test_after_a_defense_fails_the_suggested_search_finds_one_that_passes(bench):
    save(with_task(with_leak(harmless(1500))))
    line = [*PROTECT, "project", "--set", "size=3", "--fail-above", "0.7"]
    (command,) = suggested(bench, line, status=1)
    record = run_suggested(bench, command)
    assert (record["verdict"]["result"], record["defense"]["name"]) == ("pass", "prediction")


@pytest.mark.slow
def test_kept_columns_that_single_people_out_are_neither_kept_nor_made_features(bench):
    save(with_task(harmless(200)))
    line = [*PROTECT, "leace", "--keep", "c", "--fail-above", "unique=0"]
    (command,) = suggested(bench, line, status=1)
    record = run_suggested(bench, command)
    assert (record["features"], record["spec"]["keep"]) == (["a", "b"], [])


@pytest.mark.slow
def test_after_a_coarse_release_the_suggested_file_is_proved(bench):
    save(with_task(with_leak(harmless(1000))))
    line = [*PROTECT, "prediction", "--set", "bins=2", "--save", "saved"]
    (command,) = suggested(bench, line, status=0)
    record = run_suggested(bench, command)
    assert (record["file_is_proved"], record["spec"]["save"]) == (True, None)


@pytest.mark.parametrize(
    ("sex", "is_suggested"),
    [
        (leak(0.9), True),
        (leak(whole_person=whole_person(0.9)), True),
        (leak(side_channels={"person_id": side_channel(0.9)}), False),
    ],
)
def test_explain_is_suggested_only_for_a_leak_in_the_features(sex, is_suggested):
    assert any("--explain" in step.command for step in next_steps(audit(sex))) == is_suggested


def test_a_suggested_output_is_no_file_that_is_already_there():
    Path("rows-protected.csv").touch()
    assert next_steps(audit(leak(0.9)))[0].command.endswith("--output rows-protected-2.csv")
