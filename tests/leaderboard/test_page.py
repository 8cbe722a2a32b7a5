"""The page, in Chromium."""

import csv
import io
import itertools
import json
import shlex
from urllib.parse import parse_qs, urlencode
from xml.etree import ElementTree

import pytest
from made_boards import boards
from made_records import changed, general, made, save_all, with_ceiling
from selenium import webdriver
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

from veilbench.leaderboard.page import as_html
from veilbench.leaderboard.selection import BoardSelection

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("browser")]

NASTY = "=</script><img src=x onerror=alert(1)>'\"{{7}}{b}"
PHONE = {"width": 375, "height": 812, "deviceScaleFactor": 1, "mobile": True}
DARK = [{"name": "prefers-color-scheme", "value": "dark"}]


def records():
    """`course` has a task board, `people` has both boards, and `noisy` has wide intervals."""
    attacks = {
        "leakage.student.attack": "knn",
        "leakage.student.by_attack": {"mlp": 0.11, "knn": 0.1},
    }
    return [
        made("prediction", 0.8, 0),
        with_ceiling(changed(made("laplace", 0.6, 0), attacks), 0.199),
        made("hsic", 0.59, 0.3, val_leak=0),
        made("gan", 0.9, 0.05, val_leak=0.12),
        made(NASTY, 0.3, 0.01),
        made("leace", 0, 0),
        general("channel", 0.15, 0, 0, named=0.95, dataset="people"),
        general("gan", 0.9, 0.02, 0.4, dataset="people"),
        general("transport", 0.5, 0.05, 0.01, dataset="people"),
        *(made(name, 0.9, 0, margin=0.15, dataset="noisy") for name in ("a", "b")),
    ]


def written(folder, *records, failed=()):
    page = as_html(boards(*records), BoardSelection(), failed)
    (folder / "board.html").write_text(page, encoding="utf-8")
    return (folder / "board.html").as_uri()


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    failed = changed(made("broken", 0, 0), status="failed", error="It diverged.")
    return written(tmp_path_factory.mktemp("page"), *records(), failed=[failed])


@pytest.fixture
def opened(chromium, address):
    def open_at(fragment="", address=address, device=None, **media):
        chromium.get("about:blank")
        if device:
            chromium.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", device)
        chromium.execute_cdp_cmd("Emulation.setEmulatedMedia", media)
        chromium.get(f"{address}#{fragment}")
        return chromium

    chromium.set_window_size(1280, 900)
    yield open_at
    chromium.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    chromium.execute_cdp_cmd("Emulation.setEmulatedMedia", {})
    assert not [entry for entry in chromium.get_log("browser") if entry["level"] == "SEVERE"]


def each_visible(browser, selector, expression="e"):
    found = "[...document.querySelectorAll(arguments[0])].filter(e => e.checkVisibility())"
    return browser.execute_script(f"return {found}.map(e => {expression})", selector)


def texts(browser, selector):
    found = each_visible(browser, selector, "e.innerText ?? e.textContent")
    return [" ".join(each.split()) for each in found]


def boxes(browser, selector):
    return each_visible(browser, selector, "e.getBoundingClientRect()")


def click(browser, selector):
    each_visible(browser, selector)[0].click()


def choose(browser, name, value):
    Select(browser.find_element("name", name)).select_by_value(value)


def defenses(browser):
    return texts(browser, "#ranking [data-pick]")


def asked(link):
    return {key: value for key, (value,) in parse_qs(link.partition("#")[2]).items()}


def copied(browser, selector):
    clipboard = {"permissions": ["clipboardReadWrite", "clipboardSanitizedWrite"]}
    browser.execute_cdp_cmd("Browser.grantPermissions", clipboard)
    click(browser, selector)
    WebDriverWait(browser, 20, 0.05).until(lambda b: texts(b, "#copied span") == ["Copied:"])
    return browser.execute_script("return navigator.clipboard.readText()")


def test_a_phones_first_screen_asks_and_answers_with_a_plot(opened):
    browser = opened(device=PHONE, features=DARK)
    assert texts(browser, "#answer h2")[0].startswith("prediction")
    for part in ("#situation", "#answer", "#plot svg"):
        assert boxes(browser, part)[0]["bottom"] < PHONE["height"]
    assert each_visible(browser, ":checked", "e.value") == ["task", "any"]
    assert len(defenses(browser)) == 5
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert each_visible(browser, "body", "getComputedStyle(e).backgroundColor") == [
        "rgb(20, 23, 27)"
    ]


