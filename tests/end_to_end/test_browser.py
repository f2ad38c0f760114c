"""The report and the MLflow UI, in Chromium."""

import re
import shutil
import signal

import pytest

import jttm
from tests.support.commands import Command
from tests.support.data import ODD_LABELS

pytestmark = pytest.mark.system

STAY_ON_LOOPBACK = [
    "--disable-quic",
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture
def page():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=STAY_ON_LOOPBACK)
        page = browser.new_page(viewport={"width": 2200, "height": 1200})
        page.set_default_timeout(120_000)
        yield page
        browser.close()


def test_the_report_draws_every_figure_and_fetches_nothing(finished, page):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    address = (finished.folder / "report.html").as_uri()
    page.goto(address)
    widths = page.eval_on_selector_all("img", "images => images.map(image => image.naturalWidth)")
    assert len(widths) >= 4 and all(widths)
    assert [url for url in requests if not url.startswith("data:")] == [address]
    assert page.locator(".verdict").first.text_content().startswith("Worst group: jtt ")
    assert page.get_by_role("cell", name=f"{ODD_LABELS[0]}/negation", exact=True).last.is_visible()


def test_on_a_phone_the_answer_comes_first_and_nothing_is_clipped(finished, page):
    page.set_viewport_size({"width": 390, "height": 844})
    page.goto((finished.folder / "report.html").as_uri())
    assert page.locator(".answer").bounding_box()["y"] < 300
    texts = page.locator("table[aria-label^='Training rows']")
    assert not texts.is_visible()
    page.eval_on_selector_all("details", "sections => sections.forEach(section => section.open = true)")
    assert texts.is_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 390  # wide tables and figures scroll by themselves


def test_two_trials_are_compared_in_the_mlflow_ui(finished, page):
    trials = {f"{trial['method']} trial {trial['number']}": trial for trial in jttm.report(finished.folder)["trials"]}
    command = Command("ui", finished.folder)
    try:
        page.goto(next(line for line in command.process.stdout if "Trials" in line).split()[-1])
        links = page.get_by_role("link", name=re.compile(r"trial \d+$"))
        links.nth(len(trials) - 1).wait_for()
        listed = sorted(links.all(), key=lambda link: link.bounding_box()["y"])
        scores = [trials[link.inner_text()]["validation"]["worst_group"] for link in listed]
        assert len(scores) == len(trials) and scores == sorted(scores, reverse=True)
        assert page.get_by_role("columnheader", name="validation/worst_group").first.is_visible()

        chosen = ["jtt-m trial 0", "jtt-m trial 1"]
        for name in chosen:
            row = page.get_by_role("row").filter(has=page.get_by_role("link", name=name, exact=True))
            row.get_by_role("checkbox").check()
        page.get_by_role("button", name="Compare", exact=True).click()
        page.get_by_text("Comparing 2 Runs").wait_for()
        page.locator("text.axis-title").first.wait_for()
        metrics = page.get_by_role("combobox").nth(1)
        metrics.press("ArrowDown")
        metrics.fill("validation/worst_group")
        page.get_by_title("validation/worst_group", exact=True).click()
        page.locator("text.axis-title", has_text="validation/worst_group").wait_for()
        assert {"upweight", "mahalanobis_threshold"} <= set(page.locator("text.axis-title").all_text_contents())
        shown = page.get_by_role("row").filter(has_text="upweight").first.inner_text().split()[1:]
        assert sorted(map(float, shown)) == sorted(trials[name]["params"]["upweight"] for name in chosen)
    finally:
        command.process.send_signal(signal.SIGINT)
        command.wait(60)
