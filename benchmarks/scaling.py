"""Time and peak memory of a training job, by the table's size: python -m benchmarks.scaling [ROWSxCOLUMNS ...]"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.simulated import simulated
from benchmarks.usage import measuring
from tests.service import WAIT, job_process, serving

SIZES = ["10000x10", "100000x10", "1000000x10", "10000x100", "10000x500"]


def simulated_table(rows: int, columns: int, gap_share: float = 0.2) -> pd.DataFrame:
    values, levels = simulated(rows, columns, gap_share)
    table = pd.DataFrame(values).rename(columns="c{}".format)
    for name in table.columns[np.array(levels) > 0]:
        table[name] = table[name].map(dict(enumerate("abcd")))
    return table


def measure(folder: Path, size: str, effort: str) -> None:
    simulated_table(*map(int, size.split("x"))).to_parquet(path := folder / "table.parquet")
    with serving(folder) as server, path.open("rb") as file:
        dataset = server.post("/datasets", files={"file": file}).raise_for_status().json()["id"]
        server.model()  # waits for the worker to start
        child = job_process(server.process)
        idle = child.memory_info().rss / 2**20
        with measuring(child) as used:
            job = server.job(WAIT, dataset=dataset, method="auto", options={"effort": effort})
            while job["status"] in ("queued", "running"):
                job = server.look(job, WAIT)
        assert job["status"] == "succeeded", job
        stored = server.get(f"/models/{job['model']}").json()["size_bytes"]
        memory = f"peak {used['MiB']:.0f} MiB (idle {idle:.0f}), model {stored / 2**20:.1f} MiB"
        print(f"{size}, {effort}: {used['s']:.1f} s, {used['cpu s']:.1f} s of CPU, {memory}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", default=SIZES)
    parser.add_argument("--efforts", nargs="+", default=["fast", "balanced"])
    arguments = parser.parse_args()
    for size in arguments.sizes:
        for effort in arguments.efforts:
            with tempfile.TemporaryDirectory() as folder:
                measure(Path(folder), size, effort)
