"""The mechanisms that bound memory. benchmarks/load.py measures what they achieve."""

import asyncio
import gzip
import io
import json
import socket
import threading
from tempfile import TemporaryFile

import pandas as pd
import pyarrow as pa
import pytest
from starlette.requests import ClientDisconnect

from imputo.api.admission import Lane
from imputo.api.bodies import spool as spools
from imputo.api.bodies.answers import json_answer, short_json_answer
from imputo.api.bodies.spool import Spool
from imputo.api.middleware.guard import Guard
from imputo.errors import InvalidInputError, TooLargeError
from imputo.example import example_rows
from imputo.imputer import chunking
from imputo.imputer.chunking import chunks_to_fill
from imputo.imputer.filling import impute
from imputo.imputer.model import FittedModel
from imputo.imputer.options import FillOptions
from imputo.io.footprint import reading_bytes
from imputo.io.json.reader import table_from_rows
from imputo.io.reading import read_chunks
from imputo.io.spooled import read_spooled
from imputo.registry.weighing import deep_bytes, model_bytes
from imputo.tables.read_options import DETECT
from tests.samples import as_parquet, as_xlsx, garden, garden_model, read, train, with_gaps
from tests.service import refusal, until

ROWS = [{name: cell for name, cell in row.items() if cell is not None} for row in with_gaps(garden(50, seed=4), 0.3)]


def body_of(response):
    async def joined():
        return b"".join([block async for block in response.body_iterator])

    return asyncio.run(joined()) if hasattr(response, "body_iterator") else response.body


def answer(table, spool=None, **options):
    return json_answer("m", garden_model("mean"), table, FillOptions(seed=1, **options), spool or spools.Spool())


