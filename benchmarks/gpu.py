"""Training and filling on the CPU and on CUDA: PYTHONPATH=app python -m benchmarks.gpu

Needs only torch, NumPy and SciPy (and pydantic at the effort best), and uses LightGBM where it is installed.
Without a GPU it times the CPU alone.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import argparse
import time

import numpy as np
import torch

from benchmarks.simulated import simulated
from imputo.methods.auto.efforts import EFFORTS
from imputo.methods.auto.fitting import prepare
from imputo.numerics.matrix import Matrix, Run
from imputo.uncertainty.calibrated import Calibrated, FillRequest
from imputo.uncertainty.domain import Limits
from imputo.uncertainty.training import train

TRAINING_ROWS = 200_000  # the sample that a job takes


def timed_training(values: np.ndarray, levels: list[int], effort: str, device: str) -> tuple[Calibrated, float]:
    began = time.perf_counter()
    data, run = Matrix(torch.from_numpy(values).to(device), levels), Run(torch.Generator(device).manual_seed(0))
    limits = [None if count else Limits(tolerance=0.3) for count in levels]
    model, _ = train(data, limits, prepare(data, EFFORTS[effort]), EFFORTS[effort].budget, run)
    return model, time.perf_counter() - began


def timed_filling(model: Calibrated, values: np.ndarray, device: str) -> tuple[np.ndarray, float]:
    began = time.perf_counter()
    filled = model.using(torch.device(device)).fill(values, np.isnan(values), FillRequest(level=None))
    return np.concatenate([filled[column].fill for column in sorted(filled)]), time.perf_counter() - began


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--columns", type=int, default=30)
    parser.add_argument("--effort", default="balanced")
    arguments = parser.parse_args()
    values, levels = simulated(arguments.rows, arguments.columns)
    model, training = timed_training(values[:TRAINING_ROWS], levels, arguments.effort, "cpu")
    fills, filling = timed_filling(model, values, "cpu")
    print(f"CPU, {torch.get_num_threads()} threads: training {training:.1f} s, filling {filling:.1f} s", flush=True)
    if torch.cuda.is_available():
        timed_training(values[:2000], levels, "fast", "cuda")  # loads the kernels
        _, gpu_training = timed_training(values[:TRAINING_ROWS], levels, arguments.effort, "cuda")
        gpu_fills, gpu_filling = timed_filling(model, values, "cuda")
        print(
            f"{torch.cuda.get_device_name()}: training {gpu_training:.1f} s ({training / gpu_training:.1f} times as "
            f"fast), filling {gpu_filling:.1f} s ({filling / gpu_filling:.1f} times), "
            f"{torch.cuda.max_memory_allocated() / 2**30:.1f} GiB. "
            f"{np.isclose(gpu_fills, fills, atol=1e-5).mean():.4%} of the fills agree with the CPU's."
        )
