"""`Imputer`: a train job and /impute as a scikit-learn transformer."""

import html
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from imputo.errors import InvalidInputError, Notice, quoted
from imputo.frames.columns import is_number
from imputo.frames.filled import Filled, Fills
from imputo.imputer.fitting import fit
from imputo.imputer.model import FittedModel
from imputo.imputer.options import LARGEST_SEED, FillOptions
from imputo.library.adapter import FrameTable
from imputo.library.containers import as_pandas, as_polars, filled_in_kind, in_kind, is_polars
from imputo.library.limits import working_limits
from imputo.library.messages import InputError, as_value_errors, progress_bar, warn
from imputo.library.names import array_names, goes_by_position, names_for
from imputo.library.stand_ins import add_stand_ins, filling_predictors, keep_scarce_values, numeric_names
from imputo.methods.catalogue import DEFAULT_METHOD, find_method
from imputo.numerics.devices import device_for_filling
from imputo.parsing.columns import Column
from imputo.schema.detection.planning import plan_variable
from imputo.schema.detection.types import each_typed, type_column
from imputo.schema.options import UNDECLARED, ColumnOptions, DeclaredRule
from imputo.schema.variables import Variable
from imputo.tables.read_options import DETECT, ReadOptions
from imputo.tables.table import Table, unique_names
from imputo.whole_file import replacing

_READ_OPTIONS = ("decimal", "day_first", "gap_markers")


def _as_measurements(table: Table, name: str, options: ColumnOptions) -> ColumnOptions:
    """An array's numbers are what they are, also where they count up like ids, or look like dates or gap codes."""
    column = type_column(table, name, options).column
    if not options.type and options.role != "ignore" and column.type in ("text", "datetime"):
        options = options.model_copy(update={"type": "integer"})
        column = type_column(table, name, options).column
    if column.suspects and column.suspects.codes:
        options = options.model_copy(update={"not_gaps": [*options.not_gaps, *map(repr, column.suspects.codes)]})
    return options


class Imputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Fills the gaps of pandas and Polars frames and of NumPy arrays, with the models that the service trains.

    `method`, `options`, `columns`, `rules`, `find_structure`, `find_rules` and `like` are a train job's fields, and
    `random_state` is its seed. `effort` is short for that option of `auto`. `like` is a fitted Imputer or the path of a
    model's file. `look_ahead` is that field of a fill. `add_indicator` makes `transform` mark the gaps of each column
    that had some in training. `device` is as IMPUTO_DEVICE. `progress` defaults to a bar for long work in a terminal or
    a notebook.
    """

    def __init__(
        self,
        method: str = DEFAULT_METHOD,
        *,
        effort: str | None = None,
        options: Mapping[str, Any] | None = None,
        columns: Mapping[Any, Mapping[str, Any]] | None = None,
        rules: Sequence[DeclaredRule] | None = None,
        find_structure: bool = True,
        find_rules: bool = True,
        like: "Imputer | str | PathLike[str] | None" = None,
        look_ahead: bool = True,
        add_indicator: bool = False,
        random_state: int | np.random.RandomState | None = 0,
        device: str = "auto",
        progress: bool | None = None,
    ) -> None:
        self.method = method
        self.effort = effort
        self.options = options
        self.columns = columns
        self.rules = rules
        self.find_structure = find_structure
        self.find_rules = find_rules
        self.like = like
        self.look_ahead = look_ahead
        self.add_indicator = add_indicator
        self.random_state = random_state
        self.device = device
        self.progress = progress

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __sklearn_clone__(self) -> Self:
        """A plain clone would forget what `like` has learned."""
        return super().__sklearn_clone__().set_params(like=self.like)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _checked(self, data: Any, fitting: bool) -> Any:
        """Gives a frame as it is, and anything else as an array."""
        if isinstance(data, pd.DataFrame) or is_polars(data):
            if not data.shape[1] or (fitting and not data.shape[0]):
                raise InputError(f"The table is empty, with the shape {data.shape}. Give it rows and columns.")
            return data
        if isinstance(data, np.ma.MaskedArray):
            data = np.where(np.ma.getmaskarray(data), np.nan, data.data)
        return validate_data(self, data, reset=fitting, dtype=None, ensure_all_finite=False)

    def _seed(self) -> int:
        if not isinstance(self.random_state, int | np.integer):
            return int(check_random_state(self.random_state).randint(2**31 - 1))
        if not 0 <= self.random_state <= LARGEST_SEED:
            raise InputError(f"random_state must lie between 0 and {LARGEST_SEED}.")
        return int(self.random_state)

    def _train(self, table: Table, declared: dict[str, ColumnOptions], has_names: bool) -> FittedModel:
        like = Imputer.load(self.like, device="cpu") if isinstance(self.like, str | PathLike) else self.like
        with progress_bar("fit", self.progress) as report, working_limits():
            return fit(
                table,
                self.method,
                options=self._method_options(),
                columns=declared,
                rules=self.rules,
                find_structure=self.find_structure and has_names,
                find_rules=self.find_rules,
                like=like._model if like else None,
                seed=self._seed(),
                device=self.device,
                report=report,
            )

    def _method_options(self) -> dict[str, Any]:
        return dict(self.options or {}) | ({"effort": self.effort} if self.effort else {})

    def _adopt(self, model: FittedModel | None, variables: list[Variable], columns: list[Column]) -> None:
        self.model_, self._variables, self._columns = model, variables, columns
        self._names, self.n_features_in_ = [variable.name for variable in variables], len(variables)

    def fit(self, X: Any, y: object = None) -> Self:
        """Trains a model. `y` plays no part."""
        with as_value_errors():
            find_method(self.method).options.model_validate(self._method_options())
            data, notices = self._checked(X, fitting=True), list[Notice]()
            frame, is_array = as_pandas(data), isinstance(data, np.ndarray)
            names = array_names(frame.shape[1]) if is_array else unique_names(list(map(str, frame.columns)), notices)
            sent = FrameTable(frame, names)
            declared = {sent.name_of(label): ColumnOptions(**own) for label, own in (self.columns or {}).items()}
            if is_array:
                for name in (field.name for field in sent.schema if is_number(field.type)):
                    declared[name] = _as_measurements(sent.table, name, declared.get(name, UNDECLARED))
            try:
                model = self._train(sent.table, declared, has_names=not is_array)
                self._adopt(model, model.schema.variables, model.columns)
                notices += model.notices
            except InvalidInputError as error:
                # A pipeline must go on where nothing can be learned, as in a fold whose columns are all constant.
                typed = list(each_typed(sent.table, declared))
                variables = [plan_variable(own, declared.get(own.column.name, UNDECLARED)) for own in typed]
                if self.like or any(variable.used for variable in variables):
                    raise
                self._adopt(None, variables, [own.column for own in typed])
                notices.append(Notice("nothing_learned", None, str(error)))
        keep_scarce_values(self._variables, self._columns, sent.table)
        if all(isinstance(label, str) for label in frame.columns):
            self.feature_names_in_ = np.array(frame.columns, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        warn(notices)
        return self

    @property
    def _model(self) -> FittedModel:
        check_is_fitted(self)
        if self.model_ is None:
            raise InputError("There is no model, since no column could be learned from. Only transform works.")
        return self.model_

    def _sent(self, data: Any, reading: ReadOptions = DETECT) -> FrameTable:
        frame = as_pandas(data)
        by_position = isinstance(data, np.ndarray) or goes_by_position(list(frame.columns), self._names)
        return FrameTable(frame, self._names if by_position else names_for(frame.columns, self._names), reading)

    def transform(self, X: Any) -> Any:
        """Gives a copy with the best fills. It has the columns of `fit`, in their order, and no NaN among numbers."""
        check_is_fitted(self)
        data = self._checked(X, fitting=False)
        with as_value_errors():
            sent = self._sent(data)
            if sent.schema.names != self._names:
                validate_data(self, data, reset=False, skip_check_array=True)  # It words most mismatches.
                raise InputError(f"The columns must be those of fit, in their order: {quoted(self._names)}.")
            fills, notices = Fills(sent.frame, sent.schema, 0), list[Notice]()
            if self.model_:
                model = filling_predictors(self.model_, numeric_names(sent))
                with progress_bar("transform", self.progress) as report, working_limits():
                    options = FillOptions(look_ahead=self.look_ahead, fill_not_applicable=True)
                    fills, _, notices = sent.fill(model, options, report, uncertainty=False)
        stand_ins = add_stand_ins(fills, sent, self._variables, self._columns)
        warn([own for own in notices if own.code != "not_filled" or own.column not in fills.best] + stand_ins)
        table = fills.table(fills.best)
        if goes_by_position(list(table.columns), self._names):
            table.columns = pd.Index(self._names)
        for name, position in self._indicators().items():
            gaps = sent.frame.iloc[:, position].isna().to_numpy(copy=True)
            if filled := fills.best.get(self._names[position]):  # Gap markers count too.
                gaps[filled.rows] = True
            among_numbers = isinstance(data, np.ndarray) and data.dtype.kind in "iuf"
            table.insert(table.shape[1], name, gaps.astype(data.dtype) if among_numbers else gaps)
        return self._as_output(table, data)

    def _as_output(self, table: pd.DataFrame, data: Any) -> Any:
        """`set_output` would turn one kind of frame into the other by way of an array, which loses the dtypes."""
        wanted = getattr(self, "_sklearn_output_config", {}).get("transform", get_config()["transform_output"])
        if wanted == "polars":
            return as_polars(table.set_axis(self.get_feature_names_out(), axis=1), data)
        return table if wanted == "pandas" and is_polars(data) else in_kind(table, data)

    def _indicators(self, names: Sequence[str] = ()) -> dict[str, int]:
        marked = [position for position, own in enumerate(self._variables) if own.gap_share and self.add_indicator]
        names = names or list(getattr(self, "feature_names_in_", self._names))
        return {f"missingindicator_{names[position]}": position for position in marked}

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> np.ndarray:
        names = list(super().get_feature_names_out(input_features))
        if input_features is None and not hasattr(self, "feature_names_in_"):
            names = self._names
        return np.array([*names, *self._indicators(names)], dtype=object)

    def impute(self, X: Any, **fields: Any) -> Filled:
        """Gives what the client's `impute` does. Fields are those of /impute, and columns are found by their names."""
        model, data = self._model, self._checked(X, fitting=False)
        reading = ReadOptions(**{name: fields.pop(name) for name in _READ_OPTIONS if name in fields})
        with as_value_errors():
            sent = self._sent(data, reading)
            if isinstance(delta := fields.get("delta"), Mapping):
                fields["delta"] = {sent.name_of(label): amount for label, amount in delta.items()}
            if fields.get("id_column") is not None:
                fields["id_column"] = sent.name_of(fields["id_column"])
            if (options := FillOptions(**{"look_ahead": self.look_ahead} | fields)).raw:
                raise InputError("A Filled has no place for raw output, which only a JSON answer of /impute has.")
            with progress_bar("impute", self.progress) as report, working_limits():
                fills, seed, notices = sent.fill(model, options, report, uncertainty=True)
        warn(notices)
        return filled_in_kind(fills.filled(model.method, seed, list(map(asdict, notices))), data)

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the file that the service stores. It holds training rows, so only its owner may read it."""
        with as_value_errors(), replacing(Path(path), private=True) as partial:
            partial.write_bytes(self._model.save())

    @classmethod
    def load(
        cls,
        path: str | PathLike[str],
        *,
        look_ahead: bool = True,
        add_indicator: bool = False,
        device: str = "auto",
        progress: bool | None = None,
    ) -> Self:
        """Reads a file of `save` or of the service. The keywords are the parameters that a file does not hold."""
        with as_value_errors():
            model = FittedModel.load(Path(path).read_bytes(), device_for_filling(device))
        variables, options = model.schema.variables, dict(model.options or {})
        imputer = cls(
            model.method,
            effort=options.pop("effort", None),
            options=options or None,
            columns={variable.name: variable.declared for variable in variables if variable.declared} or None,
            rules=(model.rulebook.declared if model.rulebook else None) or None,
            look_ahead=look_ahead,
            add_indicator=add_indicator,
            random_state=model.seed or 0,
            device=device,
            progress=progress,
        )
        imputer._adopt(model, variables, model.columns)
        if model.column_names != array_names(len(variables)):
            imputer.feature_names_in_ = np.array(model.column_names, dtype=object)
        return imputer

    def report(self, columns: Sequence[str] = ()) -> str:
        """Gives the model's report as an HTML page. It draws `columns`, or else those with the most gaps."""
        from imputo.reports.model import model_report  # which loads matplotlib

        model = self._model
        record = {"method": model.method, "seed": model.seed, "warnings": model.notices} | model.summary()
        with as_value_errors():
            return model_report(model, record, list(map(str, columns)))

    def _html_repr(self) -> str:
        """A notebook shows this. The frame keeps the report's styles out of the notebook's page."""
        if getattr(self, "model_", None) is None:
            return super()._html_repr()
        style = "width: 100%; height: 42rem; border: 1px solid #dfe5ec; resize: vertical"
        return f'<iframe title="Model report" sandbox style="{style}" srcdoc="{html.escape(self.report())}"></iframe>'
