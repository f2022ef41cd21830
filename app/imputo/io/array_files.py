"""Arrays one after the other in a file, from which any process can read single ones. It holds no pickle."""

import json
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

Place = tuple[int, str, tuple[int, ...]]  # an array's first byte, its type and its shape
_LENGTH_BYTES = 8


class ArrayFile:
    """`index` is JSON, in which the writer says what lies at which place. A file on disk ends with it."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.index: dict[str, Any] = {}

    def add(self, array: np.ndarray) -> Place:
        start = self._file.seek(0, os.SEEK_END)
        self._file.write(array.tobytes())
        return start, array.dtype.str, array.shape

    def get(self, place: Place) -> np.ndarray:
        start, kind, shape = place
        self._file.seek(start)
        content = bytearray(self._file.read(np.dtype(kind).itemsize * math.prod(shape)))
        return np.frombuffer(content, kind).reshape(shape)

    def get_row(self, place: Place, row: int) -> np.ndarray:
        start, kind, (_, length) = place
        return self.get((start + row * length * np.dtype(kind).itemsize, kind, (length,)))

    def add_optional(self, array: np.ndarray | None) -> Place | None:
        return None if array is None else self.add(array)

    def get_optional(self, place: Place | None) -> np.ndarray | None:
        return None if place is None else self.get(place)

    def add_bytes(self, content: bytes) -> Place:
        return self.add(np.frombuffer(content, np.uint8))

    def get_bytes(self, place: Place) -> bytes:
        return self.get(place).tobytes()


@contextmanager
def writing_arrays(path: Path) -> Iterator[ArrayFile]:
    with path.open("w+b") as file:
        yield (arrays := ArrayFile(file))
        index = json.dumps(arrays.index).encode()
        arrays.add_bytes(index + len(index).to_bytes(_LENGTH_BYTES))


@contextmanager
def reading_arrays(path: Path) -> Iterator[ArrayFile]:
    with path.open("rb") as file:
        end = file.seek(-_LENGTH_BYTES, os.SEEK_END)
        length = int.from_bytes(file.read())
        file.seek(end - length)
        arrays = ArrayFile(file)
        arrays.index = json.loads(file.read(length))
        yield arrays