@pytest.mark.parametrize("in_memory", [100, 50_000, 10**6])
@pytest.mark.parametrize("rows", [ROWS, []])
def test_an_answer_made_in_chunks_is_that_of_the_whole(monkeypatch, rows, in_memory):
    monkeypatch.setattr(chunking, "CHUNK_BYTES", 700_000)
    monkeypatch.setattr(spools, "MOST_BYTES_IN_MEMORY", in_memory)
    monkeypatch.setattr(spools, "BLOCK_BYTES", 1000)
    options = {"draws": 5, "min_certainty": 0.3, "raw": True}
    whole = impute(garden_model("mean"), table_from_rows(rows), FillOptions(seed=1, **options))
    monkeypatch.setattr(chunking, "row_bytes", lambda *_: 700_000 // 25)
    response = answer(table_from_rows(rows), **options)
    found = json.loads(body := body_of(response))
    assert int(response.headers["content-length"]) == len(body)
    for part in ("rows", "certainty", "intervals", "probabilities", "withheld", "raw", "draws"):
        assert found[part] == list(getattr(whole, part)())
    assert found["warnings"] == list(map(vars, whole.notices))
    short = short_json_answer("m", garden_model("mean"), table_from_rows(rows), FillOptions(seed=1, **options))
    assert (short.body, dict(short.headers)) == (body, dict(response.headers))


def test_chunks_shrink_for_categories_draws_and_long_cells(monkeypatch):
    monkeypatch.setattr(chunking, "CHUNK_BYTES", 400_000)
    few, many = (train([{"x": n, "kind": f"k{n % levels}"} for n in range(1, 1400, 2)]) for levels in (3, 101))

    def sizes(model, rows, **options):
        chunks = list(chunks_to_fill(model, table_from_rows(rows), FillOptions(**options), as_json=True))
        assert [row for chunk in chunks for row in chunk.json_rows] == rows
        return [chunk.row_count for chunk in chunks]

    rows = [{"x": n} for n in range(256)]
    assert sizes(few, rows) == [256] and max(sizes(many, rows)) < 40 and max(sizes(few, rows, draws=1000)) < 10
    for long in ("n" * 60_000, [{"n": "n" * 60_000}]):
        assert sizes(few, [*rows[:254], {"note": long}, {"note": long}]) == [128, 64, 32, 16, 8, 4, 2, 1, 1]


def test_an_answer_stops_when_it_is_too_long_or_unwanted(monkeypatch):
    def gone():
        raise ClientDisconnect

    with pytest.raises(ClientDisconnect):
        answer(table_from_rows(ROWS), Spool(check_wanted=gone))
    monkeypatch.setattr(spools, "MOST_ANSWER_BYTES", 300_000)
    with pytest.raises(TooLargeError, match="fewer draws"):
        answer(table_from_rows(ROWS), draws=200)


@pytest.mark.parametrize("form", ["json", "csv", "parquet"])
def test_a_table_on_disk_gets_the_answer_of_one_in_memory(form):
    rows = ROWS * 45 + [{"late": "column"}]
    frame = pd.DataFrame(rows)
    content = {"json": json.dumps(rows).encode(), "csv": frame.to_csv(index=False).encode()}.get(form)
    content = content or frame.to_parquet()
    with TemporaryFile() as file:
        spooled, whole = read_spooled(lambda: io.BytesIO(content), DETECT, (), file), read(content)
        for start, stop in ((0, 1000), (990, 1010), (2250, 2251), (2000, 9999)):
            assert spooled.slice(start, stop).cells("size") == whole.slice(start, stop).cells("size")
        assert json.loads(body_of(answer(spooled, draws=1))) == json.loads(body_of(answer(whole, draws=1)))


def test_a_table_on_disk_is_checked_as_any_other():
    with TemporaryFile() as file, pytest.raises(InvalidInputError, match="totals"):
        read_spooled(lambda: io.BytesIO(b"a,b\nx,1\ny,2\nz,3\nw,4\nTotal,10\n"), DETECT, (), file)


def test_a_small_file_is_weighed_by_what_it_unpacks_to():
    text = "n" * 30_000
    files = [
        gzip.compress(f"{text}\n".encode() * 200) + gzip.compress(b"n\n"),
        as_parquet(pa.table({"note": [text] * 200})),
        gzip.compress(as_parquet(pa.table({"note": [text] * 200}))),
        as_xlsx(table=[[f"{text}{n}"] for n in range(200)]),
    ]
    for content in files:
        assert len(content) < 50_000 and reading_bytes(file := io.BytesIO(content), len(content)) > 200 * len(text)
        assert file.tell() == 0
    assert reading_bytes(io.BytesIO(b"PAR1 damaged"), 12) < 1000


class Caller:
    """A request whose work runs until it is let go, or until its client leaves."""

    def __init__(self, lane, need):
        self.left, self.started, self.go = asyncio.Event(), threading.Event(), threading.Event()
        self.task = asyncio.create_task(lane.run(self, need, self.work))

    async def receive(self):
        await self.left.wait()
        return {"type": "http.disconnect"}

    def work(self, turn):
        self.started.set()
        until(lambda: turn.check() or self.go.is_set(), 20)

    async def runs(self):
        return await asyncio.to_thread(self.started.wait, 20)

    async def finish(self):
        self.go.set()
        await self.task


def test_work_waits_for_memory_in_order_and_only_modest_work_passes():
    async def scenario():
        lane = Lane(2, 100)
        first, huge, middling, modest = (Caller(lane, need) for need in (50, 10**6, 40, 20))
        assert await first.runs() and await modest.runs()
        await modest.finish()
        assert not huge.started.is_set() and not middling.started.is_set()
        await first.finish()
        assert await huge.runs() and not middling.started.is_set()
        await huge.finish()
        await middling.finish()

    asyncio.run(scenario())


def test_work_is_dropped_when_its_client_leaves_whether_it_waits_or_runs():
    async def scenario():
        lane = Lane(1, 100)
        running, waiting, patient = (Caller(lane, 70) for _ in range(3))
        await running.runs()
        for caller in (waiting, running):
            caller.left.set()
            with pytest.raises(ClientDisconnect):
                await caller.task
        assert await patient.runs() and not waiting.started.is_set()
        await patient.finish()

    asyncio.run(scenario())


def test_bodies_that_are_parsed_whole_share_a_room():
    async def scenario():
        done = asyncio.Event()

        async def route(scope, receive, send):
            await receive()
            await done.wait()

        async def call(size):
            async def receive():
                return {"type": "http.request", "body": b" " * size}

            scope = {"type": "http", "method": "POST", "path": "/pool", "headers": [(b"host", b"localhost")]}
            await guard(scope, receive, None)

        guard = Guard(route, [], 2**30, 10)
        calls = [asyncio.create_task(call(size)) for size in (2**23, 2**23, 2**20, 100)]
        await asyncio.wait(calls, return_when=asyncio.FIRST_COMPLETED)
        done.set()
        outcomes = await asyncio.gather(*calls, return_exceptions=True)
        assert [outcome and outcome.status_code for outcome in outcomes] == [None, None, 503, None]
        await call(2**23)

    asyncio.run(scenario())


def test_a_client_that_stops_reading_gives_up_its_place(monkeypatch):
    async def route(scope, receive, send):
        await send({"type": "http.response.body", "body": b"long", "more_body": True})
        await send({"type": "http.response.body", "body": b""})

    async def stalling(message):
        await asyncio.sleep(0 if message["body"] else 60)

    monkeypatch.setattr("imputo.api.middleware.guard.SILENCE_SECONDS", 0.01)
    guard = Guard(route, [], 2**30, most_uploads=1)
    scope = {"type": "http", "method": "POST", "path": "/impute", "headers": [(b"host", b"localhost")]}
    for _ in range(2):
        with pytest.raises(ClientDisconnect):
            asyncio.run(guard(scope, None, stalling))


def test_a_model_is_weighed_with_what_it_derives_at_its_first_use():
    frame = pd.DataFrame(garden(300))
    view = frame.height.to_numpy().repeat(1000)[:1]
    assert 2_400_000 < deep_bytes({"view": view, "again": view[:]}) < 2_410_000
    content = garden_model("auto").save()
    assert model_bytes(FittedModel.load(content)) > deep_bytes(FittedModel.load(content))


@pytest.mark.parametrize("accept", ["application/json", "text/csv"])
def test_a_long_answer_comes_whole_and_a_bad_last_cell_is_still_a_refusal(server, accept):
    rows, call = example_rows(2500), {"params": {"model": server.model(), "draws": 3}, "headers": {"Accept": accept}}
    long = server.post("/impute", json=rows, **call)
    assert len(long.content) == int(long.headers["content-length"]) > spools.MOST_BYTES_IN_MEMORY
    assert len(long.text.splitlines()) == 10_001 if accept == "text/csv" else len(long.json()["draws"][2]) == 2500
    assert "Row 2501" in refusal(server.post("/impute", json=[*rows, {"age": "old"}], **call), 422)


def test_the_server_notices_a_client_that_left(server):
    body = json.dumps({"model": server.model(), "rows": [{}] * 3000, "draws": 1000}).encode()
    head = b"POST /impute HTTP/1.1\r\nHost: localhost\r\nX-Request-Id: left\r\nContent-Length: %d\r\n\r\n" % len(body)
    with socket.create_connection(("127.0.0.1", server.base_url.port)) as connection:
        connection.sendall(head + body)
        server.get("/health")
    line = until(lambda: next((line for line in server.log().splitlines() if '"left"' in line), None))
    assert json.loads(line)["status"] == 499


@pytest.mark.parametrize("form", ["json", "parquet"])
def test_long_cells_are_read_in_chunks_of_fewer_rows(monkeypatch, form):
    monkeypatch.setattr(f"imputo.io.{form}.reader.CHUNK_TEXT", 2**18)
    rows, chunks = [{"x": n, "note": "n" * 30_000} for n in range(100)], []
    content = json.dumps(rows).encode() if form == "json" else as_parquet(pa.Table.from_pylist(rows))
    read_chunks(io.BytesIO(content), DETECT, (), chunks.append)
    assert max(chunk.row_count for chunk in chunks) < 30 and read(content).cells("x") == list(range(100))
