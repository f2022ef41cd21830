"""One bulk job on 1 and on 2 single-threaded workers, with PostgreSQL and S3: python -m benchmarks.workers [--rows N]

It starts its own PostgreSQL and SeaweedFS, so `initdb` and `weed` must be installed. Each worker has a folder of its
own, as on another machine. The table is that of `benchmarks.bulk`. A job is timed from its submission to its success.
"""

import argparse
import json
import tempfile
import time
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from benchmarks.bulk import COLUMNS, GAP_SHARE, TRAINING_ROWS
from benchmarks.markdown import duration, print_table
from benchmarks.scaling import simulated_table
from tests.backends import remote_settings, running_postgres, running_s3
from tests.service import serving, start, until

WAIT = {"Prefer": "wait=3600"}


class Run(NamedTuple):
    parts: int
    seconds: float
    joining: float
    checksum: str


def upload(api, table: pd.DataFrame) -> str:
    return api.post("/datasets", content=table.to_parquet(index=False)).raise_for_status().json()["id"]


def finished(api, **body) -> dict:
    job = api.job(WAIT, **body)
    assert job["status"] == "succeeded", job
    return job


def measure(api, folders: list[Path], fields: dict) -> Run:
    began = time.perf_counter()
    job = finished(api, **fields)
    seconds, ended = time.perf_counter() - began, time.time()
    lines = [line for folder in folders for line in (folder / "log").read_text().splitlines() if job["id"] in line]
    parts = [entry for entry in map(json.loads, lines) if entry["message"] == "Part done"]
    last = max((datetime.fromisoformat(part["time"]).timestamp() for part in parts), default=ended)
    with api.stream("GET", f"/jobs/{job['id']}/result") as result:
        checksum = result.raise_for_status().headers["ETag"]
    return Run(len(parts), seconds, ended - last, checksum)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--workers", type=int, default=2, help="It measures 1 worker and this many.")
    parser.add_argument("--effort", default="balanced")
    parser.add_argument("--format", default="parquet")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, ExitStack() as running:

        def folder(label: str) -> Path:
            (made := Path(name) / label).mkdir()
            return made

        def add_workers(count: int) -> None:
            for number in range(len(folders), count):
                folders.append(folder(f"worker-{number}"))
                worker = start(folders[-1], "worker", **settings, OMP_NUM_THREADS=1, device="cpu")
                running.callback(worker.wait)
                running.callback(worker.kill)
            until(lambda: api.get("/health").json()["workers"] == count)

        postgres, s3 = running.enter_context(running_postgres()), running.enter_context(running_s3(folder("s3")))
        settings, folders = remote_settings(postgres, s3), []
        api = running.enter_context(serving(folder("api"), "--no-worker", **settings))
        api.timeout = None
        add_workers(1)
        table = simulated_table(TRAINING_ROWS + arguments.rows, COLUMNS, GAP_SHARE).round(3)
        training = {"dataset": upload(api, table[:TRAINING_ROWS]), "options": {"effort": arguments.effort}}
        fields = {"kind": "impute", "format": arguments.format, "certainty": True, "seed": 0}
        fields["dataset"] = upload(api, table[TRAINING_ROWS:])
        fields["model"] = finished(api, method="auto", **training)["model"]
        found = {}
        for count in (1, arguments.workers):
            add_workers(count)
            found[count] = measure(api, folders, fields)
    assert len({own.checksum for own in found.values()}) == 1, "The results differ."
    print_table(
        {
            "Workers": count,
            "Parts": own.parts,
            "Time": duration(own.seconds),
            "Of that, the join": duration(own.joining),
            "Times as fast": f"{found[1].seconds / own.seconds:.2f}",
        }
        for count, own in found.items()
    )
    print("The results are the same, byte for byte.")


if __name__ == "__main__":
    main()
