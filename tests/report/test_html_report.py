"""The page that --report writes. Its wording is in tests/snapshots/."""

import base64
import hashlib
import html
import json
import re
from pathlib import Path

import pytest
from made_audits import audit, leak, leaking_beside_the_rows, side_channel, whole_person
from made_tables import students
from selenium.webdriver.common.keys import Keys

from veilbench.core.record import Exposure, Proof
from veilbench.report.audit import audit_page
from veilbench.report.gate import Limits

ROLES = "rows.csv --secret gender --task passed --person id --attack linear --folds 1"
SINGLED_OUT = Exposure(
    columns=["age"],
    rows=8000,
    people=1000,
    unique=0.1,
    unique_people=100,
    unique_together=100,
    smallest_group=1,
)


def page_of(record):
    audit_page(record, Limits.of_spec(record.spec), ["rows.csv"]).write(Path("page.html"))
    return Path("page.html").read_text("utf-8")


def text_of(page):
    page = re.sub(r"(?s)<style>.*?</style>", "", page)
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", page)).split())


def opening_of(page):
    """Returns the text before the first section."""
    return text_of(page.partition("<h2>")[0])


@pytest.mark.slow
def test_the_page_names_its_files_and_its_command_and_holds_no_row(bench):
    rows = students(300)
    rows.to_csv("rows.csv", index=False)
    flags = "--defense mondrian --known age,region --explain --fail-above unique=0.02"
    done = bench(f"protect {ROLES} --output out.csv {flags} --report page.html --json")
    assert done.status == 0
    page = Path("page.html").read_text("utf-8")
    text = text_of(page)
    for name in ("rows.csv", "out.csv"):
        assert f"{name} SHA-256 {hashlib.sha256(Path(name).read_bytes()).hexdigest()}" in text
    assert json.loads(done.out)["command"] in text
    assert "AUC" not in opening_of(page)
    assert not set(rows.id) & set(re.findall(r"\w+", text))
    assert not any(region in text for region in set(rows.region))


@pytest.mark.parametrize(
    ("record", "style", "result"),
    [
        (audit(), "", "No limit set."),
        (audit(limit=0.7), "pass", "Pass."),
        (audit(leak(0.9), 0.7), "fail", "Fail."),
        (audit(leak(0.69), 0.7), "fail", "Inconclusive."),
        (audit(limit=0.7, exposure=SINGLED_OUT), "", "Pass, in part."),
        (audit(limit=0.7, not_examined=["title"]), "", "Pass, in part."),
        (audit(leak(0.9), spec={"named_limits": {"age": 0.7}}), "", "Pass, in part."),
    ],
)
def test_the_page_shows_a_plain_pass_only_where_all_that_was_found_is_within_a_limit(
    home, record, style, result
):
    shown = re.search(r'(?s)class="result (\w*)".*?<strong>(.*?)</strong>', page_of(record))
    assert shown.groups() == (style, result)


def test_the_page_gives_a_ceiling_and_the_side_channel_that_it_does_not_cover(home):
    keys = {"ceiling": 0.625, "proof": Proof(any_class=0.625)}
    page = page_of(audit(leak(**keys, side_channels={"row_index": side_channel(0.5)})))
    section = next(each for each in page.split("<h2>") if "0.625" in each)
    assert "row index" in section


@pytest.mark.parametrize(
    "keys",
    [{"whole_person": whole_person(0.93)}, {"side_channels": {"row_order": side_channel(0.93)}}],
)
def test_the_figures_of_single_rows_do_not_play_down_a_larger_leak(home, keys):
    """Of single rows, the attacker's surest guesses are right in 52% of cases."""
    assert "52%" in page_of(audit())
    page = page_of(audit(leak(**keys)))
    assert "0.93" in opening_of(page)
    assert "52%" not in page


def test_the_columns_of_side_channels_are_listed_as_examined(home):
    assert "a, b, c, id, passed" in page_of(leaking_beside_the_rows())


@pytest.mark.slow
@pytest.mark.xdist_group("browser")
def test_the_page_on_a_phone_in_the_dark_by_keyboard_and_on_paper(bench, chromium):
    students(300).to_csv("rows.csv", index=False)
    bench(f"audit {ROLES} --known age,region --explain --report page.html")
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
