"""Bytes as text."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import IO

from bs4 import UnicodeDammit

from imputo.errors import InvalidInputError, Notice

UNMARKED_ENCODINGS = ["utf-8", "windows-1252"]
MARKED_ENCODINGS = ["utf-16le", "utf-16be"]  # known only by their byte order mark
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
BLOCK_BYTES = 2**20


@dataclass(frozen=True)
class Text:
    stream: io.TextIOWrapper
    encoding: str
    byte_order_mark: bool
    notices: list[Notice]

    def rewind(self) -> io.TextIOWrapper:
        self.stream.seek(0)
        self.stream.read(self.byte_order_mark)
        return self.stream


def _not_text(encodings: list[str]) -> InvalidInputError:
    return InvalidInputError(f"The file is not text in {' or '.join(encodings)}. Save it as UTF-8, or set encoding.")


def _telling_bytes(file: IO[bytes]) -> bytes:
    """The first block that is not plain ASCII."""
    for block in iter(partial(file.read, BLOCK_BYTES), b""):
        if not block.isascii():
            return block + file.readline(BLOCK_BYTES)  # so as not to end within a letter
    return b""


def _encoding_of(sample: bytes) -> str:
    return UnicodeDammit(sample, user_encodings=UNMARKED_ENCODINGS).original_encoding or "" if sample else "utf-8"


@contextmanager
def open_text(file: IO[bytes], declared: str | None) -> Iterator[Text]:
    start = file.read(1000)
    file.seek(0)
    mark = next((mark for mark in _BYTE_ORDER_MARKS if start.startswith(mark)), b"")
    marked = bool(mark) and not start.startswith(codecs.BOM_UTF32_LE)
    encoding = (
        declared.lower() if declared and not marked else _encoding_of(mark + b"  " if marked else _telling_bytes(file))
    )
    tried = [encoding] if declared else UNMARKED_ENCODINGS
    if not declared and (encoding not in tried + MARKED_ENCODINGS or (not marked and start.count(0) > len(start) / 4)):
        raise _not_text(tried)
    notices = []
    if encoding == "windows-1252" and not declared:
        notices.append(
            Notice("encoding", None, "The file was read as Windows-1252. If letters look wrong, set encoding.")
        )
    file.seek(0)
    try:
        stream = io.TextIOWrapper(file, encoding, newline="")
    except LookupError:
        raise InvalidInputError(f"There is no encoding {declared!r}. Name one such as utf-8 or cp1251.") from None
    try:
        yield Text(stream, encoding, marked, notices)
    except UnicodeError:
        raise _not_text([encoding]) from None
    finally:
        stream.detach()
