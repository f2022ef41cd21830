"""Whether estimates pooled from the draws are unbiased and their intervals hold: python -m benchmarks.pooling

Each scenario makes many samples, trains on each, analyses 20 draws and pools them by Rubin's rules.
"""

import argparse

import numpy as np

from benchmarks.markdown import print_table
from tests.scenarios import SCENARIOS, pooled_sample


def measure(name: str, samples: int, effort: str) -> dict[str, object]:
    pooled, true = zip(*(pooled_sample(SCENARIOS[name], seed, effort) for seed in range(samples)), strict=True)
    low, high = np.array([own.interval for own in pooled]).T
    errors = np.array([own.estimate for own in pooled]) / true - 1
    return {
        "Scenario": f"`{name}`",
        "Bias": f"{errors.mean():+.3f} ± {errors.std() / np.sqrt(samples):.3f}",
        "Coverage": np.mean((low <= true) & (true <= high)),
        "Width": np.mean(high - low),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=list(SCENARIOS), help=f"default: {', '.join(SCENARIOS)}")
    parser.add_argument("--samples", type=int, default=100)
    parser.add_argument("--effort", default="balanced")
    arguments = parser.parse_args()
    print_table(measure(name, arguments.samples, arguments.effort) for name in arguments.scenarios)
