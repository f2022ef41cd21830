"""Random numbers that belong to a row, so that its draws do not depend on the rows sent with it."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from imputo.array_types import Floats, Indices
from imputo.numerics.twins import twin_of

Words = NDArray[np.uint64]


def _mix(words: Words) -> Words:
    """This is SplitMix64 (Steele, Lea and Flood 2014)."""
    words = words + np.uint64(0x9E3779B97F4A7C15)
    words = (words ^ (words >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return words ^ (words >> np.uint64(31))


@dataclass(frozen=True)
class RowNoise:
    seed: int
    states: Words

    @classmethod
    def of(cls, seed: int, keys: Iterable[str], values: Floats) -> Self:
        cells = np.where(np.isnan(values), np.inf, values.clip(-1e38, 1e38)).astype(np.float32)
        digests = (
            hashlib.blake2b(f"{seed}/{key!a}/".encode() + row.tobytes(), digest_size=8).digest()
            for key, row in zip(keys, cells, strict=True)
        )
        return cls(seed, np.frombuffer(b"".join(digests), dtype="<u8"))

    def uniform(self, rows: Indices, draws: int, column: int, stage: int) -> Floats:
        """[draws, rows], strictly between 0 and 1. Draw k is the same however many are asked for."""
        counters = np.arange(draws, dtype=np.uint64) + np.uint64((stage << 48) + (column << 24))
        words = _mix(self.states[rows] ^ _mix(counters)[:, None])
        return ((words >> np.uint64(12)) + 0.5) / 2**52

    def normal(self, draws: int, columns: int, stage: int) -> Floats:
        """[columns, draws, rows]: the normal scores of all uniform numbers."""
        if twin := twin_of(self):
            return twin.normal(draws, columns, stage)
        return ndtri([self.uniform(np.arange(len(self.states)), draws, column, stage) for column in range(columns)])


def choose(probabilities: Floats, uniform: Floats) -> Floats:
    return (probabilities.cumsum(-1)[..., :-1] < uniform[..., None]).sum(-1).astype(float)
