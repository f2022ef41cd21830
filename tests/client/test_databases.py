"""Tables in SQLite and in a real PostgreSQL, as sources and targets."""

import json
import signal
import socket
import sqlite3
import subprocess
import traceback
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal

import pandas as pd
import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from imputo.client import Client, DatabaseError, DatabaseTable
from imputo.connectors.database import connecting
from imputo.connectors.transfer import as_one_file
from imputo.errors import ImputoError
from tests.backends import run_sql
from tests.service import IMPUTO, environment, until

MEAN = ("--method", "mean", "--no-find-structure", "--no-find-rules")
COUNTED = "WITH RECURSIVE counted(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM counted WHERE i < {})"


class Sql:
    def __init__(self, url):
        self.url, self.is_sqlite = url, url.startswith("sqlite")

    def __call__(self, statement):
        if not self.is_sqlite:
            return run_sql(self.url, statement)
        with closing(sqlite3.connect(self.url.removeprefix("sqlite:///"))) as connection, connection:
            return connection.execute(statement).fetchall()

    def tables(self):
        if self.is_sqlite:
            return {name for (name,) in self("SELECT name FROM sqlite_master WHERE type = 'table'")}
        return {name for (name,) in self("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")}

    def types(self, table):
        if self.is_sqlite:
            return dict(self(f"SELECT name, type FROM pragma_table_info('{table}')"))
        described = "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute"
        return dict(self(f"{described} WHERE attrelid = '{table}'::regclass AND attnum > 0 ORDER BY attnum"))

    def with_visits(self, rows=40):
        self("CREATE TABLE visits (id BIGINT PRIMARY KEY, dose NUMERIC(5, 1), ward VARCHAR(9), late INTEGER)")
        self(
            f"{COUNTED.format(rows)} INSERT INTO visits SELECT 9007199254740992 + i, "
            "CASE WHEN i % 5 > 0 THEN i % 37 / 2.0 END, CASE WHEN i % 7 > 0 THEN 'ward ' || chr END, "
            "CASE WHEN i > 20 THEN i * i % 97 END "
            "FROM (SELECT i, CASE WHEN i % 3 = 0 THEN 'a' ELSE 'b' END AS chr FROM counted) AS made ORDER BY i DESC"
        )
        return self

    def copying(self, source="visits", target="filled"):
        return "--from", self.url, "--table", source, "--to", self.url, "--to-table", target


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture
def sqlite(tmp_path):
    return Sql(f"sqlite:///{tmp_path}/data.db")


@pytest.fixture
def postgresql(postgres):
    return Sql(postgres.new_database())


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def sql(request):
    return request.getfixturevalue(request.param).with_visits()


def test_a_table_is_filled_into_another_with_changes_that_undo_the_fills(imputo, sql):
    imputo("fill", *sql.copying(), "--changes", "fills", *MEAN)
    assert sql.types("filled") == sql.types("visits") and sql.types("fills")["id"] == sql.types("visits")["id"]
    assert sql("SELECT count(dose), count(ward), count(late) FROM filled") == [(40, 40, 40)]
    doses = sql(
        "SELECT source_row, dose, fill, low, high, certainty, was FROM fills JOIN filled USING (id) "
        "WHERE column_name = 'dose' ORDER BY id"
    )
    assert [row for row, *_ in doses] == list(range(5, 41, 5))
    for _, dose, fill, low, high, certainty, was in doses:
        assert float(low) < float(dose) == float(fill) < float(high) and 0 < certainty < 1 and was is None
    for name in ("dose", "ward", "late"):
        sql(f"UPDATE filled SET {name} = NULL WHERE id IN (SELECT id FROM fills WHERE column_name = '{name}')")
    assert sql("SELECT * FROM filled ORDER BY id") == sql("SELECT * FROM visits ORDER BY id")
    assert sql.tables() == {"visits", "filled", "fills"}


