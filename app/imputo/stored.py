"""The closed list of record types that an artefact may hold."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar, dataclass_transform

T = TypeVar("T")
STORED_TYPES: dict[str, type] = {}


@dataclass_transform()
def stored(tag: str) -> Callable[[type[T]], type[T]]:
    """Make a dataclass that artefacts can hold. The tag and the field names are part of the store format."""

    def register(cls: type[T]) -> type[T]:
        STORED_TYPES[tag] = dataclass(cls)
        return cls

    return register
