"""A table is a run of rows with a steady shape: as many cells, and values in the same places."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby, zip_longest

from batten.data.files.lines import GAP, MARKED, NUMBER, TEXT, TIME, Row
from batten.values import frozen

_FEW = 3
_SCALE = re.compile(
    r"(1?[, ]?0{3,}|10\^?-?\d+)s? ?\D.*|\d+[a-z]|\d+(\.\d)?[DNS]"
)  # a unit such as 1000 t, or a format such as 14n
_CODED_LABEL = re.compile(r"(?!(r|chi)2$)[a-z_-]+\d[\w-]*", re.I)
_NOTE = re.compile(r"[*†‡(\[]|.*:|(\S+\s+){4}|(source|note|footnote)s?\b", re.I)


@frozen
class RowShape:
    """How each column looks. Rows may end in empty cells, and have `count` cells with those."""

    looks: str
    count: int

    @staticmethod
    def of(rows: Sequence[Row], count: int) -> "RowShape":
        """A column holds values if four in five of its cells are values."""
        looks = ""
        for column in zip_longest(*(row.looks[:count] for row in rows), fillvalue=GAP):
            found = Counter(column)
            del found[GAP]
            worded = 5 * found.pop(TEXT, 0) > found.total()
            looks += TEXT if worded else max(found, key=found.__getitem__, default=GAP)
        return RowShape(looks, count)

    @cached_property
    def valued(self) -> list[int]:
        return [j for j, look in enumerate(self.looks) if look not in (GAP, TEXT)]

    @cached_property
    def _lead(self) -> int:
        return len(self.looks) - len(self.looks.lstrip(GAP))

    def _tally(self, row: Row) -> Counter[str]:
        """Count the looks in the columns of values. A marked cell among marked ones counts as a number."""
        return Counter(
            NUMBER if row.looks[j] == self.looks[j] == MARKED else row.looks[j]
            for j in self.valued
            if j < len(row.looks)
        )

    def spans(self, row: Row) -> bool:
        return len(self.looks) <= row.count and len(row.cells) <= self.count

    def fits(self, row: Row) -> bool:
        """Whether a row is plainly one of the table's."""
        if row.looks == self.looks or not self.spans(row):
            return row.looks == self.looks
        if not self.valued:
            return len(row.looks) - row.looks.count(GAP) >= min(2, len(self.looks))
        found = self._tally(row)
        return not found[TEXT] and found[NUMBER] + found[TIME] > 0

    def resembles(self, row: Row) -> bool:
        """Whether a row is more likely one of the table's with gaps or a mistake than a title or a note."""
        found, lead = self._tally(row), row.looks[self._lead : self._lead + 1]
        values = found[NUMBER] + found[TIME]
        if self._lead in self.valued and lead == TEXT:
            return self.looks[self._lead] != TIME and self.spans(row) and values >= 2 and found[TEXT] == 1
        if not self.spans(row):
            return values > found[TEXT] or (not self.valued and len(row.cells) > self.count > 1)
        if values or found[TEXT]:
            return values > 0
        if found[MARKED]:
            return not all(_SCALE.fullmatch(cell) for cell in row.cells if cell)
        return row.looks.count(TEXT) != 1 or not _NOTE.match(row.cells[row.looks.index(TEXT)])

    def holds_data(self, row: Row) -> bool:
        """Whether a row under the names is data. Units have no plain number, unless they head a column of times."""
        numbered = self.spans(row) and self._tally(row)[NUMBER] > 0 and self.looks[self._lead] != TIME
        return numbered or self.fits(row) or self.resembles(row)

    def names(self, row: Row) -> bool:
        """Whether a row could name the columns: different words over all the values."""
        filled, found = [cell for cell in row.cells if cell], self._tally(row)
        worded = not found[NUMBER] + found[TIME] and 2 * found[TEXT] > len(self.valued)
        return worded and len(set(filled)) == len(filled) and len(self.looks) <= row.count <= self.count + 2


