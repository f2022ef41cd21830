import subprocess
import sys

import pytest
from playwright.sync_api import expect

from imputo.example import example_rows
from tests.browser import browsing
from tests.service import ENDLESS, refusal

MARKUP = "<img src=x onerror=alert(1)>$\\nosuch{$"


@pytest.fixture(scope="module")
def made(server):
    rows = [row | {MARKUP: [MARKUP, "\x01&amp;", None][index % 3]} for index, row in enumerate(example_rows(90))]
    dataset = server.dataset(rows, name=MARKUP)
    model = server.model(dataset=dataset, name="paged")
    options = {"methods": [], "repeats": 2, "target": "smoker"}
    return dataset, model, server.finished(kind="evaluate", dataset=dataset, options=options)["id"]


def test_home_leads_to_reports_that_stand_alone_and_keep_text_as_text(server, made):
    with browsing() as page:
        asked, complaints = [], []
        page.on("request", lambda request: asked.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(str(server.base_url))
        paths = [f"/{kind}/{key}/report" for kind, key in zip(("datasets", "models", "jobs"), made, strict=True)]
        for path, pictures in zip(paths, (2, 7, 1), strict=True):
            expect(page.locator("#datasets")).to_contain_text(MARKUP)
            page.locator(f'a[href="{path}"]').click()
            page.wait_for_url(f"**{path}")
            expect(page.get_by_role("rowheader", name=MARKUP).first).to_be_visible()
            drawn = page.evaluate("[...document.images].map(image => image.naturalWidth > 0)")
            assert len(drawn) >= pictures and all(drawn)
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
            page.go_back()
    assert not complaints
    assert {url.removeprefix(str(server.base_url).rstrip("/")) for url in asked if "data:" not in url} == {"/", *paths}


@pytest.mark.slow
def test_home_follows_a_jobs_progress_until_it_ends(server):
    job = server.job(**ENDLESS)
    try:
        server.running(job)
        with browsing() as page:
            page.goto(str(server.base_url))
            row = page.locator("#jobs tr", has_text=job["id"][:8])
            assert float(row.locator("progress").get_attribute("value")) > 0
            server.post(f"/jobs/{job['id']}/cancel")
            expect(row).to_contain_text("cancelled", timeout=60_000)
    finally:
        server.post(f"/jobs/{job['id']}/cancel")
    assert "cancelled" in refusal(server.get(f"/jobs/{job['id']}/report"), 409)


def test_home_is_paged(server, made):
    server.dataset(name="newest")
    first, second = (server.get("/", params={"limit": 1, "offset": offset}).text for offset in (0, 1))
    assert ">newest<" in first and "offset=1" in first and ">newest<" not in second


def test_a_model_report_plots_the_columns_that_are_asked_for(server, made):
    assert server.get("/models/paged/report", params={"column": ["age", "bmi"]}).text.count("<h3>") == 2
    assert "'id'" in refusal(server.get("/models/paged/report", params={"column": "id"}), 422)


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