def test_a_target_is_replaced_only_when_asked_and_then_keeps_its_indexes_and_views(imputo, sql):
    imputo("fill", *sql.copying(), *MEAN)
    sql("CREATE UNIQUE INDEX once ON filled (id)"), sql("CREATE VIEW latest AS SELECT id FROM filled")
    sql("DELETE FROM visits WHERE id % 10 = 0")
    assert "--replace" in imputo("fill", *sql.copying(), *MEAN, status=1).stderr
    assert sql("SELECT count(*) FROM latest") == [(40,)]
    imputo("fill", *sql.copying(), "--replace", *MEAN)
    assert sql("SELECT count(*) FROM latest") == [(36,)] and sql.tables() == {"visits", "filled"}
    sql("DROP INDEX once"), sql("DROP VIEW latest")
    imputo("fill", *sql.copying(), "--replace", "--draws", "2", *MEAN)
    counts = 'SELECT ".imp", count(*), count(dose), max(id) FROM filled GROUP BY 1 ORDER BY 1'
    [(observed, last)] = sql("SELECT count(dose), max(id) FROM visits")
    assert sql(counts) == [(0, 36, observed, last), (1, 36, 36, last), (2, 36, 36, last)]


def test_a_failure_in_the_last_step_leaves_both_old_tables(imputo, sql):
    arguments = (*sql.copying(), "--changes", "fills", "--replace", *MEAN)
    imputo("fill", *arguments)
    (
        sql("DELETE FROM filled WHERE id % 2 = 0"),
        sql("DELETE FROM fills"),
        sql("CREATE UNIQUE INDEX one ON fills (model)"),
    )
    [line] = imputo("fill", *arguments, status=1).stderr.splitlines()
    assert "target database failed" in line and sql.tables() == {"visits", "filled", "fills"}
    assert sql("SELECT (SELECT count(*) FROM filled), (SELECT count(*) FROM fills)") == [(20, 0)]


def test_the_source_is_never_the_target_however_it_is_spelled(imputo, sql, tmp_path):
    sql("CREATE VIEW shown AS SELECT * FROM visits")
    before = sql("SELECT * FROM visits")
    if sql.is_sqlite:
        (tmp_path / "link.db").hardlink_to(tmp_path / "data.db")
        other, name = "sqlite+pysqlite:///./link.db", "VISITS"
    else:
        other, name = sql.url.replace("127.0.0.1", "localhost").replace("postgresql:", "postgres:"), "public.visits"
    for source in (["--table", "visits"], ["--table", "shown"], ["--query", "SELECT dose + 1 AS more FROM shown"]):
        for target in (["--to-table", name], ["--to-table", "new", "--changes", name]):
            refused = imputo("fill", "--from", sql.url, *source, "--to", other, *target, "--replace", status=1)
            assert "same file, folder or table" in refused.stderr
    writing = ("--from", sql.url, "--query", "DELETE FROM visits RETURNING *", "out.csv")
    assert "source database failed" in imputo("fill", *writing, status=1).stderr
    if sql.is_sqlite:
        assert "same file" in imputo("fill", "--from", sql.url, "--table", "visits", "link.db", status=1).stderr
    assert sql("SELECT * FROM visits") == before and sql.tables() == {"visits"}


