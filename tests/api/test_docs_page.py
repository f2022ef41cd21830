import re

import pandas as pd
import pytest
from playwright.sync_api import expect

from imputo.example import example_rows
from tests.browser import browsing


def execute(section, status):
    section.get_by_role("button", name="Execute").click()
    expect(section.locator(".live-responses-table .response .response-col_status")).to_have_text(
        status, timeout=120_000
    )
    return section.locator(".live-responses-table")


def open_route(page, path):
    section = page.locator(".opblock-post", has=page.locator(f'[data-path="{path}"]'))
    section.locator(".opblock-summary-control").click()
    return section


def choose_file(section, path, media_type="multipart/form-data"):
    section.locator(".opblock-section-request-body select").first.select_option(media_type)
    section.locator("input[type=file]").set_input_files(path)


def downloaded(page, answer):
    with page.expect_download() as download:
        answer.get_by_role("link", name="Download file").click()
    return download.value.path().read_bytes()


def test_the_examples_keep_their_gaps(server):
    paths = server.get("/openapi.json").json()["paths"]
    bodies = {path: paths[path]["post"]["requestBody"]["content"]["application/json"] for path in ("/impute", "/jobs")}
    assert bodies["/impute"]["example"]["rows"][0]["bmi"] is None
    assert list(bodies["/jobs"]["examples"]) == ["train", "impute", "evaluate"]


@pytest.mark.slow
def test_a_csv_comes_back_as_the_api_wrote_it_in_any_encoding(server, tmp_path):
    frame = pd.DataFrame(example_rows(40)).assign(name=["Müller", "Weiß"] * 20)
    model = server.model(dataset=server.post("/datasets", content=frame.to_csv(index=False)).json()["id"])
    with browsing() as page:
        for encoding, media_type in (("cp1252", "multipart/form-data"), ("utf-16", "text/csv")):
            frame.to_csv(path := tmp_path / f"{encoding}.csv", index=False, encoding=encoding)
            page.goto(f"{server.base_url}/docs")
            impute = open_route(page, "/impute")
            choose_file(impute, path, media_type)
            impute.get_by_placeholder("model", exact=True).fill(model)
            saved = downloaded(page, execute(impute, "200"))
            assert saved == server.post("/impute", params={"model": model}, content=path.read_bytes()).content
            assert "Müller" in saved.decode(encoding)


@pytest.mark.slow
def test_the_whole_flow_can_be_clicked_through_offline(server, tmp_path):
    pd.DataFrame(example_rows(40)).to_csv(tmp_path / "visits.csv", index=False)
    with browsing() as page:
        asked = []
        page.on("request", lambda request: asked.append(request.url))
        page.goto(str(server.base_url))
        page.get_by_role("link", name="API").click()
        datasets = open_route(page, "/datasets")
        expect(execute(datasets, "201")).to_contain_text('"row_count": 60')
        jobs = open_route(page, "/jobs")
        for kind in ("train", "impute", "evaluate"):
            jobs.locator(".opblock-section-request-body .examples-select select").select_option(kind)
            expect(execute(jobs, "202")).to_contain_text(
                re.compile(f'"{kind}",\\s+"status": "succeeded"'), timeout=120_000
            )
        impute = open_route(page, "/impute")
        expect(impute.locator("textarea")).to_have_value(re.compile('"bmi": null'))
        expect(execute(impute, "200")).to_contain_text('"certainty"')
        expect(execute(open_route(page, "/pool"), "200")).to_contain_text('"fraction_missing_information"')
        choose_file(datasets, tmp_path / "visits.csv")
        expect(execute(datasets, "201")).to_contain_text('"name": "visits.csv"')
    assert all(url.startswith((str(server.base_url), "data:", "blob:")) for url in asked)
