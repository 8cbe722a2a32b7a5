"""The page, in Chromium."""

import csv
import io
import json
import shlex
from urllib.parse import urlencode
from xml.etree import ElementTree

import pytest
from made_boards import rankings
from made_records import changed, made, save_all, with_ceiling
from selenium import webdriver
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

from veilbench.leaderboard.page import as_html

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("browser")]

NASTY = "</script><img src=x onerror=alert(1)>'\"{{7}}"
MARKS = "[data-figure=trade-off] .role-mark.mark-symbol path"
PHONE = {"width": 375, "height": 667, "deviceScaleFactor": 1, "mobile": True}


def records():
    attacks = {
        "leakage.student.attack": "knn",
        "leakage.student.by_attack": {"mlp": 0.11, "knn": 0.1},
    }
    noisy = with_ceiling(changed(made("noisy", 0.6, 0), attacks), 0.199)
    course = [noisy, made("leaky", 0.9, 0.05, val_leak=0.12), made(NASTY, 0.3, 0.01)]
    return [*course, made("lone", 0.5, 0.3, dataset="other")]


def written(folder, *records):
    (folder / "board.html").write_text(as_html(rankings(*records, budget=None)), encoding="utf-8")
    return (folder / "board.html").as_uri()


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    return written(tmp_path_factory.mktemp("page"), *records())


def drawn(browser):
    WebDriverWait(browser, 60).until(
        lambda b: b.execute_script("return document.body.ariaBusy") == "false"
    )
    assert not [entry for entry in browser.get_log("browser") if entry["level"] == "SEVERE"]


@pytest.fixture
def opened(chromium, address):
    def open_at(fragment="dataset=course", address=address, device=None, **media):
        chromium.get("about:blank")
        if device:
            chromium.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", device)
        chromium.execute_cdp_cmd("Emulation.setEmulatedMedia", media)
        chromium.get(f"{address}#{fragment}")
        drawn(chromium)
        return chromium

    chromium.set_window_size(1280, 900)
    yield open_at
    chromium.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    chromium.execute_cdp_cmd("Emulation.setEmulatedMedia", {})


def visible(browser, selector):
    script = "return [...document.querySelectorAll(arguments[0])].filter(e => e.checkVisibility())"
    return browser.execute_script(script, selector)


def texts(browser, selector):
    return [" ".join(each.text.split()) for each in visible(browser, selector)]


def defenses(browser):
    return texts(browser, ".ranking .name")


def answer_has(browser, *parts):
    return all(part in texts(browser, ".answer")[0] for part in parts)


def fragment(browser):
    return browser.current_url.partition("#")[2]


def choose(browser, control, value):
    Select(browser.find_element("id", control)).select_by_value(value)
    drawn(browser)


def test_a_phones_first_screen_says_what_this_is_and_leads_to_the_winners(opened):
    browser = opened("", device=PHONE)
    (answer,) = visible(browser, ".answer")
    assert "10%" in answer.text
    assert texts(browser, ".winners strong") == ["noisy"]
    assert texts(browser, ".winners [data-label='Utility kept']")[0].startswith("60%")
    assert answer.rect["y"] + answer.rect["height"] < PHONE["height"]
    assert texts(browser, "h1 + p b") == [
        *("defense", "Utility kept", "leak share", "board", "leak budget")
    ]


def test_a_board_that_cannot_decide_stands_apart_with_its_reason(opened):
    browser = opened("")
    assert texts(browser, ".winners a") == ["course"]
    assert texts(browser, ".undecided a") == ["other"]
    assert all(texts(browser, ".undecided td"))


def test_an_undecided_board_names_the_next_budget_with_a_winner(opened, tmp_path):
    lone = made("lone", 0.5, 0.3, dataset="other")
    browser = opened("", written(tmp_path, made("a", 0.9, 0.3), made("b", 0.5, 0.8), lone))
    assert (len(visible(browser, ".answer")), visible(browser, ".winners")) == (1, [])
    assert "50%: a 90%" in texts(browser, ".undecided td")[0]


def test_the_grid_has_each_area_with_its_ranks(opened):
    rows = texts(opened(""), "#grid tbody tr")
    assert rows == ["leaky 86% 1 –", "noisy 60% 2 –", "lone – 35%", f"{NASTY} 30% 3 –"]


def test_a_board_draws_every_figure_offline(opened):
    browser = opened()
    assert answer_has(browser, "noisy", "60%")
    assert len(visible(browser, "figure .plot svg")) == 5
    assert len(visible(browser, MARKS)) == 3
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0


def test_a_row_whose_test_leak_is_within_the_budget_says_what_put_it_outside(opened):
    (reason,) = texts(opened(), ".reason")
    assert "14%" in reason


def test_the_attacker_that_validation_rows_chose_is_marked_and_the_ceiling_shown(opened):
    browser = opened()
    assert texts(browser, "[data-defense=noisy] [data-label='Strongest attacker']") == ["knn"]
    assert texts(browser, ".attackers tbody tr")[0] == "noisy student 0.110 0.100 ★"
    assert texts(browser, "[data-defense=noisy] [data-label='Attack to ceiling']") == ["0% to 20%"]