def test_a_reader_who_needs_vectors_sees_no_defense_that_releases_none(opened):
    browser = opened()
    assert texts(browser, "#ranking tr:has(.tag) [data-pick]") == ["prediction"]
    assert texts(browser, "#ranking th small")[0].startswith("Releases")
    click(browser, "label:has([value=vectors])")
    assert texts(browser, "#answer h2")[0].startswith("laplace")
    assert texts(browser, "#ranking .rank")[:3] == ["1=", "1=", "3"]
    shown = " ".join(texts(browser, "#answer, #ranking, #plot .name, #overview thead"))
    assert ("prediction" in shown, "channel" in shown) == (False, False)


def test_the_other_situation_has_its_own_ranking_or_says_that_it_has_none(opened):
    browser = opened()
    click(browser, "label:has([value=general])")
    assert not each_visible(browser, "#plot, #ranking, #compare")
    assert texts(browser, "#answer a") == ["people"]
    click(browser, "#answer a")
    assert defenses(browser) == ["transport", "channel", "gan"]
    click(browser, "label:has([value=task])")
    assert defenses(browser)[0] == "channel"
    assert defenses(opened("track=general"))[0] == "transport"


def test_the_overview_has_each_dataset_and_the_failed_runs_are_listed(opened):
    browser = opened("budget=10")
    course, people, noisy = texts(browser, "#overview tbody tr")
    assert all(part in course for part in ("80%", "60%", "59% !"))
    assert ("95%" in people, "%" in noisy) == (True, False)
    click(browser, "#failed summary")
    assert all(part in texts(browser, "#failed")[0] for part in ("broken", "It diverged."))


def test_every_pair_gets_the_verdict_of_bench_compare(opened, bench, home):
    save_all(home / "runs", *records()[:6])
    browser = opened("budget=10&rows=all")
    for a, b in itertools.combinations(reversed(defenses(browser)), 2):
        browser.execute_script(
            "history.pushState(null, '', arguments[0]); dispatchEvent(new Event('popstate'))",
            f"#{urlencode({'budget': 10, 'a': a, 'b': b})}",
        )
        said = bench(["compare", a, b, "--results", "runs", "--budget", "10%", "--json"]).out
        _, verdict = texts(browser, "#verdict")[0].split("budget of 10%", 1)
        assert f"budget of 10%{verdict}" in json.loads(said)["answer"]
    assert not browser.find_elements("css selector", "img")


def test_a_shared_comparison_opens_at_the_comparison_and_fits_a_phone(opened):
    browser = opened(urlencode({"a": NASTY, "b": "laplace"}), device=PHONE)
    assert 0 < boxes(browser, "#verdict")[0]["top"] < PHONE["height"] / 2
    assert browser.execute_script("return document.documentElement.scrollWidth") == PHONE["width"]
    cells = texts(browser, "#details tbody td:nth-child(2)")
    assert "20%" in cells
    assert any(cell.startswith("knn") and "mlp 0.110" in cell for cell in cells)


def test_the_copied_link_restores_the_view_and_back_undoes_each_step(opened):
    browser = opened()
    choose(browser, "budget", "20")
    for selector in ("#more", "[data-sort=kept]", "#plot [data-pick=gan] .name"):
        click(browser, selector)
    order, link = defenses(browser), copied(browser, "#copy-link")
    assert (order[0], order[-1], link) == ("leace", "gan", browser.current_url)
    browser.refresh()
    assert (defenses(browser), texts(browser, "#ranking .picked button")) == (order, ["gan"])
    browser.back()
    assert not each_visible(browser, ".picked")
    browser.back()
    assert defenses(browser)[0] == "gan"
    links = each_visible(browser, "#overview a", "e.href")
    assert {asked(each)["budget"] for each in links} == {"20"}


def test_a_pick_that_another_dataset_lacks_is_dropped_without_an_error(opened):
    browser = opened("a=laplace&b=gan")
    choose(browser, "dataset", "people")
    assert not each_visible(browser, "#lacking")
    assert {"a", "b"} & asked(browser.current_url).keys() == {"b"}


