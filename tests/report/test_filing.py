"""The page to file, and the commands that it and the terminal advise."""

import base64
import hashlib
import html
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from made_tables import students
from made_texts import embedded_table
from selenium.webdriver.common.keys import Keys

from veilbench.release import auto

QUICK = ["--attack", "linear", "--folds=1"]
FILE = "it's a $table.csv"
ROLES = [FILE, "--secret", "the gender", "--task", "passed", "--person", "id", *QUICK]
PROTECT = ["protect", *ROLES, "--output", "out.csv", "--defense"]


@pytest.fixture
def rows(home, monkeypatch):
    monkeypatch.setattr(auto, "cores", lambda: 1)
    monkeypatch.setattr(auto, "candidates", lambda data: [("none", {}), ("mondrian", {"k": 50})])
    frame = students(600).rename(columns={"gender": "the gender"})
    frame.to_csv(FILE, index=False)
    frame.assign(**{"the gender": np.random.default_rng(3).integers(2, size=600)}).to_csv(
        "calm.csv", index=False
    )
    embedded_table(200).to_parquet("texts.parquet")
    return frame


def text_of(path="page.html"):
    page = re.sub(r"(?s)<style>.*?</style>", "", Path(path).read_text("utf-8"))
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", page)).split())


@pytest.mark.parametrize(
    ("line", "advised"),
    [
        (["audit", *ROLES], ["--defense auto", "--explain"]),
        (["audit", "calm.csv", *ROLES[1:]], ["audit calm.csv"]),
        (["audit", FILE, "--known", "age,score", "--person", "id"], ["--defense mondrian"]),
        (["audit", "texts.parquet", "--recover", "body", *QUICK], ["--fail-above body="]),
        ([*PROTECT, "project", "--set", "size=6", "--fail-above", "0.6"], ["--defense auto"]),
        ([*PROTECT, "leace", "--keep", "age,score", "--fail-above", "unique=0"], ["--features"]),
        ([*PROTECT, "prediction", "--set", "bins=2", "--save", "saved"], ["--unseen-only"]),
    ],
)
def test_every_advised_command_runs_as_printed(bench, rows, line, advised):
    done = bench([*line, "--report", "page.html"])
    printed = re.findall(r"(?m)^ +(bench .*)$", done.out)
    in_page = re.findall(
        "<pre><code>(.*?)</code>", re.sub("</?span>", "", Path("page.html").read_text("utf-8"))
    )
    assert printed == list(map(html.unescape, in_page))
    assert "`bench" not in done.out + done.err
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    for command, part in zip(printed, advised, strict=True):
        assert part in command
        again = bench(shlex.split(command)[1:])
        assert again.status == 0 or "Nothing was written" in again.err
    assert all(path.read_bytes() == content for path, content in before.items())


def test_the_page_names_its_files_and_holds_no_row(bench, rows):
    line = [
        *PROTECT,
        "mondrian",
        "--known",
        "age,region",
        "--explain",
        "--fail-above",
        "unique=0.02",
    ]
    assert bench([*line, "--report", "page.html"]).status == 0
    text = text_of()
    for name in (FILE, "out.csv"):
        assert f"{name} SHA-256 {hashlib.sha256(Path(name).read_bytes()).hexdigest()}" in text
    parts = "Pass", "Of 100 people", "What to do next", "Who is exposed", "Which columns"
    parts += "What is proved", "not tested", shlex.join(line), "Signature", "Method and terms"
    assert sorted(parts, key=text.index) == list(parts)
    assert "AUC" not in text[: text.index("The limit")]
    assert not set(rows.id) & set(re.findall(r"\w+", text))
    assert not any(each in text for each in set(rows.region))


@pytest.mark.parametrize(
    ("limit", "result"),
    [([], "No limit set."), (["0.6"], "Fail."), (["1"], "Pass."), (["0.96"], "Inconclusive.")],
)
def test_the_page_says_pass_only_against_a_limit(bench, rows, limit, result):
    bench(["audit", *ROLES, "--report", "page.html", *(f"--fail-above={each}" for each in limit)])
    assert result in text_of()[:200]


def test_the_page_gives_an_audits_ceiling_and_its_limits(bench, rows):
    bench(["audit", *ROLES, "--features", "age", "--report", "page.html"])
    proved = text_of().partition("What is proved")[2].partition("What was not tested")[0]
    for part in ("for the gender is at most 0.", "fitted to these rows", "several rows of one"):
        assert part in proved


def test_no_plain_pass_while_people_can_be_picked_out(bench, rows):
    bench(["audit", *ROLES, "--known", "age,score", "--fail-above", "1", "--report", "page.html"])
    assert "Pass, in part. No limit was set on" in text_of()[:200]


@pytest.mark.xdist_group("browser")
def test_the_page_on_a_phone_in_the_dark_by_keyboard_and_on_paper(bench, rows, chromium):
    bench(["audit", *ROLES, "--known", "age,region", "--explain", "--report", "page.html"])
    phone = {"width": 375, "height": 812, "deviceScaleFactor": 1, "mobile": False}
    chromium.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    chromium.get(Path("page.html").resolve().as_uri())
    run = chromium.execute_script
    assert run("return document.documentElement.scrollWidth") <= 375
    assert run("return document.querySelector('pre').getBoundingClientRect().top") < 812

    def ink(media):
        dark = [{"name": "prefers-color-scheme", "value": "dark"}]
        chromium.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": media, "features": dark})
        return int(re.search(r"\d+", run("return getComputedStyle(document.body).color"))[0])

    assert ink("screen") > 200
    chromium.switch_to.active_element.send_keys(Keys.TAB)
    assert chromium.switch_to.active_element.get_attribute("name") == "decision"
    assert ink("print") < 50
    assert run("return getComputedStyle(document.querySelector('.part')).fill") != "none"
    paper = chromium.execute_cdp_cmd("Page.printToPDF", {"preferCSSPageSize": True})["data"]
    sizes = re.findall(rb"/MediaBox \[0 0 (\d+)[.\d]* (\d+)", base64.b64decode(paper))
    assert {(round(int(w), -1), round(int(h), -1)) for w, h in sizes} <= {(590, 840), (600, 840)}
    assert 1 < len(sizes) <= 4
