"""A fitted model as one safetensors file: its arrays, and JSON that says how they fit together. Never pickle."""

import hashlib
import json
from dataclasses import fields
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from imputo.errors import SetupError
from imputo.stored import STORED_TYPES

FORMAT_VERSION = 1

Arrays = dict[str, np.ndarray]


def _flatten(value: Any, arrays: Arrays, tags: dict[type, str]) -> Any:
    if isinstance(value, np.ndarray):
        name = str(len(arrays))
        arrays[name] = np.asarray(value, order="C")
        return {"array": name}
    if isinstance(value, list):
        return [_flatten(item, arrays, tags) for item in value]
    if isinstance(value, dict):
        return {"fields": {key: _flatten(item, arrays, tags) for key, item in value.items()}}
    if type(value) in tags:
        parts = {field.name: _flatten(getattr(value, field.name), arrays, tags) for field in fields(value)}
        return {"type": tags[type(value)], "fields": parts}
    return value


def _rebuild(value: Any, arrays: Arrays) -> Any:
    if isinstance(value, list):
        return [_rebuild(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return arrays[value["array"]]
    parts = {key: _rebuild(item, arrays) for key, item in value["fields"].items()}
    return STORED_TYPES[value["type"]](**parts) if "type" in value else parts


def _checksum(arrays: Arrays) -> bytes:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {list(array.shape)}".encode())
        digest.update(array.tobytes())
    return digest.digest()


def dump(root: object) -> bytes:
    arrays: Arrays = {}
    structure = _flatten(root, arrays, {cls: tag for tag, cls in STORED_TYPES.items()})
    arrays["structure"] = np.frombuffer(json.dumps({"format": FORMAT_VERSION, "root": structure}).encode(), np.uint8)
    return safetensors.numpy.save({**arrays, "sha256": np.frombuffer(_checksum(arrays), np.uint8)})


def load(content: bytes) -> Any:
    damaged = SetupError("The model's file is damaged. Restore the store from a backup, or train the model again.")
    try:
        arrays = safetensors.numpy.load(content)
        checksum = arrays.pop("sha256").tobytes()
    except (SafetensorError, KeyError) as error:
        raise damaged from error
    if checksum != _checksum(arrays):
        raise damaged
    structure = json.loads(arrays["structure"].tobytes())
    if structure["format"] > FORMAT_VERSION:
        raise SetupError(f"The model has format {structure['format']}, which a newer Imputo wrote. Upgrade Imputo.")
    return _rebuild(structure["root"], arrays)
