"""What a pipeline relies on: bulk results, safe retries, expiry and overload."""

import io
import json
import uuid
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from imputo.example import example_rows
from tests.service import ENDLESS, WAIT, refusal, until

CSV = pd.DataFrame(example_rows(200)).to_csv(index=False).encode()


@pytest.fixture(scope="module")
def dataset(server):
    return server.post("/datasets", content=CSV).json()["id"]


@pytest.fixture(scope="module")
def model(server, dataset):
    return server.model(dataset=dataset, name="pipeline")


def once():
    return {"Idempotency-Key": uuid.uuid4().hex}


@pytest.mark.parametrize("asked", [{"certainty": True}, {"draws": 3}])
@pytest.mark.parametrize(("form", "read"), [("csv", pd.read_csv), ("parquet", pd.read_parquet)])
def test_a_bulk_job_gives_what_impute_gives(server, dataset, model, asked, form, read):
    job = server.finished(kind="impute", model="pipeline", dataset=dataset, format=form, **asked)
    result = server.get(f"/jobs/{job['id']}/result")
    direct = server.post(
        "/impute",
        params={"model": model, "seed": job["seed"], **asked},
        content=CSV,
        headers={"Accept": result.headers["content-type"].partition(";")[0]},
    )
    pd.testing.assert_frame_equal(read(io.BytesIO(result.content)), read(io.BytesIO(direct.content)))
    assert job["model"] == result.headers["imputo-model"] == model
    assert job["warnings"] == json.loads(direct.headers["imputo-warnings"])
    assert ("draws_not_validated" in {warning["code"] for warning in job["warnings"]}) == ("draws" in asked)


def test_a_strict_bulk_job_fails_on_a_warning(server, model):
    dataset = server.dataset([{"age": 50, "bmi": 20, "waist": 80, "systolic": None}])
    job = server.job(WAIT, kind="impute", model=model, dataset=dataset, strict=True)
    assert job["status"] == "failed" and "smoker" in refusal(server.get(f"/jobs/{job['id']}/result"), 409)


def test_an_evaluate_job_scores_a_model_only_on_another_dataset(server, dataset, model):
    body = {"kind": "evaluate", "model": model, "options": {"repeats": 1}}
    assert "flatter" in refusal(server.post("/jobs", json=body | {"dataset": dataset}), 422)
    wrong = {"kind": "evaluate", "dataset": dataset, "options": {"target": "bim"}}
    assert "'bim'" in refusal(server.post("/jobs", json=wrong), 422)
    job = server.finished(dataset=server.dataset(example_rows(60, seed=1)), **body)
    assert "pipeline:1" in json.dumps(server.get(f"/jobs/{job['id']}/result").json())


def test_like_keeps_a_models_column_types(server, dataset):
    first = server.model(dataset=dataset, columns={"age": {"type": "number"}})
    columns = server.get(f"/models/{server.model(dataset=dataset, like=first)}").json()["columns"]
    assert {column["name"]: column["type"] for column in columns}["age"] == "number"


def test_an_upload_that_is_sent_many_times_at_once_registers_once(server):
    key, before = once(), server.get("/datasets").json()["total"]
    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(lambda _: server.post("/datasets", files={"file": CSV}, headers=key), range(5)))
    assert len({(answer.status_code, answer.text, answer.headers["location"]) for answer in answers}) == 1
    assert sum("idempotent-replayed" in answer.headers for answer in answers) == 4
    assert server.get("/datasets").json()["total"] == before + 1 == len(server.files("datasets"))
    for other in ({"content": CSV + b"p0,1,1,1,1,no\n"}, {"content": CSV, "params": {"name": "other"}}):
        assert "different request" in refusal(server.post("/datasets", headers=key, **other), 422)


def test_a_job_that_is_sent_again_runs_once(server, dataset, model):
    key, body = once() | WAIT, {"kind": "impute", "dataset": dataset, "model": model}
    assert server.job(key, **body) == server.job(key, **body)
    assert "different request" in refusal(server.post("/jobs", json=body | {"draws": 1}, headers=key), 422)


def test_a_full_queue_is_refused_and_what_queued_jobs_need_is_kept(server):
    model, brief = server.model(), server.dataset()
    blocking = server.job(**ENDLESS)
    until(lambda: server.look(blocking)["status"] == "running")
    key, body = once(), {"kind": "impute", "model": model, "dataset": brief}
    queued = [server.job(key, **body)] + [server.job(**body) for _ in range(4)]
    try:
        refused = server.post("/jobs", json=body)
        assert "IMPUTO_MAX_QUEUED_JOBS" in refusal(refused, 429) and int(refused.headers["retry-after"]) > 0
        assert server.job(key, **body)["id"] == queued[0]["id"]
        assert "needs this model" in refusal(server.delete(f"/models/{model}"), 409)
        assert "cancel" in refusal(server.delete(f"/jobs/{blocking['id']}"), 409)
        server.patch(f"/datasets/{brief}", json={"expires_in": 0.001}).raise_for_status()
        server.patch(f"/models/{model}", json={"expires_in": 0.001}).raise_for_status()
        witness = server.dataset(expires_in=0.001)
        until(lambda: server.get(f"/datasets/{witness}").status_code == 404)
        server.patch(f"/models/{model}", json={"expires_in": None}).raise_for_status()
    finally:
        server.post(f"/jobs/{blocking['id']}/cancel")
    assert [server.look(job, WAIT)["status"] for job in queued] == ["succeeded"] * 5
    until(lambda: server.get(f"/datasets/{brief}").status_code == 404)
    until(lambda: len(server.files("datasets")) == server.get("/datasets").json()["total"])


