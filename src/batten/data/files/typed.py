"""Give a file's columns their types. Conventions are settled on the first batch and then held to."""

import re
from dataclasses import replace
from functools import cached_property
from typing import NoReturn

import polars as pl

from batten.arrays import Array
from batten.data.files import cells, codes, dates
from batten.data.files.batch import Batch, Options
from batten.data.files.clocks import Clock
from batten.data.files.kinds import SAMPLE, native_kind, text_kind
from batten.errors import InputError
from batten.wording import option

_PLAIN_POINT = re.compile(r"\.(\d\d?|\d{4,})$|^-?0\.")  # a point that cannot mark thousands


class Typer:
    """Reads the columns of one file as "number", "time", "duration" or "category"."""

    def __init__(self, first: Batch, options: Options, earlier: "Typer | None" = None) -> None:
        """Files that are laid out alike share the conventions of an `earlier` one."""
        self.first, self.options = first, options
        alike = earlier if earlier and earlier.first.separator == first.separator else None
        self.decimals: dict[str, str] = alike.decimals if alike else {}
        self._orders: dict[str, str] = alike._orders if alike else {}
        self._units: dict[str, str] = earlier._units if earlier else {}
        self._usual: dict[str, Array] = earlier._usual if earlier else {}
        self._flagged: set[str] = earlier._flagged if earlier else set()
        self._kinds: dict[str, str] = {}
        self._earlier_clocks: dict[str, Clock] = earlier.clocks if earlier else {}
        self.clocks: dict[str, Clock] = {}

    def kind(self, name: str) -> str:
        column = self.first.frame[name]
        if column.dtype != pl.String:
            return native_kind(column, self.first.source)
        if name not in self._kinds:
            self._kinds[name] = text_kind(column, self.options)
        return self._kinds[name]

    def read(self, batch: Batch, name: str, kind: str) -> pl.Series:
        """Return a column with its gaps as nulls. A cell that cannot be read is an error."""
        column = batch.frame[name]
        native = None if column.dtype == pl.String else native_kind(column, self.first.source)
        if self.options.missing:
            column = codes.without_named(column, self.options)
            batch = replace(batch, frame=batch.frame.with_columns(column))
        if kind == "category":
            return _levels(column.cast(pl.String), self.options.as_shown)
        if native is None:
            column = self._numbers(batch, name) if kind == "number" else self._times(batch, name, kind)
        elif native != kind:
            raise InputError(
                f"Column {name!r} of {batch.source} has type {column.dtype}, but a {kind} is needed."
            )
        elif column.dtype == pl.Time:
            column = column.cast(pl.Int64).cast(pl.Duration("ns"))
        if kind == "duration" and self.options.as_shown and batch.frame[name].dtype != pl.Duration:
            clock = self.clocks.setdefault(name, Clock(name, self.options, self._earlier_clocks.get(name)))
            return clock.counted_on(column, batch)
        if kind != "number":
            return column
        numbers = column.cast(pl.Float64)
        if name not in self._usual:
            self._usual[name] = numbers.to_numpy()[:: len(numbers) // SAMPLE + 1].copy()
        return codes.without_codes(numbers, name, self._usual[name], self.options)

    @property
    def decimal(self) -> str:
        """The mark for numbers that are written beside this file's."""
        return self.options.decimal or ("," if "," in self.decimals.values() else ".")

    def _refuse(self, batch: Batch, name: str, wrong: pl.Series, problem: str) -> NoReturn:
        row = int(wrong.arg_true()[0])
        others = f" ({int(wrong.sum()) - 1:,} more cells are like it)" if wrong.sum() > 1 else ""
        raise InputError(
            f"{batch.place(row)}: {batch.frame[name][row][:60]!r} in column {name!r}{others} {problem}"
        )

    @cached_property
    def _file_votes(self) -> dict[str, int]:
        texts = [
            column.head(200)
            for column in self.first.frame[:, :50]
            if column.dtype == pl.String and self.kind(column.name) == "number"
        ]
        return cells.decimal_votes(
            cells.bare_numbers(
                pl.concat(
                    [pl.Series("", [], pl.String), *(text.alias("") for text in texts)]
                ).str.strip_chars()
            )
        )

    def _decimal(self, batch: Batch, name: str, column: pl.Series) -> str:
        """Settle the decimal mark: by the option, the column's own cells, or the other columns."""
        if self.options.decimal or name in self.decimals:
            return self.options.decimal or self.decimals[name]
        marked = column.filter(column.str.contains("[.,，．]"))
        if not len(marked):
            return "."
        for sample in (marked.head(SAMPLE), marked):
            bare = cells.bare_numbers(sample.str.strip_chars())
            votes = cells.decimal_votes(bare)
            if any(votes.values()):
                break
        doubtful = (
            bare.str.contains(cells.STYLES["."])
            & bare.str.contains(cells.STYLES[","])
            & bare.str.contains("[.,]")
        )
        mark, points = max(votes, key=votes.__getitem__), not bare.filter(doubtful).str.contains(",").any()
        if any(votes.values()):  # one stray cell must not multiply the others by a thousand
            thousands = bare.filter(doubtful).str.contains("," if mark == "." else r"\.").sum()
            if votes[mark] > thousands / 2 or bare.str.contains(r"[.,]\d{3}[.,]").any():
                return self.decimals.setdefault(name, mark)
        elif not doubtful.any():
            return "."
        elif points and batch.separator == ",":
            return self.decimals.setdefault(name, ".")
        elif (
            bool(self._file_votes["."]) != bool(self._file_votes[","]) and sum(self._file_votes.values()) > 1
        ):
            return self.decimals.setdefault(name, "." if self._file_votes["."] else ",")
        elif points and batch.separator != ";" and not self._file_votes[","]:
            return self.decimals.setdefault(name, ".")
        problem = (
            f"could have a decimal mark or a thousands separator. Say which with {option('decimal', '.')} "
            f"or {option('decimal', ',')}"
        )
        return self._refuse(batch, name, column.is_in(sample.filter(doubtful).implode()), problem)

    def _numbers(self, batch: Batch, name: str) -> pl.Series:
        column = batch.frame[name]
        numbers = column.cast(pl.Float64, strict=False)
        if not numbers.null_count() or numbers.null_count() == column.null_count() + (column == "").sum():
            if any(_PLAIN_POINT.search(cell or "") for cell in column.head(50).to_list()):
                self.decimals.setdefault(name, ".")
            if self._decimal(batch, name, column) == ".":
                return numbers
        if column.str.contains(r"^(-?\d+(,\d+)?)?$").all() and self._decimal(batch, name, column) == ",":
            return column.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        written = cells.present(column)
        text, units = written, written.clear(len(written))
        if written.str.contains(r"\d[^\d.,]").any():
            text, units = self._parted(written, name)
        numbers = cells.to_floats(cells.bare_numbers(text), self._decimal(batch, name, text))
        wrong = numbers.is_null() & text.is_not_null()
        censored = wrong & written.str.contains("^" + cells.CENSORED)
        if censored.any():
            problem = (
                "is not a number, but a reading beyond a limit of detection. Leaving such rows out biases the fit, "
                "so put a value in their place, such as half the limit, or leave them out by naming them "
                f"in {option('missing')}."
            )
            self._refuse(batch, name, censored, problem)
        if wrong.any():
            remedy = (
                f"Correct it, or name it in {option('missing')}. If the column is not numeric, name it in "
                f"{option('categories')}."
            )
            self._refuse(batch, name, wrong, f"is not a number. {remedy}")
        if written.null_count() and column.str.contains(r"(?i)^\s*n\.?d\.?\s*$").any():
            self.options.notice(
                f"{name} holds ND, which was taken for a gap. If it means below the limit of detection, "
                "leaving those rows out biases the fit: put a value in their place."
            )
        self._require_one_unit(batch, name, numbers, units.fill_null(text.str.extract(cells.SIGN)))
        return numbers

    def _parted(self, written: pl.Series, name: str) -> tuple[pl.Series, pl.Series]:
        """The numbers without their footnote marks and units, and those units."""
        text = written.str.replace(r"(\d)(?:" + cells.FLAG + ")", "${1}")
        flagged = written.filter(text != written)
        if len(flagged) and name not in self._flagged:
            self._flagged.add(name)
            self.options.notice(
                f"{name} has numbers with a footnote's mark, such as {flagged[0]!r}. They were used."
            )
        bare, units = cells.parted_units(text)
        units = units.set(units.str.contains(f"^{cells.SIGN}$").fill_null(False), None)
        if name in self._units or (
            units.count() and cells.are_measures(bare.filter(units.is_not_null()), units)
        ):
            return bare.zip_with(units.is_not_null(), text), units
        return text, units.clear(len(units))

    def _require_one_unit(self, batch: Batch, name: str, numbers: pl.Series, units: pl.Series) -> None:
        """A currency's sign may stand on some cells only, as in accounts. Any other unit is needed on all."""
        if not units.count():
            return
        if not units.str.contains(cells.SIGN).any():
            units = units.str.replace(r"^([a-z]{2,}[^s])s$", "${1}")  # days and day
        usual = self._units.setdefault(name, units.drop_nulls().mode().sort()[0])
        needed = usual == "%" or not re.fullmatch(cells.SIGN, usual)
        other = (units != usual).fill_null(needed) & (numbers != 0).fill_null(False)
        if other.any():
            remedy = f"Put the column in one unit, or name it in {option('categories')}."
            if other.sum() > (units == usual).sum():
                self._refuse(
                    batch, name, units == usual, f"is not a number in the other cells' unit. {remedy}"
                )
            self._refuse(batch, name, other, f"is not in {usual} as other cells are. {remedy}")
        self.options.notice(
            f"{name} is taken as written, in {usual}" + (": 12% is 12." if usual == "%" else ".")
        )

    def _times(self, batch: Batch, name: str, kind: str) -> pl.Series:
        text = cells.present(batch.frame[name])
        if kind == "duration":
            times = dates.to_durations(text)
            if text.str.contains(r"^\d+:\d\d$").any():
                self.options.notice(
                    f"{name} was read as hours and minutes. Write minutes and seconds as 0:07:30."
                )
        else:
            order = self.options.dates or self._orders.get(name) or dates.date_order(text)
            if order is None:
                problem = (
                    "could have its day, month and year in another order. Say which: "
                    f"{option('dates', 'dmy')}, mdy or ymd."
                )
                self._refuse(batch, name, text.is_not_null(), problem)
            if not (self.options.dates or name in self._orders) and 0 < dates.order_votes(text)[order] < 3:
                self.options.notice(
                    f"{name} was read as {order}, on the evidence of very few dates. If that is wrong, "
                    f"set {option('dates')}."
                )
            spans = self.options.as_shown and dates.spans_years(text.head(SAMPLE))
            times = dates.to_times(text, self._orders.setdefault(name, order), spans)
            if dates.has_short_years(text):
                turn = dates.CENTURY_TURN
                self.options.notice(
                    f"{name} has two-digit years, which were read as {1900 + turn} to {1999 + turn}."
                )
        wrong = times.is_null() & text.is_not_null()
        if wrong.any():
            example = "1:30:00" if kind == "duration" else "2024-01-31 14:30"
            self._refuse(batch, name, wrong, f"is not a {kind} such as {example}. Correct it or empty it.")
        return times


def _levels(text: pl.Series, as_shown: bool) -> pl.Series:
    if as_shown and text.str.starts_with("#").any():
        text = text.str.replace(f"^({cells.ERROR_VALUE})$", "")
    text = text.zip_with((text == "Na").fill_null(False), cells.present(text, cells.MISSING_TEXT))  # sodium
    text = text.str.normalize("NFC").str.replace(r"^(-?\d+)\.0$", "${1}")
    lower = text.str.to_lowercase()
    return lower.zip_with(lower.is_in(["true", "false"]).fill_null(False), text)
