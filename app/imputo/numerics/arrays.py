"""Lets one piece of code run on NumPy arrays and on torch tensors.

On a CPU, a NumPy operation starts in a third of torch's time and its `exp` is twice as fast, so arrays are NumPy's
there and torch's on a GPU. Code calls what the two spell alike through `library`, and the rest through this module.
"""

from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar

import numpy as np
import torch
from scipy import sparse, special
from torch import Tensor

Array = Any  # np.ndarray | Tensor
T = TypeVar("T")

_NUMPY = (np.ndarray, np.generic)
NUMPY_DEVICES = {"cpu"}
ELEMENTS_IN_CACHE = 2**19
ELEMENTS_ON_A_GPU = 2**25


def library(array: Array) -> Any:
    return np if isinstance(array, _NUMPY) else torch


def elements_at_once(like: Array) -> int:
    """The size of a working array that stays in a CPU's cache, or keeps a GPU busy and fits its memory."""
    return ELEMENTS_IN_CACHE if isinstance(like, np.ndarray) or like.is_cpu else ELEMENTS_ON_A_GPU


def to_host(array: Array) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else array.detach().cpu().numpy()


def uses_torch(device: torch.device) -> bool:
    return device.type not in NUMPY_DEVICES


def to_device(array: Array, device: torch.device) -> Array:
    return torch.as_tensor(array, device=device) if uses_torch(device) else to_host(array)


def to_tensor(array: Array) -> Tensor:
    return torch.from_numpy(array) if isinstance(array, np.ndarray) else array


def beside(array: Array, like: Array) -> Array:
    """In the library and on the device of `like`."""
    if isinstance(like, np.ndarray):
        return array if isinstance(array, np.ndarray) else to_host(array)
    return torch.as_tensor(array, device=like.device)


def as_type(array: Array, dtype: Any) -> Array:
    return array.astype(dtype, copy=False) if isinstance(array, np.ndarray) else array.to(dtype)


def as_float32(array: Array) -> Array:
    return as_type(array, library(array).float32)


def as_float64(array: Array) -> Array:
    return as_type(array, library(array).float64)


def zeros(like: Array, *shape: int) -> Array:
    return np.zeros(shape, like.dtype) if isinstance(like, np.ndarray) else like.new_zeros(shape)


def positions(count: int, like: Array) -> Array:
    return library(like).arange(count, device=like.device)


def take(array: Array, at: Array, axis: int) -> Array:
    """Unlike indexing, this keeps the last axis contiguous."""
    return array.take(at, axis) if isinstance(array, np.ndarray) else array.index_select(axis, at)


def converted(record: T, convert: Callable[[Array], Array]) -> T:
    """A copy of some nested records with every array converted."""
    value: Any = record
    if isinstance(value, np.ndarray | Tensor):
        value = convert(value)
    elif isinstance(value, list):
        value = [converted(item, convert) for item in value]
    elif isinstance(value, dict):
        value = {key: converted(item, convert) for key, item in value.items()}
    elif is_dataclass(value) and not isinstance(value, type):
        value = replace(value, **{part.name: converted(getattr(value, part.name), convert) for part in fields(value)})
    return value


def sigmoid(array: Array) -> Array:
    return 0.5 + 0.5 * library(array).tanh(0.5 * array)


def normal_score(level: Array) -> Array:
    return special.ndtri(level) if isinstance(level, np.ndarray) else torch.special.ndtri(level)


def normal_level(score: Array) -> Array:
    return special.ndtr(score) if isinstance(score, np.ndarray) else torch.special.ndtr(score)


def interpolate(at: Array, knots: Array, heights: Array) -> Array:
    """Piecewise linear between ascending knots, and flat outside them."""
    if isinstance(at, np.ndarray):
        return np.interp(at, knots, heights)
    right = torch.searchsorted(knots, at.contiguous()).clamp(1, len(knots) - 1)
    share = ((at - knots[right - 1]) / (knots[right] - knots[right - 1]).clamp(min=1e-300)).clamp(0, 1)
    return torch.lerp(heights[right - 1], heights[right], share)


def sum_by_label(rows: Array, labels: Array, count: int) -> Array:
    """[count, ...]: the sum of the rows that have each label."""
    if isinstance(rows, Tensor):
        return zeros(rows, count, rows.shape[1]).index_add_(0, labels, rows)
    ones, starts = np.ones(len(rows), rows.dtype), np.arange(len(rows) + 1)
    return sparse.csc_array((ones, labels, starts), (count, len(rows))) @ rows


def greatest_by_run(table: Array, starts: Array, runs: Array) -> Array:
    """Each row's greatest value in each run of columns. `runs` has each column's run, and `starts` their beginnings."""
    if isinstance(table, np.ndarray):
        return np.maximum.reduceat(table, starts, 1)
    greatest = zeros(table, len(table), len(starts))
    return greatest.scatter_reduce_(1, runs.expand_as(table), table, "amax", include_self=False)
