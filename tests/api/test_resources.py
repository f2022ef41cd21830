import io
import json

import pandas as pd
import pytest

from imputo.example import example_rows
from tests.service import WAIT, refusal

CSV = pd.DataFrame(example_rows(60)).to_csv(index=False).encode()
PARQUET = pd.DataFrame(example_rows(60)).to_parquet()
AS_CURL = {"Content-Type": "application/x-www-form-urlencoded"}


@pytest.fixture(scope="module")
def model(server):
    return server.model()


def test_every_way_to_send_a_table_gives_the_same_dataset(server):
    requests = [
        {"json": {"rows": example_rows(60)}},
        {"content": json.dumps({"rows": example_rows(60)}), "headers": AS_CURL},
        {"content": CSV, "headers": AS_CURL},
        {"files": {"file": ("t.csv", CSV)}},
        {"content": PARQUET},
    ]
    answers = [server.post("/datasets", params={"name": "ways"}, **request) for request in requests]
    assert [answer.status_code for answer in answers] == [201] * 5
    first = answers[0].json()
    assert all(answer.json()["columns"] == first["columns"] for answer in answers) and first["row_count"] == 60
    assert [column["type"] for column in first["columns"]] == [
        "text",
        "integer",
        "number",
        "number",
        "integer",
        "boolean",
    ]
    assert server.get(answers[0].headers["location"]).json() == first
    page = server.get("/datasets", params={"name": "ways", "limit": 2, "offset": 4}).json()
    assert (page["total"], page["items"]) == (5, [first])


@pytest.mark.parametrize(
    ("request_", "status", "cause"),
    [
        ({"content": b"a,b\n1,2\n3,4,5\n"}, 422, "Line 3"),
        ({"content": b"a,b\n"}, 422, "no row"),
        ({"content": b'{"rows": [{"a": 1}'}, 422, "not valid JSON"),
        ({"content": b'{"rows": [{"a": "\\ud800"}]}'}, 422, "surrogate"),
        ({"json": {"rows": [1]}}, 422, "Row 1"),
        ({"content": CSV, "params": {"nmae": "x"}}, 422, "nmae"),
        ({"files": {"table": ("t.csv", CSV)}}, 422, "'file'"),
        ({"content": b"1\n" * 600_000}, 413, "IMPUTO_MAX_BODY_MB"),
        ({"content": iter([b"1\n" * 600_000])}, 413, "IMPUTO_MAX_BODY_MB"),
    ],
)
def test_a_bad_upload_is_refused_and_leaves_nothing(server, request_, status, cause):
    before = server.get("/datasets").json()["total"]
    assert cause in refusal(server.post("/datasets", **request_), status)
    assert server.get("/datasets").json()["total"] == before == len(server.files("datasets"))


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ({"dataset": "nowhere"}, 404, "nowhere"),
        ({"method": "magic"}, 422, "ua-adv-mlp"),
        ({"options": {"efort": "fast"}}, 422, "options.efort"),
        ({"columns": {"bim": {"min": 1}}}, 422, "'bim'"),
        ({"columns": {"bmi": {"minimum": 1}}}, 422, "columns.bmi.minimum"),
        ({"name": "a:1"}, 422, "name"),
        ({"kind": "dance"}, 422, "kind"),
    ],
)
def test_a_bad_job_is_refused_and_not_queued(server, body, status, cause):
    before = server.get("/jobs").json()["total"]
    assert cause in refusal(server.post("/jobs", json={"dataset": server.dataset()} | body), status)
    assert server.get("/jobs").json()["total"] == before


def test_the_default_method_fills_rows_with_certainty_and_draws(server):
    posted = server.post("/jobs", content=json.dumps({"dataset": server.dataset()}), headers=WAIT | AS_CURL)
    assert posted.status_code == 202 and server.get(posted.headers["location"]).json()["progress"] == 1
    model = server.get(f"{posted.headers['location']}/result").json()
    assert (model["method"], model["options"], model["device"]) == (
        "auto",
        {"effort": "balanced"},
        server.get("/health").json()["device"],
    )
    rows = [{"id": "a7", "age": 50, "waist": 100, "systolic": 140, "bmi": None, "smoker": None}, {"age": 30}]
    answer = server.post("/impute", json={"model": model["id"], "rows": rows, "draws": 2}).json()
    assert answer["rows"][0]["bmi"] == pytest.approx(30, abs=2) and "id" not in answer["rows"][1]
    assert answer["certainty"][0].keys() == {"bmi", "smoker"} and len(answer["draws"]) == 2
    again = server.post("/impute", json={"model": model["id"], "rows": rows, "draws": 2, "seed": answer["seed"]})
    assert again.json() == answer


