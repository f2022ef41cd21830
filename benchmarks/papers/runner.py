"""Runs methods on a suite's cases, and keeps each result in a file, so that a run can stop and go on."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.papers.cases import SUITES, Case, Outcome


def result_path(results: Path, method: str, case: Case) -> Path:
    return results / method / f"{case.name}.npz"


def _run(fill: Callable[[Case], Outcome], case: Case, path: Path) -> float:
    began = time.process_time()
    outcome = fill(case)
    seconds = time.process_time() - began - outcome.measuring_seconds
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_suffix(".part.npz")
    np.savez(unfinished, fills=outcome.filled[case.hidden], seconds=seconds, by_cycle=outcome.by_cycle)
    unfinished.rename(path)
    return seconds


def main(description: str, find_method: Callable[[str], Callable[[Case], Outcome]]) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder of tables")
    parser.add_argument("results", type=Path)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("methods", nargs="+")
    parser.add_argument("--repeats", type=int, help="masks for each table")
    parser.add_argument("--only", nargs="+", default=[""], help="cases whose name has one of these words")
    arguments = parser.parse_args()
    methods = {name: find_method(name) for name in arguments.methods}
    for case in SUITES[arguments.suite](arguments.data, *filter(None, [arguments.repeats])):
        for name, fill in methods.items():
            path = result_path(arguments.results, name, case)
            if any(word in case.name for word in arguments.only) and not path.exists():
                print(f"{case.name} {name}: {_run(fill, case, path):.1f} s", flush=True)
