"""Tables and paragraphs that print as plain text or as HTML."""

import math
import textwrap
from collections.abc import Sequence
from html import escape

from rich.cells import cell_len

from batten.records import stored
from batten.values import frozen

WIDTH = 80


def printable(text: str) -> str:
    """Spell out control characters, so that users' text cannot steer a terminal."""
    return "".join(
        c if c.isprintable() or c.isspace() > (c < " " or c == "\x85") else ascii(c)[1:-1] for c in text
    )


def number(value: float, digits: int = 6) -> str:
    """So many significant digits, with no exponent on a whole number below a billion. A missing one is a dash."""
    text = f"{value:.{digits}g}"
    return "-" if math.isnan(value) else f"{float(text):.0f}" if "e+0" in text and abs(value) < 1e9 else text


def probability(value: float) -> str:
    return "<1e-300" if value < 1e-300 else number(value, 3)


def _wrapped(line: str, indent: str = "  ") -> str:
    wrapper = textwrap.TextWrapper(
        WIDTH, indent, indent + "  ", break_long_words=False, break_on_hyphens=False
    )
    return wrapper.fill(printable(line))


def _bar(length: int) -> str:
    return f'<div style="width:{length * 0.4:g}em;margin-top:.3em;border-top:.9em solid #0072b2"></div>'


@stored("table", "title headers rows labels bars marked notes")
@frozen
class Table:
    """The first `labels` columns are text and align left; the rest align right.

    In HTML, the cells of the column `bars` are drawn as bars as long as their text.
    """

    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1
    marked: int | None = None
    bars: int | None = None
    notes: Sequence[str] = ()

    def text(self) -> str:
        lines = [
            [printable(cell) for cell in row]
            for row in ([self.headers] if self.headers else []) + list(self.rows)
        ]
        widths = [max(cell_len(cell) for cell in column) for column in zip(*lines, strict=True)]

        def pad(j: int, cell: str) -> str:
            gap = " " * (widths[j] - cell_len(cell))
            return cell + gap if j < self.labels else gap + cell

        body = ("  " + "  ".join(pad(j, cell) for j, cell in enumerate(line)).rstrip() for line in lines)
        return "\n".join([printable(self.title), *body, *map(_wrapped, self.notes)])

    def html(self) -> str:
        def line(tag: str, row: Sequence[str], bold: bool = False) -> str:
            sides = ("left" if j < self.labels else "right" for j in range(len(row)))
            shown = (_bar(len(c)) if j == self.bars else escape(c) for j, c in enumerate(row))
            cells = "".join(
                f'<{tag} style="text-align:{s}">{c}</{tag}>' for s, c in zip(sides, shown, strict=True)
            )
            return f'<tr style="font-weight:bold">{cells}</tr>' if bold else f"<tr>{cells}</tr>"

        body = "".join(line("td", row, i == self.marked) for i, row in enumerate(self.rows))
        head = f"<thead>{line('th', self.headers)}</thead>" if self.headers else ""
        table = f"<table>{head}<tbody>{body}</tbody></table>"
        notes = "".join(f"<p><small>{escape(line)}</small></p>" for line in self.notes)
        return f'<h4>{escape(self.title)}</h4><div style="overflow-x:auto">{table}</div>{notes}'


@stored("paragraphs", "title lines")
@frozen
class Paragraphs:
    title: str
    lines: Sequence[str]

    def text(self) -> str:
        return "\n".join([printable(self.title), *map(_wrapped, self.lines)])

    def run_in(self) -> str:
        """As one paragraph that opens with the title. A short line is kept whole."""
        lines = (line.replace(" ", "\xa0") if len(line) < WIDTH * 0.6 else line for line in self.lines)
        return _wrapped(f"{self.title}: {' '.join(lines)}", "").replace("\xa0", " ")

    def html(self) -> str:
        return f"<h4>{escape(self.title)}</h4>" + "".join(f"<p>{escape(line)}</p>" for line in self.lines)


Section = Table | Paragraphs
