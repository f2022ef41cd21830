"""Time and peak memory of a bulk impute job, over HTTP: python benchmarks/bulk.py [ROWS ...]

Each size gets a new server, so that one's memory is not counted for the next. The table is made up: 16 correlated
numbers and 4 categories, with a tenth of the cells missing. One model, trained on 10,000 such rows, fills them all.
"""

import argparse
import socket
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from os import environ
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow.parquet as pq

from imputo.client import Client

NUMBERS, CATEGORIES = 16, 4


def write_table(path, rows, seed):
    loadings, random = np.random.default_rng(0).normal(size=(4, NUMBERS + CATEGORIES)), np.random.default_rng(seed)
    for start in range(0, rows, 50_000):
        count = min(50_000, rows - start)
        values = random.normal(size=(count, 4)) @ loadings + random.normal(size=(count, NUMBERS + CATEGORIES))
        table = pd.DataFrame(values[:, :NUMBERS].round(3)).add_prefix("x")
        for number, column in enumerate(values[:, NUMBERS:].T):
            table[f"c{number}"] = np.array(list("abcd"))[np.digitize(column, [-1.5, 0, 1.5])]
        table.mask(random.random(table.shape) < 0.1).to_csv(path, mode="a", header=not start, index=False)


@contextmanager
def serving(store):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    variables = {name: value for name, value in environ.items() if not name.startswith("IMPUTO_")}
    variables |= {"IMPUTO_STORE": str(store), "IMPUTO_LOG_LEVEL": "warning"}
    server = psutil.Popen([sys.executable, "-m", "imputo", "serve", "--port", str(port)], env=variables)
    try:
        while server.poll() is None and not any(each.status == "LISTEN" for each in server.net_connections()):
            time.sleep(0.2)
        with Client(f"http://127.0.0.1:{port}", progress=False, trust_env=False) as client:
            yield client, server
    finally:
        server.terminate()
        server.wait()


@contextmanager
def measuring(process):
    """Seconds, and the process's CPU seconds and peak resident megabytes, which are read every 10 ms."""
    figures, done, began, cpu = {"MB": 0.0}, threading.Event(), time.perf_counter(), sum(process.cpu_times()[:2])

    def watch():
        with suppress(psutil.NoSuchProcess):
            while not done.wait(0.01):
                figures["MB"] = max(figures["MB"], process.memory_info().rss / 2**20)
                figures["cpu s"] = sum(process.cpu_times()[:2]) - cpu

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield figures
    finally:
        figures["s"] = time.perf_counter() - began
        done.set()
        watcher.join()


def measure(folder, rows, fields):
    write_table(source := folder / f"{rows}.csv", rows, seed=2)
    with serving(folder / "store") as (client, server):
        with measuring(server) as upload:
            dataset = client.upload(source)["id"]
        with measuring(server.children()[0].children()[0]) as job:
            job_id = client.wait(client.submit(kind="impute", model="bulk", dataset=dataset, **fields)["id"])["id"]
        with measuring(server) as download:
            client.download(job_id, folder / "filled.parquet")
    assert pq.read_metadata(folder / "filled.parquet").num_rows == rows * (1 + fields["draws"])
    steps = {"upload": upload, "job": job, "download": download}
    return {"file MB": source.stat().st_size / 2**20} | {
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
        write_table(folder / "training.csv", 10_000, seed=1)
        with serving(folder / "store") as (client, _):
            client.train(folder / "training.csv", "bulk", options={"effort": arguments.effort})
        fields = {"format": "parquet", "certainty": True, "draws": arguments.draws}
        print(pd.DataFrame({rows: measure(folder, rows, fields) for rows in arguments.rows}).round(1).to_string())


if __name__ == "__main__":
    main()
