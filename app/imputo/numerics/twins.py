"""Compiled twins of array code. Each serves one row as well as a million, and releases Python's lock.

The twin of a fitted record in `name.py` is the class `Twin` in `name_twin.pyx`, which is built from that record. Its
vectorised loops are in `name_twin.h`. It is optional: a GPU, and an installation without a C compiler, run the array
code.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

IS_COMPILED = find_spec("imputo.numerics.forest_twin") is not None


def twin_of(record: object) -> Any:
    """The record's twin, which it keeps, or None."""
    cached = vars(record)
    if "_twin" not in cached:
        name = f"{type(record).__module__}_twin"
        cached["_twin"] = import_module(name).Twin(record) if IS_COMPILED and find_spec(name) else None
    return cached["_twin"]


def shaped(array: ArrayLike, *shape: int, dtype: type = float) -> np.ndarray:
    """An array as compiled code reads it. That code trusts its shape, and a model's file may be a stranger's."""
    array = np.ascontiguousarray(array, dtype)
    if array.shape != shape:
        raise ValueError(f"An array has the shape {array.shape}, and should have {shape}.")
    return array
