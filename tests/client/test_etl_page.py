"""Runs the examples of docs/etl.md as they stand."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests.service import environment, serving

PAGE = Path(__file__).parents[2] / "docs" / "etl.md"


@pytest.mark.slow
@pytest.mark.skipif(not (shutil.which("curl") and shutil.which("jq")), reason="needs curl and jq")
def test_the_pipelines_do_what_the_page_says(tmp_path):
    first, nightly, failing, strict, in_python = re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text(), re.DOTALL)
    (tmp_path / "store").mkdir()
    with serving(tmp_path / "store", api_keys="a-key") as server:
        server.headers["Authorization"] = "Bearer a-key"
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        variables = environment(url=server.base_url, key="a-key", RUN="monday", PATH=path, NO_PROXY="127.0.0.1")

        def run(example, status=0):
            language, code = example
            command = [sys.executable if language == "python" else language, "-c", code]
            done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
            assert done.returncode == status, done.stdout + done.stderr
            return done.stdout + done.stderr

        def in_production():
            return server.get("/models/patients@prod").json()

        run(first), run(nightly), run(nightly)
        assert in_production()["version"] == server.get("/models").json()["total"] == 2
        assert {column["name"]: column["max"] for column in in_production()["columns"]}["bmi"] == 80
        filled = pd.read_parquet(tmp_path / "filled.parquet")
        assert filled.bmi.count() == 220 and filled.bmi_certainty.count() > 0

        assert "column 'smoker'" in run(failing, status=22) and in_production()["version"] == 2
        assert "smoker" in run(strict, status=1) and not (tmp_path / "short-filled.csv").exists()

        run(in_python)
        sure, extract = (
            pd.read_parquet(tmp_path / "sure.parquet"),
            pd.read_csv(tmp_path / "extract.csv", index_col="id"),
        )
        assert in_production()["version"] == 3 and sure.isna().any(axis=None)
        assert sure.index.equals(extract.index) and sure.count().sum() > extract.count().sum()