def test_every_heading_of_the_ranking_is_explained_on_the_spot(opened):
    browser = opened()
    for heading in visible(browser, ".ranking thead th"):
        if (term := heading.find_element("css selector", ".sort").text) != "Defense":
            heading.find_element("css selector", ".help").send_keys(Keys.ENTER)
            assert texts(browser, ":popover-open b") == [f"{term}."]
            webdriver.ActionChains(browser).send_keys(Keys.ESCAPE).perform()


def test_names_stay_text(opened):
    browser = opened(urlencode({"dataset": "course", "a": NASTY, "b": "noisy"}))
    assert NASTY in defenses(browser)
    assert NASTY in texts(browser, "#comparison")[0]
    assert not browser.find_elements("css selector", "img")


@pytest.mark.parametrize("budget", ["10", "20"])
def test_two_picks_give_the_sentence_of_bench_compare(opened, bench, home, budget):
    save_all(home / "runs", *records())
    browser = opened(f"dataset=course&budget={budget}&a=leaky&b=noisy")
    first, second = (name for name in defenses(browser) if name != NASTY)
    said = bench(f"compare {first} {second} --results runs --budget {budget}% --json").out
    assert texts(browser, "#comparison") == [json.loads(said)["answer"]]


def test_the_address_holds_the_view_and_back_undoes_each_step(opened):
    browser = opened("")
    visible(browser, ".winners a")[0].click()
    choose(browser, "budget", "20")
    visible(browser, "[data-pick=noisy]")[0].click()
    assert fragment(browser) == "dataset=course&budget=20&a=noisy"
    browser.refresh()
    drawn(browser)
    assert (defenses(browser)[0], texts(browser, ".picked .name")) == ("leaky", ["noisy"])
    browser.back()
    assert not visible(browser, ".picked")
    browser.back()
    assert defenses(browser)[0] == "noisy"
    browser.back()
    assert (defenses(browser), texts(browser, ".winners a")) == ([], ["course"])
    assert browser.switch_to.active_element.text == "course"


def test_a_link_to_a_board_that_cannot_decide_keeps_the_budget(opened):
    browser = opened("")
    visible(browser, ".undecided a")[0].click()
    assert fragment(browser) == "dataset=other&budget=10"
    assert answer_has(browser, "other", "10%")


@pytest.mark.parametrize("asked", ["dataset=__proto__&budget=7", "dataset=%&a=x&b=%3Cb%3E"])
def test_an_address_that_the_page_cannot_follow_opens_the_overview(opened, asked):
    browser = opened(asked)
    assert answer_has(browser, "10%")
    assert texts(browser, ".winners strong") == ["noisy"]


def test_the_page_says_what_it_lacks_of_an_address(opened):
    browser = opened("dataset=course&budget=3&a=%3Cb%3E")
    assert texts(browser, "#lacking code") == ["budget=3, a=<b>"]
    choose(browser, "budget", "20")
    assert not visible(browser, "#lacking")


def test_a_board_with_no_answer_at_the_usual_budget_opens_at_its_own(opened):
    assert answer_has(opened("dataset=other"), "50%", "lone")


def test_the_keyboard_alone_chooses_picks_and_sorts(opened):
    browser = opened("")

    def press(*keys):
        webdriver.ActionChains(browser).send_keys(*keys).perform()
        drawn(browser)

    def reach(selector):
        for _ in range(40):
            press(Keys.TAB)
            if browser.execute_script(
                "return document.activeElement.matches(arguments[0])", selector
            ):
                return
        pytest.fail(f"Tab never reaches {selector}")

    press(Keys.TAB, Keys.ARROW_DOWN, Keys.TAB, Keys.ARROW_DOWN)
    assert answer_has(browser, "20%", "leaky")
    reach("[data-pick=leaky]")
    press(Keys.ENTER, Keys.TAB, Keys.SPACE)
    assert all(name in texts(browser, "#comparison")[0] for name in ("leaky", "noisy"))
    reach(".ranking th:nth-child(3) .sort")
    press(Keys.ENTER)
    assert defenses(browser) == [NASTY, "noisy", "leaky"]
    reach("[data-command]")


def test_a_tap_near_a_mark_picks_it_and_says_what_it_is(opened):
    browser = opened(device=PHONE)
    mark = max(visible(browser, MARKS), key=lambda each: -each.rect["y"])
    browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", mark)
    box = browser.execute_script("return arguments[0].getBoundingClientRect()", mark)
    for kind, points in (("Start", [{"x": box["right"] + 8, "y": box["top"]}]), ("End", [])):
        touch = {"type": f"touch{kind}", "touchPoints": points}
        browser.execute_cdp_cmd("Input.dispatchTouchEvent", touch)
    WebDriverWait(browser, 20).until(lambda b: fragment(b).endswith("a=leaky"))
    drawn(browser)
    assert texts(browser, ".readout")[0] == "leaky (default): leak share 5%, utility kept 90%"


