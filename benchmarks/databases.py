"""CPU time and peak memory of `imputo impute` between tables and folders: python -m benchmarks.databases [ROWS ...]

The table is simulated: a key and seven columns of the usual types, with a tenth of their cells missing. Each run also
writes the table of changes. Only the command is measured, so the model is the quick `mean`. It needs PostgreSQL.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import pandas as pd
import psutil

from benchmarks.usage import measuring
from tests.backends import run_sql, running_postgres
from tests.service import IMPUTO, environment, serving

CELLS = {
    "price": "(random() * 1000)::numeric(10, 2)",
    "weight": "random()",
    "items": "(random() * 50)::integer",
    "paid": "random() < 0.5",
    "seen": "timestamptz '2024-01-01' + (random() * 1e7)::integer * interval '1 second'",
    "ward": "'ward ' || (random() * 20)::integer",
    "token": "gen_random_uuid()",
}


def make_table(url, rows):
    gapped = ", ".join(f"CASE WHEN random() > 0.1 THEN {cell} END AS {name}" for name, cell in CELLS.items())
    run_sql(url, f"CREATE TABLE visits AS SELECT id, {gapped} FROM generate_series(1, {rows}) AS id")
    run_sql(url, "ALTER TABLE visits ADD PRIMARY KEY (id)")


def measure(folder, variables, url):
    def run(*arguments):
        process = subprocess.Popen([*IMPUTO, *arguments], cwd=folder, env=variables, stdout=subprocess.DEVNULL)
        with measuring(psutil.Process(process.pid)) as figures:
            assert process.wait() == 0
        return figures

    postgres, sqlite = ["--from", url, "--table", "visits"], "sqlite:///visits.db"
    run("train", "--from", url, "--query", "SELECT * FROM visits LIMIT 5000", "--name", "visits", "--method", "mean")
    # These two make the other sources, and fill no cell on the way.
    unfilled = ["impute", "visits", *postgres, "--set", "min_certainty=1"]
    run(*unfilled, "--to", sqlite, "--to-table", "visits")
    run(*unfilled, "visits", "--partition-by", "ward")
    into = ["--to-table", "filled", "--changes", "fills"]
    return {
        "PostgreSQL": run("impute", "visits", *postgres, "--to", url, *into),
        "SQLite": run("impute", "visits", "--from", sqlite, "--table", "visits", "--to", sqlite, *into),
        "folder": run("impute", "visits", "visits/", "filled/", "--changes", "fills.parquet"),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", type=int, default=[100_000, 1_000_000])
    found = {}
    with tempfile.TemporaryDirectory() as store, running_postgres() as postgres, serving(Path(store)) as server:
        for rows in parser.parse_args().rows:
            make_table(url := postgres.new_database(), rows)
            with tempfile.TemporaryDirectory() as folder:
                measured = measure(folder, environment(url=server.base_url, NO_PROXY="127.0.0.1"), url)
            found |= {(place, rows): figures for place, figures in measured.items()}
    print(pd.DataFrame(found).T.sort_index().round(1).to_string())


if __name__ == "__main__":
    main()
