"""Time and peak memory of a bulk impute job, over HTTP: python -m benchmarks.bulk [ROWS ...]

Each size gets a new server, so that one's memory is not counted for the next. The table is simulated: 18 correlated
numbers and 2 categories, with a tenth of the cells missing. One model, trained on 10,000 such rows, fills them all.
"""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import psutil
import pyarrow.parquet as pq

from benchmarks.scaling import simulated_table
from benchmarks.usage import measuring
from imputo.client import Client
from tests.service import job_process, serving

COLUMNS, GAP_SHARE, TRAINING_ROWS = 20, 0.1, 10_000


def write_table(path: Path, rows: int) -> Path:
    simulated_table(rows, COLUMNS, GAP_SHARE).round(3).to_csv(path, index=False)
    return path


@contextmanager
def connected(folder: Path) -> Iterator[tuple[Client, psutil.Process]]:
    with serving(folder) as server, Client(str(server.base_url), progress=False, trust_env=False) as client:
        server.model()  # waits for the worker to start
        yield client, psutil.Process(server.process.pid)


def measure(folder, rows, fields):
    source = write_table(folder / f"{rows}.csv", rows)
    with connected(folder) as (client, server):
        with measuring(server) as upload:
            dataset = client.upload(source)["id"]
        with measuring(job_process(server)) as job:
            job_id = client.wait(client.submit(kind="impute", model="bulk", dataset=dataset, **fields)["id"])["id"]
        with measuring(server) as download:
            client.download(job_id, folder / "filled.parquet")
    assert pq.read_metadata(folder / "filled.parquet").num_rows == rows * (1 + fields["draws"])
    steps = {"upload": upload, "job": job, "download": download}
    return {"file MiB": source.stat().st_size / 2**20} | {
        f"{step} {unit}": value for step, figures in steps.items() for unit, value in figures.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", type=int, default=[100_000, 1_000_000])
    parser.add_argument("--effort", default="balanced")
    parser.add_argument("--draws", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        training = write_table(folder / "training.csv", TRAINING_ROWS)
        with connected(folder) as (client, _):
            client.train(training, "bulk", options={"effort": arguments.effort})
        fields = {"format": "parquet", "certainty": True, "draws": arguments.draws}
        print(pd.DataFrame({rows: measure(folder, rows, fields) for rows in arguments.rows}).round(1).to_string())


if __name__ == "__main__":
    main()
