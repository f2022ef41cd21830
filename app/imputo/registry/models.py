"""Publishing, finding, aliasing and deleting models."""

import re
from pathlib import Path
from typing import Any

from sqlalchemy import Select, bindparam, func, select
from sqlalchemy.orm import Session

from imputo.errors import ConflictError, NotFoundError, quoted
from imputo.registry.files import discard
from imputo.registry.idempotency import IdempotencyKey
from imputo.registry.records import UNFINISHED, Alias, Job, Model, ModelName, after, now
from imputo.registry.store import Store

ID_PATTERN = r"[0-9a-f]{32}"


def add_model(session: Session, model: Model) -> None:
    if model.name:
        counter = session.get(ModelName, model.name) or ModelName(name=model.name, last_version=0)
        counter.last_version += 1
        model.version = counter.last_version
        session.add(counter)
    session.add(model)


def add_uploaded_model(store: Store, path: Path, fields: dict[str, Any], idempotency: IdempotencyKey) -> Model:
    with store.files.adding(path, "models", ".safetensors") as key, store.writing() as session:
        if earlier := idempotency.earlier(session, Model):
            return earlier
        model = Model(**fields, file=key, size_bytes=store.files.keep(session, key).size_bytes, alias_records=[])
        idempotency.mark(model)
        add_model(session, model)
    return model


_NAMED = select(Model.id).where(Model.name == bindparam("name", ""))
_BY_ID = select(Model.id).where(Model.id == bindparam("id", ""))
_BY_VERSION = _NAMED.where(Model.version == bindparam("version", 0))
_NEWEST = _NAMED.where(
    Model.version == _NAMED.with_only_columns(func.max(Model.version)).scalar_subquery().correlate(None)
)
_BY_ALIAS = select(Alias.model).where(Alias.name == bindparam("name", ""), Alias.alias == bindparam("alias", ""))


def _query(reference: str) -> tuple[Select[str], dict[str, Any]]:
    """By id, `name` (the newest), `name:3` or `name@alias`."""
    if re.fullmatch(ID_PATTERN, reference):
        return _BY_ID, {"id": reference}
    if versioned := re.fullmatch(r"(.*):([0-9]{1,9})", reference):
        return _BY_VERSION, {"name": versioned[1], "version": int(versioned[2])}
    name, aliased, alias = reference.partition("@")
    return (_BY_ALIAS, {"name": name, "alias": alias}) if aliased else (_NEWEST, {"name": name})


def _not_found(reference: str) -> NotFoundError:
    return NotFoundError(
        f"There is no model {quoted(reference)}. Give an id, name, name:3 or name@alias from GET /models."
    )


def find_model(session: Session, reference: str) -> Model:
    if model_id := session.scalar(*_query(reference)):
        return session.get_one(Model, model_id)
    raise _not_found(reference)


def find_model_id(store: Store, reference: str) -> str:
    """Quick enough for every request, so that each process sees a moved alias or a deletion at once."""
    query, parameters = _query(reference)
    if found := store.database.look_up(query, **parameters):
        return found[0][0]
    raise _not_found(reference)


def set_alias(store: Store, reference: str, alias: str) -> Model:
    with store.writing() as session:
        model = find_model(session, reference)
        if not model.name:
            raise ConflictError("An alias belongs to a name, and this model has none. Train or upload it with a name.")
        session.merge(Alias(name=model.name, alias=alias, model=model.id))
        session.flush()
        session.refresh(model)
    return model


def delete_alias(store: Store, reference: str, alias: str) -> None:
    with store.writing() as session:
        name = find_model(session, reference).name
        if not name or not (record := session.get(Alias, (name, alias))):
            raise NotFoundError(f"{quoted(reference)} has no alias {quoted(alias)}. GET /models lists the aliases.")
        session.delete(record)


def set_model_expiry(store: Store, reference: str, seconds: float | None) -> Model:
    with store.writing() as session:
        model = find_model(session, reference)
        model.expires_at = after(seconds)
    return model


def _drop(session: Session, model: Model) -> None:
    discard(session, model.file)
    session.delete(model)


def delete_model(store: Store, reference: str) -> str:
    with store.writing() as session:
        model = find_model(session, reference)
        if model.aliases:
            raise ConflictError(
                f"The model is in use as {model.name}@{model.aliases[0]}. Move or delete that alias first."
            )
        if job := session.scalar(select(Job.id).where(Job.needs_model == model.id, Job.status.in_(UNFINISHED))):
            raise ConflictError(f"Job {job} needs this model. Wait for the job to end, or cancel it.")
        _drop(session, model)
    store.files.tidy()
    return model.id


def delete_expired_models(store: Store) -> None:
    """One that an alias points to, or that a job needs, stays until that is over."""
    is_needed = select(Job.id).where(Job.needs_model == Model.id, Job.status.in_(UNFINISHED)).exists()
    has_alias = select(Alias.alias).where(Alias.model == Model.id).exists()
    store.change_each(select(Model).where(Model.expires_at <= now(), ~is_needed, ~has_alias), _drop)
