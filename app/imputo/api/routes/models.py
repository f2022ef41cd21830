"""/models"""

import re
import shutil
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import APIRouter, Path, Query, Request, Response
from pydantic import AfterValidator, Field

from imputo.api.admission import Turn
from imputo.api.bodies.model_files import PROCESS_BYTES, examine, trial_bytes
from imputo.api.bodies.uploads import BINARY, Upload, describe_file_upload, receive_upload
from imputo.api.common import (
    NO_QUERY,
    ExpiresIn,
    Expiry,
    IdempotencyHeader,
    Input,
    Mended,
    Moment,
    Output,
    Page,
    Paging,
    Served,
    WarningOut,
    announce,
    download,
    page,
)
from imputo.registry import models
from imputo.registry.idempotency import IdempotencyKey
from imputo.registry.records import Model, after
from imputo.registry.store import Store
from imputo.schema.variables import Kind, Role

router = APIRouter(prefix="/models", tags=["models"])

NAME_PATTERN = r"^\w[\w.-]{0,99}$"
Ref = Annotated[str, Path(description="An id, `name` (the newest), `name:3` or `name@alias`.", examples=["patients"])]
AliasName = Annotated[str, Path(pattern=NAME_PATTERN, examples=["production"])]
MEDIA_TYPE = "application/octet-stream"
_FILE = {MEDIA_TYPE: {"schema": BINARY}}


def _unlike_an_id(name: str | None) -> str | None:
    if name and re.fullmatch(models.ID_PATTERN, name):
        raise ValueError("a name must not look like an id")
    return name


ModelName = Annotated[
    str | None,
    Field(pattern=NAME_PATTERN, description="The model becomes this name's next version."),
    AfterValidator(_unlike_an_id),
]


class ModelParameters(Input):
    name: ModelName = None
    expires_in: ExpiresIn = None


class ModelPaging(Paging):
    name: str | None = None


class AccuracyOut(Output):
    """Measured on observed cells of rows that the method did not learn from."""

    cells: int
    right: float = Field(description="The share of fills that were equal, or within the tolerance.")
    baseline_right: float = Field(description="The same for the mean or the mode.")
    rmse: float | None
    baseline_rmse: float | None
    related_right: float | None = Field(
        None, description="Of the better of interpolation and the group's mean, for a model with groups or time."
    )
    related_rmse: float | None = None


class ModelColumnOut(Output):
    name: str
    type: Kind
    used: bool
    reason: str
    gap_markers: list[str]
    min: float | str | None = None
    max: float | str | None = None
    tolerance: float | None = None
    period: float | None = Field(None, description="The full turn of a circular column.")
    levels: list[int | float] | None = Field(None, description="The only values of a number that has few.")
    categories: list[Any] | None = None
    role: Role | None = None
    day_first: bool | None = None
    decimal: str | None = None
    date_format: str | None = None
    accuracy: AccuracyOut | None = None
    weights: dict[str, float] | None = Field(None, description="Of the method's members, in rows with few gaps.")


class StructureOut(Output):
    groups: list[str] = Field(description="The columns that say which rows belong together, the outermost first.")
    time: str | None


class RuleOut(Output):
    rule: str
    source: Literal["found", "declared"]
    holds: float | None = Field(description="The share of the training rows that obey it, among those that can tell.")
    meaning: str = Field(description="The rule in plain words.")


class ModelOut(Output):
    id: str
    name: str | None
    version: int | None
    aliases: list[str]
    dataset: str | None = Field(description="Null for an uploaded model, as is the device.")
    method: str
    options: Annotated[dict[str, Any] | None, Mended] = Field(
        description="Null for an uploaded file of format 1, as is the seed."
    )
    seed: int | None
    device: str | None
    size_bytes: int
    columns: Annotated[list[ModelColumnOut], Mended]
    structure: Annotated[StructureOut, Mended]
    rules: Annotated[list[RuleOut], Mended]
    warnings: Annotated[list[WarningOut], Mended]
    created_at: Moment
    expires_at: Moment | None = Field(description="It stays past this while it has an alias, or a job needs it.")


def _register(store: Store, upload: Upload, key: str | None, turn: Turn) -> tuple[Model, IdempotencyKey]:
    given, upload = ModelParameters.model_validate(upload.parameters), replace(upload, file=turn.watched(upload.file))
    idempotency = IdempotencyKey.of(key, upload.digest()) if key else IdempotencyKey()
    with store.reading() as session:
        if earlier := idempotency.earlier(session, Model):
            return earlier, idempotency
    with store.workspace() as folder:
        with (folder / "model").open("wb") as file:
            shutil.copyfileobj(upload.file, file)
        fields = examine(folder / "model") | {"name": given.name, "expires_at": after(given.expires_in)}
        turn.check()
        return models.add_uploaded_model(store, folder / "model", fields, idempotency), idempotency


@router.post("", status_code=201, response_model=ModelOut, openapi_extra=describe_file_upload(ModelParameters, _FILE))
async def upload_model(
    request: Request, response: Response, service: Served, idempotency_key: IdempotencyHeader = None
) -> Model:
    """Registers a file from `Imputer.save` or `GET /models/{ref}/file`, once it has passed trial fills."""
    async with receive_upload(request, service.store.scratch) as upload:
        register = partial(_register, service.store, upload, idempotency_key)
        model, idempotency = await service.admission.run(request, PROCESS_BYTES + trial_bytes(upload.size), register)
    announce(request, response, f"/models/{model.id}", idempotency)
    return model


@router.get("", response_model=Page[ModelOut])
def list_models(paging: Annotated[ModelPaging, Query()], service: Served) -> dict[str, Any]:
    return page(service.store, Model, paging)


@router.get("/{ref}", response_model=ModelOut, dependencies=NO_QUERY)
def get_model(ref: Ref, service: Served) -> Model:
    with service.store.reading() as session:
        return models.find_model(session, ref)


@router.get("/{ref}/file", response_class=Response, responses={200: {"content": _FILE}}, dependencies=NO_QUERY)
def get_model_file(ref: Ref, service: Served) -> Response:
    """The file for `Imputer.load` or `POST /models`. It holds training rows."""
    model = get_model(ref, service)
    disposition = f'attachment; filename="{quote(model.name or model.id)}.imputo"'
    return download(
        service.store, model.file, MEDIA_TYPE, {"Imputo-Model": model.id, "Content-Disposition": disposition}
    )


@router.patch("/{ref}", response_model=ModelOut, dependencies=NO_QUERY)
def set_model_expiry(ref: Ref, body: Expiry, service: Served) -> Model:
    """Sets when the model is deleted, counted from now."""
    return models.set_model_expiry(service.store, ref, body.expires_in)


@router.delete("/{ref}", status_code=204, dependencies=NO_QUERY)
def delete_model(ref: Ref, service: Served) -> None:
    """Refused while an alias points to it, or a job needs it."""
    service.cache.forget(models.delete_model(service.store, ref))


@router.put("/{ref}/aliases/{alias}", response_model=ModelOut, dependencies=NO_QUERY)
def set_alias(ref: Ref, alias: AliasName, service: Served) -> Model:
    """Makes `name@alias` mean this model, also if it meant another version. A model that does not load is refused."""
    model_id, _ = service.cache.find(ref)
    return models.set_alias(service.store, model_id, alias)


@router.delete("/{ref}/aliases/{alias}", status_code=204, dependencies=NO_QUERY)
def delete_alias(ref: Ref, alias: AliasName, service: Served) -> None:
    models.delete_alias(service.store, ref, alias)
