"""Runs the examples of docs/etl.md as they stand."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import sqlalchemy

from imputo.example import example_rows
from tests.backends import run_sql
from tests.service import environment, serving

PAGE = Path(__file__).parents[2] / "docs" / "etl.md"


@pytest.mark.slow
@pytest.mark.skipif(not (shutil.which("curl") and shutil.which("jq")), reason="needs curl and jq")
def test_the_pipelines_do_what_the_page_says(tmp_path, postgres):
    examples = re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text(), re.DOTALL)
    first, nightly, between_databases, (_, undo), failing, strict, in_python = examples
    clinic, warehouse = postgres.new_database(), postgres.new_database()
    engine = sqlalchemy.create_engine(
        clinic.replace("postgresql:", "postgresql+psycopg:"), poolclass=sqlalchemy.NullPool
    )
    pd.DataFrame(example_rows(220)).to_sql("patients", engine, index=False)
    run_sql(clinic, "ALTER TABLE patients ADD PRIMARY KEY (id)")
    (tmp_path / "store").mkdir()
    with serving(tmp_path / "store", api_keys="a-key") as server:
        server.headers["Authorization"] = "Bearer a-key"
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        variables = environment(url=server.base_url, key="a-key", RUN="monday", PATH=path, NO_PROXY="127.0.0.1")
        variables |= {"IMPUTO_FROM": clinic, "IMPUTO_TO": warehouse}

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

        output = run(between_databases) + run(between_databases)
        assert in_production()["version"] == 4 and in_production()["expires_at"]
        assert "database-password" not in output + server.log()
        assert run_sql(warehouse, "SELECT DISTINCT model FROM patients_fills") == [(in_production()["id"],)]
        counted = "SELECT count(bmi) FROM patients_filled"
        assert run_sql(warehouse, counted) == [(220,)]
        run_sql(warehouse, undo)
        assert run_sql(clinic, "SELECT count(bmi) FROM patients") <= run_sql(warehouse, counted) < [(220,)]

        assert "column 'smoker'" in run(failing, status=22) and in_production()["version"] == 4
        assert "smoker" in run(strict, status=1) and not (tmp_path / "short-filled.csv").exists()

        run(in_python)
        sure, extract = (
            pd.read_parquet(tmp_path / "sure.parquet"),
            pd.read_csv(tmp_path / "extract.csv", index_col="id"),
        )
        assert in_production()["version"] == 5 and sure.isna().any(axis=None)
        assert sure.index.equals(extract.index) and sure.count().sum() > extract.count().sum()
        older = pd.read_parquet(tmp_path / "older")
        assert len(older) == (extract.age >= 50).sum() and older.notna().all(axis=None)
