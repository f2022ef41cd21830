import asyncio
import socket
import stat

import httpx
import pytest
from typer.testing import CliRunner

from imputo import cli
from imputo.api.server import create_app
from imputo.settings import Settings
from tests.service import refusal, start

ROWS = {"rows": [{"a": 1}]}
OWN_PAGE = {"Accept": "text/html", "Origin": "http://imputo.test"}


def service_with(store, **settings):
    """In this process, so that no test listens on an outside address."""
    transport = httpx.ASGITransport(create_app(Settings(store=store, **settings)))

    def call(method, path, key=None, headers=None, **request):
        headers = (headers or {}) | ({} if key is None else {"Authorization": f"Bearer {key}"})
        client = httpx.AsyncClient(transport=transport, base_url="http://imputo.test")
        return asyncio.run(client.request(method, path, headers=headers, **request))

    return call


@pytest.fixture(scope="module")
def call(tmp_path_factory):
    keys = {"api_keys": "first, second", "impute_keys": "filler", "metrics_keys": "scraper"}
    return service_with(tmp_path_factory.mktemp("keyed"), **keys)


@pytest.mark.parametrize(
    "header",
    [{"Host": "evil.test"}, {"Host": "localhost.evil.test:80"}, {"Origin": "http://evil.test"}, {"Origin": "null"}],
)
def test_without_a_key_a_foreign_host_or_origin_is_refused(server, header):
    assert next(iter(header)) in refusal(server.get("/models", headers=header), 403)
    assert next(iter(header)) in refusal(server.post("/workbench/models/a/delete", headers=header), 403)


def test_the_services_own_pages_may_call_it(server):
    assert server.get("/models", headers={"Host": "[::1]:8000", "Origin": "http://[::1]:8000"}).is_success


@pytest.mark.parametrize("settings", [{"host": "0.0.0.0"}, {"impute_keys": "filler"}])
def test_an_outside_address_or_a_limited_key_makes_a_full_key_and_keeps_it(tmp_path, settings):
    call = service_with(tmp_path, **settings)
    assert "imputo key" in refusal(call("GET", "/models"), 401)
    assert all(call("GET", path).is_success for path in ("/health", "/health/live", "/docs", "/openapi.json"))
    key = CliRunner().invoke(cli.app, ["key"], env={"IMPUTO_STORE": str(tmp_path)}).stdout.strip()
    assert service_with(tmp_path, **settings)("GET", "/models", key).is_success
    assert {stat.S_IMODE((tmp_path / name).stat().st_mode) for name in ("api_key", "registry.db")} == {0o600}


def test_configured_keys_apply_on_loopback_too(call):
    assert [call("GET", "/jobs", key).status_code for key in ("second", "sec", "")] == [200, 401, 401]
    assert call("GET", "/").status_code == call("GET", "/metrics").status_code == 401


def test_a_limited_key_opens_only_its_own_route(call):
    assert "no model" in refusal(call("POST", "/impute", "filler", json={"model": "a", **ROWS}), 404)
    assert call("GET", "/metrics", "scraper").is_success
    for method, path in (("GET", "/"), ("GET", "/models"), ("POST", "/datasets"), ("DELETE", "/models/a")):
        assert "limited to /impute" in refusal(call(method, path, "filler"), 403)
    for key in ("filler", "scraper"):
        assert "limited to" in refusal(call("GET", "/models/a/file", key), 403)
        assert "limited to" in refusal(call("POST", "/models", key), 403)
    assert "limited to /metrics" in refusal(call("POST", "/impute", "scraper"), 403)


def test_the_key_passes_as_a_password_which_no_other_site_can_write_with(call):
    assert call("GET", "/models", auth=("anyone", "first")).is_success
    statuses = [
        call("POST", "/datasets", headers=headers, auth=("", "first"), json=ROWS).status_code
        for headers in ({"Origin": "http://evil.test"}, {}, {"Origin": "https://imputo.test"})
    ]
    assert statuses == [401, 401, 201]


def sign_in(call, key="first", origin="http://imputo.test", **fields):
    return call("POST", "/workbench/sign-in", headers={"Origin": origin}, data={"key": key, **fields})


def signed_in(call, key="first"):
    """The headers of a browser on one of the pages."""
    return OWN_PAGE | {"Cookie": sign_in(call, key).headers["set-cookie"].partition(";")[0]}


def test_a_browser_gets_the_sign_in_page_and_no_prompt_for_a_password(call):
    answer = call("GET", "/workbench/jobs?offset=25", headers=OWN_PAGE)
    assert (answer.status_code, answer.headers["www-authenticate"]) == (401, "Bearer")
    assert 'name="wanted" value="/workbench/jobs?offset=25"' in answer.text
    assert call("GET", "/workbench/static/workbench.css").is_success


