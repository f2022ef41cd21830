import pytest
import torch
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from imputo.errors import SetupError
from imputo.registry.cache import ModelCache
from imputo.registry.files import write_atomically
from imputo.registry.records import Base
from imputo.registry.store import Store
from tests.samples import garden_model


def test_the_migrations_give_the_tables_that_the_code_expects(tmp_path):
    def ours(name, kind, _):
        return kind != "table" or name in Base.metadata.tables

    with Store(tmp_path / "a folder? 100%").engine.connect() as connection:
        assert (
            compare_metadata(MigrationContext.configure(connection, opts={"include_name": ours}), Base.metadata) == []
        )
    assert [path.name for path in tmp_path.iterdir()] == ["a folder? 100%"]


def test_a_store_from_a_newer_release_is_refused(tmp_path):
    with Store(tmp_path).writing() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(SetupError, match="newer Imputo"):
        Store(tmp_path)


def test_a_failed_write_keeps_the_old_file_and_leaves_no_other(tmp_path):
    write_atomically(tmp_path / "file", b"old")
    with pytest.raises(TypeError):
        write_atomically(tmp_path / "file", "not bytes")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_the_cache_drops_the_least_recently_used_model(tmp_path):
    store, content = Store(tmp_path), garden_model("mean").save()
    for name in "abc":
        write_atomically(store.model_path(name), content)
    cache = ModelCache(store, torch.device("cpu"), 2 * len(content))
    first, second = cache.get("a"), cache.get("b")
    cache.get("a"), cache.get("c")
    assert cache.get("a") is first and cache.get("b") is not second
    assert cache.size_bytes == 2 * len(content)
