"""Give a file's columns their types. Conventions are settled on the first batch and then held to."""

from dataclasses import replace
from functools import cached_property
from typing import NoReturn

import polars as pl

from batten.data.files import cells, dates
from batten.data.files.batch import Batch, Options
from batten.errors import InputError

_SAMPLE = 2000


class Typer:
    """Reads the columns of one file as "number", "time", "duration" or "category"."""

    def __init__(self, first: Batch, options: Options, earlier: "Typer | None" = None) -> None:
        """Files that are laid out alike share the conventions of an `earlier` one."""
        self.first, self.options = first, options
        alike = earlier if earlier and earlier.first.separator == first.separator else None
        self.decimals: dict[str, str] = alike.decimals if alike else {}
        self._orders: dict[str, str] = alike._orders if alike else {}

    def kind(self, name: str) -> str:
        """Tell a column's kind by the majority of its cells, so that a typo does not change it."""
        column = self.first.frame[name]
        if column.dtype != pl.String:
            return self._native_kind(column)
        sample = cells.present(column.head(_SAMPLE)).drop_nulls()
        sample = sample if len(sample) else cells.present(column).drop_nulls().head(_SAMPLE)
        bare = cells.bare_numbers(sample)
        shares = {
            "number": bare.str.contains("|".join([*cells.STYLES.values(), r"^[<>≤≥~] ?[\d.,]+$"])),
            "time": dates.looks_like_dates(sample),
            "duration": dates.looks_like_durations(sample),
        }
        return next((kind for kind, found in shares.items() if 2 * found.sum() >= len(sample)), "category")

    def _native_kind(self, column: pl.Series) -> str:
        dtype = column.dtype
        if dtype.is_numeric() or dtype == pl.Null:
            return "number"
        if dtype.is_temporal():
            return "duration" if dtype in (pl.Duration, pl.Time) else "time"
        if dtype in (pl.Boolean, pl.Categorical, pl.Enum):
            return "category"
        raise InputError(
            f"Column {column.name!r} of {self.first.source} has type {dtype}, which is not a number, a date or text. "
            "Name the other columns with --features."
        )

    def read(self, batch: Batch, name: str, kind: str) -> pl.Series:
        """Return a column with its gaps as nulls. A cell that cannot be read is an error."""
        column = batch.frame[name]
        native = None if column.dtype == pl.String else self._native_kind(column)
        if kind == "category":
            return _levels(column.cast(pl.String))
        if self.options.missing:
            coded = column.cast(pl.String).str.strip_chars().is_in(self.options.missing)
            codes = pl.Series(self.options.missing).cast(pl.Float64, strict=False).drop_nulls()
            coded |= column.cast(pl.Float64, strict=False).is_in(codes.implode())
            column = column.set(coded.fill_null(False), None)
            batch = replace(batch, frame=column.to_frame())
        if native is None:
            return self._numbers(batch, name) if kind == "number" else self._times(batch, name, kind)
        if native != kind:
            raise InputError(
                f"Column {name!r} of {batch.source} has type {column.dtype}, but a {kind} is needed."
            )
        if column.dtype == pl.Time:
            return column.cast(pl.Int64).cast(pl.Duration("ns"))
        return column.cast(pl.Float64) if kind == "number" else column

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

    def _decimal(self, batch: Batch, name: str) -> str:
        """Settle the decimal mark: by the option, the column's own cells, or the other columns."""
        if self.options.decimal or name in self.decimals:
            return self.options.decimal or self.decimals[name]
        column = batch.frame[name]
        marked = column.filter(column.str.contains("[.,，．]"))
        for sample in (marked.head(_SAMPLE), marked):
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
            "could have a decimal mark or a thousands separator. Say which with --decimal . or --decimal ,"
        )
        return self._refuse(batch, name, column.is_in(sample.filter(doubtful).implode()), problem)

    def _numbers(self, batch: Batch, name: str) -> pl.Series:
        column, decimal = batch.frame[name], self._decimal(batch, name)
        if decimal == ".":
            numbers = column.cast(pl.Float64, strict=False)
            if numbers.null_count() == column.null_count() + (column == "").sum():
                return numbers
        text = cells.present(column)
        numbers = cells.to_floats(cells.bare_numbers(text), decimal)
        wrong = numbers.is_null() & text.is_not_null()
        if wrong.any():
            remedy = "Correct it or empty it. If the column is not numeric, name it in --categories."
            self._refuse(batch, name, wrong, f"is not a number. {remedy}")
        signs = text.str.extract(cells.SIGN)
        if signs.null_count() < len(signs):
            usual = signs.drop_nulls().mode().sort()[0]
            other = (signs != usual).fill_null(usual == "%") & (numbers != 0).fill_null(False)
            if other.any():
                self._refuse(
                    batch, name, other, f"is not in {usual} as other cells are. Put the column in one unit."
                )
            self.options.notice(
                f"{name} is taken as written, in {usual}" + (": 12% is 12." if usual == "%" else ".")
            )
        return numbers

    def _times(self, batch: Batch, name: str, kind: str) -> pl.Series:
        text = cells.present(batch.frame[name])
        if kind == "duration":
            times = dates.to_durations(text)
            if (text.str.count_matches(":") == 1).any():
                self.options.notice(
                    f"{name} was read as hours and minutes. Write minutes and seconds as 0:07:30."
                )
        else:
            order = self.options.dates or self._orders.get(name) or dates.date_order(text)
            if order is None:
                problem = (
                    "could have its day, month and year in another order. Say which: --dates dmy, mdy or ymd."
                )
                self._refuse(batch, name, text.is_not_null(), problem)
            if not (self.options.dates or name in self._orders) and 0 < dates.order_votes(text)[order] < 3:
                self.options.notice(
                    f"{name} was read as {order}, on the evidence of very few dates. If that is wrong, set --dates."
                )
            times = dates.to_times(text, self._orders.setdefault(name, order))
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


def _levels(text: pl.Series) -> pl.Series:
    text = text.zip_with((text == "Na").fill_null(False), cells.present(text, cells.MISSING_TEXT))  # sodium
    text = text.str.normalize("NFC").str.replace(r"^(-?\d+)\.0$", "${1}")
    lower = text.str.to_lowercase()
    return lower.zip_with(lower.is_in(["true", "false"]).fill_null(False), text)
