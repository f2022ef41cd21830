"""Imputo over HTTP beside a peer in process: python -m benchmarks.speed TABLE.csv ... --peer miceforest --python PATH

Times training (upload and queue included), one JSON row with certainty and intervals, and the whole table as a CSV
file with certainty. The scikit-learn peer takes only tables of numbers.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks.speed_peers import PEERS
from benchmarks.timing import holed, three_timings
from tests.service import Server, serving


def as_csv(table: pd.DataFrame) -> dict[str, tuple[str, bytes]]:
    return {"file": ("table.csv", table.to_csv(index=False).encode())}


def train_on(server: Server, files: dict, effort: str, name: str = "timed") -> None:
    dataset = server.post("/datasets", files=files).raise_for_status().json()["id"]
    server.model(dataset=dataset, method="auto", name=name, options={"effort": effort})


def row_request(row: pd.DataFrame) -> dict:
    return {"model": "timed", "rows": json.loads(row.to_json(orient="records"))}


def time_imputo(server: Server, table: pd.DataFrame, effort: str) -> dict[str, float]:
    def impute(**request) -> None:
        server.post("/impute", **request).raise_for_status()

    return three_timings(
        table,
        lambda rows: partial(train_on, server, as_csv(rows), effort),
        lambda row: partial(impute, json=row_request(row)),
        lambda rows: partial(impute, params={"model": "timed", "certainty": True}, files=as_csv(rows)),
        rows=200,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--peer", choices=PEERS, default="scikit-learn")
    parser.add_argument("--python", default=sys.executable, help="of the environment that has the peer")
    parser.add_argument("--efforts", nargs="+", default=["fast", "balanced"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as store, serving(Path(store)) as server:
        server.model()  # waits for the worker to start
        for path in arguments.files:
            command = [arguments.python, "-m", "benchmarks.speed_peers", arguments.peer, path]
            peer = json.loads(subprocess.check_output(command).splitlines()[-1])
            for effort in arguments.efforts:
                ours = time_imputo(server, holed(path), effort)
                figures = (
                    f"{key} {1000 * ours[key]:.1f} / {1000 * peer[key]:.1f} ms = {ours[key] / peer[key]:.3f}"
                    for key in ours
                )
                print(f"{path.stem}, {effort}:", "; ".join(figures), flush=True)
