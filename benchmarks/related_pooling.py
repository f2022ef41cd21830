"""Whether estimates pooled from the draws of related rows are valid: python -m benchmarks.related_pooling

Each scenario makes many samples, fits the multilevel sampler to each, analyses 20 draws and pools them by Rubin's
rules. The chain starts from random observed values, which is poorer than any model's first draws. The bias is measured
against the same samples without gaps, as a share of the true value.
"""

import argparse

import numpy as np

from tests.multilevel.scenarios import SCENARIOS, pooled_sample

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", help=f"default: {', '.join(SCENARIOS)}")
    parser.add_argument("--samples", type=int, default=100)
    arguments = parser.parse_args()
    for name in arguments.scenarios or SCENARIOS:
        pooled, whole, true = zip(
            *(pooled_sample(SCENARIOS[name], seed) for seed in range(arguments.samples)), strict=True
        )
        low, high = np.array([own.interval for own in pooled]).T
        errors = (np.array([own.estimate for own in pooled]) - whole) / true
        bias = f"{errors.mean():+.3f} (standard error {errors.std() / np.sqrt(len(errors)):.3f})"
        coverage = np.mean((low <= true) & (true <= high))
        print(f"{name}: bias={bias} coverage={coverage:.3f} width={np.mean(high - low):.3f}", flush=True)
