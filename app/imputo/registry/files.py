"""The store's files, with the registry's ledger of them: none is left over, and none is read damaged."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from sqlalchemy import bindparam, delete, select, update
from sqlalchemy.orm import Session

from imputo.errors import ImputoError, NotFoundError, SetupError
from imputo.registry.database import Database
from imputo.registry.errors import ClearedError
from imputo.registry.records import File, Process, new_id
from imputo.registry.storage import Storage

_KEPT = select(File.key).where(File.key == bindparam("key", ""), File.state == "kept")

log = logging.getLogger(__name__)


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def discard(session: Session, key: str | None) -> None:
    """Goes in the transaction that deletes the file's record. `Files.tidy` then deletes the file."""
    session.execute(update(File).where(File.key == key).values(state="discarded"))


class Files:
    def __init__(self, database: Database, storage: Storage, scratch: Path) -> None:
        self._database, self.storage, self._scratch = database, storage, scratch
        self._process = scratch.name
        self._in_hand: set[str] = set()

    @contextmanager
    def adding(self, source: Path, folder: str, suffix: str) -> Iterator[str]:
        """Stores the file under a new key. Unless the block commits a `keep`, it is deleted again."""
        key = f"{folder}/{new_id()}{suffix}"
        size, digest = source.stat().st_size, sha256_of(source)
        self._in_hand.add(key)
        try:
            with self._database.writing() as session:
                session.add(File(key=key, state="writing", writer=self._process, size_bytes=size, sha256=digest))
            self.storage.put(key, source)
            yield key
        finally:
            self._in_hand.discard(key)
            if not self._is_kept(key):
                self.tidy()

    def _is_kept(self, key: str) -> bool:
        with suppress(ImputoError):
            return bool(self._database.look_up(_KEPT, key=key))
        return False

    def keep(self, session: Session, key: str) -> File:
        """Goes in the transaction that writes the file's record."""
        file = session.get(File, key)
        if not file or file.state == "discarded":
            self.storage.delete(key)
            raise ClearedError
        file.state = "kept"
        return file

    def tidy(self) -> None:
        """Deletes discarded files, and those whose writer died or gave up. What fails now is done by a later call."""
        try:
            loose = select(File).where(File.state.in_(("writing", "discarded")))
            with self._database.reading() as session:
                if not self._unwanted(session, session.scalars(loose).all()):
                    return
            with self._database.writing() as session:
                unwanted = self._unwanted(session, session.scalars(loose).all())
                for key in unwanted:
                    discard(session, key)
            for key in unwanted:
                self.storage.delete(key)
            with self._database.writing() as session:
                session.execute(delete(File).where(File.key.in_(unwanted)))
        except (ImputoError, OSError) as error:
            log.warning("Files could not be deleted yet: %s", error)

    def _unwanted(self, session: Session, loose: Sequence[File]) -> list[str]:
        def in_hand(file: File) -> bool:
            return (
                file.key in self._in_hand if file.writer == self._process else bool(session.get(Process, file.writer))
            )

        return [file.key for file in loose if file.state == "discarded" or not in_hand(file)]

    def describe(self, key: str) -> File:
        with self._database.reading() as session:
            file = session.get(File, key)
        if not file or file.state != "kept":
            raise NotFoundError("What the request needs has just been deleted.")
        return file

    def chunks(self, key: str) -> Iterator[bytes]:
        """The last chunk comes only once the whole has matched its checksum."""
        expected, digest, held = self.describe(key).sha256, hashlib.sha256(), b""
        remedy = "Restore the store from a backup, or delete this and make it again."
        try:
            for chunk in self.storage.chunks(key):
                if held:
                    yield held
                digest.update(held := chunk)
        except FileNotFoundError:
            self.describe(key)
            raise SetupError(f"The store's file {key} is missing. {remedy}") from None
        if digest.hexdigest() != expected:
            raise SetupError(f"The store's file {key} is damaged. {remedy}")
        yield held

    def read(self, key: str) -> bytes:
        return b"".join(self.chunks(key))

    @contextmanager
    def local_copy(self, key: str) -> Iterator[Path]:
        """A checked file to read, which is not to be changed."""
        if path := self.storage.path(key):
            for _ in self.chunks(key):
                pass
            yield path
            return
        copy = self._scratch / f"{new_id()}{Path(key).suffix}"
        try:
            with copy.open("wb") as file:  # It is closed again, since a join holds up to a thousand copies.
                file.writelines(self.chunks(key))
            yield copy
        finally:
            copy.unlink(missing_ok=True)
