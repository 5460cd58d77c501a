"""Check the columns that come beside X: targets, weights and groups."""

import datetime
from collections.abc import Mapping
from itertools import combinations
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


def pandas_index(values: Any) -> Any:
    """The index of a pandas frame or series, or None."""
    kinds = nw.dependencies.is_pandas_like_dataframe, nw.dependencies.is_pandas_like_series
    return values.index if hasattr(values, "index") and any(kind(values) for kind in kinds) else None


def require_same_order(indexes: Mapping[str, Any]) -> None:
    """Rows pair by position. Refuse indexes with the same labels in another order, and warn if they share some."""
    distinct: dict[str, Any] = {}
    for name, index in indexes.items():
        if index is not None and not any(index.equals(other) for other in distinct.values()):
            distinct[name] = index
    for (owner, first), (name, index) in combinations(distinct.items(), 2):
        if (
            len(index) != len(first)
            or index.nlevels != first.nlevels
            or not (shared := index.isin(first)).any()
        ):
            continue
        both = (
            f"The indexes of {owner} ({listing(first[:3].tolist())}, …) and {name} "
            f"({listing(index[:3].tolist())}, …)"
        )
        if shared.all() and first.isin(index).all():
            raise InputError(
                f"{both} hold the same labels in another order. To pair the rows by label, pass "
                f"{name}.loc[{owner}.index]; if position is right, pass {name}.to_numpy()."
            )
        warn(
            BattenWarning(
                f"{both} share only some labels, and their rows are paired by position. If that is right, pass "
                f"{name}.to_numpy(); if not, take both from one frame."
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