def test_odd_names_stay_names(imputo, sql):
    table, columns = (
        'a"; DROP TABLE visits; --',
        ['50% "off"', " :padded ", "select", "Größe (m).x?", "%(id)s", "model"],
    )

    def quote(name):
        return '"{}"'.format(name.replace('"', '""'))

    chosen = ", ".join(map("{} AS {}".format, ["dose", "ward", "late", "dose", "id", "id"], map(quote, columns)))
    sql(f"CREATE TABLE {quote(table)} AS SELECT {chosen} FROM visits")
    imputo("fill", *sql.copying(table, f"%s {table}"), "--changes", "Group", "--key", "model", "--certainty", *MEAN)
    assert sql(f"SELECT {', '.join(f'count({quote(name)})' for name in columns)} FROM {quote(f'%s {table}')}") == [
        (40,) * 6
    ]
    assert sql('SELECT min(key_model) FROM "Group"') == [(2**53 + 1,)] and "visits" in sql.tables()
    query = "SELECT dose, ward FROM visits WHERE ward LIKE '%a' OR ward = ':b'; "
    imputo("fill", "--from", sql.url, "--query", query, "out.parquet", *MEAN)
    assert pq.read_schema("out.parquet").types == [pa.decimal128(5, 1), pa.string()]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--table", "absent", "out.csv"], "no table 'absent'"),
        (["--query", "SELECT id, id FROM visits", "out.csv"], "2 columns named 'id'"),
        (["--query", "SELECT * FROM visits WHERE 1 = 0", "out.csv"], "no rows"),
        (["--table", "visits", "--query", "SELECT 1", "out.csv"], "either"),
        (["--table", "visits"], "takes OUT"),
        (["--table", "visits", "--to-table", "filled"], "--to URL"),
        (["--table", "visits", "--to", "sqlite://", "--to-table", "filled"], "in memory"),
        (["--table", "visits", "--to", "sqlite:///new.db", "--to-table", "a", "--changes", "a"], "of their own"),
        (["--table", "visits", "out.csv", "--changes", "out.csv"], "of their own"),
        (["--table", "visits", "out.csv", "--changes", "fills.csv", "--key", "absent"], "no such column"),
    ],
)
def test_a_mistake_is_named_in_one_line(imputo, sqlite, tmp_path, arguments, cause):
    [line] = imputo("fill", "--from", sqlite.with_visits().url, *arguments, *MEAN, status=1).stderr.splitlines()
    assert cause in line and {path.name for path in tmp_path.iterdir()} <= {"in.csv", "data.db"}


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:HEAD@TAIL@127.0.0.1:{port}/data",
        "postgresql://me:HEAD/TAIL",
        "postgresql://127.0.0.1:{port}/data?password=HEAD&TAIL=x",
        "postgresql:/me:HEAD@127.0.0.1:{port}/data",
        "nothing+here://me:HEAD@TAIL@127.0.0.1:{port}/data",
        "sqlite://me:HEAD@TAIL@127.0.0.1:{port}/data",
    ],
)
def test_no_error_holds_a_password(imputo, url, closed_port):
    url = url.format(port=closed_port)
    with pytest.raises(ImputoError) as caught, as_one_file(table := DatabaseTable(url, "visits")):
        pass
    shown = "".join(traceback.format_exception(caught.value)) + repr(table)
    shown += imputo("fill", "in.csv", "--to", url, "--to-table", "filled", *MEAN, status=1).output
    for misplaced in (["fill", url, "out.csv"], ["fill", "in.csv", url], ["train", url], ["upload", "in.csv", url]):
        shown += imputo(*misplaced, status=1).output
    assert "HEAD" not in shown and "TAIL" not in shown


def test_sqlites_loose_cells_go_back_as_they_were(imputo, sqlite):
    sqlite("CREATE TABLE visits (anything, imported REAL, marked, seen DATETIME, paid BOOLEAN, unused DATE)")
    sqlite(
        f"{COUNTED.format(60)} INSERT INTO visits SELECT "
        "CASE i % 5 WHEN 0 THEN i WHEN 1 THEN '' || i WHEN 2 THEN x'ff00' WHEN 3 THEN i / 7.0 ELSE 'no ' || i END, "
        "CASE WHEN i % 4 THEN i / 3.0 ELSE '' END, CASE WHEN i % 6 THEN i * 1.5 ELSE 'NA' END, "
        "CASE WHEN i % 9 THEN strftime('%Y-%m-%dT%H:%M', '2024-01-01', (i * 101) || ' minutes') END, "
        "CASE WHEN i % 8 THEN i % 3 = 0 END, NULL FROM counted"
    )
    imputo("fill", *sqlite.copying(), *MEAN)
    sent, filled = (sqlite(f"SELECT * FROM {name}") for name in ("visits", "filled"))
    for before, after in zip(sent, filled, strict=True):
        kept = [at for at, cell in enumerate(before) if cell not in (None, "", "NA")]
        assert [repr(before[at]) for at in kept] == [repr(after[at]) for at in kept]
        assert list(map(type, after[1:])) == [float, float, str, int, type(None)]
        assert datetime.strptime(after[3], "%Y-%m-%dT%H:%M")
    assert sqlite.types("filled") == sqlite.types("visits")
    imputo("fill", "--from", sqlite.url, "--table", "visits", "out.parquet", *MEAN)
    kinds = [pa.string(), pa.float64(), pa.string(), pa.timestamp("us"), pa.bool_(), pa.date32()]
    assert pq.read_schema("out.parquet").types == kinds


