"""Checked training data, as every Spec takes them."""

import re
from dataclasses import replace
from functools import cached_property

import numpy as np

from batten.arrays import Array, dense
from batten.data.schema import Schema
from batten.errors import InputError
from batten.linalg.survey import Survey
from batten.rows import Chunk, Rows
from batten.values import frozen

_YEARS = re.compile(r"(decimal|calendar)?[ _.]?(year|yr)s?|time|date", re.I)


def calendar_years(schema: Schema, survey: Survey) -> list[str]:
    """The inputs that are named like a year and hold years. Their 0 is arbitrary, so no power of them is a law."""
    places = ((j, name) for j, name in enumerate(schema.names) if _YEARS.fullmatch(name))
    return [name for j, name in places if 1600 <= survey.low[j] <= survey.high[j] <= 2200]


@frozen
class Data:
    """`rows` hold the inputs as `schema` encodes them, and classes as their places in `classes`.

    `flat` says that y came as one column without a second axis, and `grouped` that the rows have groups.
    `places` has each row's number in the user's table, where some of its rows were left out.
    Where there is a `table`, the rows are coded as that schema codes them, with gaps, and only a search takes them.
    `filled` says that the rows had gaps in their numbers, which have been filled in.
    """

    schema: Schema
    rows: Rows
    targets: tuple[str, ...]
    flat: bool = True
    grouped: bool = False
    classes: Array | None = None
    places: Array | None = None
    table: Schema | None = None
    filled: bool = False

    @property
    def numbered(self) -> Chunk:
        """The rows in memory, with the positions by which to name them to the user."""
        rows = in_memory(self.rows, "Naming rows")
        return rows if self.places is None else replace(rows, position=self.places[rows.positions])

    @cached_property
    def time(self) -> int | None:
        """What puts the rows in time order: the first dated input, or else a year that has one row to each value."""
        inputs = self.schema.inputs if self.schema.columns else ()
        dated = [j for j, item in enumerate(inputs) if item.column.kind == "time"]
        if dated or not any(_YEARS.fullmatch(item.column.name) for item in inputs):
            return next(iter(dated), None)
        X, years = dense(self.survey.rows.X), map(self.schema.names.index, self.years)
        return next((j for j in years if len(np.unique(X[:, j])) == len(X)), None)

    @property
    def years(self) -> list[str]:
        """The numbers that are calendar years."""
        return calendar_years(self.schema, self.survey)

    @cached_property
    def survey(self) -> Survey:
        """The first pass over the rows, made once."""
        return self.rows.reduce(Survey.of)

    def surveyed(self, survey: Survey) -> "Data":
        """The same data, whose first pass has been made already."""
        vars(self)["survey"] = survey
        return self

    def take(self, index: Array) -> "Data":
        """Some of the rows, as a data set of their own."""
        return replace(
            self, rows=in_memory(self.rows, "Refitting in every fold").take(index).renumbered(), places=None
        )


def in_memory(rows: Rows, who: str) -> Chunk:
    if not isinstance(rows, Chunk):
        raise InputError(
            f"{who} needs its rows in memory. Fit it on a sample, or compute the Dask collection first."
        )
    return rows
