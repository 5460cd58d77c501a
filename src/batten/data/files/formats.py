"""What an xlsx workbook shows in the cells whose number format changes their meaning."""

import posixpath
import re
import zipfile
from collections.abc import Callable, Iterator
from xml.etree import ElementTree

_BUILT_IN = {
    9: "0%",
    10: "0%",
    18: "h:mm",
    19: "h:mm",
    20: "h:mm",
    21: "h:mm",
    45: "mm:ss",
    46: "[h]",
    47: "mm:ss",
}
_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[(?!(h+|m+|s+)\])[^\]]*\]|am/pm|a/p|general')
_LONGEST_CLOCK = 10_000  # days; a greater number under a clock's format is a date with its day hidden

Shower = Callable[[float], str | None]


def _percentage(value: float) -> str:
    return (
        re.sub(r"^(-?\d+\.\d{3})$", r"\g<1>0", f"{100 * value:.15g}") + "%"
    )  # so that 1.125 is not thousands


def _elapsed(days: float) -> str:
    seconds, milliseconds = divmod(round(abs(days) * 86_400_000), 1000)
    clock = f"{('-' if days < 0 else '')}{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{clock}.{milliseconds:03}" if milliseconds else clock


def _clock(days: float) -> str | None:
    return _elapsed(days) if days < _LONGEST_CLOCK else None


def _shower(code: str) -> Shower | None:
    code = _LITERAL.sub("", code.lower()).partition(";")[0]
    if "%" in code:
        return _percentage
    if "[" in code:
        return _elapsed
    return _clock if re.search("[hs]", code) and not re.search("[dy]", code) else None


def _showers(archive: zipfile.ZipFile) -> dict[str, Shower]:
    """How to show each such style, by its number."""
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    codes = {str(number): code for number, code in _BUILT_IN.items()}
    codes |= {
        item.get("numFmtId", ""): item.get("formatCode", "") for item in styles.iterfind("{*}numFmts/*")
    }
    found = (_shower(codes.get(item.get("numFmtId", ""), "")) for item in styles.iterfind("{*}cellXfs/*"))
    return {str(number): shower for number, shower in enumerate(found) if shower}


def _sheets(archive: zipfile.ZipFile) -> list[ElementTree.Element]:
    if "xl/workbook.xml" not in archive.namelist():
        return []
    return ElementTree.fromstring(archive.read("xl/workbook.xml")).findall("{*}sheets/*")


def hidden_sheets(archive: zipfile.ZipFile) -> set[str | None]:
    return {item.get("name") for item in _sheets(archive) if item.get("state", "visible") != "visible"}


def _part(archive: zipfile.ZipFile, sheet: str) -> str:
    """The file that holds a sheet."""
    sheets = _sheets(archive)
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    ids = {item.get("name"): value for item in sheets for key, value in item.items() if key.endswith("}id")}
    return posixpath.normpath(posixpath.join("xl", targets[ids[sheet]])).lstrip("/")


def _column(reference: str) -> int:
    number = 0
    for letter in reference.rstrip("0123456789"):
        number = 26 * number + ord(letter) - ord("A") + 1
    return number - 1


def shown_cells(archive: zipfile.ZipFile, sheet: str) -> Iterator[tuple[int, int, str]]:
    """The row, column and text of each percentage, time of day and duration. Both count from 0."""
    showers = _showers(archive) if {"xl/styles.xml", "xl/workbook.xml"} <= set(archive.namelist()) else {}
    if not showers:
        return
    row = 0
    with archive.open(_part(archive, sheet)) as stream:
        for _, element in ElementTree.iterparse(stream):
            if element.tag.endswith("}row"):
                row, value = int(element.get("r", row + 1)), element.tag.removesuffix("row") + "v"
                for place, cell in enumerate(element):
                    shower = showers.get(cell.get("s", "0"))
                    number = shower and cell.get("t", "n") == "n" and cell.findtext(value)
                    if shower and number and (text := shower(float(number))):
                        yield row - 1, _column(cell.get("r", "")) if cell.get("r") else place, text
                element.clear()