def test_the_page_says_what_it_lacks_of_an_address(opened):
    browser = opened("dataset=__proto__&budget=3&a=%3Cb%3E&sort=constructor")
    assert texts(browser, "#lacking code") == [
        "dataset=__proto__, budget=3, a=<b>, sort=constructor"
    ]
    choose(browser, "budget", "20")
    assert not each_visible(browser, "#lacking")


def test_the_keyboard_alone_answers_the_questions_and_compares(opened):
    browser = opened()

    def press(*keys):
        webdriver.ActionChains(browser).send_keys(*keys).perform()

    each_visible(browser, "[name=releases]", "e.checked && e.focus()")
    press(Keys.ARROW_RIGHT, Keys.TAB, Keys.TAB, Keys.ARROW_DOWN, *[Keys.TAB] * 5)
    press(Keys.ENTER, Keys.TAB, Keys.SPACE)
    view = asked(browser.current_url)
    assert [view[key] for key in ("releases", "budget", "a", "b")] == [
        "vectors",
        "20",
        "gan",
        "laplace",
    ]


@pytest.mark.parametrize("device", [None, PHONE])
def test_every_mark_is_named_and_nothing_overlaps_in_a_crowd(opened, tmp_path, device):
    crowd = [made(f"defense-{n}", 0.98 - n % 3 / 100, n % 2 / 100) for n in range(9)]
    crowd += [made(f"another-{n}", 1 - n / 50, 1 - n / 20) for n in range(9)]
    browser = opened("", written(tmp_path, *crowd), device=device)
    names, marks = boxes(browser, "#plot .name"), boxes(browser, "#plot .mark")
    assert (len(names), len(marks)) == (19, 19)
    (plot,) = boxes(browser, "#plot svg")
    assert all(plot["left"] <= each["left"] and each["right"] <= plot["right"] for each in names)
    for a, b in itertools.combinations(names + marks, 2):
        across = min(a["right"], b["right"]) - max(a["left"], b["left"])
        assert min(across, min(a["bottom"], b["bottom"]) - max(a["top"], b["top"])) < 2


def test_the_downloads_are_of_the_view_and_name_the_budget_that_decided(opened, bench, home):
    def downloaded(suffix, stem):
        click(browser, f"[data-download={suffix}]")
        file = home / f"veilbench-{stem}.{suffix}"
        WebDriverWait(browser, 30, 0.05).until(lambda _: file.exists() and file.stat().st_size)
        return file.read_text("utf-8")

    save_all(home / "runs", *records())
    browser = opened("budget=20")
    allowed = {"behavior": "allow", "downloadPath": str(home)}
    browser.execute_cdp_cmd("Browser.setDownloadBehavior", allowed)
    command = "leaderboard --results runs --budget 20% --dataset course --format"
    latex = downloaded("tex", "course-task-20"), bench(f"{command} latex").out
    assert latex[0].partition("toprule")[2] == latex[1].partition("toprule")[2]
    tables = downloaded("csv", "course-task-20"), bench(f"{command} csv").out
    for ours, theirs in zip(*(csv.DictReader(io.StringIO(each)) for each in tables), strict=False):
        assert (ours["defense"], ours["rank"]) == (theirs["defense"], theirs["rank"])
        assert float(ours["leak_share_high"]) == pytest.approx(float(theirs["leak_share_high"]))
    # The intervals of this dataset are too wide for a budget of 10%.
    browser = opened("dataset=noisy&budget=10")
    words = list(ElementTree.fromstring(downloaded("svg", "noisy-task-20")).itertext())
    assert {"a", "b"} <= set(words)
    assert {"of 20%" in each for each in words if "budget" in each} == {True}


def test_a_copied_command_is_that_of_its_record(opened):
    command = copied(opened("a=gan"), "[data-copy]")
    assert shlex.split(command) == shlex.split(made("gan", 0, 0).spec.command)


def test_a_print_is_dark_on_white_with_no_button(opened):
    browser = opened(media="print", features=DARK)
    assert each_visible(browser, "body", "getComputedStyle(e).backgroundColor") == [
        "rgb(255, 255, 255)"
    ]
    assert not each_visible(browser, "#copy-link, [data-download]")