def test_parquets_types_reach_a_database_without_loss(imputo, sql):
    moment, digits = datetime(2024, 3, 31, 1, 30, 0, 123456, UTC), "12345678901234567890.123456789"
    sent = {
        "weight": pa.array([0.1, 2.5, None, 4, 5], pa.float32()),
        "exact": pa.array([Decimal(digits)] * 5, pa.decimal128(38, 9)),
        "huge": pa.array([2**64 - 1] * 5, pa.uint64()),
        "seen": pa.array([moment] * 5, pa.timestamp("ns", "Asia/Tokyo")),
        "born": [date(1, 1, 1)] * 5,
        "ward": pa.array(["a"] * 5).dictionary_encode(),
        "tags": [["x", "y"]] * 5,
        "nothing": pa.nulls(5),
    }
    pq.write_table(pa.table(sent), "in.parquet")
    imputo("fill", "in.parquet", "--to", sql.url, "--to-table", "filled", *MEAN)
    expected = (0.1, Decimal(digits), 2**64 - 1, moment, date(1, 1, 1), "a", ["x", "y"], None)
    if sql.is_sqlite:
        expected = (
            0.1,
            digits,
            str(2**64 - 1),
            "2024-03-31 01:30:00.123456+00:00",
            "0001-01-01",
            "a",
            '["x", "y"]',
            None,
        )
    assert sql("SELECT * FROM filled")[0] == expected and sql("SELECT count(weight) FROM filled") == [(5,)]


@pytest.mark.slow
def test_any_other_database_is_reached_through_sqlalchemy_alone(imputo, sql, monkeypatch):
    monkeypatch.setattr(connecting, "BACKENDS", {})
    for _ in range(2):
        imputo("fill", *sql.copying(), "--replace", "--changes", "fills", *MEAN)
    assert sql("SELECT count(dose), max(id) FROM filled") == [(40, 2**53 + 40)]
    assert sql.types("filled") == sql.types("visits") and sql.tables() == {"visits", "filled", "fills"}
    assert "same file" in imputo("fill", *sql.copying(target="visits"), "--replace", status=1).stderr


@pytest.mark.slow
def test_postgresqls_own_types_survive_also_in_another_database(imputo, postgres, postgresql):
    sql, other = postgresql, Sql(postgres.new_database())
    sql("CREATE TYPE mood AS ENUM ('low', 'high')")
    sql(f"ALTER DATABASE {sql.url.rpartition('/')[2]} SET DateStyle = 'SQL, DMY'; SET TIME ZONE 'Asia/Kolkata'")
    columns = {
        "id": "md5(i::text)::uuid",
        "price": "(i * 1.25)::numeric(30, 10) + 10000000000",
        "loose": "round(i / 3.0, i % 4)",
        "ratio": "(i / 7.0)::real",
        "seen": "timestamptz '2024-03-30 12:00:00.5+01' + i * interval '67 minutes'",
        "day": "date '2024-01-01' + i * i",
        "clock": "time '08:00' + i * interval '1 minute'",
        "paid": "i % 3 = 0",
        "small": "(i * i % 50)::smallint",
        "mood": "(ARRAY['low', 'high'])[i % 2 + 1]::mood",
        "code": "('c' || i % 3)::char(4)",
    }
    gapped = (f"CASE WHEN i % 13 <> {at} THEN {cell} END AS {name}" for at, (name, cell) in enumerate(columns.items()))
    sql(
        f"CREATE TABLE visits AS SELECT i AS number, {', '.join(gapped)}, interval '1 month' * i AS stay, "
        "CASE WHEN i = 2 THEN date 'infinity' ELSE date '2024-01-01' + i END AS until, ARRAY[i, NULL] AS list, "
        "jsonb_build_object('a', i + 0.10000000000000000001) AS document, int4range(i, i + 2) AS span, "
        "decode(md5(i::text), 'hex') AS hash, E'a\\tb\\n\\\\N' || i AS note, NULL::numeric(4, 2) AS unused "
        "FROM generate_series(1, 60) AS i"
    )
    sql("ALTER TABLE visits ALTER price TYPE numeric(30, 10), ALTER code TYPE char(4), ADD PRIMARY KEY (number)")
    imputo("fill", *sql.copying(), *MEAN)
    assert sql.types("filled") == sql.types("visits")
    for name in sql.types("visits"):
        [(changed, filled)] = sql(
            f"SELECT count(*) FILTER (WHERE sent.{name} IS NOT NULL AND sent.{name}::text IS DISTINCT FROM "
            f"filled.{name}::text), count(filled.{name}) FROM visits AS sent JOIN filled USING (number)"
        )
        assert (name, changed, filled) == (name, 0, {"id": 56, "unused": 0}.get(name, 60))
    imputo("fill", "--from", sql.url, "--table", "visits", "--to", other.url, "--to-table", "visits", *MEAN)
    assert other.types("visits") == sql.types("visits") | {"mood": "text"}
    same = "SELECT extract(epoch FROM seen), day - date '2024-01-01', stay::text, loose FROM {} ORDER BY number"
    assert other(same.format("visits")) == sql(same.format("filled"))
    imputo("fill", "--from", sql.url, "--table", "visits", "out.parquet", *MEAN)
    kinds = dict(zip(*((schema := pq.read_schema("out.parquet")).names, map(str, schema.types)), strict=True))
    assert [kinds[name] for name in ("price", "seen", "day", "clock", "paid", "small", "hash", "unused")] == [
        *("decimal128(30, 10)", "timestamp[us, tz=UTC]", "date32[day]", "time64[us]"),
        *("bool", "int16", "binary", "decimal128(4, 2)"),
    ]


