"""Options that several commands share, and the reading of their values."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from batten.errors import InputError

if TYPE_CHECKING:
    from batten.data.files.source import Source

File = Annotated[
    str,
    Argument(
        metavar="FILE",
        help="Text, JSON, Parquet or xlsx, compressed or not; a folder; a glob; or - for standard input.",
    ),
]
ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A file written by `batten fit --save`.")]
Out = Annotated[
    Path | None,
    Option(metavar="FILE", help="Write .csv, .tsv or .parquet here instead of to standard output."),
]
Details = Annotated[
    bool, Option("--details", help="Add the fit's statistics, its tests and the models tried.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
By = Annotated[str | None, Option(metavar="COL", help="Fit each level of this column on its own.")]
Weight = Annotated[str | None, Option(metavar="COL", help="The column of row weights.")]
WeightKind = Annotated[
    str | None,
    Option(
        metavar="KIND",
        help="What a local fit's weights are: counts of rows, precisions, or auto (counts if all are whole).",
    ),
]
Span = Annotated[str | None, Option(metavar="S", help="The share of rows in each local window, or auto.")]
Bandwidth = Annotated[
    str | None,
    Option(
        metavar="T",
        help="A fixed Gaussian window in the input's units: one number, one for each input, or auto.",
    ),
]
Robust = Annotated[int, Option(metavar="N", help="Passes of a local fit that discount outliers.")]
Cv = Annotated[
    str | None,
    Option(metavar="K", help="The number of folds, or blocked for a series with correlated errors."),
]
Sheet = Annotated[str | None, Option(metavar="NAME", help="The workbook's sheet, by name or number.")]
Separator = Annotated[
    str | None, Option(metavar="CHAR", help="The character between cells, or tab or space.")
]
Decimal = Annotated[str | None, Option(metavar="MARK", help="The decimal mark: . or ,")]
Dates = Annotated[
    str | None, Option(metavar="ORDER", help="The order of dates such as 03/04/2025: dmy, mdy or ymd.")
]
Header = Annotated[
    int | None, Option(metavar="LINE", min=0, help="The line that names the columns; 0 if there is none.")
]
Missing = Annotated[
    str | None,
    Option(metavar="A,B", help="The codes that stand for a gap, such as -99.99, or none. By default, found."),
]
Encoding = Annotated[
    str | None,
    Option(metavar="NAME", help="The encoding of a text file, such as cp1251. By default, detected."),
]


def open_source(file: str, expect: Iterable[str | None], *reading: Any) -> "Source":
    """`reading` holds the reading options, in the order of the fields of `Options`."""
    from batten.data.files.batch import Options
    from batten.data.files.source import Source

    return Source(file, replace(Options(*reading), expect=tuple(filter(None, expect))))


def value_of(flag: str, text: str | None, kind: type, word: str = "auto") -> Any:
    """A number, or the one word that the option also takes."""
    try:
        return text if text in (None, word) else kind(text)
    except ValueError:
        raise InputError(
            f"{flag} must be {'a whole' if kind is int else 'a'} number or {word}, not {text!r}."
        ) from None


def window_settings(span: str | None, bandwidth: str | None) -> dict[str, Any]:
    widths = [
        value_of("--bandwidth", item.strip(), float) for item in (bandwidth or "").split(",") if item.strip()
    ]
    return {
        "span": value_of("--span", span, float),
        "bandwidth": widths[0] if len(widths) == 1 else widths or None,
    }


def _assignments(flag: str, text: str | None, example: str) -> dict[str, Any] | None:
    """Numbers by name, or pairs of them where the example has a colon."""
    if text is None:
        return None
    found: dict[str, Any] = {}
    for item in filter(str.strip, text.split(",")):
        name, _, value = (part.strip() for part in item.partition("="))
        try:
            ends = [float(end) if end.strip() else None for end in value.split(":")]
        except ValueError:
            ends = []
        if not name or len(ends) != 1 + (":" in example) or ends == [None]:
            raise InputError(f"{flag} must look like {example}, and {item.strip()!r} does not.")
        if name in found:
            raise InputError(f"{flag} names {name!r} twice. Give it once.")
        found[name] = tuple(ends) if len(ends) > 1 else ends[0]
    return found


def curve_settings(start: str | None, bounds: str | None, fixed: str | None) -> dict[str, Any]:
    return {
        "start": _assignments("--start", start, "a=1,b=2"),
        "bounds": _assignments("--bounds", bounds, "a=0:1,b=0:"),
        "fixed": _assignments("--fixed", fixed, "a=1,b=2"),
    }


def input_sigmas(given: list[str] | None) -> dict[str, str] | None:
    pairs = [
        item.partition("=")
        for text in given or ()
        for item in (text.split(",") if text.count("=") > 1 else [text])
    ]
    if not all(name.strip() and value.strip() for name, _, value in pairs):
        raise InputError("--x-sigma must look like x=x_sd or x=0.1: an input, and a column or a number.")
    return {name.strip(): value.strip() for name, _, value in pairs} or None
