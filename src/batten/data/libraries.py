"""A polars frame in the library that the user works with."""

from importlib.util import find_spec
from typing import Any

import narwhals as nw
import polars as pl

from batten.errors import InputError, require_choice


def library_of(data: Any) -> str | None:
    if nw.dependencies.is_pandas_dataframe(data) or nw.dependencies.is_dask_dataframe(data):
        return "pandas"
    return "polars" if isinstance(data, pl.DataFrame | pl.LazyFrame) else None


def library_for(data: Any, library: str | None, fitted_with: str | None = None) -> str:
    """The one asked for, or that of `data`, or that of the fit's own data if it is installed, or else polars."""
    own = fitted_with if fitted_with == "pandas" and find_spec("pandas") else "polars"
    return require_choice("library", library or library_of(data) or own, ("polars", "pandas"))


def in_library(frame: pl.DataFrame, library: str, index: Any = None) -> Any:
    """A gap is null in polars and NaN in pandas. This needs no pyarrow."""
    if library == "polars":
        return frame.fill_nan(None)
    try:
        import pandas as pd
    except ImportError as error:
        raise InputError('pandas is not installed. Install it, or use library="polars".') from error

    def converted(column: pl.Series) -> Any:
        zone = getattr(column.dtype, "time_zone", None)
        values = column.to_numpy()
        return pd.DatetimeIndex(values, tz="UTC").tz_convert(zone) if zone else values

    return pd.DataFrame({column.name: converted(column) for column in frame}, index=index)
