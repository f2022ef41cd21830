"""The result of an evaluation, as a job delivers it."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from imputo.evaluation.options import BASELINE, Mechanism


class Scores(BaseModel):
    """Over hidden cells, as the mean of the repeats. A figure is null where no column has it."""

    cells: int = Field(description="Hidden cells, summed over the repeats.")
    error: float = Field(description="A number's RMSE in standard deviations, or a category's share of wrong fills.")
    mae: float | None = Field(description="A column's in its own unit, or days. Overall, in standard deviations.")
    rmse: float | None = Field(description="In the same unit as `mae`.")
    category_error: float | None = Field(description="The share of wrong categories.")
    coverage: float | None = Field(description="The share of intervals that held the truth.")
    interval_width: float | None = Field(description="In the same unit as `mae`.")
    unfilled: int = Field(0, description="Hidden cells that came back empty. They count as wrong.")
    certainty: float | None = Field(
        description="The mean stated chance of being right. `group-mean` and `interpolation` state none."
    )
    right: float = Field(description="The share of fills that were equal, or within the tolerance.")
    calibration_error: float | None = Field(description="The mean gap between `certainty` and `right`, over five bins.")
    distance: float = Field(
        description="Between the fills' and the truths' distributions: Wasserstein in standard deviations for a "
        "number, total variation for a category."
    )


class ColumnScores(Scores):
    name: str
    type: str


class CalibrationBin(BaseModel):
    cells: int
    certainty: float
    right: float


class Downstream(BaseModel):
    """A ridge model of the target, cross-validated on the true cells and on the filled ones."""

    metric: Literal["accuracy", "r2"]
    original: float
    imputed: float
    delta: float = Field(description="Original minus imputed: delta-acc, where the metric is accuracy.")


class Ranked(BaseModel):
    rank: int
    label: str
    method: str
    options: dict[str, Any]
    is_model: bool = Field(description="Whether this is the existing model, which was not trained again.")
    is_baseline: bool = Field(False, description="True of `mean`, `group-mean` and `interpolation`.")
    relative_error: float | None = Field(description="The overall error divided by that of the strongest baseline.")
    error_by_repeat: list[float]
    clearly_behind: bool | None = Field(
        description="Whether the first's lead holds across masks, by a paired t-test at 5%. Null with one repeat."
    )
    overall: Scores
    columns: list[ColumnScores]
    calibration: list[CalibrationBin]
    downstream: Downstream | None
    train_seconds: float | None
    fill_seconds: float


class Refused(BaseModel):
    label: str
    error: str


class FoundStructure(BaseModel):
    groups: list[str] = Field(description="The outermost first.")
    time: str | None


class Evaluation(BaseModel):
    mechanism: Mechanism = Field(description="Where `patterns` found no gap to follow, `mcar`, or with a time `runs`.")
    rate: float
    repeats: int
    level: float
    seed: int
    target: str | None
    structure: FoundStructure | None = Field(None, description="The columns that say which rows belong together.")
    row_count: int = Field(description="Rows in which cells could be hidden.")
    dataset_row_count: int
    training_rows: int | None = Field(
        None,
        description="Rows not scored because the scored model learned from them. Null without a model, and where they "
        "cannot be recognised.",
    )
    baseline: str = Field(BASELINE, description="The label of the strongest baseline.")
    ranking: list[Ranked] = Field(description="The lowest overall error first.")
    refused: list[Refused] = Field(description="Methods that cannot take this table.")
    unscored_columns: list[str]
