"""Imputo's routes as methods. Records come as the dicts that the API answers with."""

import json
import os
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Literal, Self
from urllib.parse import quote

import httpx
import numpy as np
import pandas as pd
import pyarrow as pa
from tqdm.auto import tqdm

from imputo.client.errors import ClientError, JobError, RefusedError
from imputo.client.frames import add_answer, to_parquet, to_table
from imputo.client.pieces import plan_pieces, renumbered, rows_a_request
from imputo.client.transport import Transport
from imputo.connectors.places import DatabaseTable, refuse_url
from imputo.connectors.transfer import Destination, Source, as_one_file, transferring
from imputo.frames.filled import Filled, Fills
from imputo.whole_file import replacing

Record = dict[str, Any]
Resource = Literal["datasets", "jobs", "models"]
# A str is a dataset's id or name, and never a path.
Data = str | Path | pd.DataFrame | DatabaseTable

# An upload that a method makes for itself is deleted after use, or by this expiry if the client dies first.
TEMPORARY_SECONDS = 24 * 3600


def _path(*parts: str) -> str:
    # Dots too, since `..` would otherwise be a step up.
    return "".join("/" + quote(part, safe="").replace(".", "%2E") for part in parts)


def _given(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _query(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: json.dumps(v) if isinstance(v, dict | list) else v for name, v in _given(fields).items()}


def _once(key: str | None) -> dict[str, str]:
    return {"Idempotency-Key": key or uuid.uuid4().hex}


def _save(answer: httpx.Response, target: Path | str, private: bool = False) -> None:
    with replacing(Path(target), private) as partial, partial.open("wb") as file:
        file.writelines(answer.iter_bytes())


class Client:
    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        retries: int = 8,
        progress: bool | None = None,
        timeout: float = 600,
        **http: Any,
    ) -> None:
        """`url` and `key` default to IMPUTO_URL and IMPUTO_KEY. `progress` defaults to bars in a terminal or notebook.

        Further arguments go to `httpx.Client`.
        """
        url, key = url or os.environ.get("IMPUTO_URL") or "http://127.0.0.1:8000", key or os.environ.get("IMPUTO_KEY")
        headers = http.pop("headers", {}) | ({"Authorization": f"Bearer {key.strip()}"} if key else {})
        limits = httpx.Timeout(timeout, connect=10)
        self._server = Transport(httpx.Client(base_url=url, headers=headers, timeout=limits, **http), retries)
        self._hide_bars = None if progress is None else not progress

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._server.http.close()

    def get(self, resource: Resource, reference: str) -> Record:
        return self._server.json("GET", _path(resource, reference))

    def each(self, resource: Resource, **filters: str | None) -> Iterator[Record]:
        """Newest first, through all pages."""
        offset = 0
        while True:
            page = self._server.json("GET", _path(resource), params=_given(filters) | {"limit": 500, "offset": offset})
            yield from page["items"]
            if (offset := offset + page["limit"]) >= page["total"]:
                return

    def delete(self, resource: Resource, reference: str) -> None:
        # By id, since a repeated request for a name would go on to delete the next of that name.
        self._server.json("DELETE", _path(resource, self.get(resource, reference)["id"]))

    def set_expiry(self, resource: Resource, reference: str, seconds: float | None) -> Record:
        """Has a dataset, a model or a job's result deleted after so many seconds. None keeps it."""
        path = _path(resource, self.get(resource, reference)["id"])
        return self._server.json("PATCH", path, json={"expires_in": seconds})

    def upload(
        self,
        table: Path | str | pd.DataFrame | DatabaseTable,
        name: str | None = None,
        *,
        idempotency_key: str | None = None,
        **options: Any,
    ) -> Record:
        """Registers a file, a Parquet folder, a database's table, or a DataFrame without its index.

        Options are `expires_in` and those for reading.
        """
        with ExitStack() as opened:
            content: bytes | IO[bytes]
            if isinstance(table, pd.DataFrame):
                content = to_parquet(to_table(table))
            else:
                file = opened.enter_context(as_one_file(Path(table) if isinstance(table, str) else table))
                content = opened.enter_context(file.open("rb"))
            return self._server.json(
                "POST",
                "/datasets",
                params=_query({"name": name, **options}),
                files={"file": ("table", content)},
                headers=_once(idempotency_key),
            )

    def submit(self, *, idempotency_key: str | None = None, **body: Any) -> Record:
        """Starts a job of any kind, and does not wait for it."""
        for name in ("dataset", "model"):
            refuse_url(str(body.get(name)))
        return self._server.json("POST", "/jobs", json=_given(body), headers=_once(idempotency_key))

    def wait(self, job_id: str) -> Record:
        """Raises JobError unless the job succeeds."""
        with tqdm(total=1.0, disable=self._hide_bars, bar_format="{l_bar}{bar}| {elapsed}", leave=False) as bar:
            while True:
                seconds = 30 if bar.disable else 1
                job = self._server.json("GET", _path("jobs", job_id), headers={"Prefer": f"wait={seconds}"})
                bar.set_description_str(f"{job['kind']} {job['status']}: ", refresh=False)
                bar.update(job["progress"] - bar.n)
                if job["status"] == "succeeded":
                    return job
                if job["status"] not in ("queued", "running"):
                    raise JobError(job)

    def cancel(self, job_id: str) -> Record:
        return self._server.json("POST", _path("jobs", job_id, "cancel"))

    def result(self, job_id: str) -> Record:
        """The model of a train job, or the figures of an evaluate job."""
        return self._server.json("GET", _path("jobs", job_id, "result"))

    def download(self, job_id: str, target: Path | str) -> None:
        """Streams a job's result into a file, which appears whole or not at all."""
        self._server.call("GET", _path("jobs", job_id, "result"), lambda answer: _save(answer, target))

    def download_model(self, model: str, target: Path | str) -> None:
        """Saves the file that `Imputer.load` reads. It holds training rows, so only its owner may read it."""
        self._server.call("GET", _path("models", model, "file"), lambda answer: _save(answer, target, private=True))

    def upload_model(
        self,
        source: Path | str,
        name: str | None = None,
        *,
        expires_in: float | None = None,
        idempotency_key: str | None = None,
    ) -> Record:
        """Registers a file of `Imputer.save` or `download_model`."""
        content, headers = Path(source).read_bytes(), _once(idempotency_key)
        asked = _given({"name": name, "expires_in": expires_in})
        return self._server.json("POST", "/models", params=asked, content=content, headers=headers)

    @contextmanager
    def _finished(self, data: Data, read: dict[str, Any] | None, body: dict[str, Any]) -> Iterator[Record]:
        """Runs a job. A table that had to be uploaded for it is deleted afterwards."""
        with ExitStack() as temporary:
            if not isinstance(data, str):
                if body.get("idempotency_key"):
                    raise ClientError("An idempotency key needs a registered dataset. Upload the table first.")
                data = self.upload(data, expires_in=TEMPORARY_SECONDS, **(read or {}))["id"]
                temporary.callback(self._tidy, "DELETE", "datasets", data)
            job = self.submit(dataset=data, **body)
            try:
                job = self.wait(job["id"])
            except KeyboardInterrupt:
                self._tidy("POST", "jobs", job["id"], "cancel")
                raise
            yield job

    def _tidy(self, method: str, *parts: str) -> None:
        """One try, whose failure must not hide the outcome."""
        with suppress(httpx.HTTPError):
            self._server.http.request(method, _path(*parts), timeout=10)

    def train(
        self, data: Data, name: str | None = None, *, read: dict[str, Any] | None = None, **fields: Any
    ) -> Record:
        """Waits for the model. Fields are those of a train job, and `read` has the options for reading a file."""
        with self._finished(data, read, {"kind": "train", "name": name, **fields}) as job:
            return self.result(job["id"])

    def evaluate(self, data: Data, *, read: dict[str, Any] | None = None, **fields: Any) -> Record:
        """Waits for the figures. Fields are those of an evaluate job."""
        with self._finished(data, read, {"kind": "evaluate", **fields}) as job:
            return self.result(job["id"])

    def _impute_by_job(
        self, model: str, data: Data, destination: Destination, read: dict[str, Any] | None, fields: dict[str, Any]
    ) -> Record:
        keeps = "expires_in" in fields or fields.get("idempotency_key")
        fields = {"kind": "impute", "model": model, "expires_in": TEMPORARY_SECONDS} | fields
        with (
            transferring(data if isinstance(data, Source) else None, destination, fields) as transfer,
            self._finished(transfer.source or data, read, transfer.fields) as job,
        ):
            self.download(job["id"], transfer.filled)
            if changes := transfer.changes:
                self._server.call("GET", _path("jobs", job["id"], "changes"), lambda answer: _save(answer, changes))
            if not keeps:
                self._tidy("DELETE", "jobs", job["id"], "result")
        return job

    def impute_to_file(
        self,
        model: str,
        data: Data,
        target: Path | str,
        *,
        changes: Path | str | None = None,
        partition_by: Sequence[str] | None = None,
        replace: bool = False,
        read: dict[str, Any] | None = None,
        **fields: Any,
    ) -> Record:
        """Fills a table of any size by a bulk job, in the format that the target's name says. Returns the job.

        A target that ends in a slash, or has `partition_by`, is a folder of Parquet files, and `replace` lets it
        replace one. `changes` is a file for the table of changed cells.
        """
        destination = Destination.of(data, target, changes, partition_by, replace)
        return self._impute_by_job(model, data, destination, read, fields)

    def impute_to_table(
        self,
        model: str,
        data: Data,
        target: DatabaseTable,
        *,
        changes: str | None = None,
        replace: bool = False,
        read: dict[str, Any] | None = None,
        **fields: Any,
    ) -> Record:
        """As `impute_to_file`, into a database. `changes` names a second table there, which appears with the first."""
        return self._impute_by_job(model, data, Destination(target, changes, replace), read, fields)

    def promote(self, model: str, alias: str) -> Record:
        """Makes `name@alias` mean this model."""
        return self._server.json("PUT", _path("models", model, "aliases", alias))

    def pool(self, **fields: Any) -> Record:
        """Combines one estimate from each draw by Rubin's rules. Fields are those of /pool.

        A list may be an array, and named lists may be a dict of arrays or a DataFrame with a row for each draw.
        """

        def plain(value: Any) -> Any:
            if isinstance(value, Mapping | pd.DataFrame):
                return {str(name): plain(each) for name, each in value.items()}
            return np.asarray(value).tolist()

        return self._server.json("POST", "/pool", json=plain(_given(fields)))

    def _impute_rows(self, table: pa.Table, fields: dict[str, Any]) -> Record:
        headers = {"Accept": "application/json"}
        return self._server.json("POST", "/impute", params=fields, content=to_parquet(table), headers=headers)

    def impute(self, model: str, frame: pd.DataFrame, **fields: Any) -> Filled:
        """Fields are those of /impute. A long table goes in pieces, to one model and with one seed."""
        table, fields = to_table(frame), _query(fields) | {"model": model}
        fills, offset = Fills(frame, table.schema, fields.get("draws", 0)), fields.pop("row_offset", 0)
        structure = None
        if table.num_rows > rows_a_request(table, len(fills.draws)):
            # A key that may only call /impute cannot read the model's record.
            outline = self._impute_rows(table.slice(0, 0), fields)
            structure, fields["model"] = outline.get("structure"), outline["model"]
        pieces = plan_pieces(table, structure, len(fills.draws), fields.get("look_ahead", True))
        if structure and fills.draws and "id_column" not in fields:
            # These pieces are no runs of rows, so each row carries the position that keys its draws.
            fields["id_column"] = f"position {uuid.uuid4().hex}"
            table = table.append_column(fields["id_column"], pa.array(offset + np.arange(table.num_rows)))
        warnings = list[Record]()
        for piece in tqdm(pieces, "impute", disable=self._hide_bars if len(pieces) > 1 else True, leave=False):
            row_offset = offset + int(piece.rows[0]) if table.num_rows else offset
            try:
                answer = self._impute_rows(table.take(piece.rows), fields | {"row_offset": row_offset})
            except RefusedError as error:
                raise RefusedError(error.status, renumbered(error.detail, piece), error.request_id) from None
            add_answer(fills, answer, piece)
            found = (warning | {"message": renumbered(warning["message"], piece)} for warning in answer["warnings"])
            warnings += [warning for warning in found if warning not in warnings]
            fields |= {"model": answer["model"], "seed": answer["seed"]}
        return fills.filled(fields["model"], fields["seed"], warnings)
