"""What POST /jobs takes, for each kind of job, and the record that it becomes."""

import secrets
from abc import abstractmethod
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError, WrapValidator
from sqlalchemy.orm import Session

from imputo.api.common import ExpiresIn, Input, Reference
from imputo.api.middleware.problems import explain
from imputo.api.routes.job_checks import check_columns, check_evaluation, check_filling, check_rules
from imputo.api.routes.models import ModelName
from imputo.errors import InvalidInputError
from imputo.evaluation import EvaluateOptions
from imputo.imputer.bulk import AuditedOptions
from imputo.imputer.changes import key_columns
from imputo.imputer.options import LARGEST_SEED
from imputo.methods.catalogue import DEFAULT_METHOD, find_method
from imputo.registry.cache import ModelCache
from imputo.registry.datasets import find_dataset
from imputo.registry.models import find_model
from imputo.registry.records import Dataset, Job, Model
from imputo.schema.options import ColumnOptions, DeclaredRule
from imputo.tables.table import Table

_ON_THE_RECORD = {"kind", "dataset", "timeout", "expires_in", "model", "like"}


class _JobIn(Input):
    kind: str
    dataset: Reference = Field(description="An id, or a name for the newest dataset that has it.")
    timeout: float | None = Field(None, gt=0, description="The job fails once it has run for this many seconds.")
    expires_in: ExpiresIn = Field(None, description="Seconds from its success until its model or result is deleted.")

    @abstractmethod
    def check(self, outline: Table, cache: ModelCache) -> None:
        """Apart from `record`, since loading a model must not hold up other writers."""

    def record(self, session: Session) -> Job:
        """References are resolved now, so that an alias that moves while the job waits changes nothing."""
        dataset, asked = find_dataset(session, self.dataset), self.model_dump(mode="json", by_alias=True)
        reference = asked.get("model") or asked.get("like")
        model = find_model(session, reference) if reference else None
        return Job(
            kind=self.kind,
            dataset=dataset.id,
            needs_model=model and model.id,
            model=model.id if model and asked.get("model") else None,
            timeout=self.timeout,
            expires_in=self.expires_in,
            request={name: value for name, value in asked.items() if name not in _ON_THE_RECORD}
            | self.settle(dataset, model),
        )

    def settle(self, dataset: Dataset, model: Model | None) -> dict[str, Any]:
        """Checks the request, and gives the fields that the job takes in another form than they were sent."""
        return {}


class _LearningJob(_JobIn):
    seed: int = Field(0, ge=0, le=LARGEST_SEED)
    columns: dict[str, ColumnOptions] = Field({}, description="What to change about single columns.")
    rules: list[DeclaredRule] | None = Field(
        None,
        max_length=200,
        description='What holds in every row, such as "start <= end" or {"if": "job == \'no\'", "then": "pay == 0"}.',
    )
    find_structure: bool = Field(True, description="Whether to look for groups and time.")
    find_rules: bool = Field(True, description="Whether to look for rules, lookups and cells that do not apply.")

    def check(self, outline: Table, cache: ModelCache) -> None:
        check_columns(outline, self.columns)
        check_rules(outline, self.columns, self.rules or [])

    def settle(self, dataset: Dataset, model: Model | None) -> dict[str, Any]:
        # Only what was given, since that alone overrides `like`.
        return self.model_dump(mode="json", include={"columns"}, exclude_unset=True)


class TrainJob(_LearningJob):
    kind: Literal["train"] = "train"
    method: str = Field(DEFAULT_METHOD, description="One of GET /methods.")
    name: ModelName = None
    options: dict[str, Any] = Field({}, description="The method's options, as GET /methods lists them.")
    like: Reference | None = Field(None, description="A model whose column settings to keep.")

    def settle(self, dataset: Dataset, model: Model | None) -> dict[str, Any]:
        try:
            options = find_method(self.method).options.model_validate(self.options)
        except ValidationError as error:
            raise InvalidInputError(f"{explain(error.errors(), 'options')} GET /methods lists the options.") from None
        return super().settle(dataset, model) | {"options": options.model_dump(by_alias=True)}


class ImputeJob(AuditedOptions, _JobIn):
    kind: Literal["impute"]
    model: Reference = Field(description="An id, `name` (the newest), `name:3` or `name@alias`.")

    def check(self, outline: Table, cache: ModelCache) -> None:
        check_filling(outline, self, cache.find(self.model)[1])
        key_columns(outline, self.key)

    def settle(self, dataset: Dataset, model: Model | None) -> dict[str, Any]:
        return {"seed": secrets.randbelow(2**32) if self.seed is None else self.seed}


class EvaluateJob(_LearningJob):
    kind: Literal["evaluate"]
    options: EvaluateOptions = Field(default_factory=EvaluateOptions)
    model: Reference | None = Field(None, description="A model to score, which learned from another dataset.")

    def check(self, outline: Table, cache: ModelCache) -> None:
        super().check(outline, cache)
        check_evaluation(outline, self.columns, self.options, cache.find(self.model)[1] if self.model else None)

    def settle(self, dataset: Dataset, model: Model | None) -> dict[str, Any]:
        if model and model.dataset == dataset.id:
            raise InvalidInputError(
                "The model learned from this dataset, so its score would flatter it. Name another dataset, or leave "
                "out model to train afresh."
            )
        label = f"{model.name}:{model.version}" if model and model.name else self.model or ""
        return super().settle(dataset, model) | {"model_label": label}


_KINDS: dict[str, type[_JobIn]] = {"train": TrainJob, "impute": ImputeJob, "evaluate": EvaluateJob}


def _of_its_kind(body: Any, _: Any) -> _JobIn:
    """A plain union would report the faults of every kind."""
    kind = body.get("kind", "train") if isinstance(body, dict) else "train"
    if not isinstance(kind, str) or kind not in _KINDS:
        raise ValueError(f"kind must be one of {', '.join(_KINDS)}")
    return _KINDS[kind].model_validate(body)


JobIn = Annotated[TrainJob | ImputeJob | EvaluateJob, WrapValidator(_of_its_kind)]
