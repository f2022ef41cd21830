"""Imputo over HTTP beside other imputers in process, on public tables: python -m benchmarks.speed [PART ...]

The peers take only numbers, so both sides get only those, with a fifth of the cells hidden. Both may use every core.
Where work is repeated they take turns, so that a change in the machine's speed meets both.
"""

import argparse
import json
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

from benchmarks.markdown import duration, print_table
from benchmarks.suite import public_table
from tests.service import WAIT, Server, serving

GAP_SHARE, ROUNDS = 0.2, 4
TRAINING_ROWS, BULK_ROWS, SINGLE_ROWS = 10_000, 200_000, 200


class Race(NamedTuple):
    work: str
    peer: str
    theirs: Callable[[int], object]  # It takes the number of the repeat.
    ours: Callable[[int, str], object]  # It also takes the effort, which is the model's name too.
    repeats: int = 1


def numbers(package: str, name: str, rows: float) -> pd.DataFrame:
    table = public_table(package, name).select_dtypes("number").astype(float)
    return table.sample(min(len(table), round(rows)), random_state=0, ignore_index=True)


def holed(table: pd.DataFrame) -> pd.DataFrame:
    return table.mask(np.random.default_rng(len(table)).random(table.shape) < GAP_SHARE)


def size(table: pd.DataFrame) -> str:
    return f"{len(table):,} x {table.shape[1]}"


def as_csv(table: pd.DataFrame) -> dict[str, tuple[str, bytes]]:
    return {"file": ("table.csv", table.to_csv(index=False).encode())}


def upload(server: Server, files: dict) -> str:
    return server.post("/datasets", files=files).raise_for_status().json()["id"]


def run_job(server: Server, **body: object) -> dict:
    job = server.job(WAIT, **body)
    while job["status"] in ("queued", "running"):
        job = server.look(job, WAIT)
    assert job["status"] == "succeeded", job
    return job


def train(server: Server, files: dict, effort: str) -> None:
    run_job(server, dataset=upload(server, files), method="auto", name=effort, options={"effort": effort})


def rows_with_two_gaps(table: pd.DataFrame, count: int) -> pd.DataFrame:
    return table[table.isna().sum(axis=1) == 2].sample(count, replace=True, random_state=0)


def lightgbm_rounds() -> IterativeImputer:
    """miceforest's way, with its 48 trees."""
    from lightgbm import LGBMRegressor

    return IterativeImputer(LGBMRegressor(n_estimators=48, verbose=-1), max_iter=ROUNDS, tol=0)


def everyday(server: Server, efforts: list[str], scale: float) -> Iterator[Race]:
    table = holed(numbers("ggplot2", "diamonds", TRAINING_ROWS * scale))
    files, values, single = as_csv(table), table.to_numpy(), rows_with_two_gaps(table, SINGLE_ROWS)
    trees = RandomForestRegressor(100, max_features=1 / 3, min_samples_leaf=2, n_jobs=-1, random_state=0)
    forests, linear = IterativeImputer(trees, max_iter=ROUNDS, tol=0), IterativeImputer().fit(values)
    arrays, rows = single.to_numpy()[:, None], json.loads(single.to_json(orient="records"))

    def impute(**request: object) -> None:
        server.post("/impute", **request).raise_for_status()

    yield Race(
        f"Training on diamonds, {size(table)}",
        "Forests",
        lambda _: forests.fit(values),
        lambda _, effort: train(server, files, effort),
    )
    yield Race(
        "One row with two gaps",
        "Linear",
        lambda at: linear.transform(arrays[at]),
        lambda at, effort: impute(json={"model": effort, "rows": [rows[at]]}),
        SINGLE_ROWS,
    )
    yield Race(
        "The whole table, as a CSV file",
        "Forests",
        lambda _: forests.transform(values),
        lambda _, effort: impute(params={"model": effort, "certainty": True}, files=files),
        3,
    )


def bulk(server: Server, efforts: list[str], scale: float) -> Iterator[Race]:
    loans = numbers("modeldata", "lending_club", TRAINING_ROWS * scale)
    small, large = holed(loans), holed(loans.sample(round(BULK_ROWS * scale), replace=True, random_state=0))
    for effort in efforts:
        train(server, as_csv(small), effort)
    peer, values = lightgbm_rounds().fit(small.to_numpy()), large.to_numpy()
    dataset = upload(server, {"file": ("table.parquet", large.to_parquet(index=False))})

    def fill(_: int, effort: str) -> None:
        job = run_job(server, kind="impute", dataset=dataset, model=effort, certainty=True)
        server.get(f"/jobs/{job['id']}/result").raise_for_status()

    yield Race(f"An impute job on loans, {size(large)}", "LightGBM", lambda _: peer.transform(values), fill)


def wide(server: Server, efforts: list[str], scale: float) -> Iterator[Race]:
    table = holed(numbers("modeldata", "cells", TRAINING_ROWS * scale))
    files, peer = as_csv(table), lightgbm_rounds()
    yield Race(
        f"Training on cells, {size(table)}",
        "LightGBM",
        lambda _: peer.fit(table.to_numpy()),
        lambda _, effort: train(server, files, effort),
    )


PARTS = {part.__name__: part for part in (everyday, bulk, wide)}


def seconds(work: Callable, *arguments: object) -> float:
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def run(race: Race, efforts: list[str]) -> dict[str, str]:
    times = [
        [seconds(race.theirs, at), *(seconds(race.ours, at, effort) for effort in efforts)]
        for at in range(race.repeats)
    ]
    theirs, *ours = np.median(times, 0)
    cells = {f"`{effort}`": f"{own / theirs:.2f} ({duration(own)})" for effort, own in zip(efforts, ours, strict=True)}
    return {"Work": race.work, "Peer": race.peer, "Its time": duration(theirs)} | cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"default: {', '.join(PARTS)}")
    parser.add_argument("--efforts", nargs="+", default=["balanced", "fast"])
    parser.add_argument("--scale", type=float, default=1, help="takes this share of the rows")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as store, serving(Path(store)) as server:
        server.model()  # waits for the worker to start
        races = (race for part in arguments.parts for race in PARTS[part](server, arguments.efforts, arguments.scale))
        print_table(run(race, arguments.efforts) for race in races)


if __name__ == "__main__":
    main()
