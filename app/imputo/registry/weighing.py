"""The memory that a loaded model takes, whatever its parts are called."""

import gc
import sys
from types import FunctionType, ModuleType

import numpy as np
import torch

from imputo.imputer.filling import impute
from imputo.imputer.model import FittedModel
from imputo.io.json.reader import table_from_rows

_SHARED = (type, ModuleType, FunctionType)


def deep_bytes(root: object) -> int:
    """Of all that the object refers to, each thing counted once."""
    seen: dict[int, object] = {}
    storages: dict[int, int] = {}
    pending, size = [root], 0
    while pending:
        item = pending.pop()
        if id(item) in seen or isinstance(item, _SHARED):
            continue
        seen[id(item)] = item
        size += sys.getsizeof(item)  # which has an array's data, if that is its own
        pending += gc.get_referents(item)
        if isinstance(item, np.ndarray):
            pending.append(item.base)
        elif isinstance(item, torch.Tensor):
            storages[item.untyped_storage().data_ptr()] = item.untyped_storage().nbytes()
    return size + sum(storages.values())


def model_bytes(model: FittedModel) -> int:
    """A model derives much of what it holds at its first use, so it first fills a row."""
    impute(model, table_from_rows([dict.fromkeys(model.column_names)]))
    return deep_bytes(model)
