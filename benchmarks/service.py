"""A job's fixed cost, and one-row requests under load: python -m benchmarks.service"""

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

from benchmarks.speed import TRAINING_ROWS, as_csv, holed, numbers, rows_with_two_gaps, seconds, train, upload
from tests.service import Server, serving, until

CLIENTS = 16


def fixed_cost(server: Server) -> None:
    """All of a job that trains `mean` on 60 rows, so the little work that it does counts as fixed cost too."""
    dataset = server.dataset()
    jobs = [seconds(lambda: server.model(dataset=dataset)) for _ in range(15)]
    importing = np.median([seconds(subprocess.check_call, [sys.executable, "-c", "import torch"]) for _ in range(3)])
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

        return [seconds(call, body) for body in bodies]

    began = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        times = np.concatenate(list(pool.map(call_all, range(clients))))
    (median, slow), rate = np.quantile(times, [0.5, 0.99]), len(times) / (time.perf_counter() - began)
    print(f"{label}, {clients} clients: p50 {1000 * median:.2f} ms, p99 {1000 * slow:.2f} ms, {rate:.0f} a second")
    return median


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--effort", default="balanced")
    arguments = parser.parse_args()
    table = holed(numbers("ggplot2", "diamonds", TRAINING_ROWS))
    rows = json.loads(rows_with_two_gaps(table, 1500).to_json(orient="records"))
    bodies = [json.dumps({"model": arguments.effort, "rows": [row]}).encode() for row in rows]
    loads = [(bodies, 1), (bodies[:200], CLIENTS)]
    with tempfile.TemporaryDirectory() as store, serving(Path(store)) as server:
        train(server, as_csv(table), arguments.effort)
        fixed_cost(server)
        idle = [latencies(server, *load, "idle") for load in loads]
        dataset = upload(server, as_csv(table))
        jobs = [server.job(dataset=dataset, method="auto") for _ in range(8)]
        until(lambda: server.look(jobs[0])["progress"])
        busy = [latencies(server, *load, "while jobs train") for load in loads]
        assert server.look(jobs[-1])["status"] != "succeeded", "the jobs ended too soon"
        print("training multiplies the median by", " and ".join(f"{ratio:.2f}" for ratio in np.divide(busy, idle)))