@pytest.mark.slow
def test_schemas_partitions_and_functions_of_postgresql(imputo, postgresql):
    sql = postgresql.with_visits()
    sql("CREATE SCHEMA clean; CREATE TABLE parted (LIKE visits) PARTITION BY RANGE (id)")
    sql("CREATE TABLE part PARTITION OF parted DEFAULT; INSERT INTO parted SELECT * FROM visits")
    sql("CREATE FUNCTION rows() RETURNS SETOF visits LANGUAGE plpgsql AS 'BEGIN RETURN QUERY TABLE visits; END'")
    imputo("fill", *sql.copying(target="clean.visits"), *MEAN)
    imputo("fill", *sql.copying("clean.visits", "a.b"), "--to-schema", "public", *MEAN)
    assert sql('SELECT count(dose) FROM "a.b"') == [(40,)]
    for arguments, cause in [
        (sql.copying("parted", "part"), "same file"),
        (sql.copying("part", "parted"), "same file"),
        (("--from", sql.url, "--query", "SELECT * FROM rows()", "--to", sql.url, "--to-table", "visits"), "same file"),
        (sql.copying(target="claen.visits"), "no schema 'claen'"),
        (sql.copying(target="x" * 64), "63 bytes"),
    ]:
        assert cause in imputo("fill", *arguments, "--replace", *MEAN, status=1).stderr


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_kill_just_before_the_end_leaves_the_old_table(postgresql, tmp_path, how):
    sql = postgresql.with_visits()
    sql("CREATE TABLE filled AS SELECT 1 AS old; CREATE TABLE fills AS SELECT 1 AS old")
    command = [*IMPUTO, "fill", *sql.copying(), "--changes", "fills", "--replace", *MEAN]
    with psycopg.connect(sql.url) as reader:
        reader.execute("TABLE fills")  # Its lock holds the command after it has swapped the first table.
        process = subprocess.Popen(command, env=environment(TMPDIR=tmp_path), stderr=subprocess.DEVNULL)
        until(lambda: process.poll() or sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
        process.send_signal(how)
        assert process.wait(60) in (-how, 128 + how)
    assert sql("TABLE filled") == sql("TABLE fills") == [(1,)] and sql.tables() == {"visits", "filled", "fills"}
    assert how == signal.SIGKILL or not list(tmp_path.glob("imputo-*"))


@pytest.mark.slow
def test_the_commands_and_the_client_reach_a_database_that_the_service_never_hears_of(imputo, sql, server, monkeypatch):
    monkeypatch.setenv("IMPUTO_URL", str(server.base_url))
    monkeypatch.setenv("IMPUTO_FROM", sql.url)
    assert json.loads(imputo("upload", "--table", "visits", "--expires-in", "1").stdout)["row_count"] == 40
    model = json.loads(imputo("train", "--query", "SELECT * FROM visits", *MEAN).stdout)["id"]
    imputo("impute", model, "--table", "visits", "--to", sql.url, "--to-table", "filled", "--changes", "fills")
    assert sql("SELECT DISTINCT model FROM fills") == [(model,)] and sql("SELECT count(dose) FROM filled") == [(40,)]
    with Client(trust_env=False) as client:
        client.impute_to_file(model, DatabaseTable(sql.url, "visits"), "out.csv", changes="fills.csv")
        with pytest.raises(DatabaseError, match="absent"):
            client.train(DatabaseTable(sql.url, query="SELECT * FROM absent"))
    assert pd.read_csv("fills.csv").id.tolist() == [key for (key,) in sql("SELECT id FROM fills")]
    assert not any(word in server.log() + server.get("/jobs").text for word in ("database-password", "data.db"))
