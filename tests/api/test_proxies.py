"""Behind a proxy that ends TLS and serves Imputo under a sub-path."""

import re

import httpx
import pandas as pd
import pytest
from playwright.sync_api import expect
from pydantic import ValidationError

from imputo.client import Client
from imputo.example import example_rows
from imputo.settings import Settings
from tests.browser import browsing
from tests.service import WAIT, refusal, serving

pytestmark = pytest.mark.slow

ROOT = "/tools/imputo"
KEY = {"Authorization": "Bearer full"}


@pytest.fixture(scope="module")
def mounted(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("store"), root_path=f"{ROOT}/", api_keys="full", impute_keys="fill") as server:
        yield server


class Stripping(httpx.HTTPTransport):
    def handle_request(self, request):
        assert request.url.path.startswith(f"{ROOT}/")
        request.url = request.url.copy_with(raw_path=request.url.raw_path.removeprefix(ROOT.encode()))
        return super().handle_request(request)


@pytest.mark.parametrize("transport", [httpx.HTTPTransport, Stripping])
def test_everything_works_under_a_sub_path_whether_or_not_the_proxy_strips_it(mounted, transport):
    site = httpx.Client(base_url=mounted.base_url, transport=transport(), timeout=150, trust_env=False)
    rows = example_rows(60)
    dataset = site.post(f"{ROOT}/datasets/", json={"rows": rows}, headers=KEY | {"X-Forwarded-Proto": "https"})
    assert dataset.status_code == 201 and site.get(dataset.headers["location"], headers=KEY).json() == dataset.json()
    job = site.post(f"{ROOT}/jobs", json={"dataset": dataset.json()["id"], "method": "mean"}, headers=KEY | WAIT)
    model = site.get(job.headers["location"], headers=KEY).json()["model"]

    links = re.findall(r'href="(/[^"]*)"', site.get(f"{ROOT}/", headers=KEY).text)
    assert len(links) >= 5 and all(link.startswith(f"{ROOT}/") for link in links)
    for path in re.findall(r"""["'](/[^"']*)["']""", site.get(f"{ROOT}/docs").text):
        assert path == f"{ROOT}/workbench/sign-out" or site.get(path).is_success
    assert site.get(f"{ROOT}/openapi.json").json()["servers"] == [{"url": ROOT}]

    limited, large = {"Authorization": "Bearer fill"}, b" " * 9 * 2**20
    assert site.get(f"{ROOT}/health/").is_success and site.get(f"{ROOT}/models").status_code == 401
    assert site.post(f"{ROOT}/impute/?model={model}", content=b"[{}]" + large, headers=limited).is_success
    assert "limited to /impute" in refusal(site.get(f"{ROOT}/models", headers=limited), 403)

    with Client(f"{mounted.base_url}{ROOT}", "full", transport=transport(), trust_env=False) as client:
        assert client.get("models", model)["id"] == model
        assert client.upload(pd.DataFrame(rows))["row_count"] == 60

    form, own_page = {"key": "full", "wanted": "/workbench/jobs"}, {"Origin": str(mounted.base_url)}
    entered = site.post(f"{ROOT}/workbench/sign-in", data=form, headers=own_page)
    assert entered.headers["location"] == f"{ROOT}/workbench/jobs" and f"Path={ROOT};" in entered.headers["set-cookie"]
    cookie = {"Cookie": entered.headers["set-cookie"].partition(";")[0]}
    assert site.get(entered.headers["location"], headers=cookie).is_success


@pytest.mark.slow
def test_the_pages_work_in_a_browser_under_a_sub_path(mounted):
    with browsing() as page:
        page.set_extra_http_headers(KEY)
        page.goto(f"{mounted.base_url}{ROOT}")
        page.get_by_role("link", name="API").click()
        route = page.locator(".opblock-post", has=page.locator('[data-path="/pool"]'))
        route.locator(".opblock-summary-control").click()
        route.get_by_role("button", name="Execute").click()
        expect(route.locator(".live-responses-table")).to_contain_text("fraction_missing", timeout=120_000)
        expect(route.locator(".request-url")).to_contain_text(f"{ROOT}/pool")


def test_a_last_slash_is_never_redirected(server):
    assert server.post("/datasets/", json={"rows": example_rows(5)}).status_code == 201
    assert server.get("/models/").status_code == 200 and server.get("/nothing/").status_code == 404


@pytest.mark.parametrize("path", ["https://example.test/imputo", "/a b", "/../a", "/impute", "/models/v1"])
def test_a_sub_path_that_could_not_work_is_refused(path):
    with pytest.raises(ValidationError, match="root_path"):
        Settings(root_path=path)
