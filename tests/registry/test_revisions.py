"""The migrations, and the move from `alembic_version`, where the first release kept its revision."""

import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from sqlalchemy import create_engine, func, inspect, select, text
from sqlalchemy.exc import IntegrityError

from imputo.registry import revisions
from imputo.registry.backup import back_up, restore_into
from imputo.registry.records import Model
from imputo.registry.store import Store
from imputo.settings import Settings
from tests.service import start

RELEASED = Path(__file__).parent.parent / "data" / "store-format-1"
ALEMBICS_TABLE = "CREATE TABLE alembic_version (version_num VARCHAR(32) NOT NULL PRIMARY KEY)"
NEWEST = "0002"
BACK_TO_0001 = (
    "ALTER TABLE models DROP idempotency_key, DROP fingerprint, DROP structure, DROP rules, DROP expires_at, "
    "ALTER dataset SET NOT NULL, ALTER device SET NOT NULL, ALTER options SET NOT NULL, ALTER seed SET NOT NULL",
    "ALTER TABLE jobs DROP changes_file, DROP gaps, DROP least_certain, DROP finished_share, DROP worked_seconds, "
    "ADD worker VARCHAR, ADD crashes INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE files DROP job",
    "DROP TABLE sign_ins",
)
OPEN_TOGETHER = """
import os, pathlib, sys, time
from imputo.registry.store import Settings, Store
meeting = pathlib.Path(sys.argv[1])
(meeting / f"{os.getpid()}.ready").touch()
while len(list(meeting.glob("*.ready"))) < 3:
    time.sleep(0.002)
with Store(Settings()):
    pass
"""


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def empty(request, tmp_path):
    url = request.getfixturevalue("postgres").new_database() if request.param == "postgresql" else None
    (tmp_path / "store").mkdir()
    return Settings(store=tmp_path / "store", database_url=url)


@pytest.fixture
def released(empty):
    if not empty.database_url:
        shutil.copytree(RELEASED, empty.store, dirs_exist_ok=True)
        return empty
    restore_into(empty, RELEASED)
    run(
        empty, ALEMBICS_TABLE, "INSERT INTO alembic_version VALUES ('0001')", "DROP TABLE imputo_version", *BACK_TO_0001
    )
    return empty


@contextmanager
def connected(settings):
    url = settings.database_url.get_secret_value() if settings.database_url else None
    engine = create_engine(url.replace(":", "+psycopg:", 1) if url else f"sqlite:///{settings.store}/registry.db")
    with engine.begin() as connection:
        yield connection
    engine.dispose()


def run(settings, *statements):
    with connected(settings) as connection:
        for statement in statements:
            connection.execute(text(statement))


def versions(settings):
    with connected(settings) as connection:
        tables = {"alembic_version", "imputo_version"} & set(inspect(connection).get_table_names())
        return {table: connection.scalars(text(f"SELECT * FROM {table}")).all() for table in tables}


def model_count(settings):
    with Store(settings) as store, store.reading() as session:
        return session.scalar(select(func.count(Model.id)))


def test_a_released_store_moves_its_revision_and_keeps_its_records(released):
    assert versions(released) == {"alembic_version": ["0001"]}
    assert [model_count(released), model_count(released)] == [4, 4]
    assert versions(released) == {"imputo_version": [NEWEST]}


def test_0002_keeps_every_model_and_alias_and_takes_a_model_without_a_dataset(released):
    def records():
        queries = ("SELECT * FROM aliases ORDER BY alias", "SELECT id, dataset, options, seed FROM models ORDER BY id")
        with connected(released) as connection:
            return [connection.execute(text(query)).all() for query in queries]

    run(released, "INSERT INTO aliases SELECT name, 'kept', id FROM models WHERE name = 'auto'")
    before = records()
    with Store(released) as store:
        assert records() == before
        with store.writing() as session:
            session.add(Model(method="auto", size_bytes=1, columns=[], file="none"))
        with pytest.raises(IntegrityError), store.writing() as session:
            session.execute(text("DELETE FROM models WHERE name = 'auto'"))


@pytest.mark.parametrize("theirs", ["0001", "ae1027a6acf"])
def test_another_applications_revision_is_left_alone(empty, theirs):
    run(empty, ALEMBICS_TABLE, f"INSERT INTO alembic_version VALUES ('{theirs}')")
    assert [model_count(empty), model_count(empty)] == [0, 0]
    assert versions(empty) == {"alembic_version": [theirs], "imputo_version": [NEWEST]}


def test_of_a_shared_table_only_imputos_row_is_moved(released):
    run(released, "INSERT INTO alembic_version VALUES ('ae1027a6acf')")
    assert model_count(released) == 4
    assert versions(released) == {"alembic_version": ["ae1027a6acf"], "imputo_version": [NEWEST]}


def test_a_move_that_is_cut_short_changes_nothing(released, monkeypatch):
    def fail(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(revisions.command, "upgrade", fail)
    with pytest.raises(KeyboardInterrupt):
        Store(released)
    assert versions(released) == {"alembic_version": ["0001"]}


def test_a_released_backup_is_restored_unchanged_and_backed_up_again(empty, tmp_path):
    old = shutil.copytree(RELEASED, tmp_path / "old")
    assert "4 models" in restore_into(empty, old)
    assert (old / "registry.db").read_bytes() == (RELEASED / "registry.db").read_bytes()
    assert "4 models" in back_up(empty, tmp_path / "new")
    assert versions(empty) == versions(Settings(store=tmp_path / "new")) == {"imputo_version": [NEWEST]}


@pytest.mark.slow
def test_processes_that_start_at_once_move_the_revision_once(released, tmp_path):
    # Each has a folder of its own with PostgreSQL, so that only the database makes them take turns.
    given = {"database_url": released.database_url.get_secret_value()} if released.database_url else {}
    folders = [tmp_path / str(index) if given else released.store for index in range(3)]
    processes = []
    for folder in folders:
        folder.mkdir(exist_ok=True)
        processes.append(start(folder, str(tmp_path), program=(sys.executable, "-c", OPEN_TOGETHER), **given))
    assert [process.wait(120) for process in processes] == [0] * 3, [(f / "log").read_text() for f in folders]
    assert versions(released) == {"imputo_version": [NEWEST]} and model_count(released) == 4
