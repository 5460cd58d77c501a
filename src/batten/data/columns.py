"""Take a frame or a mixed array apart into typed NumPy columns, refusing gaps."""

import datetime
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from numbers import Real
from typing import Any, NoReturn

import narwhals as nw
import numpy as np

from batten.arrays import Array, Matrix, spans
from batten.errors import InputError, listing
from batten.values import frozen


@frozen
class Values:
    """One column. `kind` is "number", "time" (in UTC), "duration" or "category" (as strings).

    Where `present` flags some of the rows, `data` has only theirs.
    """

    name: str
    kind: str
    data: Array
    zone: str = ""
    present: Array | None = None


def refuse_gap(what: str, row: int, column: str | int | None, value: str) -> NoReturn:
    where = f"row {row}" + ("" if column is None else f", column {column!r}")
    raise InputError(
        f"{what} holds {value} at {where} (rows count from 0). Drop that row or fill the value in."
    )


def require_finite(values: Matrix, what: str, names: Sequence[str] | None = None, gaps: bool = False) -> None:
    """Name the first NaN or infinity in a dense or CSR array. With `gaps`, NaN is allowed."""
    stored = values if isinstance(values, np.ndarray) else values.data
    with np.errstate(all="ignore"):
        if np.isfinite(stored.sum()) or (gaps and not np.isinf(stored).any()):
            return
    for part in spans(len(stored), 8192):
        bad = np.argwhere(np.isinf(stored[part]) if gaps else ~np.isfinite(stored[part]))
        if len(bad):
            row, column = part.start + int(bad[0, 0]), int(bad[0, -1])
            value = "NaN" if np.isnan(stored[part][tuple(bad[0])]) else "infinity"
            if stored is not values:
                row, column = (
                    int(np.searchsorted(values.indptr, row, side="right")) - 1,
                    int(values.indices[row]),
                )
            refuse_gap(what, row, None if values.ndim == 1 else names[column] if names else column, value)


def require_unmasked(values: Any, what: str) -> None:
    if isinstance(values, np.ma.MaskedArray) and np.ma.getmaskarray(values).any():
        place = np.argwhere(np.ma.getmaskarray(values))[0].tolist()
        refuse_gap(what, place[0], place[1] if len(place) > 1 else None, "a masked value")


def as_frame(X: Any) -> Any:
    """Return a narwhals frame, or None if X is not a frame."""
    if isinstance(X, np.ndarray | list | tuple):
        return None
    if nw.dependencies.is_pandas_like_dataframe(X):
        repeated = [name for name, count in Counter(X.columns).items() if count > 1]
        if repeated:
            raise InputError(f"More than one column is named {listing(repeated)}. Give each its own name.")
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        return frame.collect()
    return frame if isinstance(frame, nw.DataFrame) else None


