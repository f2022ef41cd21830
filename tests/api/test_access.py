import stat

import pytest
from starlette.testclient import TestClient

from imputo.api.server import create_app
from imputo.settings import Settings
from tests.service import refusal, start


def client_of(tmp_path, **settings):
    """In this process, so that no test listens on an outside address."""
    return TestClient(create_app(Settings(store=tmp_path, **settings), with_worker=False), "http://imputo.test")


@pytest.mark.parametrize(
    "header",
    [{"Host": "evil.test"}, {"Host": "localhost.evil.test:80"}, {"Origin": "http://evil.test"}, {"Origin": "null"}],
)
def test_without_a_key_a_foreign_host_or_origin_is_refused(server, header):
    assert next(iter(header)) in refusal(server.get("/models", headers=header), 403)


def test_the_services_own_pages_may_call_it(server):
    assert server.get("/models", headers={"Host": "[::1]:8000", "Origin": "http://[::1]:8000"}).is_success


def test_an_outside_address_makes_a_key_and_keeps_it(tmp_path):
    client = client_of(tmp_path, host="0.0.0.0")
    assert "imputo key" in refusal(client.get("/models"), 401)
    assert all(client.get(path).is_success for path in ("/health", "/docs", "/openapi.json"))
    assert start(tmp_path, "key").wait() == 0
    key = (tmp_path / "log").read_text().strip()
    assert client_of(tmp_path, host="0.0.0.0").get("/models", headers={"Authorization": f"Bearer {key}"}).is_success
    assert {stat.S_IMODE((tmp_path / name).stat().st_mode) for name in ("api_key", "registry.db")} == {0o600}


def test_configured_keys_apply_on_loopback_too(tmp_path):
    client = client_of(tmp_path, api_keys="first, second")
    statuses = [
        client.get("/jobs", headers={"Authorization": f"Bearer {key}"}).status_code for key in ("second", "sec", "")
    ]
    assert statuses == [200, 401, 401]


def test_a_gpu_that_is_not_there_stops_the_start(tmp_path):
    assert start(tmp_path, "serve", device="cuda:99").wait() == 1
    assert "IMPUTO_DEVICE is 'cuda:99'" in (tmp_path / "log").read_text()