def test_the_cookie_holds_no_key_and_is_kept_from_scripts_and_other_sites(call):
    plain, secure = (
        sign_in(call, origin=f"{scheme}://imputo.test").headers["set-cookie"] for scheme in ("http", "https")
    )
    assert "first" not in plain and "HttpOnly" in plain and "SameSite=lax" in plain
    assert "Secure" in secure and "Secure" not in plain


@pytest.mark.parametrize("key, message", [("filler", "for a program"), ("scraper", "for a program"), ("", "not right")])
def test_only_a_full_key_signs_in(call, key, message):
    answer = sign_in(call, key)
    assert answer.status_code == 403 and message in answer.text and "set-cookie" not in answer.headers
    assert call("GET", "/workbench/models", key).status_code == (403 if key else 401)


def test_signing_in_leads_only_to_the_services_own_pages(call):
    wanted = ["/workbench/jobs?offset=25", "//evil.test", "/\\evil.test", "/\t/evil.test", "https://evil.test"]
    assert [sign_in(call, wanted=path).headers["location"] for path in wanted] == [wanted[0], "/", "/", "/", "/"]
    assert sign_in(call, "k" * 10_000).status_code == 413


def test_a_sign_in_opens_the_pages_and_is_no_api_key(call):
    browser = signed_in(call)
    assert call("GET", "/", headers=browser).is_success
    assert call("GET", "/models", headers=browser | {"Accept": "*/*"}).status_code == 401
    assert call("POST", "/datasets", headers=browser, json=ROWS).status_code == 401


@pytest.mark.parametrize(
    "source",
    [{"Origin": "http://evil.test"}, {"Origin": "http://imputo.test:81"}, {"Origin": "null"}, {"Origin": ""},
     {"Sec-Fetch-Site": "cross-site"}, {"Sec-Fetch-Site": "same-site"}],
)  # fmt: skip
def test_no_other_site_can_post_a_form_for_a_browser_that_is_signed_in(call, source):
    browser = signed_in(call)
    for path in ("datasets", "jobs", "models/a/delete", "sign-in", "sign-out"):
        assert call("POST", f"/workbench/{path}", headers=browser | source, data={"key": "first"}).status_code == 403
    assert call("POST", "/workbench/models/a/delete", headers=browser).status_code == 404


def test_a_sign_in_holds_in_every_process_until_it_or_its_key_ends(tmp_path, monkeypatch):
    call, later = service_with(tmp_path, api_keys="first,second"), service_with(tmp_path, api_keys="first")
    staying, leaving, withdrawn = signed_in(call), signed_in(call), signed_in(call, "second")
    call("POST", "/workbench/sign-out", headers=leaving)
    monkeypatch.setattr("imputo.registry.sign_ins.LIFETIME_SECONDS", 0)
    browsers = (staying, leaving, withdrawn, signed_in(call))
    assert [later("GET", "/", headers=browser).status_code for browser in browsers] == [200, 401, 401, 401]


def test_an_upload_that_stalls_gives_up_its_place(tmp_path, monkeypatch):
    async def stalling():
        yield b"a,b\n"
        await asyncio.Event().wait()

    call = service_with(tmp_path, api_keys="key", max_requests=1)
    with monkeypatch.context() as patch:
        patch.setattr("imputo.api.middleware.guard.SILENCE_SECONDS", 0.01)
        assert "stopped" in refusal(call("POST", "/datasets", "key", content=stalling()), 408)
    assert call("POST", "/datasets", "key", json=ROWS).status_code == 201


def test_no_request_makes_the_service_read_a_path_or_a_url(server, tmp_path):
    (tmp_path / "private.csv").write_text("private,cells\n1,2\n")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/t.csv"
        for place in (str(tmp_path / "private.csv"), (tmp_path / "private.csv").as_uri(), url):
            answers = [
                server.post("/datasets", content=place),
                server.post("/datasets", json={"rows": place}),
                server.post("/datasets", params={"file": place}),
                server.post("/datasets", files={"file": (None, place)}),
                server.post("/jobs", json={"dataset": place}),
                server.post("/impute", json={"model": place, **ROWS}),
            ]
            assert all(answer.is_client_error and "cells" not in answer.text for answer in answers)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.slow
@pytest.mark.parametrize("command", [("serve", "--port", "0"), ("worker",)])
def test_a_gpu_that_is_not_there_stops_the_start(tmp_path, command):
    assert start(tmp_path, *command, device="cuda:99").wait() == 1
    assert "IMPUTO_DEVICE is 'cuda:99'" in (tmp_path / "log").read_text()
