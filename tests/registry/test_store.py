import sqlite3
from contextlib import closing

import pytest
import torch
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import delete

from imputo.errors import ConflictError, NotFoundError, SetupError
from imputo.imputer.model import FittedModel
from imputo.registry.backup import back_up
from imputo.registry.cache import ModelCache
from imputo.registry.errors import UnavailableError
from imputo.registry.files import Files
from imputo.registry.models import add_model, delete_model, set_alias
from imputo.registry.records import Base, Model, Process
from imputo.registry.store import Store
from imputo.registry.upkeep import Sweeper
from imputo.registry.weighing import model_bytes
from imputo.settings import Settings
from tests.samples import garden_model


@pytest.fixture
def store(tmp_path):
    with Store(Settings(store=tmp_path / "a folder? 100%")) as opened:
        yield opened


def adding(store, content=b"content"):
    (store.scratch / "new").write_bytes(content)
    return store.files.adding(store.scratch / "new", "models", ".bin")


def stored_files(store):
    return list((store.folder / "models").iterdir())


def publish(store, name):
    with adding(store, garden_model("mean").save()) as key, store.writing() as session:
        size = store.files.keep(session, key).size_bytes
        facts = {"dataset": "", "method": "mean", "options": {}, "seed": 0, "device": "cpu", "columns": []}
        add_model(session, model := Model(name=name, file=key, size_bytes=size, **facts))
    return model


def test_the_migrations_give_the_tables_that_the_code_expects(store):
    def ours(name, kind, _):
        return kind != "table" or name in Base.metadata.tables

    with store.reading() as session:
        context = MigrationContext.configure(session.connection(), opts={"include_name": ours})
        assert compare_metadata(context, Base.metadata) == []
    assert [path.name for path in store.folder.parent.iterdir()] == ["a folder? 100%"]


def test_a_store_from_a_newer_release_is_refused_untouched(tmp_path):
    with closing(sqlite3.connect(tmp_path / "registry.db")) as database:
        database.executescript("CREATE TABLE imputo_version (version_num); INSERT INTO imputo_version VALUES ('9999')")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(SetupError, match="newer Imputo"):
        Store(Settings(store=tmp_path))
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_damaged_registry_is_named_and_left_as_it_is(tmp_path):
    (tmp_path / "registry.db").write_bytes(b"not a database" * 100)
    with pytest.raises(SetupError, match=r"registry\.db is damaged"):
        Store(Settings(store=tmp_path))
    assert (tmp_path / "registry.db").read_bytes() == b"not a database" * 100


def test_a_file_whose_record_is_not_committed_is_deleted(store):
    with pytest.raises(KeyError), adding(store) as key, store.writing() as session:
        store.files.keep(session, key)
        raise KeyError
    assert stored_files(store) == []


def test_a_file_in_the_making_is_cleared_away_only_once_its_writer_counts_as_dead(store):
    with Store(Settings(store=store.folder)) as other, adding(store) as key:
        Sweeper(other, 30).sweep(), Sweeper(store, 30).sweep()
        assert len(stored_files(store)) == 1
        with other.writing() as session:
            session.execute(delete(Process).where(Process.id == store.process))
        other.files.tidy()
        assert stored_files(store) == []
        with pytest.raises(UnavailableError), store.writing() as session:
            store.files.keep(session, key)


def test_a_file_that_the_registry_does_not_know_stays_since_the_registry_may_be_an_old_copy(store):
    publish(store, "a")
    (store.folder / "models" / "newer.safetensors").touch()
    Sweeper(store, 30).sweep()
    assert len(stored_files(store)) == 2


def test_a_damaged_file_is_never_delivered_whole(store):
    with adding(store, bytes(3 * 2**20)) as key, store.writing() as session:
        store.files.keep(session, key)
    with (store.folder / key).open("r+b") as file:
        file.write(b"x")
    delivered = []
    with pytest.raises(SetupError, match="damaged"):
        delivered.extend(store.files.chunks(key))
    assert sum(map(len, delivered)) < 3 * 2**20


def test_the_cache_drops_the_least_recently_used_model(store):
    size, *_ = (model_bytes(FittedModel.load(store.files.read(publish(store, name).file))) for name in "abc")
    cache = ModelCache(store, torch.device("cpu"), int(2.5 * size))
    first, second = cache.find("a")[1], cache.find("b")[1]
    cache.find("a"), cache.find("c")
    assert cache.find("a")[1] is first and cache.find("b")[1] is not second
    assert cache.size_bytes == pytest.approx(2 * size, rel=0.1)


def test_a_request_follows_an_alias_that_moves_while_its_model_is_being_loaded(store, monkeypatch):
    old, new = publish(store, "a"), publish(store, "a")
    set_alias(store, old.id, "prod")
    read = store.files.read

    def read_too_late(key):
        monkeypatch.undo()
        set_alias(store, new.id, "prod"), delete_model(store, old.id)
        return read(key)

    monkeypatch.setattr(store.files, "read", read_too_late)
    cache = ModelCache(store, torch.device("cpu"), 2**30)
    assert cache.find("a@prod")[0] == new.id
    with pytest.raises(NotFoundError):
        cache.find(old.id)


def test_a_backup_is_whole_also_where_a_model_is_replaced_while_it_runs(store, tmp_path, monkeypatch):
    old = publish(store, "a")

    def replace_first(files, key):
        monkeypatch.undo()
        publish(store, "a"), delete_model(store, old.id)
        return files.chunks(key)

    monkeypatch.setattr(Files, "chunks", replace_first)
    assert "1 models" in back_up(Settings(store=store.folder), tmp_path / "backup")
    with Store(Settings(store=tmp_path / "backup")) as copy:
        assert ModelCache(copy, torch.device("cpu"), 0).find("a:2") and len(stored_files(copy)) == 1
    with pytest.raises(ConflictError, match="not overwritten"):
        back_up(Settings(store=store.folder), tmp_path / "backup")


def test_a_backup_that_meets_a_damaged_file_fails_and_leaves_nothing(store, tmp_path):
    (store.folder / publish(store, "a").file).write_bytes(b"")
    with pytest.raises(SetupError, match="damaged"):
        back_up(Settings(store=store.folder), tmp_path / "backup")
    assert list(tmp_path.iterdir()) == [store.folder]
