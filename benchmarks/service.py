"""A job's fixed cost, and one-row requests under load: python -m benchmarks.service TABLE.csv"""

import argparse
import http.client
import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.speed import as_csv, row_request, train_on
from benchmarks.timing import holed, seconds_of_each, single_rows, training_part
from tests.service import Server, serving, until

CLIENTS = 16


def fixed_cost(server: Server) -> None:
    """All of a job that trains `mean` on 60 rows, so the little work that it does counts as fixed cost too."""
    dataset = server.dataset()
    jobs = seconds_of_each(lambda _: server.model(dataset=dataset), range(15))
    importing = np.median(seconds_of_each(subprocess.check_call, [[sys.executable, "-c", "import torch"]] * 3))
    print(
        f"a job: median {np.median(jobs):.3f} s, longest {max(jobs):.3f} s; import torch: {importing:.2f} s; "
        f"ratio {np.median(jobs) / importing:.3f}"
    )


def latencies(server: Server, bodies: list[bytes], clients: int, label: str) -> float:
    """http.client takes less of the machine than httpx would. Gives the median."""

    def call_all(_: int) -> list[float]:
        connection = http.client.HTTPConnection(server.base_url.host, server.base_url.port)

        def call(body: bytes) -> None:
            connection.request("POST", "/impute", body, {"Content-Type": "application/json"})
            assert b'"intervals"' in connection.getresponse().read()

        return seconds_of_each(call, bodies)

    began = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        seconds = np.concatenate(list(pool.map(call_all, range(clients))))
    (median, slow), rate = np.quantile(seconds, [0.5, 0.99]), len(seconds) / (time.perf_counter() - began)
    print(f"{label}, {clients} clients: p50 {1000 * median:.2f} ms, p99 {1000 * slow:.2f} ms, {rate:.0f} a second")
    return median


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--effort", default="balanced")
    arguments = parser.parse_args()
    table = holed(arguments.file)
    bodies = [json.dumps(row_request(row)).encode() for row in single_rows(table, 1500)]
    loads = [(bodies, 1), (bodies[:200], CLIENTS)]
    with tempfile.TemporaryDirectory() as store, serving(Path(store)) as server:
        train_on(server, as_csv(training_part(table)), arguments.effort)
        fixed_cost(server)
        idle = [latencies(server, *load, "idle") for load in loads]
        dataset = server.post("/datasets", files=as_csv(table)).json()["id"]
        jobs = [server.job(dataset=dataset, method="auto") for _ in range(8)]
        until(lambda: server.look(jobs[0])["progress"])
        busy = [latencies(server, *load, "while jobs train") for load in loads]
        assert server.look(jobs[-1])["status"] != "succeeded", "the jobs ended too soon; use a larger table"
        print("training multiplies the median by", " and ".join(f"{ratio:.2f}" for ratio in np.divide(busy, idle)))
