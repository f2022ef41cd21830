"""What a release stored must open in every later one. Never regenerate a released fixture: add one beside it."""

import io
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from tests.service import serving

DATA = Path(__file__).parent.parent / "data"


def nearly(value):
    if isinstance(value, dict):
        return {name: nearly(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(nearly, value))
    return pytest.approx(value, rel=1e-4, abs=2e-4) if isinstance(value, float) else value


@pytest.mark.parametrize("name", ["store-format-1"])
def test_a_released_store_opens_and_gives_the_fills_that_it_gave(tmp_path, name):
    pytest.importorskip("lightgbm")
    then = json.loads((DATA / f"{name}.json").read_bytes())
    with serving(shutil.copytree(DATA / name, tmp_path / "store")) as server:
        for case in then["imputes"]:
            now = server.post("/impute", json=case["request"]).json()
            for part in ("model", "rows", "certainty", "intervals", "probabilities", "draws"):
                assert now[part] == nearly(case["answer"][part]), (case["request"]["model"], part)
        stored, again = (
            pd.read_csv(io.BytesIO(server.get(f"/jobs/{job}/result").content), sep=";", decimal=",")
            for job in (then["bulk_job"], server.finished(**then["bulk"])["id"])
        )
        assert len(stored) == 80
        pd.testing.assert_frame_equal(again, stored, rtol=1e-4, atol=2e-4)
        assert server.get(f"/models/{server.model(dataset='patients', name='auto')}").json()["version"] == 2