def looks_numeric(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _require_no_typo(name: str, data: Array) -> None:
    """Text that is nearly all numbers is a column of numbers with a mistake in it."""
    if not any(looks_numeric(text) for text in data[:20]):
        return
    levels, first = np.unique(data, return_index=True)
    numeric = np.array([looks_numeric(level) for level in levels])
    if numeric.sum() >= 5 and 0.8 <= numeric.mean() < 1:
        row = int(first[~numeric].min())
        raise InputError(
            f"Column {name!r} holds numbers as text, but row {row} is {str(data[row])!r}. "
            "Correct it and convert the column to numbers, or cast it to a categorical type."
        )


def _from_objects(name: str, data: Array) -> Values:
    for row, item in enumerate(data):
        if item is None or (isinstance(item, float) and item != item):
            refuse_gap("X", row, name, "a missing value (None or NaN)")
    first = data[0] if len(data) else 0.0
    families: list[Any] = [bool | np.bool_, str, Real | Decimal, datetime.date, datetime.timedelta]
    family = next((item for item in families if isinstance(first, item)), None)
    for row, item in enumerate(data):
        if family is None:
            raise InputError(
                f"Column {name!r} holds values such as {item!r}. Convert it to numbers, timestamps, durations or text."
            )
        if not isinstance(item, family):
            raise InputError(
                f"Column {name!r} holds {item!r} at row {row}, and starts with {first!r}. "
                "Give it one type: numbers, dates, text or booleans."
            )
    if isinstance(first, datetime.date):
        zone = str(getattr(first, "tzinfo", None) or "")
        naive = [
            t.astimezone(datetime.UTC).replace(tzinfo=None) if getattr(t, "tzinfo", None) else t for t in data
        ]
        return Values(name, "time", np.array(naive, dtype="datetime64[us]"), zone)
    dtype = [bool, str, float, None, "timedelta64[us]"][families.index(family)]
    return from_array(name, data.astype(dtype))


def from_array(name: str, data: Array) -> Values:
    """Type a one-dimensional array."""
    kind = data.dtype.kind
    if kind == "O":
        return _from_objects(name, data)
    if kind in "Mm":
        if np.isnat(data).any():
            refuse_gap("X", int(np.isnat(data).argmax()), name, "a missing time (NaT)")
        return Values(name, "time" if kind == "M" else "duration", data)
    if kind == "b":
        return Values(name, "category", np.where(data, "true", "false"))
    if kind in "UST":
        text = np.array(data.tolist(), dtype=str)
        _require_no_typo(name, text)
        return Values(name, "category", text)
    if kind not in "fiu":
        raise InputError(f"Column {name!r} has type {data.dtype}. Use numbers, dates, text or booleans.")
    return Values(name, "number", data)


def level_names(items: Sequence[Any]) -> Array:
    """Levels as text, in which 2 and 2.0 are one."""
    if items and not isinstance(items[0], str):
        items = [
            str(int(item)) if isinstance(item, float) and item.is_integer() else str(item) for item in items
        ]
    return np.array(items, dtype=str)


def declared_levels(series: Any) -> Array:
    """The levels that a column's type allows, whether or not they occur."""
    if series.dtype == nw.Boolean:
        return np.array(["false", "true"])
    declares = series.dtype == nw.Enum or (
        series.dtype == nw.Categorical and series.implementation.is_pandas_like()
    )
    return level_names(list(series.to_native().dtype.categories) if declares else [])


def declared_orders(table: Any) -> dict[str, list[str]]:
    """The declared levels of each column of text in a narwhals frame, in their order. There may be none."""
    kinds = getattr(table, "schema", {})
    return {
        str(name): declared_levels(table.get_column(name)).tolist()
        for name in kinds
        if kinds[name] in (nw.Enum, nw.Categorical, nw.String)
    }


def with_gaps(name: str, column: Any) -> Values:
    """Type a narwhals series or an array that may have gaps. Among floats they stay, as NaN."""
    if not isinstance(column, np.ndarray):
        if column.dtype == nw.Float64 and not column.implementation.is_pandas_like():
            return Values(name, "number", column.to_numpy())
        if not column.null_count():
            return from_series(name, column)
        present = ~np.asarray(column.is_null().to_numpy(), bool)
        values = from_series(name, column.drop_nulls()) if present.any() else None
    else:
        if column.dtype.kind == "O":
            present = np.array([not _is_gap(item) for item in column], bool)
        else:
            present = ~np.isnat(column) if column.dtype.kind in "Mm" else np.ones(len(column), bool)
        values = from_array(name, column[present]) if present.any() else None
    return replace(values or Values(name, "number", np.empty(0)), present=present)


def _is_gap(item: Any) -> bool:
    return item is None or type(item).__name__ == "NAType" or bool(item != item)


def from_series(name: str, series: Any) -> Values:
    """Type a narwhals series."""
    if series.null_count():
        refuse_gap("X", int(series.is_null().to_numpy().argmax()), name, "a missing value (null or NaN)")
    dtype = series.dtype
    if dtype in (nw.Categorical, nw.Enum):
        return Values(name, "category", level_names(series.to_list()))
    if dtype == nw.Datetime and dtype.time_zone:
        naive = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return Values(name, "time", naive.to_numpy(), str(dtype.time_zone))
    if dtype == nw.String:
        return from_array(name, np.array(series.to_list(), dtype=str))
    return from_array(
        name, (series.cast(nw.Float64) if dtype in (nw.Decimal, nw.Int128, nw.UInt128) else series).to_numpy()
    )
