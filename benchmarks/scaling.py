"""Time and peak memory of a training job, by the table's size: python -m benchmarks.scaling [ROWSxCOLUMNS ...]"""

import argparse
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from benchmarks.simulated import simulated
from tests.service import job_process, serving

SIZES = ["10000x10", "100000x10", "1000000x10", "10000x100", "10000x500"]


def write_table(path: Path, rows: int, columns: int) -> None:
    values, levels = simulated(rows, columns)
    table = pd.DataFrame(values).rename(columns="c{}".format)
    for name in table.columns[np.array(levels) > 0]:
        table[name] = table[name].map(dict(enumerate("abcd")))
    table.to_parquet(path)


def measure(folder: Path, size: str, effort: str) -> None:
    write_table(path := folder / "table.parquet", *map(int, size.split("x")))
    with serving(folder) as server, path.open("rb") as file:
        dataset = server.post("/datasets", files={"file": file}).raise_for_status().json()["id"]
        server.model()  # waits for the worker to start
        child, began = job_process(server.process), time.perf_counter()
        before = peak = child.memory_info().rss
        cpu = idle_cpu = sum(child.cpu_times()[:2])
        job = server.job(dataset=dataset, method="auto", options={"effort": effort})
        while job["status"] in ("queued", "running"):
            with suppress(psutil.NoSuchProcess):  # it ends with a long job
                peak, cpu = max(peak, child.memory_info().rss), sum(child.cpu_times()[:2])
            time.sleep(0.05)
            job = server.look(job)
        assert job["status"] == "succeeded", job
        seconds, stored = time.perf_counter() - began, server.get(f"/models/{job['model']}").json()["size_bytes"]
        memory = f"peak {peak / 2**20:.0f} MiB (idle {before / 2**20:.0f}), model {stored / 2**20:.1f} MiB"
        print(f"{size}, {effort}: {seconds:.1f} s, {cpu - idle_cpu:.1f} s of CPU, {memory}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", default=SIZES)
    parser.add_argument("--efforts", nargs="+", default=["fast", "balanced"])
    arguments = parser.parse_args()
    for size in arguments.sizes:
        for effort in arguments.efforts:
            with tempfile.TemporaryDirectory() as folder:
                measure(Path(folder), size, effort)
