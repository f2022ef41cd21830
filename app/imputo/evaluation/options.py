"""What an evaluate job may ask for."""

import json
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from imputo.methods.catalogue import DEFAULT_METHOD, METHODS

BASELINE = "mean"
Mechanism = Literal["patterns", "mcar", "mar", "mnar", "columns", "runs", "ends", "groups"]
IN_STRETCHES = ("runs", "ends", "groups")


class Candidate(BaseModel):
    model_config = ConfigDict(extra="forbid")

    method: str
    options: dict[str, Any] = {}

    @model_validator(mode="after")
    def _known(self) -> Self:
        if self.method not in METHODS:
            raise ValueError(f"choose each method from: {', '.join(METHODS)}")
        try:
            METHODS[self.method].options.model_validate(self.options)
        except ValidationError as error:
            first = error.errors()[0]
            raise ValueError(
                f"option {first['loc'][0]!r} of {self.method}: {first['msg']}; GET /methods lists the options"
            ) from None
        return self

    @property
    def label(self) -> str:
        options = ", ".join(
            f"{name}={json.dumps(value).strip(chr(34))}" for name, value in sorted(self.options.items())
        )
        return f"{self.method} ({options})" if options else self.method


class EvaluateOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    methods: list[Candidate] | None = Field(
        None,
        max_length=12,
        description="Names, or methods with options. Default: `auto`, or none beside a model. `mean` always runs, "
        "and with groups or time so do the baselines `group-mean` and `interpolation`.",
    )
    mechanism: Mechanism = Field(
        "patterns",
        description="Which cells are hidden: `patterns` as the table's own gaps lie, `mcar` any, `mar` by other "
        "columns' values, `mnar` by their own values, `columns` any in 30% of the columns. With a time, `runs` and "
        "the `ends` of series; with a group, whole `groups`.",
    )
    rate: float | None = Field(
        None, ge=0.01, le=0.9, description="The share of a column's known cells to hide: 0.2, or 0.5 for `columns`."
    )
    repeats: int = Field(3, ge=1, le=30, description="How many masks to average over.")
    target: str | None = Field(None, description="A column to predict from the filled ones. No fill may use it.")
    level: float = Field(0.9, gt=0, le=0.999, description="The level of the intervals that are checked.")
    rows: int = Field(5000, ge=20, le=200_000, description="A larger dataset is sampled down to this many rows.")

    @field_validator("methods", mode="before", json_schema_input_type=list[str | Candidate] | None)
    @classmethod
    def _from_names(cls, methods: Any) -> Any:
        if not isinstance(methods, list):
            return methods
        return [{"method": method} if isinstance(method, str) else method for method in methods]

    @property
    def share(self) -> float:
        return self.rate or (0.5 if self.mechanism == "columns" else 0.2)

    def candidates(self, beside_a_model: bool) -> list[Candidate]:
        """The baseline first, and no candidate twice."""
        default = [] if beside_a_model else [Candidate(method=DEFAULT_METHOD)]
        chosen = [Candidate(method=BASELINE), *(default if self.methods is None else self.methods)]
        return list({candidate.label: candidate for candidate in chosen}.values())
