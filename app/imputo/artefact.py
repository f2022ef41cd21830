"""A fitted model as one safetensors file: its tensors, and JSON that says how they fit together. Never pickle."""

import hashlib
import json
from dataclasses import fields
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from imputo.errors import SetupError
from imputo.stored import STORED_TYPES

FORMAT_VERSION = 1


def _flatten(value: Any, tensors: dict[str, Tensor], tags: dict[type, str]) -> Any:
    if isinstance(value, Tensor):
        name = str(len(tensors))
        tensors[name] = value.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        return {"tensor": name}
    if isinstance(value, list):
        return [_flatten(item, tensors, tags) for item in value]
    if isinstance(value, dict):
        return {"fields": {key: _flatten(item, tensors, tags) for key, item in value.items()}}
    if type(value) in tags:
        parts = {field.name: _flatten(getattr(value, field.name), tensors, tags) for field in fields(value)}
        return {"type": tags[type(value)], "fields": parts}
    return value


def _rebuild(value: Any, tensors: dict[str, Tensor], device: torch.device) -> Any:
    if isinstance(value, list):
        return [_rebuild(item, tensors, device) for item in value]
    if not isinstance(value, dict):
        return value
    if "tensor" in value:
        return tensors[value["tensor"]].to(device)
    parts = {key: _rebuild(item, tensors, device) for key, item in value["fields"].items()}
    return STORED_TYPES[value["type"]](**parts) if "type" in value else parts


def _bytes_of(tensor: Tensor) -> bytes:
    return tensor.numpy().tobytes()


def _as_tensor(content: bytes) -> Tensor:
    return torch.frombuffer(bytearray(content), dtype=torch.uint8)


def _checksum(tensors: dict[str, Tensor]) -> bytes:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(f"{name} {tensors[name].dtype} {list(tensors[name].shape)}".encode())
        digest.update(_bytes_of(tensors[name]))
    return digest.digest()


def dump(root: object) -> bytes:
    tensors: dict[str, Tensor] = {}
    structure = _flatten(root, tensors, {cls: tag for tag, cls in STORED_TYPES.items()})
    tensors["structure"] = _as_tensor(json.dumps({"format": FORMAT_VERSION, "root": structure}).encode())
    return safetensors.torch.save({**tensors, "sha256": _as_tensor(_checksum(tensors))})


def load(content: bytes, device: torch.device) -> Any:
    damaged = SetupError("The model's file is damaged. Restore the store from a backup, or train the model again.")
    try:
        tensors = safetensors.torch.load(content)
        checksum = _bytes_of(tensors.pop("sha256"))
    except (SafetensorError, KeyError) as error:
        raise damaged from error
    if checksum != _checksum(tensors):
        raise damaged
    structure = json.loads(_bytes_of(tensors["structure"]))
    if structure["format"] > FORMAT_VERSION:
        raise SetupError(f"The model has format {structure['format']}, which a newer Imputo wrote. Upgrade Imputo.")
    return _rebuild(structure["root"], tensors, device)
