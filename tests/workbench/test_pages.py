"""What the pages say, as far as that takes no browser."""

import html
import re

import pytest

from imputo.api.workbench import choices
from imputo.api.workbench.lists import PAGE_LENGTH
from imputo.registry.records import Dataset, Job
from imputo.schema.options import ColumnOptions
from tests.service import WAIT, refusal

BROWSER = {"Accept": "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"}


def words_of(answer):
    assert answer.headers["content-type"].startswith("text/html")
    return " ".join(html.unescape(re.sub("<[^>]*>", "", answer.text)).split())


@pytest.mark.parametrize(
    "path, status",
    [("/nothing", 404), ("/workbench/nothing", 404), ("/workbench/jobs/none", 404), ("/models/none/report", 404),
     ("/workbench/jobs?offset=-1", 422), ("/workbench/jobs/none/cancel", 405)],
)  # fmt: skip
def test_an_error_is_a_page_in_plain_words_for_a_browser_only(server, path, status):
    answer = server.get(path, headers=BROWSER)
    assert answer.status_code == status and not re.search("GET|/docs|{", words_of(answer))
    assert refusal(server.get(path, headers={"Accept": "text/html, image/gif, image/jpeg, */*; q=.2"}), status)


def test_a_page_runs_only_its_own_scripts_and_is_neither_kept_nor_framed(server):
    headers = server.get("/").headers
    assert {"script-src 'self'", "frame-ancestors 'none'"} <= set(headers["content-security-policy"].split("; "))
    assert headers["cache-control"] == "no-store"


@pytest.mark.parametrize(
    "file_name, given, name",
    [("Straße 1.csv", {}, "Straße 1.csv"), ("a.csv", {"name": "visits"}, "visits"), ("-", {}, None)],
)
def test_an_upload_keeps_its_file_name(server, file_name, given, name):
    assert server.post("/datasets", params=given, files={"file": (file_name, b"a,b\n1,2\n")}).json()["name"] == name


def test_one_of_a_thing_is_singular(server):
    assert "1 row and 1 column" in words_of(server.get(f"/workbench/datasets/{server.dataset([{'a': 1}])}"))
    assert "1 row, 1 column" in words_of(server.get("/"))


def test_each_list_has_pages_of_its_own(server):
    for number in range(PAGE_LENGTH + 1):
        server.dataset([{"a": 1}], name=f"paged-{number}.")
    first = server.get("/workbench/datasets")
    second = server.get(re.search(r'href="([^"]*)">Older', first.text)[1])
    assert "paged-1." in first.text and "paged-0." not in first.text
    assert "paged-0." in second.text and "paged-1." not in second.text and ">Newer" in second.text


def test_training_goes_on_to_one_fill_however_many_tabs_watch_it(server):
    dataset = server.dataset(name="visits")
    started = server.post(f"/workbench/datasets/{dataset}/fill", data={"method": "mean"}).headers["location"]
    job = server.get(started.removeprefix("/workbench").partition("?")[0], headers=WAIT).json()
    assert job["name"] == "visits-workbench" and "data-follows" in server.get(started).text
    form = {"dataset": dataset, "model": job["model"], "follows": "true"}
    [result] = {server.post("/workbench/jobs", data=form).headers["location"] for _ in range(2)}
    assert server.get(f"{result.removeprefix('/workbench')}/result", headers=WAIT).json()[0]["id"] == "p1"

    server.delete(f"/models/{job['model']}").raise_for_status()
    for path in ("/", started, result):
        assert f"models/{job['model']}" not in server.get(path).raise_for_status().text
    server.delete(f"{result.removeprefix('/workbench')}/result").raise_for_status()
    assert "has since been deleted" in words_of(server.get(result))


def test_gaps_that_do_not_apply_are_counted_apart_from_those_that_cannot_be_filled(server):
    rows = [
        {"sex": "fm"[row % 2], "births": None if row % 2 or row < 6 else row % 5, "note": None} for row in range(40)
    ]
    dataset = server.dataset(rows)
    model = server.model(dataset=dataset, columns={"births": {"applies_if": "sex == 'f'"}})
    page = words_of(server.get(f"/workbench/jobs/{server.finished(kind='impute', dataset=dataset, model=model)['id']}"))
    assert "Filled 3 of 63 gaps 40 gaps stay empty in note. 20 gaps stay empty in births, where no value" in page
    assert "births 3 of 23 filled, and no value applies in 20" in page

    form = {"dataset": dataset, "model": model, "fill_not_applicable": "true"}
    result = server.post("/workbench/jobs", data=form).headers["location"]
    server.get(result.removeprefix("/workbench"), headers=WAIT)
    assert "Filled 23 of 63 gaps" in words_of(server.get(result))


def test_a_refused_rule_is_counted_as_people_count_and_stays_text(server):
    rules = "age > 0\n</textarea><b>"
    answer = server.post(f"/workbench/datasets/{server.dataset()}/fill", data={"rules": rules})
    assert answer.status_code == 422 and "Rule 2:" in words_of(answer) and html.escape(rules) in answer.text


def test_a_jobs_settings_come_back_into_the_form_as_they_were():
    dataset = Dataset(id="d", name="a b.csv", columns=[{"name": "size, in words"}, {"name": "b"}])
    columns = {
        "size, in words": {"order": ["small, but fine", "large"], "role": "group", "applies_if": "b > 0"},
        "b": {"min": "0,5", "tolerance": 0.25, "gap_markers": ["-9", "?"], "day_first": False, "fill_censored": True},
    }
    asked = {"columns": columns, "rules": [{"if": "b > 0", "then": "b < 9"}], "find_rules": False, "method": "mean"}
    again = choices.train_request(dataset, choices.fields_of(Job(request=asked), dataset))
    assert {
        name: ColumnOptions(**options).model_dump(exclude_unset=True) for name, options in again["columns"].items()
    } == columns
    assert (again["rules"], again["find_rules"], again["find_structure"]) == (["if b > 0 then b < 9"], False, True)
    assert (again["method"], again["name"]) == ("mean", "a-b-workbench")
