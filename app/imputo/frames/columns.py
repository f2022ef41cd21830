"""One column of a DataFrame as an Arrow array, and an Arrow array of fills in that column's dtype."""

from datetime import time
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from imputo.tables.cells import bytes_of_text


def as_arrow(cells: pd.Series | list[Any]) -> pa.Array:
    """Cells of mixed types become text, which is read as a CSV's is."""
    if isinstance(cells, pd.Series) and isinstance(cells.dtype, pd.CategoricalDtype):
        cells = cells.cat.rename_categories(str)  # Parquet keeps categories only where they are text.
    if isinstance(cells, pd.Series) and isinstance(cells.dtype, pd.SparseDtype):
        cells = cells.astype(cells.dtype.subtype)
    try:
        array = pa.array(cells, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        array = pa.array(pd.Series(cells, dtype=object).map(str, na_action="ignore"), from_pandas=True)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def to_arrow(frame: pd.DataFrame, names: list[str]) -> pa.Table:
    return pa.table([as_arrow(column) for _, column in frame.items()], names)


def is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind)


def _moments(fills: pa.Array, zone: str | None) -> pd.Series:
    """A column of zoned midnights is read as dates, so its fills are days of that zone."""
    is_text = not pa.types.is_temporal(fills.type)
    moments = pd.to_datetime(fills.to_pandas(date_as_object=False), format="ISO8601", utc=True)
    if zone and (pa.types.is_date(fills.type) or (is_text and ":" not in fills[0].as_py())):
        first_of_two = np.ones(len(fills), dtype=bool)
        return moments.dt.tz_localize(None).dt.tz_localize(zone, ambiguous=first_of_two, nonexistent="shift_forward")
    return moments.dt.tz_convert(zone)


def _by_distinct(fills: pa.Array, column: pd.Series, kind: pa.DataType) -> pd.Series:
    """For the types whose cells are Python's objects, each of which is made once."""
    distinct, dtype = fills.dictionary_encode(), column.dtype
    cells = distinct.dictionary.to_pylist()
    if isinstance(dtype, pd.CategoricalDtype):
        known = {str(category).strip(): category for category in dtype.categories}
        cells = [known.get(str(cell), cell) for cell in cells]
        new = [cell for cell in cells if cell not in dtype.categories]
        dtype = column.cat.add_categories(new).dtype if new else dtype
    elif pa.types.is_binary(kind) or pa.types.is_large_binary(kind):
        cells = [bytes_of_text(str(cell)) for cell in cells]
    elif pa.types.is_decimal(kind):
        cells = [round(Decimal(str(cell)), kind.scale) for cell in cells]
    elif pa.types.is_time(kind):
        cells = list(map(time.fromisoformat, cells))
    elif pa.types.is_duration(kind):
        cells = list(map(pd.Timedelta, cells))
    else:
        known = {str(cell): cell for cell in column.dropna().unique()} if pd.api.types.is_object_dtype(dtype) else {}
        cells = [known.get(str(cell), str(cell)) for cell in cells]
    return pd.Series(cells, dtype=dtype).take(distinct.indices.to_numpy())


def _converted(fills: pa.Array, column: pd.Series, kind: pa.DataType) -> pd.Series:
    """Raises where the column's dtype would change a fill."""
    dtype = column.dtype
    if isinstance(dtype, pd.PeriodDtype):
        return pd.Series(pd.arrays.PeriodArray(fills.cast(pa.int64()).to_numpy(), dtype=dtype))
    if pa.types.is_null(kind) or (is_number(kind) and not is_number(fills.type) and column.isna().all()):
        raise TypeError("A column of nothing but None or NaN has no type to keep.")
    if pa.types.is_timestamp(kind):
        return _moments(fills, kind.tz).astype(dtype)
    if is_number(kind) or pa.types.is_boolean(kind) or pa.types.is_date(kind):
        return fills.cast(kind).to_pandas().astype(dtype)
    return _by_distinct(fills, column, kind)


def in_dtype_of(fills: pa.Array, column: pd.Series, kind: pa.DataType) -> pd.Series:
    """`kind` is the column's Arrow type. Fills that it cannot hold, as integers cannot hold 27.4, keep their own."""
    try:
        return _converted(fills, column, kind)
    except (ValueError, TypeError, ArithmeticError, pa.ArrowException):
        return fills.to_pandas()