def test_a_file_is_answered_in_its_own_format_unless_accept_says_otherwise(server, model):
    as_csv = server.post("/impute", data={"model": model, "certainty": "true"}, files={"file": ("t.csv", CSV)})
    filled = pd.read_csv(io.BytesIO(as_csv.content))
    assert filled.bmi.notna().all() and filled.bmi_certainty.notna().any()
    assert (as_csv.headers["imputo-model"], json.loads(as_csv.headers["imputo-warnings"])) == (model, [])
    as_parquet = server.post("/impute", params={"model": model}, content=PARQUET)
    assert pd.read_parquet(io.BytesIO(as_parquet.content)).bmi.tolist() == filled.bmi.tolist()
    as_json = server.post("/impute", params={"model": model}, content=CSV, headers={"Accept": "application/json"})
    assert [row["bmi"] for row in as_json.json()["rows"]] == filled.bmi.tolist()
    assert "text/csv" in refusal(
        server.post("/impute", params={"model": model}, content=CSV, headers={"Accept": "image/png"}), 406
    )


def test_users_text_stays_text_in_headers_and_pages(server):
    name = "<script>größe\r\nX-Evil: 1</script>"
    model = server.model(dataset=server.dataset([{name: row % 7, "b": row} for row in range(20)]))
    answer = server.post("/impute", params={"model": model}, content=b"b\n1\n")
    assert json.loads(answer.headers["imputo-warnings"])[0]["column"] == name and "x-evil" not in answer.headers
    page = server.get(f"/models/{model}/report").text
    assert "&lt;script&gt;größe" in page and "<script>" not in page


def test_names_versions_and_aliases(server):
    first, second = server.model(name="clinic"), server.model(name="clinic")
    assert server.put("/models/clinic:1/aliases/live").json()["aliases"] == ["live"]
    references = {"clinic": second, "clinic:1": first, "clinic@live": first, second: second}
    assert {reference: server.get(f"/models/{reference}").json()["id"] for reference in references} == references
    assert "clinic@live" in refusal(server.delete("/models/clinic:1"), 409)
    server.put("/models/clinic:2/aliases/live")
    assert server.post("/impute", json={"model": "clinic@live", "rows": []}).json()["model"] == second
    assert (
        server.delete("/models/clinic/aliases/live").status_code == server.delete("/models/clinic:2").status_code == 204
    )
    refusal(server.post("/impute", json={"model": second, "rows": []}), 404)
    assert len(server.files("models")) == server.get("/models").json()["total"]
    assert server.get(f"/models/{server.model(name='clinic')}").json()["version"] == 3


def test_a_model_outlives_its_dataset(server):
    dataset = server.dataset()
    model = server.model(dataset=dataset)
    assert server.delete(f"/datasets/{dataset}").status_code == 204
    refusal(server.get(f"/datasets/{dataset}"), 404)
    assert server.post("/impute", json={"model": model, "rows": [{}]}).json()["rows"][0]["age"] > 20


def test_methods_are_listed_with_their_options(server):
    methods = {method["name"]: method for method in server.get("/methods").json()["items"]}
    assert len(methods) == 8 and methods["auto"]["default"] and "lambda" in methods["ua-adv-mlp"]["options"]


def test_pool_takes_variances_or_standard_errors(server):
    answers = [
        server.post("/pool", json={"estimates": [1, 2], key: [v, v]})
        for key, v in (("variances", 4), ("standard_errors", 2))
    ]
    assert answers[0].json() == answers[1].json() and answers[0].json()["estimate"] == 1.5
    assert "for each" in refusal(server.post("/pool", json={"estimates": [1, 2], "variances": [1]}), 422)


def test_unknown_routes_and_parameters_are_problems_too(server, model):
    assert "/docs" in refusal(server.get("/nothing"), 404)
    assert "verbose" in refusal(server.get("/health?verbose=1"), 422)
    assert "draw:" in refusal(server.post("/impute", json={"model": model, "rows": [], "draw": 1}), 422)
