"""Publishing, finding, aliasing and deleting models."""

import re

from sqlalchemy import select
from sqlalchemy.orm import Session

from imputo.errors import ConflictError, NotFoundError, quoted
from imputo.registry.records import Alias, Model, ModelName
from imputo.registry.store import Store


def add_model(session: Session, model: Model) -> None:
    if model.name:
        counter = session.get(ModelName, model.name) or ModelName(name=model.name, last_version=0)
        counter.last_version += 1
        model.version = counter.last_version
        session.add(counter)
    session.add(model)


def find_model(session: Session, reference: str) -> Model:
    """By id, `name` (the newest), `name:3` or `name@alias`."""
    if versioned := re.fullmatch(r"(.*):([0-9]{1,9})", reference):
        query = select(Model).where(Model.name == versioned[1], Model.version == int(versioned[2]))
    elif "@" in reference:
        name, _, alias = reference.partition("@")
        query = select(Model).join(Alias).where(Alias.name == name, Alias.alias == alias)
    else:
        query = select(Model).where((Model.id == reference) | (Model.name == reference)).order_by(Model.version.desc())
    if model := session.scalar(query.limit(1)):
        return model
    raise NotFoundError(
        f"There is no model {quoted(reference)}. Give an id, name, name:3 or name@alias from GET /models."
    )


def set_alias(store: Store, reference: str, alias: str) -> Model:
    with store.writing() as session:
        model = find_model(session, reference)
        if not model.name:
            raise ConflictError("An alias belongs to a name, and this model has none. Train it again with a name.")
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


def delete_model(store: Store, reference: str) -> str:
    with store.writing() as session:
        model = find_model(session, reference)
        if model.aliases:
            raise ConflictError(
                f"The model is in use as {model.name}@{model.aliases[0]}. Move or delete that alias first."
            )
        session.delete(model)
    store.model_path(model.id).unlink(missing_ok=True)
    return model.id
