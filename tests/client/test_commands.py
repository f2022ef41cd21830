import json

import pandas as pd
import pytest


def test_fill_needs_no_server_and_keeps_nothing_but_its_output(imputo, tmp_path, monkeypatch):
    imputo("fill", "in.csv", "out.parquet", "--method", "mean", "--certainty", "--columns", '{"age": {"max": 30}}')
    sent, filled = pd.read_csv("in.csv"), pd.read_parquet("out.parquet")
    assert filled.age.tolist() == sent.age.fillna(30).tolist() and filled.bmi_certainty.notna().equals(sent.bmi.isna())
    monkeypatch.setattr("imputo.cli.local.IN_MEMORY_BYTES", 0)
    assert "pooling check" in imputo("fill", "in.csv", "long.csv", "--method", "mean", "--draws", "2").stderr
    assert pd.read_csv("long.csv")[".imp"].value_counts().to_dict() == {0: 60, 1: 60, 2: 60}
    assert {path.name for path in tmp_path.iterdir()} == {"in.csv", "out.parquet", "long.csv"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["in.csv"], "same file"),
        (["out.tsv"], "no TSV"),
        (["nowhere/out.csv"], "no folder"),
        (["out.csv", "--method", "magic"], "ua-adv-mlp"),
        (["out.csv", "--effort", "none"], "effort"),
        (["out.csv", "--columns", "{"], "not valid JSON"),
        (["out.csv", "--read", "delimiter"], "NAME=VALUE"),
    ],
)
def test_a_failed_fill_says_why_in_one_line_and_changes_no_file(imputo, tmp_path, arguments, cause):
    (tmp_path / "out.csv").write_text("old")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    [line] = imputo("fill", "in.csv", *arguments, status=1).stderr.splitlines()
    assert cause in line and {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_commands_send_rules_and_switches_only_where_they_are_given(imputo, tmp_path, monkeypatch):
    sent = []
    for method in ("train", "evaluate", "impute_to_file"):
        monkeypatch.setattr(f"imputo.client.Client.{method}", lambda *_, **fields: sent.append(fields) or {})
    (tmp_path / "rules.json").write_text('["b > 0", "c > 0"]')
    rules = ("--rule", "a <= b", "--rule", '{"if": "a == 1", "then": "b == 2"}', "--rule", "@rules.json")
    for command in ("train", "evaluate"):
        imputo(command, "in.csv", *rules, "--no-find-rules")
        assert sent[-1]["rules"] == ["a <= b", {"if": "a == 1", "then": "b == 2"}, "b > 0", "c > 0"]
        assert sent[-1]["find_rules"] is False and "find_structure" not in sent[-1]
    imputo("train", "in.csv", "--like", "earlier")
    assert "rules" not in sent[-1]
    imputo("impute", "model", "in.csv", "out.csv", "--no-look-ahead")
    assert sent[-1]["look_ahead"] is False


def test_the_commands_cover_a_models_life(imputo, server, monkeypatch):
    monkeypatch.setenv("IMPUTO_URL", str(server.base_url))
    dataset = json.loads(imputo("upload", "in.csv", "--name", "typed").stdout)
    model = json.loads(imputo("train", "typed", "--name", "typed", "--method", "mean", "--alias", "prod").stdout)
    job = json.loads(imputo("impute", "typed@prod", "in.csv", "out.csv", "--set", "point=median").stdout)
    assert job["model"] == model["id"] and pd.read_csv("out.csv").notna().all(axis=None)
    assert json.loads(imputo("wait", job["id"]).stdout)["status"] == "succeeded"
    assert "already succeeded" in imputo("cancel", job["id"], status=1).stderr
    assert '"mean"' in imputo("evaluate", "typed", "--method", "mean", "--option", "repeats=1").stdout
    assert json.loads(imputo("list", "models").stdout.splitlines()[0]) == model
    assert json.loads(imputo("expire", "models", "typed", "3600").stdout)["expires_at"]
    assert json.loads(imputo("expire", "models", "typed", "never").stdout) == model
    imputo("delete", "datasets", "typed")
    assert "no dataset" in imputo("show", "datasets", dataset["id"], status=1).stderr
