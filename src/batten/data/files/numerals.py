"""Read columns of text as numbers, each with its decimal mark, its unit and its meaning of a dash."""

import re
from collections.abc import Callable
from functools import cached_property

import polars as pl

from batten.data.files import cells
from batten.data.files.batch import Batch, Options
from batten.data.files.kinds import SAMPLE
from batten.data.schema import Spelling
from batten.wording import option, uses_flags

_PLAIN_POINT = re.compile(r"\.(\d\d?|\d{4,})$|^-?0\.")  # a point that cannot mark thousands
_USUAL_MARKS = {",": ".", ";": ","}
"""The decimal mark that goes with a separator."""


class Numerals:
    """The numbers of one file. It shares an `earlier` file's units, and its marks if it is parted alike."""

    def __init__(
        self, first: Batch, options: Options, kind: Callable[[str], str], earlier: "Numerals | None"
    ) -> None:
        self.first, self.options, self._kind = first, options, kind
        alike = earlier if earlier and earlier.first.separator == first.separator else None
        self.decimals: dict[str, str] = alike.decimals if alike else {}
        self.units: dict[str, str] = earlier.units if earlier else {}
        self.zeros: dict[str, bool] = earlier.zeros if earlier else {}  # whether a dash is 0
        self._flagged: set[str] = earlier._flagged if earlier else set()

    def spelling(self, name: str) -> Spelling:
        """A column that showed no decimal mark has that of the others."""
        marks = set(self.decimals.values())
        return Spelling(
            name,
            decimal=self.options.decimal or self.decimals.get(name, marks.pop() if len(marks) == 1 else ""),
            separator=self.first.separator,
            suffix=self.units.get(name, ""),
            dash_is_zero=self.zeros.get(name, self.first.dash_is_zero),
        )

    @cached_property
    def _file_votes(self) -> dict[str, int]:
        texts = [
            column.head(200)
            for column in self.first.frame[:, :50]
            if column.dtype == pl.String and self._kind(column.name) == "number"
        ]
        return cells.decimal_votes(
            cells.bare_numbers(
                pl.concat(
                    [pl.Series("", [], pl.String), *(text.alias("") for text in texts)]
                ).str.strip_chars()
            )
        )

    def _departs_from(self, learnt: Spelling) -> bool:
        """Whether the other columns or the separator speak for another decimal mark than the model's."""
        other, first = "." if learnt.decimal == "," else ",", self.first
        mixed = any(spelling.decimal == other for spelling in (self.options.fitted or {}).values())
        if not mixed and (self._file_votes[other] or self._file_votes[learnt.decimal]):
            return self._file_votes[other] > self._file_votes[learnt.decimal]
        moved = first.frame.width > 1 and learnt.separator not in ("", first.separator)
        return moved and _USUAL_MARKS.get(first.separator) == other

    def _decimal(self, batch: Batch, name: str, column: pl.Series) -> str:
        """Settle the decimal mark: by the option, the column's own cells, the model, or the other columns."""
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
        learnt = None if batch.pointed else self.options.learnt(name)
        learnt = learnt if learnt and learnt.decimal else None
        if learnt and mark == learnt.decimal and votes[mark]:
            return self.decimals.setdefault(name, mark)
        if any(votes.values()):  # one stray cell must not multiply the others by a thousand
            thousands = bare.filter(doubtful).str.contains("," if mark == "." else r"\.").sum()
            if votes[mark] > thousands / 2 or bare.str.contains(r"[.,]\d{3}[.,]").any():
                return self.decimals.setdefault(name, mark)
        elif not doubtful.any():
            return "."
        elif learnt and not self._departs_from(learnt):
            return self.decimals.setdefault(name, learnt.decimal)
        elif points and batch.separator == "," and (not learnt or self._file_votes["."]):
            return self.decimals.setdefault(name, ".")
        elif (
            bool(self._file_votes["."]) != bool(self._file_votes[","]) and sum(self._file_votes.values()) > 1
        ):
            return self.decimals.setdefault(name, "." if self._file_votes["."] else ",")
        elif points and batch.separator != ";" and not self._file_votes[","] and not learnt:
            return self.decimals.setdefault(name, ".")
        remedy = f"Say which with {option('decimal', '.')} or {option('decimal', ',')}"
        if self.options.fitted is not None and not uses_flags():
            remedy = "Pass a frame in which the column holds numbers."
        problem = f"could have a decimal mark or a thousands separator. {remedy}"
        return batch.refuse(name, column.is_in(sample.filter(doubtful).implode()), problem)

    def read(self, batch: Batch, name: str) -> pl.Series:
        column = batch.frame[name]
        numbers = column.cast(pl.Float64, strict=False)
        if not numbers.null_count() or numbers.null_count() == column.null_count() + (column == "").sum():
            if any(_PLAIN_POINT.search(cell or "") for cell in column.head(50).to_list()):
                self.decimals.setdefault(name, ".")
            if self._decimal(batch, name, column) == ".":
                return numbers
        if column.str.contains(r"^(-?\d+(,\d+)?)?$").all() and self._decimal(batch, name, column) == ",":
            return column.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        written = cells.present(self._with_zeros(batch, name))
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
            batch.refuse(name, censored, problem)
        if wrong.any():
            remedy = (
                f"Correct it, or name it in {option('missing')}. If the column is not numeric, name it in "
                f"{option('categories')}."
            )
            batch.refuse(name, wrong, f"is not a number. {remedy}")
        if written.null_count() and column.str.contains(r"(?i)^\s*n\.?d\.?\s*$").any():
            self.options.notice(
                f"{name} holds ND, which was taken for a gap. If it means below the limit of detection, "
                "leaving those rows out biases the fit: put a value in their place."
            )
        self._require_one_unit(batch, name, numbers, units.fill_null(text.str.extract(cells.SIGN)))
        return numbers

    def _with_zeros(self, batch: Batch, name: str) -> pl.Series:
        """A dash is 0 in accounts, where a note says so, and where dots mark the gaps. Elsewhere it is a gap."""
        column, learnt = batch.frame[name].str.strip_chars(), self.options.learnt(name)
        amounts, dashes = (
            column.str.contains(form).fill_null(False) for form in (cells.ZERO_AMOUNT, cells.DASH)
        )
        if not (amounts | dashes).any():
            return column
        zeros = column.str.contains(r"^\D*0([.,]0*)?\D*$").any()
        told = amounts.any() or column.str.contains(r"^(\.{2,3}|…|\(\D?[\d.,]+\))$").any()
        own = batch.dash_is_zero or (told and not zeros)
        if self.zeros.setdefault(name, batch.dash_is_zero or learnt.dash_is_zero if learnt else own):
            amounts |= dashes
        if amounts.any():
            self.options.notice(
                f"{name} holds {column.filter(amounts)[0]!r}, which was read as 0. "
                f"If it is a gap, name it in {option('missing')}."
            )
        elif not zeros:
            self.options.notice(
                f"{name} holds a dash, {column.filter(dashes)[0]!r}, which was taken for a gap. If it means zero, "
                "leaving those rows out biases the fit: write 0 in its place."
            )
        return column.set(amounts, "0")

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
        learnt = self.options.learnt(name)
        if (
            name in self.units
            or (learnt and learnt.suffix)
            or (units.count() and cells.are_measures(bare.filter(units.is_not_null()), units.drop_nulls()))
        ):
            return bare.zip_with(units.is_not_null(), text), units
        return text, units.clear(len(units))

    def _require_one_unit(self, batch: Batch, name: str, numbers: pl.Series, units: pl.Series) -> None:
        """A currency's sign may stand on some cells only, as in accounts. Any other unit is needed on all."""
        if not units.count():
            return
        if not units.str.contains(cells.SIGN).any():
            units = units.str.replace(r"^([a-z]{2,}[^s])s$", "${1}")  # days and day
        learnt = self.options.learnt(name)
        fitted = learnt.suffix if learnt else ""
        usual = self.units.setdefault(name, fitted or units.drop_nulls().mode().sort()[0])
        needed = usual == "%" or not re.fullmatch(cells.SIGN, usual)
        other = (units != usual).fill_null(needed) & (numbers != 0).fill_null(False)
        if other.any() and fitted:
            batch.refuse(name, other, f"is not in {usual}, which the model was fitted in. Convert it.")
        if other.any():
            remedy = f"Put the column in one unit, or name it in {option('categories')}."
            if other.sum() > (units == usual).sum() > 0:
                batch.refuse(name, units == usual, f"is not a number in the other cells' unit. {remedy}")
            batch.refuse(name, other, f"is not in {usual} as other cells are. {remedy}")
        self.options.notice(
            f"{name} is taken as written, in {usual}" + (": 12% is 12." if usual == "%" else ".")
        )
