"""What the readers take and give."""

import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field, replace
from functools import cached_property
from typing import Any, NoReturn, TypeVar

import numpy as np
import polars as pl

from batten.arrays import Array
from batten.data.schema import Spelling
from batten.errors import InputError, listing, require_choice, require_count, suggestion
from batten.values import frozen
from batten.wording import option

Item = TypeVar("Item")

MAX_COLUMNS = 20_000
MAX_LINE = 1 << 20
ORDERS = ("dmy", "mdy", "ymd")
_NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def _codes(missing: Any) -> tuple[str, ...]:
    """Codes from a number, a list, or text in which commas (or else semicolons) part them."""
    if isinstance(missing, str):
        missing = [] if missing.strip().lower() == "none" else missing.split(";" if ";" in missing else ",")
    codes = map(str, missing if isinstance(missing, Iterable) else [missing])
    return tuple(code.strip().replace("−", "-") for code in codes if code.strip())


@frozen
class Options:
    """What settles an ambiguous file. Each value is checked, and may be spelt as on the command line.

    `missing` is None to look for missing-value codes, and else holds all that there are. `expect` holds column
    names that help to find the header. With `replicates`, several columns may have one name. `as_shown` is explained
    at `Schema`. `day_starts` holds each clock's `Column.day_start`, or is None to tell them from the rows. `fitted` is
    None unless the rows are for a model, and then holds what it learnt of each column.
    """

    sheet: str | None = None
    separator: str | None = None
    decimal: str | None = None
    dates: str | None = None
    header: int | None = None
    missing: Any = None
    encoding: str | None = None
    expect: tuple[str, ...] = ()
    replicates: bool = False
    as_shown: bool = True
    day_starts: dict[str, int] | None = None
    fitted: dict[str, Spelling] | None = None
    notices: dict[str, None] = field(default_factory=dict, compare=False)

    def __post_init__(self) -> None:
        separator = self.separator and _NAMED_SEPARATORS.get(self.separator, self.separator)
        if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
            raise InputError(
                f"{option('separator')} must be one character, or tab or space, not {separator!r}."
            )
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise InputError(
                f"{option('encoding')} must name a text encoding, such as utf-8, cp1252 or shift_jis, "
                f"not {self.encoding!r}."
            ) from None
        checked = {
            "sheet": None if self.sheet is None else str(self.sheet),
            "separator": separator,
            "decimal": self.decimal and require_choice(option("decimal"), self.decimal, (".", ",")),
            "dates": self.dates and require_choice(option("dates"), self.dates.lower(), ORDERS),
            "header": self.header and require_count(option("header"), self.header, 0),
            "missing": None if self.missing is None else _codes(self.missing),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    def learnt(self, name: str) -> Spelling | None:
        """What the model that the rows are for knows of a column."""
        return by_name(self.fitted or {}, name)

    def notice(self, text: str) -> None:
        """Note something that the reader did on the user's behalf, once however often it reads."""
        self.notices[text] = None


@frozen
class Batch:
    """Consecutive rows as they stand in a file, with the line (or row) number of each."""

    frame: pl.DataFrame
    lines: Array
    source: str
    unit: str = "line"
    separator: str = ""
    last: bool = True  # its file has no more rows
    hint: str = ""  # where else a column that is not here may be
    pointed: bool = False  # its format allows only a decimal point
    dash_is_zero: bool = False  # a note beside the table says so

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset(self.frame.columns)

    def place(self, row: int) -> str:
        return f"{self.source}, {self.unit} {self.lines[row]}"

    def refuse(self, name: str, wrong: pl.Series, problem: str) -> NoReturn:
        """Quote the first of a column's `wrong` cells."""
        row = int(wrong.arg_true()[0])
        others = f" ({int(wrong.sum()) - 1:,} more cells are like it)" if wrong.sum() > 1 else ""
        raise InputError(
            f"{self.place(row)}: {self.frame[name][row][:60]!r} in column {name!r}{others} {problem}"
        )

    def take(self, kept: Array) -> "Batch":
        return replace(self, frame=self.frame.filter(pl.Series(kept)), lines=self.lines[np.asarray(kept)])


def folded(name: str) -> str:
    """A name less its case, spacing and underscores."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def by_name(items: Mapping[str, Item], name: str) -> Item | None:
    """What is held for a column, whose name may be in another case."""
    alike = (item for key, item in items.items() if folded(key) == folded(name))
    return items[name] if name in items else next(alike, None)


def column_names(cells: Sequence[str], source: str) -> list[str]:
    """Name the columns, the unnamed ones by their place."""
    if len(cells) > MAX_COLUMNS:
        raise InputError(
            f"{source} has {len(cells):,} columns, above the limit of {MAX_COLUMNS:,}. Is it transposed?"
        )
    names = [unicodedata.normalize("NFC", cell.strip()) or f"column_{j}" for j, cell in enumerate(cells, 1)]
    names = [
        name + ("_" if re.fullmatch(r"\^.*\$|\*", name) else "") for name in names
    ]  # polars would read a pattern
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise InputError(
            f"{source} has more than one column named {listing(repeated)}. Give each its own name, or point to the "
            f"header's line with {option('header')} (0 if there is none)."
        )
    return names


def find_column(name: str, batch: Batch) -> str:
    """Match a name as typed, then in another case, then as a column's number."""
    if name in batch.names:
        return name
    columns = batch.frame.columns
    alike = [column for column in columns if folded(column) == folded(name)]
    if len(alike) == 1:
        return alike[0]
    if alike:
        raise InputError(f"{name!r} could be {listing(alike)} in {batch.source}. Type it exactly.")
    if f"column_{name}" in columns:
        return f"column_{name}"
    hint = batch.hint or (
        f" If the separator was misread, set {option('separator')}." if len(columns) == 1 else ""
    )
    if "column_2" in columns and not batch.hint:
        hint += f" If the file names them, give that line with {option('header')}."
    if not "".join([name, *columns]).isascii() and batch.unit == "line":
        hint += f" If the names came out wrong, set {option('encoding')}."
    raise InputError(
        f"{batch.source} has no column {name!r}.{suggestion(name, columns)} Its columns are "
        f"{listing(columns, 20)}.{hint}"
    )
