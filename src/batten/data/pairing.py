"""Check the columns that come beside X: targets, weights and groups."""

import datetime
from typing import Any

import narwhals as nw
import numpy as np

from batten.arrays import Array
from batten.data.columns import as_frame
from batten.errors import BattenWarning, InputError, listing, suggestion, warn

_TIMES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)


def _holds_times(values: Any) -> bool:
    typed = nw.from_native(values, allow_series=True, pass_through=True)
    if isinstance(typed, nw.DataFrame):
        return any(_holds_times(column.to_native()) for column in typed.iter_columns())
    if isinstance(typed, nw.Series) and (typed.dtype.is_temporal() or typed.dtype.is_numeric()):
        return typed.dtype.is_temporal()
    first = np.asarray(values[:1] if isinstance(values, list | tuple) else values).flat[:1]
    return any(isinstance(item, _TIMES) for item in first)


def require_no_times(values: Any, what: str) -> None:
    """Every library would convert these to a count of its own unit, with no word of which."""
    if _holds_times(values):
        raise InputError(f"{what} holds dates or durations. Convert it to a number, such as seconds or days.")


def warn_if_indexes_differ(X: Any, **columns: Any) -> None:
    """Rows are paired by position. Warn where pandas' labels would pair them otherwise."""
    indexes = [
        (name, values.index)
        for name, values in {"X": X, **columns}.items()
        if hasattr(values, "index")
        if nw.dependencies.is_pandas_like_dataframe(values) or nw.dependencies.is_pandas_like_series(values)
    ]
    for name, index in indexes[1:]:
        owner, first = indexes[0]
        comparable = len(index) == len(first) and index.nlevels == first.nlevels
        if comparable and not index.equals(first) and index.isin(first).any():
            warn(
                BattenWarning(
                    f"The indexes of {owner} ({listing(first[:3].tolist())}, …) and {name} "
                    f"({listing(index[:3].tolist())}, …) differ, and their rows are paired by position. To pair "
                    f"them by label, pass {name}.loc[{owner}.index]; if position is right, pass {name}.to_numpy()."
                )
            )


def weight_column(X: Any, name: str, required: bool) -> Array | None:
    """A frame's column of weights, with NaN for gaps. None if it is absent and not `required`."""
    frame = as_frame(X) if name else None
    labels = [] if frame is None else frame.columns
    if frame is None or name not in labels:
        if required:
            raise InputError(f"X has no column {name!r} of weights.{suggestion(name, map(str, labels))}")
        return None
    column = frame.get_column(name)
    if not column.dtype.is_numeric() and column.null_count() < len(column):
        raise InputError(f"Column {name!r} must hold weights, but its type is {column.dtype}. Convert it.")
    return column.cast(nw.Float64).to_numpy()
