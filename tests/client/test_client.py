import datetime
import decimal
import subprocess
import sys

import httpx
import numpy as np
import pandas as pd
import pytest

import imputo.client
from imputo.client import Client, JobError, RefusedError, UnreachableError
from imputo.example import example_rows
from tests.client.visits import visits
from tests.service import free_port


@pytest.fixture(scope="module")
def client(server):
    with Client(str(server.base_url), trust_env=False) as opened:
        yield opened


@pytest.fixture(scope="module")
def model(client):
    return client.train(visits(), "visits", method="mean", find_rules=False)["id"]


class Unreliable(httpx.HTTPTransport):
    """Every other answer is lost after the server has acted."""

    calls = 0

    def handle_request(self, request):
        answer = super().handle_request(request)
        self.calls += 1
        if self.calls % 2:
            answer.close()
            raise httpx.ReadError("lost")
        return answer


def test_a_frame_keeps_its_index_dtypes_and_observed_cells(client, model):
    sent = visits()
    filled = client.impute("visits", sent, draws=2)
    pd.testing.assert_frame_equal(sent, visits())
    for table in (filled.table, *filled.draws):
        assert table.notna().all(axis=None) and table.dtypes.equals(sent.dtypes)
        pd.testing.assert_frame_equal(table.mask(sent.isna().to_numpy()), sent.mask(sent.isna().to_numpy()))
        assert set(map(type, table.born)) == {datetime.date} and set(map(type, table.fee)) == {decimal.Decimal}
    assert set(map(type, filled.table.room)) == {str}
    assert (filled.table.billed.mean() - sent.billed.mean()).total_seconds() == pytest.approx(0, abs=1800)
    pd.testing.assert_frame_equal(filled.certainty.notna(), sent.isna())
    gaps = sent.dose.isna().to_numpy()
    assert (
        (filled.low.dose < filled.table.dose).tolist() == (filled.table.dose < filled.high.dose).tolist() == list(gaps)
    )
    assert filled.probabilities["ward"].dropna().sum(axis=1).tolist() == pytest.approx(
        [1] * sent.ward.isna().sum(), abs=1e-3
    )
    assert (filled.model, len(filled.draws)) == (model, 2) and not filled.draws[0].equals(filled.draws[1])


def test_a_dtype_widens_only_where_it_cannot_hold_the_fill(client, model):
    row = (
        visits().dropna().iloc[:2].assign(city=np.nan, dose=pd.array([5, None], "Int64"), seen=None).drop(columns="age")
    )
    filled = client.impute(model, row)
    assert filled.table.city.isin(["Bonn", "Köln"]).all() and filled.table.age.between(20, 80).all()
    assert filled.table.dose.tolist() == [5, pytest.approx(visits().dose.mean(), abs=0.01)]
    assert "absent_column" in {warning["code"] for warning in filled.warnings}
    assert client.impute(model, visits().iloc[:0]).table.dtypes.equals(visits().dtypes)


def test_a_table_sent_in_pieces_gets_the_draws_that_it_gets_whole(client, model, monkeypatch):
    monkeypatch.setattr("imputo.client.pieces.CELLS_A_REQUEST", 600)
    pieces = client.impute(model, visits(), draws=1)
    monkeypatch.undo()
    pd.testing.assert_frame_equal(pieces.draws[0], client.impute(model, visits(), draws=1, seed=pieces.seed).draws[0])


def test_a_field_that_is_an_object_reaches_the_server(client, model):
    plain, shifted = (client.impute(model, visits(), **fields).table.dose for fields in ({}, {"delta": {"dose": 1}}))
    assert (shifted - plain).tolist() == pytest.approx(visits().dose.isna().astype(float).tolist(), abs=1e-3)


def test_lost_answers_are_retried_and_create_nothing_twice(server, tmp_path, monkeypatch):
    monkeypatch.setattr("imputo.client.transport.time.sleep", lambda _: None)
    pd.DataFrame(example_rows(60)).to_csv(tmp_path / "in.csv", index=False)
    before = {kind: server.get(f"/{kind}").json()["total"] for kind in ("datasets", "jobs", "models")}
    with Client(str(server.base_url), transport=Unreliable()) as client:
        for _ in range(2):
            client.train(tmp_path / "in.csv", "retried", method="mean")
        client.impute_to_file("retried", tmp_path / "in.csv", tmp_path / "out.parquet")
        client.delete("models", "retried")
        assert [model["version"] for model in client.each("models", name="retried")] == [1]
    assert pd.read_parquet(tmp_path / "out.parquet").bmi.count() == 60
    grown = {kind: server.get(f"/{kind}").json()["total"] - count for kind, count in before.items()}
    assert grown == {"datasets": 0, "jobs": 3, "models": 1}


def test_retry_after_is_obeyed_and_a_refusal_is_not_retried(monkeypatch):
    pauses, answers = (
        [],
        [
            httpx.Response(429, headers={"Retry-After": "7"}),
            httpx.Response(502),
            httpx.Response(404, json={"detail": "No."}),
        ],
    )
    monkeypatch.setattr("imputo.client.transport.time.sleep", pauses.append)
    with pytest.raises(RefusedError) as refused:
        Client(transport=httpx.MockTransport(lambda _: answers.pop(0))).get("models", "a")
    assert (refused.value.status, refused.value.detail, len(pauses)) == (404, "No.", 2) and pauses[0] >= 7
    with pytest.raises(UnreachableError, match="does not answer"):
        Client(f"http://127.0.0.1:{free_port()}", retries=1, trust_env=False).get("models", "a")


def test_a_download_that_breaks_leaves_the_old_file(tmp_path):
    def breaking():
        yield b"half"
        raise httpx.ReadError("lost")

    (tmp_path / "out.csv").write_text("old")
    client = Client(retries=0, transport=httpx.MockTransport(lambda _: httpx.Response(200, content=breaking())))
    with pytest.raises(UnreachableError):
        client.download("job", tmp_path / "out.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_failed_job_raises_with_its_reason_after_a_progress_bar(server, capsys):
    with pytest.raises(JobError, match="column 'city'"):
        Client(str(server.base_url), progress=True, trust_env=False).train(
            visits(), columns={"city": {"type": "number"}}
        )
    assert "%|" in capsys.readouterr().err


def test_a_reference_stays_one_step_of_the_path(client):
    for reference in ("..", "../jobs", "a?b#c"):
        with pytest.raises(RefusedError, match="404"):
            client.get("models", reference)


def test_the_public_names_load_no_torch_and_no_server():
    assert imputo.client.__all__ == [
        "Client",
        "ClientError",
        "DatabaseError",
        "DatabaseTable",
        "Filled",
        "JobError",
        "RefusedError",
        "UnreachableError",
    ]
    check = (
        "import sys, imputo.client, imputo.cli; print({'torch', 'sklearn', 'fastapi', 'sqlalchemy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "set()\n"
