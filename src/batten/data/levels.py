"""Match a column's levels to those that a fit knows, however a table spells their numbers and dates."""

import re
from collections import Counter
from collections.abc import Collection, Hashable
from contextlib import suppress
from decimal import Decimal

import polars as pl

from batten.data.files.batch import Options
from batten.data.frames import open_table
from batten.errors import InputError

_NUMBER = re.compile(r"[-+]?(\d+(\.\d*|,(?!\d{3}$)\d+)?|\.\d+)([eE][-+]?\d{1,3})?")  # 1,000 is ambiguous


def _values(levels: list[str]) -> dict[str, Hashable]:
    """The number or the time that each level spells, if it spells one."""
    numbers = {level: Decimal(level.replace(",", ".")) for level in levels if _NUMBER.fullmatch(level)}
    if levels and not numbers:
        with suppress(InputError):  # the order of day and month is in doubt
            typer = open_table({"level": levels}, Options()).first
            if typer.kind("level") == "time":
                times = typer.read(typer.first, "level", "time").cast(pl.Datetime("us"))
                return {level: time for level, time in zip(levels, times, strict=True) if time is not None}
    return dict(numbers)


def respelt(column: pl.Series, known: Collection[str]) -> pl.Series:
    """Replace an unknown level by the one known level of the same value, as 0.5 by 0.50."""
    found = column.drop_nulls().unique().sort().to_list()
    if set(found) <= set(known):
        return column
    values = _values(list(known))
    counts = Counter(values.values())
    spelling = {value: level for level, value in values.items() if counts[value] == 1}
    new = {level: value for level, value in _values(found).items() if level not in known}
    return column.replace({level: spelling.get(value, level) for level, value in new.items()})