def test_sixteen_defenses_differ_in_colour_and_in_shape_and_no_label_is_covered(opened, tmp_path):
    many = [made(f"defense-{n}", n / 16, n / 20 - 0.3) for n in range(16)]
    browser = opened("", written(tmp_path, *many), device=PHONE)
    for look in ("fill", "d"):
        assert len({each.get_attribute(look) for each in visible(browser, MARKS)}) == 16
    labels = visible(browser, "[data-figure=trade-off] .plot text:not([opacity='0'])")
    boxes = browser.execute_script(
        "return arguments[0].map(e => e.getBoundingClientRect())", labels
    )
    assert len(boxes) > 8
    for at, a in enumerate(boxes):
        for b in boxes[:at]:
            across = min(a["right"], b["right"]) - max(a["left"], b["left"])
            assert min(across, min(a["bottom"], b["bottom"]) - max(a["top"], b["top"])) <= 0


def test_the_downloads_are_of_the_view(opened, bench, home):
    def downloaded(suffix, stem):
        visible(browser, f"[data-download={suffix}]")[0].click()
        file = home / f"veilbench-{stem}.{suffix}"
        WebDriverWait(browser, 30).until(lambda _: file.exists() and file.stat().st_size)
        return file.read_text("utf-8")

    save_all(home / "runs", *records())
    browser, command = opened("dataset=course&budget=20"), "leaderboard --results runs --budget 20%"
    allowed = {"behavior": "allow", "downloadPath": str(home)}
    browser.execute_cdp_cmd("Browser.setDownloadBehavior", allowed)
    for suffix, style in (("csv", "csv"), ("tex", "latex")):
        printed = bench(f"{command} --dataset course --format {style}").out
        assert downloaded(suffix, "course-20") == printed
    words = set(ElementTree.fromstring(downloaded("svg", "course-20")).itertext())
    assert {"course", "noisy", "leaky", NASTY} <= words
    assert any("budget of 20%" in each for each in words)
    choose(browser, "dataset", "")
    assert downloaded("csv", "all-20") == bench(f"{command} --format csv").out
    assert r"noisy & 60\% (2) & " in downloaded("tex", "all-20")


def test_a_copied_command_repeats_its_row(opened, bench, home):
    def laplace_row(folder):
        printed = bench(f"leaderboard --results {folder} --budget 100% --format csv").out
        row = next(e for e in csv.DictReader(io.StringIO(printed)) if e["defense"] == "laplace")
        return [round(100 * float(row[key])) for key in ("utility_kept", "leak_share")]

    flags = (
        "--dataset mooc-sim --set students=40 --attack gaussian --folds 1 --jobs 1 --results first"
    )
    assert bench(f"sweep --defense laplace --set epsilon=30,100 {flags}").status == 0
    assert bench("leaderboard --results first --budget 100% --output board.html").status == 0
    browser = opened("", (home / "board.html").as_uri())
    clipboard = {"permissions": ["clipboardReadWrite", "clipboardSanitizedWrite"]}
    browser.execute_cdp_cmd("Browser.grantPermissions", clipboard)
    shown = [int(each.partition("%")[0]) for each in texts(browser, ".ranking [data-label]")[:2]]
    visible(browser, "[data-command]")[0].click()
    WebDriverWait(browser, 20).until(lambda b: texts(b, "#copied span") == ["Copied:"])
    program, *words = shlex.split(browser.execute_script("return navigator.clipboard.readText()"))
    assert (program, bench(words).status) == ("bench", 0)
    assert laplace_row("results") == shown


@pytest.mark.parametrize("view", ["", "dataset=course&a=noisy&b=leaky"])
def test_it_fits_a_phone_and_follows_dark_mode(opened, view):
    dark = [{"name": "prefers-color-scheme", "value": "dark"}]
    browser = opened(view, device=PHONE, features=dark)
    assert browser.execute_script("return document.documentElement.scrollWidth") == 375
    for each in visible(browser, ".plot svg, .cards td, select, [data-command]"):
        assert each.rect["x"] + each.rect["width"] <= 375
    paper = browser.execute_script("return getComputedStyle(document.body).backgroundColor")
    assert paper == "rgb(20, 23, 27)"
    inks = {each.get_attribute("fill") for each in visible(browser, ".role-axis-title text")}
    assert inks == ({"#e8ecf1"} if view else set())


def test_a_print_is_dark_on_white_with_no_control_and_with_every_term(opened):
    browser = opened(features=[{"name": "prefers-color-scheme", "value": "dark"}])
    dark_print = {"media": "print", "features": [{"name": "prefers-color-scheme", "value": "dark"}]}
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", dark_print)
    paper = browser.execute_script("return getComputedStyle(document.body).backgroundColor")
    ink = visible(browser, ".role-axis-title text")[0].value_of_css_property("fill")
    assert (paper, ink) == ("rgb(255, 255, 255)", "rgb(0, 0, 0)")
    assert not visible(browser, ".help, [data-command], [data-download]")
    assert {"Leak share", "Validation bound"} <= set(texts(browser, "dt"))
