"""Checks that a GPU agrees with the CPU, and times both: python -m benchmarks.gpu [PART ...] [--rehearse]

The exit status is 1 if they disagree. Being slower is only reported. The parts `fill` and `thresholds` need only
torch, NumPy and SciPy, with PYTHONPATH=app. `--rehearse` needs no GPU: it runs every part small, with torch's arrays on
the CPU in the GPU's place, so its times mean nothing.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import torch

from benchmarks.markdown import duration, print_table
from benchmarks.simulated import simulated
from imputo.errors import SetupError
from imputo.imputer import core
from imputo.imputer.training import train
from imputo.methods.auto.efforts import EFFORTS
from imputo.methods.auto.members import plan
from imputo.methods.ensemble import Plan
from imputo.numerics import devices
from imputo.numerics.fit_context import FitContext
from imputo.numerics.matrix import Matrix
from tests.matrices import matrix

# Each has the option that cuts its training short in a rehearsal.
PAPERS_METHODS = {"ua-adv-linear": "cycles", "ua-adv-mlp": "cycles", "mcd-ae": "epochs", "mcd-vae": "epochs"}
# Rounding can tip a category's fill, or send a row down another branch of a tree.
TOLERANCE, FEWEST_ALIKE = 1e-3, 0.9999
# The devices draw other random numbers, so two trainings can agree only in their errors.
MOST_ERROR_CHANGE = 0.1

Row = dict[str, object]


class Sizes(NamedTuple):
    columns: int = 30
    filled_rows: int = 1_000_000
    training_rows: int = 30_000
    training_sweep: tuple[int, ...] = (100, 300, 1000, 3000, 10_000, 30_000)
    filling_sweep: tuple[int, ...] = (30, 100, 300, 1000, 3000, 10_000, 30_000, 100_000)
    effort: str = "balanced"


REHEARSAL = Sizes(4, 400, 150, (50, 100), (30, 100), "fast")


class Device(NamedTuple):
    name: str
    context: Callable[[], AbstractContextManager] = nullcontext

    def timed(self, work: Callable[[str], Any]) -> tuple[Any, float]:
        """The work ends with its results on the host, so no kernel is still running."""
        with self.context():
            began = time.perf_counter()
            return work(self.name), time.perf_counter() - began


class Bench(NamedTuple):
    gpu: Device
    sizes: Sizes

    def table(self, rows: int, gap_share: float = 0.2) -> Matrix:
        return matrix(*simulated(rows, self.sizes.columns, gap_share))

    def on_both(self, work: Callable[[str], Any]) -> tuple[tuple, tuple[float, float]]:
        """The results and the seconds, each with the CPU's first."""
        return tuple(zip(Device("cpu").timed(work), self.gpu.timed(work), strict=True))

    def model(self) -> core.Core:
        return auto_model(self.table(self.sizes.training_rows), self.sizes.effort, "cpu")


def trained(chosen: Plan, data: Matrix, device: str) -> core.Core:
    return train(chosen, data, FitContext(torch.Generator(device).manual_seed(0)))[0]


def auto_model(data: Matrix, effort: str, device: str) -> core.Core:
    return trained(plan(data, EFFORTS[effort]), data, device)


def filled(model: core.Core, data: Matrix, device: str) -> dict[int, core.FilledColumn]:
    with patch.object(core, "FEWEST_ROWS_FOR_A_GPU", 0):
        return model.fill(data, np.isnan(data.values), core.FillRequest(device=torch.device(device)))


def speeds(work: str, cpu: float, gpu: float) -> Row:
    return {"Work": work, "CPU": duration(cpu), "GPU": duration(gpu), "Times as fast": f"{cpu / gpu:.2f}"}


def likeness(first: np.ndarray, second: np.ndarray) -> Row:
    alike = np.isclose(first, second, rtol=TOLERANCE, atol=TOLERANCE).mean()
    return {"Check": f"{alike:.3%} of the figures are alike", "Agree": bool(alike >= FEWEST_ALIKE)}


def like_errors(cpu: float, gpu: float) -> Row:
    return {"Check": f"Errors of {cpu:.3f} and {gpu:.3f}", "Agree": bool(abs(gpu / cpu - 1) <= MOST_ERROR_CHANGE)}


def rmse(fills: np.ndarray, truth: Matrix, data: Matrix) -> float:
    """Of the numbers, in their standard deviations."""
    numbers = [variable.is_numeric for variable in truth.schema.variables]
    errors = (fills - truth.values) / truth.values.std(0)
    return float(np.sqrt(np.mean(errors[np.isnan(data.values) & numbers] ** 2)))


def tests(_: Bench) -> Iterator[Row]:
    """Those that are skipped without a GPU, and those that run its code on the CPU."""
    command = [sys.executable, "-m", "pytest", "-q", "-k", "gpu", "tests/methods/test_contract.py"]
    run = subprocess.run(command, cwd=Path(__file__).parents[1], stdout=subprocess.PIPE, text=True)
    if run.returncode:
        print(run.stdout, file=sys.stderr)
    yield {"Tests": run.stdout.splitlines()[-1], "Agree": not run.returncode}


