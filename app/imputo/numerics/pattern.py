"""What conditioning on one pattern of gaps takes, worked out once for the single rows that have it."""

from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Pattern:
    """Under each component, the gaps' means and the row's whitened deviations are linear in the observed slots."""

    seen: np.ndarray
    missing: np.ndarray
    slopes: np.ndarray  # [(missing + seen) * components, spaces * seen]
    intercepts: np.ndarray  # [missing + seen, components]
    variances: np.ndarray  # [missing, components]
    log_determinant: np.ndarray  # what the gaps add to that of each whole covariance

    @classmethod
    def of(
        cls, is_seen: np.ndarray, spaces: np.ndarray, space_count: int, means: np.ndarray, precisions: np.ndarray
    ) -> Self:
        """`is_seen` lacks the spare slot."""
        seen, missing = np.flatnonzero(is_seen), np.flatnonzero(~is_seen)
        block, across = precisions[:, missing[:, None], missing], precisions[:, missing[:, None], seen]
        covariances = np.linalg.inv(block)
        regression = -covariances @ across
        whitening = np.linalg.cholesky(precisions[:, seen[:, None], seen] + across.mT @ regression).mT
        maps = np.concatenate([regression, whitening], 1)
        intercepts = -(maps @ means[:, seen, None])[..., 0].T
        intercepts[: len(missing)] += means[:, missing].T
        slopes = maps.swapaxes(0, 1)[:, :, None] * (spaces[:, None] == np.arange(space_count))[..., None]
        flat, variances = slopes.reshape(intercepts.size, space_count * len(seen)), covariances.diagonal(0, 1, 2).T
        return cls(seen, missing, flat, intercepts.copy(), variances.copy(), np.linalg.slogdet(block)[1])

    def condition(self, encoded: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of a row given as [spaces, slots]: the gaps' means, [missing, components], and the squared distances."""
        mapped = self.slopes.dot(encoded.take(self.seen, 1).ravel()).reshape(self.intercepts.shape) + self.intercepts
        whitened = mapped[len(self.missing) :]
        return mapped[: len(self.missing)], np.add.reduce(whitened * whitened)