def relabelled(rows: Sequence[Row], shape: RowShape) -> dict[int, Row]:
    """The rows that fail to fit only for a word among labels such as 10mg or 1st, by line, with the table's looks.

    Most of such a row's other labels occur in the fitting rows, as those of names, units and notes do not.
    """
    odd = [
        row for row in rows if len(row.looks) == len(shape.looks) and shape.spans(row) and not shape.fits(row)
    ]
    labels = [j for j, look in enumerate(shape.looks) if look in (TEXT, MARKED)]
    if not odd or not labels:
        return {}
    seen = {(j, row.cells[j]) for row in rows if row.looks == shape.looks for j in labels}

    def belongs(row: Row) -> bool:
        own = [(j, row.cells[j]) in seen for j in labels if row.looks[j] == shape.looks[j]]
        words = [j for j in shape.valued if row.looks[j] == TEXT]
        return len(words) == 1 and shape.looks[words[0]] != TIME and 2 * sum(own) > len(own)

    return {row.line: replace(row, looks=shape.looks) for row in odd if belongs(row)}


def _merged(looks: str, other: str) -> str | None:
    pairs = list(zip_longest(looks, other, fillvalue=GAP))
    if any(a != b and GAP not in (a, b) for a, b in pairs):
        return None
    return "".join(b if a == GAP else a for a, b in pairs)


def numbers_columns(row: Row) -> bool:
    """Whether a row reads (1), (2), (3), as under an agency's names."""
    return len(row.cells) > 1 and all(cell in (f"({j})", f"[{j}]") for j, cell in enumerate(row.cells, 1))


def steady_runs(rows: Sequence[Row]) -> Iterator[tuple[RowShape, range]]:
    """Cut the rows wherever the number of cells or the look of one changes."""
    start, looks, count = 0, "", 0
    for at, row in enumerate(rows):
        merged = looks if row.looks == looks else _merged(looks, row.looks)
        if merged is None or len(merged) > min(count, row.count):
            if at:
                yield RowShape(looks, count), range(start, at)
            start, looks, count = at, row.looks, row.count
        else:
            looks, count = merged, min(count, row.count)
    if rows:
        yield RowShape(looks, count), range(start, len(rows))


def _parted(
    rows: Sequence[Row], shape: RowShape, above: range, below: range, heading: Sequence[list[str]]
) -> bool:
    """Whether what lies between two stretches of fitting rows ends a table, or is only a flaw in one."""
    between = rows[above.stop : below.start]
    if any(row.cells in heading for row in between):
        return False
    if len(between) > 1 or between[0].spaced or rows[below.start].spaced:
        if any(map(shape.names, between)):
            return True
        if len(below) <= _FEW < len(above):
            return not all(map(shape.resembles, between))
    return len(above) <= _FEW < len(below) and not shape.resembles(between[-1])


def tables(rows: Sequence[Row], shape: RowShape, heading: Sequence[list[str]] = ()) -> list[range]:
    """Join the stretches of fitting rows across mistakes and repeats of their `heading`."""
    found: list[range] = []
    at = 0
    for fitting, group in groupby(map(shape.fits, rows)):
        stretch = range(at, at := at + len(list(group)))
        if not fitting:
            continue
        if found:
            above = rows[max(found[-1].start - 4, 0) : found[-1].start]
            repeats = [*heading, *(row.cells for row in above if shape.names(row))]
            if not _parted(rows, shape, found[-1], stretch, repeats):
                stretch = range(found.pop().start, stretch.stop)
        found.append(stretch)
    return found


def table_end(rows: Sequence[Row], shape: RowShape, stop: int) -> int:
    """Take in the flawed rows that adjoin the fitting ones, so that they are reported rather than lost."""
    labelled = (row for row in rows if row.looks[0] == TEXT and shape.holds_data(row))
    labels = Counter(row.cells[0] for row in labelled if stop < len(rows))

    def belongs(row: Row) -> bool:
        """Among numbered rows, a label such as Slope starts a note, but a recurring one or S12 does not."""
        own = labels[row.cells[0]] > 1 or _CODED_LABEL.fullmatch(row.cells[0]) is not None
        return shape.resembles(row) or (own and shape.holds_data(row))

    end = stop
    while end < len(rows) and belongs(rows[end]):
        if rows[end].spaced and not (shape.spans(rows[end]) and TEXT not in rows[end].looks):
            break
        end += 1
    whole = end
    while whole > stop and rows[whole - 1].count < len(shape.looks):
        whole -= 1
    if all(row.looks == TIME for row in rows[whole:end]):  # the times that a stopped run never reached
        return whole
    return whole if end - whole <= (_FEW if shape.looks[:1] == TEXT else 1) else end  # a last line cut short
