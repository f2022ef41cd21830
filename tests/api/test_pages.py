import subprocess
import sys

import pytest
from playwright.sync_api import expect

from imputo.example import example_rows
from tests.browser import browsing
from tests.service import refusal

MARKUP = "<img src=x onerror=alert(1)>$\\nosuch{$"


@pytest.fixture(scope="module")
def made(server):
    rows = [row | {MARKUP: [MARKUP, "\x01&amp;", None][index % 3]} for index, row in enumerate(example_rows(90))]
    dataset = server.dataset(rows, name=MARKUP)
    model = server.model(dataset=dataset, name="paged")
    options = {"methods": [], "repeats": 2, "target": "smoker"}
    return dataset, model, server.finished(kind="evaluate", dataset=dataset, options=options)["id"]


def test_the_pages_lead_to_reports_that_stand_alone_and_keep_text_as_text(server, made):
    with browsing() as page:
        asked, complaints = [], []
        page.on("request", lambda request: asked.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        for kind, key, pictures in zip(("datasets", "models", "jobs"), made, (2, 7, 1), strict=True):
            path = f"/{kind}/{key}/report"
            page.goto(f"{server.base_url}/workbench/{kind}/{key}", wait_until="networkidle")
            expect(page.locator("main")).to_contain_text(MARKUP)
            asked.clear()
            page.locator(f'a[href="{path}"]').click()
            page.wait_for_url(f"**{path}")
            expect(page.get_by_role("rowheader", name=MARKUP).first).to_be_visible()
            drawn = page.evaluate("[...document.images].map(image => image.naturalWidth > 0)")
            assert len(drawn) >= pictures and all(drawn)
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth && !document.scripts.length")
            assert [url for url in asked if "data:" not in url] == [page.url]
    assert not complaints


@pytest.mark.parametrize("kind", ["models", "jobs"])
def test_a_model_report_plots_the_columns_that_are_asked_for(server, made, kind):
    path = f"/{kind}/{made[1]}/report"
    assert server.get(path, params={"column": ["age", "bmi"], "utm_source": "mail"}).text.count("<h3>") == 2
    assert "'id'" in refusal(server.get(path, params={"column": "id"}), 422)


def test_a_job_that_fills_has_no_report(server, made):
    job = server.finished(kind="impute", dataset=made[0], model=made[1])
    assert "/result" in refusal(server.get(f"/jobs/{job['id']}/report"), 409)


@pytest.mark.parametrize("kind", ["datasets", "models", "jobs"])
def test_a_report_on_nothing_is_a_problem(server, kind):
    assert "nothing" in refusal(server.get(f"/{kind}/nothing/report"), 404)


@pytest.mark.slow
def test_the_service_starts_without_matplotlib():
    check = "import sys, imputo.api.server; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
