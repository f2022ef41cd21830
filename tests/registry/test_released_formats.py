"""What a release stored must open in every later one. Never regenerate these files: add new ones beside them."""

import json
from pathlib import Path

import pytest

from imputo.imputer import Imputer
from imputo.registry.files import read_table
from tests.samples import fill, nearly

DATA = Path(__file__).parent.parent / "data"


def test_a_dataset_of_format_1_opens_whole():
    table = read_table(DATA / "dataset-format-1.jsonl.gz")
    assert (table.row_count, table.columns) == (2, {"mass": ["1,5", ""], "code": ["007", "größe"]})
    assert table.read_as["delimiter"] == ";"


def test_a_model_of_format_1_gives_the_answers_that_it_gave():
    pytest.importorskip("lightgbm")
    then = json.loads((DATA / "model-format-1.json").read_text())
    now = fill(Imputer.load((DATA / "model-format-1.safetensors").read_bytes()), then["sent"], draws=1)
    for name, rows in (("rows", now.rows()), ("certainty", now.certainty()), ("draw", next(now.draws()))):
        assert rows == [nearly(row) for row in then[name]]