def service(bench: Bench) -> Iterator[Row]:
    """A server on each device trains. Then each fills with the GPU's model, by a job and by /impute."""
    import pandas as pd

    from imputo.client import Client
    from tests.service import serving

    rows = bench.sizes.training_rows
    data, truth = bench.table(rows), bench.table(rows, 0)
    frame = pd.DataFrame(data.values).add_prefix("c")

    def through_a_server(folder: Path, device: str, name: str) -> list[tuple[np.ndarray, float]]:
        with serving(folder, device=device) as server, Client(str(server.base_url), trust_env=False) as client:

            def training(_: str) -> dict:
                return client.train(frame, name, options={"effort": bench.sizes.effort})

            def by_job(_: str) -> np.ndarray:
                client.impute_to_file("gpu", frame, target := folder / f"{name}.parquet")
                return pd.read_parquet(target).to_numpy(float)

            def by_request(model: str, _: str) -> np.ndarray:
                return client.impute(model, frame).table.to_numpy(float)

            server.model()  # waits for the worker to start
            model, seconds = Device(device).timed(training)
            assert model["device"].startswith(device) and server.get("/health").json()["device"].startswith(device)
            fills = map(Device(device).timed, [by_job, partial(by_request, "gpu")])
            return [(by_request(name, device), seconds), *fills]

    with tempfile.TemporaryDirectory() as folder:
        on_gpu = through_a_server(Path(folder), torch.device(bench.gpu.name).type, "gpu")
        on_cpu = through_a_server(Path(folder), "cpu", "cpu")
    (own, training), *others = (zip(*pair, strict=True) for pair in zip(on_cpu, on_gpu, strict=True))
    yield speeds(f"A train job on {rows:,} rows", *training) | like_errors(*(rmse(fills, truth, data) for fills in own))
    for work, (fills, seconds) in zip(["An impute job", "`/impute`"], others, strict=True):
        yield speeds(work, *seconds) | likeness(*(table[np.isnan(data.values)] for table in fills))


def fill(bench: Bench) -> Iterator[Row]:
    """Fills, certainty, intervals and probabilities of one model."""
    found, seconds = bench.on_both(partial(filled, bench.model(), bench.table(bench.sizes.filled_rows)))
    figures = (np.concatenate([part.ravel() for at in sorted(own) for part in own[at]]) for own in found)
    yield speeds(f"Filling {bench.sizes.filled_rows:,} x {bench.sizes.columns}", *seconds) | likeness(*figures)


def training(bench: Bench) -> Iterator[Row]:
    """Both devices' models are scored on the CPU, as copies that have none of the GPU's arrays."""
    from imputo.methods.catalogue import METHODS

    rows = bench.sizes.training_rows
    data, truth = bench.table(rows), bench.table(rows, 0)

    def error(model: core.Core) -> float:
        fills = data.values.copy()
        for column, cells in filled(deepcopy(model), data, "cpu").items():
            fills[np.isnan(data.values[:, column]), column] = cells.fill
        return rmse(fills, truth, data)

    plans = {"best": plan(data, EFFORTS["best"])}
    for name, length in PAPERS_METHODS.items():
        options = {length: 1} if bench.sizes is REHEARSAL else {}
        plans[name] = METHODS[name].plan(data, METHODS[name].options(**options))
    for name, chosen in plans.items():
        models, seconds = bench.on_both(partial(trained, chosen, data))
        yield speeds(f"Training `{name}` on {rows:,} rows", *seconds) | like_errors(*map(error, models))


def crossing(seconds: dict[int, list[tuple[float, float]]]) -> str:
    """Where a threshold belongs: at the least size from which on the GPU wins every race."""
    lost = [size for size, races in seconds.items() if any(gpu >= cpu for cpu, gpu in races)]
    won = [size for size in seconds if size > max(lost, default=0)]
    return f"{min(won):,}" if won else f"Over {max(seconds):,}"


def thresholds(bench: Bench) -> Iterator[Row]:
    by_cells, by_rows, rows, model = {}, {}, [], bench.model()
    for data in map(bench.table, bench.sizes.training_sweep):
        for effort in dict.fromkeys(["fast", bench.sizes.effort]):
            _, seconds = bench.on_both(partial(auto_model, data, effort))
            by_cells.setdefault(data.values.size, []).append(seconds)
            rows.append(speeds(f"Training `{effort}` on {data.values.size:,} cells", *seconds))
    for count in bench.sizes.filling_sweep:
        repeats = [bench.on_both(partial(filled, model, bench.table(count)))[1] for _ in range(3)]
        by_rows[count] = [np.median(repeats, 0)]
        rows.append(speeds(f"Filling {count:,} rows", *by_rows[count][0]))
    print_table(rows)
    for module, name, seconds in [
        (devices, "FEWEST_CELLS_FOR_A_GPU", by_cells),
        (core, "FEWEST_ROWS_FOR_A_GPU", by_rows),
    ]:
        where = f"`{module.__name__}.{name}`"
        yield {"Threshold": where, "Is": f"{getattr(module, name):,}", "Belongs at": crossing(seconds)}


PARTS = {part.__name__: part for part in (tests, service, fill, training, thresholds)}


def set_up(rehearse: bool) -> Bench:
    if rehearse:
        from tests.methods.devices import as_on_a_gpu

        # A model keeps its arrays for each device, so this one needs a name of its own.
        return Bench(Device("cpu:0", as_on_a_gpu), REHEARSAL)
    try:
        gpu = devices.select_device("cuda")
    except SetupError as error:
        sys.exit(f"{error} Without a GPU, only --rehearse can run.")
    print(f"{torch.cuda.get_device_name(gpu)}, against {torch.get_num_threads()} threads\n")
    return Bench(Device("cuda"), Sizes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"default: {', '.join(PARTS)}")
    parser.add_argument("--rehearse", action="store_true")
    arguments = parser.parse_args()
    bench, disagreeing = set_up(arguments.rehearse), []
    small = bench.table(REHEARSAL.training_rows)
    bench.on_both(lambda device: filled(auto_model(small, "fast", device), small, device))  # loads the kernels
    for part in arguments.parts:
        print_table(rows := list(PARTS[part](bench)))
        disagreeing += [part] if any(row.get("Agree") is False for row in rows) else []
    if disagreeing:
        sys.exit(f"The devices disagree in: {', '.join(disagreeing)}.")


if __name__ == "__main__":
    main()
