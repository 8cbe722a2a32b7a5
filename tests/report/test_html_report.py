"""The page that --report writes. Its wording is in tests/snapshots/."""

import base64
import hashlib
import html
import io
import json
import re
from pathlib import Path

import pandas as pd
import pytest
from made_audits import audit, leak, leaking_beside_the_rows, proved, report_of, side_channel
from made_reports import OUTCOMES
from made_tables import students
from pypdf import PdfReader
from selenium.webdriver.common.keys import Keys

from veilbench.report.details import GLOSSARY

ROLES = "rows.csv --secret gender --task passed --person id --attack linear --folds 1"


def page_of(record):
    report_of(record).write(Path("page.html"))
    return Path("page.html").read_text("utf-8")


def text_of(page):
    page = re.sub(r"(?s)<style>.*?</style>", "", page)
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", page)).split())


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
    record = json.loads(done.out)
    assert record["command"] in text
    cells, held = pd.read_csv("out.csv"), record["contents"]
    assert (held["rows"], held["released_columns"]) == cells.shape
    assert held["any_share"] == pytest.approx((cells == "any").to_numpy().mean())
    assert f"{held['any_share']:.0%}" in text
    assert not set(rows.id) & set(re.findall(r"\w+", text))
    assert not any(region in text for region in set(rows.region))


def test_the_page_gives_a_ceiling_and_the_side_channel_that_it_does_not_cover(home):
    page = page_of(audit(leak(**proved(0.625), side_channels={"row_index": side_channel(0.5)})))
    assert any("0.625" in each and "row index" in each for each in page.split("<h2>"))


def test_the_columns_of_side_channels_are_named(home):
    assert "id, passed" in page_of(leaking_beside_the_rows())


def test_no_two_tables_share_a_caption_and_only_used_terms_are_defined(home):
    page = page_of(OUTCOMES["pass, three secrets of whole people"][1])
    captions = re.findall("<caption>(.*?)</caption>", page)
    assert len(set(captions)) == len(captions) == 4
    body, _, terms = page.partition('id="terms"')
    used = [term for term in GLOSSARY if term.lower() in text_of(body).lower()]
    assert re.findall("<dt>(.*?)</dt>", terms) == used != [*GLOSSARY]


def printed_pages(chromium):
    paper = chromium.execute_cdp_cmd("Page.printToPDF", {"preferCSSPageSize": True})["data"]
    pages = PdfReader(io.BytesIO(base64.b64decode(paper))).pages
    assert {(round(e.mediabox.width), round(e.mediabox.height)) for e in pages} == {(595, 842)}
    return [" ".join(each.extract_text().split()) for each in pages]


@pytest.mark.slow
@pytest.mark.xdist_group("browser")
def test_page_one_prints_with_all_that_is_typed_and_each_page_names_its_file(home, chromium):
    record = OUTCOMES["protect, auto, with a kept column"][1]
    name = 'a "b" </style>.csv'
    page_of(record.model_copy(update={"dataset": record.dataset.model_copy(update={"name": name})}))
    chromium.get(Path("page.html").resolve().as_uri())
    conditions = " ".join(f"rule{number}" for number in range(40))
    chromium.switch_to.active_element.send_keys(Keys.TAB)
    assert chromium.switch_to.active_element.get_attribute("name") == "decision"
    chromium.switch_to.active_element.send_keys(Keys.TAB)
    chromium.switch_to.active_element.send_keys(conditions)
    pages = printed_pages(chromium)
    assert all(part in pages[0] for part in ("Pass, in part", conditions, "Signature"))
    assert "Details" in pages[1]
    for number, text in enumerate(pages, 1):
        assert f"Page {number} of {len(pages)}" in text
        assert name in text


@pytest.mark.slow
@pytest.mark.xdist_group("browser")
def test_long_names_fit_a_phone_and_a_dark_page_prints_in_black(home, chromium):
    name = "column_" * 15
    page_of(audit(limit=0.7, leakage={name: leak(0.9)}, features=[name.upper(), "b"]))
    phone = {"width": 375, "height": 812, "deviceScaleFactor": 1, "mobile": False}
    chromium.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    chromium.get(Path("page.html").resolve().as_uri())
    run = chromium.execute_script
    assert run("return document.documentElement.scrollWidth") <= 375

    def ink(media):
        dark = [{"name": "prefers-color-scheme", "value": "dark"}]
        chromium.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": media, "features": dark})
        return int(re.search(r"\d+", run("return getComputedStyle(document.body).color"))[0])

    assert ink("screen") > 200 > 50 > ink("print")
