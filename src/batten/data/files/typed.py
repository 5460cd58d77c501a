"""Give a file's columns their types. Conventions are a model's, or are settled on the first batch and held to."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from batten.arrays import Array
from batten.data.files import cells, codes
from batten.data.files.batch import Batch, Options
from batten.data.files.clocks import Clock
from batten.data.files.kinds import SAMPLE, as_digits, kind_of, native_kind
from batten.data.files.numerals import Numerals
from batten.data.files.times import Times
from batten.data.schema import Spelling
from batten.errors import InputError

_NEIGHBOURS = 20


class Typer:
    """Reads the columns of one file as "number", "time", "duration" or "category"."""

    def __init__(self, first: Batch, options: Options, earlier: "Typer | None" = None) -> None:
        """Files that are laid out alike share the conventions of an `earlier` one."""
        self.first, self.options = first, options
        self._numerals: Numerals = Numerals(first, options, self.kind, earlier._numerals if earlier else None)
        self._times: Times = Times(first, options, earlier._times if earlier else None)
        self._usual: dict[str, Array] = earlier._usual if earlier else {}
        self._first_codes: dict[str, list[float]] = earlier._first_codes if earlier else {}
        self._codes: dict[str, set[float]] = earlier._codes if earlier else defaultdict(set)
        self._kinds: dict[str, str] = {}
        self._earlier_clocks: dict[str, Clock] = earlier.clocks if earlier else {}
        self.clocks: dict[str, Clock] = {}

    def kind(self, name: str) -> str:
        if name not in self._kinds:
            self._kinds[name] = kind_of(self.first.frame[name], self.first.source, self.options)
        return self._kinds[name]

    def take_as_category(self, name: str) -> None:
        self._kinds[name] = "category"

    def _named_codes(self, name: str) -> tuple[str, ...]:
        learnt = self.options.learnt(name)
        return learnt.codes if learnt and self.options.missing is None else self.options.missing or ()

    def read(self, batch: Batch, name: str, kind: str) -> pl.Series:
        """Return a column with its gaps as nulls. A cell that cannot be read is an error."""
        column = batch.frame[name]
        native = None if column.dtype == pl.String else native_kind(column, self.first.source)
        if named := self._named_codes(name):
            column = codes.without_named(column, named)
            batch = replace(batch, frame=batch.frame.with_columns(column))
        if kind == "category":
            return _levels(column.cast(pl.String), self.options.as_shown)
        if (native, kind) == ("number", "time") or (native == "category" and column.dtype != pl.Boolean):
            batch, native = replace(batch, frame=batch.frame.with_columns(as_digits(column))), None
        if native is None:
            readers = {"number": self._numerals.read, "time": self._times.read}
            column = readers.get(kind, self._times.read_durations)(batch, name)
        elif native != kind:
            raise InputError(
                f"Column {name!r} of {batch.source} has type {column.dtype}, but a {kind} is needed."
            )
        elif column.dtype == pl.Time:
            column = column.cast(pl.Int64).cast(pl.Duration("ns"))
        if kind == "duration" and self.options.as_shown and batch.frame[name].dtype != pl.Duration:
            clock = self.clocks.setdefault(name, Clock(name, self.options, self._earlier_clocks.get(name)))
            return clock.counted_on(column, batch)
        if kind == "time":
            self._times.settle_century(column, name)
        return self._without_codes(batch, name, column.cast(pl.Float64)) if kind == "number" else column

    def _beside(self, batch: Batch, name: str, rows: Array) -> Array:
        """The numbers that a batch's other columns have in some rows."""
        schema = batch.frame.schema.items()
        names = [
            other for other, dtype in schema if other != name and (dtype.is_numeric() or dtype == pl.String)
        ]
        if not names:
            return np.empty((len(rows), 0))
        return cells.rough_numbers(batch.frame[names[:_NEIGHBOURS]][rows], self.options.decimal)

    def _without_codes(self, batch: Batch, name: str, numbers: pl.Series) -> pl.Series:
        def without(found: list[float]) -> pl.Series:
            return numbers.set(numbers.is_in(found).fill_null(False), None) if found else numbers

        if named := self._named_codes(name):
            numbers = without(codes.as_numbers(named))
        if name not in self._usual:
            self._usual[name] = numbers.to_numpy()[:: len(numbers) // SAMPLE + 1].copy()
        if self.options.missing is not None:
            return numbers
        numbers = without(self._first_codes.get(name, []))
        evidence = codes.Evidence(numbers.to_numpy(), self._usual[name], partial(self._beside, batch, name))
        found = codes.codes_in(evidence, name, self.options, self.options.learnt(name) is not None)
        if found:
            self._codes[name].update(found)
        self._first_codes.setdefault(name, found)
        return without(found)

    def spellings(self, kinds: Mapping[str, str]) -> tuple[Spelling, ...]:
        """How some columns are written. A code that the file has elsewhere counts for them too."""
        for name, kind in kinds.items():
            if kind in ("number", "time") and name not in self._usual and name not in self._times.centuries:
                self.read(self.first, name, kind)
        everywhere = set[float]().union(*self._codes.values())

        def spelling(name: str, kind: str) -> Spelling:
            if kind != "number":
                return replace(self._times.spelling(name), codes=self.options.missing or ())
            shared = (code for code in everywhere if codes.would_be_code(code, self._usual[name]))
            found = tuple(map(codes.as_text, sorted({*self._codes.get(name, ()), *shared})))
            return replace(self._numerals.spelling(name), codes=self.options.missing or found)

        return tuple(spelling(name, kind) for name, kind in kinds.items())

    @property
    def decimal(self) -> str:
        """The mark for numbers that are written beside this file's."""
        return self.options.decimal or ("," if "," in self._numerals.decimals.values() else ".")


def _levels(text: pl.Series, as_shown: bool) -> pl.Series:
    if as_shown and text.str.starts_with("#").any():
        text = text.str.replace(f"^({cells.ERROR_VALUE})$", "")
    text = text.str.strip_chars_end("␀")  # the NULs that pad a field of fixed width
    text = text.zip_with((text == "Na").fill_null(False), cells.present(text, cells.MISSING_TEXT))  # sodium
    text = text.str.normalize("NFC").str.replace(r"^(-?\d+)\.0$", "${1}")
    lower = text.str.to_lowercase()
    return lower.zip_with(lower.is_in(["true", "false"]).fill_null(False), text)