def test_deleting_a_result_or_letting_it_expire_frees_the_disk(server, dataset, model):
    before, body = server.files("results"), {"kind": "impute", "model": model, "dataset": dataset}
    expiring, deleted, forgotten = (server.finished(expires_in=seconds, **body) for seconds in (0.001, 3600, None))
    assert (
        deleted["expires_at"]
        and not server.patch(f"/jobs/{deleted['id']}", json={"expires_in": None}).json()["expires_at"]
    )
    assert server.delete(f"/jobs/{deleted['id']}/result").status_code == 204
    assert server.delete(f"/jobs/{forgotten['id']}").status_code == 204
    until(lambda: server.files("results") == before)
    for job in (expiring, deleted):
        assert server.look(job)["status"] == "succeeded"
        assert "again" in refusal(server.get(f"/jobs/{job['id']}/result"), 410)
    refusal(server.get(f"/jobs/{forgotten['id']}"), 404)


@pytest.mark.slow
def test_an_expired_model_goes_once_no_alias_points_to_it(server):
    promoted = server.model(name="brief", expires_in=3600)
    assert server.put("/models/brief/aliases/prod").json()["expires_at"]
    server.patch("/models/brief@prod", json={"expires_in": 0.001}).raise_for_status()
    file = server.get(f"/models/{promoted}/file").content
    uploaded = server.post("/models", params={"expires_in": 0.001}, content=file).json()["id"]
    until(lambda: server.get(f"/models/{uploaded}").status_code == 404)
    assert server.post("/impute", json={"model": "brief@prod", "rows": [{}]}).is_success
    server.delete("/models/brief/aliases/prod")
    until(lambda: server.get(f"/models/{promoted}").status_code == 404)
    until(lambda: len(server.files("models")) == server.get("/models").json()["total"])


def test_a_jobs_table_of_changes_lasts_as_long_as_its_result(server, dataset, model):
    before, body = server.files("results"), {"kind": "impute", "model": model, "dataset": dataset}
    job = server.finished(changes=True, key=["id"], format="parquet", **body)
    filled, changes = (
        pd.read_parquet(io.BytesIO(server.get(f"/jobs/{job['id']}/{part}").content)) for part in ("result", "changes")
    )
    bmi = changes[changes.column_name == "bmi"]
    assert bmi.fill.astype(float).tolist() == filled.set_index("id").bmi[bmi.id].tolist()
    assert len(changes) == pd.read_csv(io.BytesIO(CSV)).isna().sum().sum() and set(changes.model) == {model}
    server.delete(f"/jobs/{job['id']}/result")
    refusal(server.get(f"/jobs/{job['id']}/changes"), 410)
    assert server.files("results") == before
    assert "no such column" in refusal(server.post("/jobs", json=body | {"changes": True, "key": ["x"]}), 422)
    assert "apart" in refusal(server.post("/jobs", json=body | {"changes": True, "draws": 2}), 422)


def test_a_job_past_its_time_limit_fails_alone(server):
    job, following = server.job(timeout=0.2, **ENDLESS), server.job()
    assert "time limit of 0.2 seconds" in server.look(job, WAIT)["error"]
    assert server.look(following, WAIT)["status"] == "succeeded"


def test_damaged_files_are_named_and_a_damaged_model_is_not_promoted(server, model):
    folders = ("datasets", "models", "results")
    before = {path for folder in folders for path in server.files(folder)}
    dataset = server.dataset()
    damaged, job = (
        server.model(dataset=dataset, name="damaged"),
        server.finished(kind="impute", model=model, dataset=dataset),
    )
    for path in {path for folder in folders for path in server.files(folder)} - before:
        path.write_bytes(path.read_bytes()[:-1] + b"\xff")
    for answer in (
        server.post("/impute", json={"model": damaged, "rows": [{}]}),
        server.put(f"/models/{damaged}/aliases/prod"),
        server.get(f"/jobs/{job['id']}/result"),
    ):
        assert "damaged" in refusal(answer, 500)
    assert "damaged" in server.job(WAIT, dataset=dataset)["error"]
    assert all(
        server.delete(path).is_success for path in (f"/models/{damaged}", f"/datasets/{dataset}", f"/jobs/{job['id']}")
    )
    assert server.post("/impute", json={"model": model, "rows": [{}]}).is_success
