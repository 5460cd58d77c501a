"""What the readers take and give."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from batten.arrays import Array
from batten.errors import InputError, listing, suggestion

MAX_COLUMNS = 20_000
MAX_LINE = 1 << 20


@dataclass(frozen=True)
class Options:
    """What settles an ambiguous file. `expect` holds column names that help to find the header."""

    sheet: str | None = None
    separator: str | None = None
    decimal: str | None = None
    dates: str | None = None
    header: int | None = None
    expect: tuple[str, ...] = ()
    notices: dict[str, None] = field(default_factory=dict, compare=False)

    def notice(self, text: str) -> None:
        """Note something that the reader did on the user's behalf, once however often it reads."""
        self.notices[text] = None


@dataclass(frozen=True)
class Batch:
    """Consecutive rows as they stand in a file, with the line (or row) number of each."""

    frame: pl.DataFrame
    lines: Array
    source: str
    unit: str = "line"
    separator: str = ""

    def place(self, row: int) -> str:
        return f"{self.source}, {self.unit} {self.lines[row]}"

    def take(self, kept: Array) -> "Batch":
        return Batch(
            self.frame.filter(pl.Series(kept)),
            self.lines[np.asarray(kept)],
            self.source,
            self.unit,
            self.separator,
        )


def folded(name: str) -> str:
    """A name less its case, spacing and underscores."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def column_names(cells: Sequence[str], source: str) -> list[str]:
    """Name the columns, the unnamed ones by their place."""
    if len(cells) > MAX_COLUMNS:
        raise InputError(
            f"{source} has {len(cells):,} columns, above the limit of {MAX_COLUMNS:,}. Is it transposed?"
        )
    names = [unicodedata.normalize("NFC", cell.strip()) or f"column_{j}" for j, cell in enumerate(cells, 1)]
    names = [
        name + "_" * bool(re.fullmatch(r"\^.*\$|\*", name)) for name in names
    ]  # polars would read a pattern
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise InputError(
            f"{source} has more than one column named {listing(repeated)}. Give each its own name, or point to the "
            "header with --header LINE (0 if there is none)."
        )
    return names


def find_column(name: str, batch: Batch) -> str:
    """Match a name as typed, then in another case, then as a column's number."""
    columns = batch.frame.columns
    if name in columns:
        return name
    alike = [column for column in columns if folded(column) == folded(name)]
    if len(alike) == 1:
        return alike[0]
    if alike:
        raise InputError(f"{name!r} could be {listing(alike)} in {batch.source}. Type it exactly.")
    if f"column_{name}" in columns:
        return f"column_{name}"
    hint = " If the separator was misread, set --separator." if len(columns) == 1 else ""
    raise InputError(
        f"{batch.source} has no column {name!r}.{suggestion(name, columns)} Its columns are "
        f"{listing(columns, 20)}.{hint}"
    )
