"""Time and peak memory of a bulk job on shuffled rows in groups: python -m benchmarks.related_bulk [ROWS ...]

Each group has ten visits of three columns that wander from the group's own level, and 5% of these cells are missing.
The model finds the groups and the time by itself in 3,000 such rows, whose groups are not among those that it fills.
The error is the fills' RMSE in the columns' standard deviations, which is 1 for a fill that does not see the group.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.bulk import connected
from benchmarks.usage import measuring
from tests.service import job_process

VISITS, GAP_SHARE, TRAINING_ROWS = 10, 0.05, 3000
KEYS, MEASURES = ["unit", "visit"], ["a", "b", "c"]


def simulated(rows: int, prefix: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The true table, and the same with gaps."""
    random, shape = np.random.default_rng(rows), (rows // VISITS, VISITS, len(MEASURES))
    paths = 5 * random.normal(size=shape)[:, :1] + random.normal(size=shape).cumsum(1)
    truth = pd.DataFrame(paths.reshape(-1, len(MEASURES)).round(3), columns=MEASURES)
    truth["unit"], truth["visit"] = prefix + (truth.index // VISITS).astype(str), truth.index % VISITS
    truth = truth.sample(frac=1, random_state=0, ignore_index=True)
    return truth, truth[KEYS].join(truth[MEASURES].mask(random.random((len(truth), len(MEASURES))) < GAP_SHARE))


def measure(folder, rows):
    truth, holed = simulated(rows, "u")
    holed.to_csv(source := folder / f"{rows}.csv", index=False)
    with connected(folder) as (client, server):
        dataset = client.upload(source)["id"]
        with measuring(job_process(server)) as job:
            submitted = client.submit(kind="impute", model="related", dataset=dataset, format="parquet")
            job_id = client.wait(submitted["id"])["id"]
        client.download(job_id, folder / "filled.parquet")
    filled = pd.read_parquet(folder / "filled.parquet")
    assert (filled[KEYS].to_numpy() == truth[KEYS].to_numpy()).all() and filled.notna().all(axis=None)
    errors = ((filled[MEASURES] - truth[MEASURES]) / truth[MEASURES].std())[holed[MEASURES].isna()]
    return job | {"error": np.sqrt(np.nanmean(errors**2))}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", type=int, default=[100_000, 1_000_000])
    parser.add_argument("--effort", default="fast")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        simulated(TRAINING_ROWS, "t")[1].to_csv(training := folder / "training.csv", index=False)
        with connected(folder) as (client, _):
            client.train(training, "related", options={"effort": arguments.effort})
        print(pd.DataFrame({rows: measure(folder, rows) for rows in arguments.rows}).round(2).to_string())


if __name__ == "__main__":
    main()
