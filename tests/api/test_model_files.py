"""A model leaves and enters the service as one file."""

import pickle
import shutil

import pytest
import torch

from imputo.imputer.model import FittedModel
from imputo.registry.backup import back_up
from imputo.registry.models import find_model
from imputo.registry.store import Store
from imputo.settings import Settings
from tests.artefact.crafting import crafted
from tests.registry.test_released_formats import DATA, assert_same_answers, recorded
from tests.samples import garden, garden_model, with_gaps
from tests.service import refusal, serving

KEY = {"Idempotency-Key": "moved once"}


@pytest.fixture(scope="module")
def uploaded(server):
    answer = server.post("/models?name=möbel", content=garden_model("auto").save(), headers=KEY)
    assert (answer.status_code, answer.headers["location"]) == (201, f"/models/{answer.json()['id']}")
    return answer.json()


def test_a_trained_model_is_downloaded_with_its_options_and_seed(server):
    model = server.get(f"/models/{server.model(seed=5)}").json()
    answer = server.get(f"/models/{model['id']}/file")
    loaded = FittedModel.load(answer.content)
    assert (len(answer.content), loaded.options, loaded.seed) == (model["size_bytes"], model["options"], 5)
    assert "no model" in refusal(server.get("/models/absent/file"), 404)


@pytest.mark.slow
def test_an_uploaded_model_is_listed_reported_and_downloaded_as_it_came(server, uploaded):
    shown = {"version": 1, "dataset": None, "device": None, "method": "auto", "options": {"effort": "fast"}, "seed": 0}
    assert uploaded | shown == uploaded and server.get("/models?name=möbel").json()["items"] == [uploaded]
    assert "uploaded" in server.get("/").text and "uploaded at" in server.get("/models/möbel/report").text
    answer = server.get("/models/möbel:1/file")
    assert answer.content == garden_model("auto").save()
    assert answer.headers["content-disposition"] == 'attachment; filename="m%C3%B6bel.imputo"'


@pytest.mark.slow
def test_it_serves_every_kind_of_job_and_is_backed_up(server, uploaded, tmp_path):
    dataset = server.dataset(with_gaps(garden(60, seed=1), 0.1))
    for job in ({"like": "möbel"}, {"kind": "impute", "model": "möbel"}, {"kind": "evaluate", "model": "möbel"}):
        server.finished(dataset=dataset, **job)
    back_up(Settings(store=server.store), tmp_path / "backup")
    with Store(Settings(store=tmp_path / "backup")) as store, store.reading() as session:
        assert store.files.read(find_model(session, "möbel").file) == garden_model("auto").save()


@pytest.mark.slow
def test_a_repeated_upload_creates_nothing(server, uploaded):
    content = garden_model("auto").save()
    again = server.post("/models", data={"name": "möbel"}, files={"file": content}, headers=KEY)
    assert (again.json(), again.headers["idempotent-replayed"]) == (uploaded, "true")
    assert "different request" in refusal(server.post("/models?name=other", content=content, headers=KEY), 422)


@pytest.mark.parametrize(
    ("query", "content", "status", "cause"),
    [
        ("", b"age,bmi\n50,\n", 422, "no Imputo model"),
        ("", pickle.dumps([]), 422, "pickle"),
        ("?name=a/b", b"", 422, "name"),
        (f"?name={'0' * 32}", b"", 422, "look like an id"),
        ("?nmae=a", b"", 422, "unknown parameter"),
        ("", bytes(2**21), 413, "IMPUTO_MAX_BODY_MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_refused_at_once(server, query, content, status, cause):
    assert cause in refusal(server.post(f"/models{query}", content=content), status)


def greedy(content):
    """Its counts all fit together, and a fill of many rows takes gigabytes."""
    return crafted(content, {"autoencoder.dropout_masks[]": lambda _: torch.ones(60_000, 1, 1)})


@pytest.mark.slow
def test_a_greedy_model_is_refused_and_nothing_is_stored(server):
    before = server.files("models")
    assert "more memory" in refusal(server.post("/models", content=greedy(garden_model("mcd-ae").save())), 422)
    assert server.files("models") == before


@pytest.mark.slow
def test_a_file_of_format_1_becomes_the_next_version_and_fills_as_it_did(tmp_path):
    cases = [case for case in recorded("store-format-1")["imputes"] if case["request"]["model"] == "auto"]
    with serving(shutil.copytree(DATA / "store-format-1", tmp_path / "store"), "--no-worker") as server:
        content = server.get("/models/auto/file").content
        model = server.post("/models?name=auto", files={"file": content}).json()
        assert (model["version"], model["options"], model["seed"]) == (2, None, None)
        assert server.put("/models/auto/aliases/moved").json()["id"] == model["id"]
        for case in cases:
            case["answer"]["model"] = model["id"]
        assert cases
        assert_same_answers(server, cases)
        assert "None" not in server.get("/models/auto/report").text.partition("<img")[0]
        server.delete("/models/auto/aliases/moved").raise_for_status()
        server.delete("/models/auto").raise_for_status()
        assert len(server.files("models")) == 4
