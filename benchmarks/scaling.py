"""Time and peak memory of a training job, by the table's size: python -m benchmarks.scaling [ROWSxCOLUMNS ...]

In brackets is the time relative to that of the first size.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.markdown import duration, print_table
from benchmarks.simulated import simulated
from benchmarks.speed import run_job, upload
from benchmarks.usage import measuring
from tests.service import job_process, serving

SIZES = ["10000x50", "10000x500", "1000000x10"]


def simulated_table(rows: int, columns: int, gap_share: float = 0.2) -> pd.DataFrame:
    values, levels = simulated(rows, columns, gap_share)
    table = pd.DataFrame(values).rename(columns="c{}".format)
    for name in table.columns[np.array(levels) > 0]:
        table[name] = table[name].map(dict(enumerate("abcd")))
    return table


def measure(size: str, effort: str) -> dict[str, float]:
    """Each job gets a new server, so that one's memory is not counted for the next."""
    table = simulated_table(*map(int, size.split("x")))
    with tempfile.TemporaryDirectory() as folder, serving(Path(folder)) as server:
        dataset = upload(server, {"file": ("table.parquet", table.to_parquet())})
        server.model()  # waits for the worker to start
        with measuring(job_process(server.process)) as used:
            run_job(server, dataset=dataset, method="auto", options={"effort": effort})
    return used


def rows(sizes: list[str], efforts: list[str]) -> Iterator[dict[str, str]]:
    first = {}
    for size in sizes:
        row = {"Rows x columns": " x ".join(f"{int(count):,}" for count in size.split("x"))}
        for effort in efforts:
            used = measure(size, effort)
            ratio = used["s"] / first.setdefault(effort, used["s"])
            row |= {
                f"`{effort}`": f"{duration(used['s'])} ({ratio:.1f})",
                f"Memory, `{effort}`": f"{used['MiB']:,.0f} MiB",
            }
        yield row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", default=SIZES)
    parser.add_argument("--efforts", nargs="+", default=["balanced"])
    arguments = parser.parse_args()
    print_table(rows(arguments.sizes, arguments.efforts))
