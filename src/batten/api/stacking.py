"""Tables with replicates or doses across the columns, as Prism and plate readers write them."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import polars as pl

from batten.api.roles import names_in
from batten.arrays import Array
from batten.data.files import cells
from batten.data.files.batch import Batch, find_column
from batten.data.files.source import Source
from batten.data.files.typed import Typer
from batten.data.frames import FrameSource
from batten.errors import InputError, listing
from batten.wording import option

Reopen = Callable[[Mapping[str, Any]], Source]
"""Opens the table again, with these reading options changed."""

_UNNAMED = re.compile(r"column_\d+|Unnamed: \d+|_duplicated_\d+|")
_DOSE = re.compile(
    r"\s*([-+]?(?:\d+(?:[.,]\d*)?|\.\d+)(?:[eE][-+]?\d+)?)\s*(?:([fpnuµμm]?)(M|g/[mu]?[lL]|g|s|%)|(h|min|d))?\s*"
)
_PREFIXES = {"f": 1e-15, "p": 1e-12, "n": 1e-9, "u": 1e-6, "µ": 1e-6, "μ": 1e-6, "m": 1e-3, "": 1.0}
_REPLICATE = re.compile(r"(?i)(?:[\s_.:#(-]+(?:y|r|rep|replicate)?\s*\d+\)?|(?<=\d)[\s_.:-]+[a-f])$")
_REPEAT = re.compile(r"(.+?)(?:\.\d+|_duplicated_\d+)")
_SUBJECT = re.compile(
    r"(?i)(drug|compound|cmpd|cpd|sample|inhibitor|agonist|antibody|ab|ligand|peptide|clone|mutant|strain|treatment|"
    r"group|patient|subject|donor|batch|lot)[\s_.#-]*"
)
_FEWEST_DOSES, _MOST_WORDS = 4, 20


class _Stacked(FrameSource):
    """Each row keeps the line that its cell stood on."""

    def __init__(self, frame: pl.DataFrame, lines: Array, source: Source) -> None:
        super().__init__(frame, replace(source.options, missing=(), day_starts={}))
        self.name, self.paths, self._lines, self._unit = (
            source.name,
            source.paths,
            lines,
            source.first.first.unit,
        )

    def batches(self, wanted: list[str] | None = None) -> Iterator[tuple[Batch, Typer]]:
        for batch, typer in super().batches(wanted):
            yield replace(batch, lines=self._lines[batch.lines], unit=self._unit), typer


def without_bad_wells(source: Source, names: list[str], reopen: Reopen) -> Source:
    """A reader writes a word such as OVRFLW for a well that failed, and Prism stars a value that was excluded."""
    typer, batch, words, count = source.first, source.first.first, list[str](), 0
    for name in (name for name in names if batch.frame[name].dtype == pl.String):
        text = cells.present(batch.frame[name]).drop_nulls()
        count += len(text)
        with suppress(InputError):
            typer.read(batch, name, "number")
            continue
        words += text.filter(~text.str.contains(r"\d") | text.str.contains(r"^[<>#]|\*$")).to_list()
    if not words or len(words) > count / 4 or len(odd := sorted(set(words))) > _MOST_WORDS:
        return source
    source = reopen({"missing": [*(source.options.missing or ()), *odd]})
    source.options.notice(
        f"{listing(odd)} in {len(words):,} of the readings was taken for a failed well, and left out."
    )
    return source


def _headings(names: list[str]) -> list[str]:
    """As they were written, where a reader has numbered a repeated one: A, A.1 or A, A_duplicated_0.

    Doses such as 1 and 1.5 are no repeats.
    """
    if all(map(_DOSE.fullmatch, names)):
        return names
    repeats = zip(names, map(_REPEAT.fullmatch, names), strict=True)
    return [found[1] if found and found[1] in names else name for name, found in repeats]


def _doses(names: list[str]) -> list[float] | None:
    """The headings as numbers, in the first unit that one of them states."""
    found = [_DOSE.fullmatch(name) for name in names]
    matches = [own for own in found if own]
    units = [own for own in matches if own[3] or own[4]]
    if len(matches) < len(names) or len({own[3] or own[4] for own in units}) > 1:
        return None
    first = _PREFIXES[units[0][2] or ""] if units else 1.0
    shares = (_PREFIXES[own[2] or ""] / first if own[3] else 1.0 for own in matches)
    return [
        float(f"{float(own[1].replace(',', '.')) * share:.15g}")
        for own, share in zip(matches, shares, strict=True)
    ]


def _series(names: list[str]) -> list[str]:
    """A blank heading goes on from the one before it, and a replicate's number is dropped.

    Numbers that are all that tells the columns apart count replicates, as in y1 and y2, unless they are those of
    drugs or the like, as in Drug 1 and Drug 2, or GSK104 and GSK217.
    """
    found: list[str] = []
    for name in names:
        found.append(found[-1] if found and _UNNAMED.fullmatch(name) else name)
    if len(set(found)) < len(found):
        return found
    for stems in (
        [_REPLICATE.sub("", name) or name for name in found],
        [name.rstrip("0123456789") for name in found],
    ):
        tails = [name[len(stem) :] for name, stem in zip(found, stems, strict=True)]
        are_codes = any(re.search(r"\d{3}", tail) for tail in tails) and len(found) < 100
        if len(set(stems)) < len(found) and not (are_codes or any(map(_SUBJECT.fullmatch, stems))):
            return stems
    return found


def names_several(target: str) -> bool:
    return any(mark in target for mark in (",", "*", ".."))


def _named(target: str, batch: Batch) -> list[str]:
    """The columns of a list, a pattern such as rep*, or a range such as A..D."""
    columns, found = batch.frame.columns, []
    for name in names_in(target):
        if name not in columns and ".." in name:
            first, last = (columns.index(find_column(end, batch)) for end in name.split("..", 1))
            found += columns[first : last + 1]
        else:
            found += [own for own in columns if "*" in name and fnmatchcase(own, name)] or [
                find_column(name, batch)
            ]
    repeats = [
        own for own, heading in zip(columns, _headings(columns), strict=True) if own != heading in found
    ]
    return list(dict.fromkeys(found + repeats))


def _readings(source: Source, options: Mapping[str, Any]) -> list[str]:
    """With no target: the columns that are headed by doses, or else every numeric one after the input."""
    typer, batch = source.first, source.first.first
    parts = ("features", "exclude", "categories", "weight", "group", "by", "sigma")
    taken = {
        name
        for part in parts
        if isinstance(options.get(part), str | list | tuple)
        for name in names_in(options[part])
    }
    free = [name for name in batch.frame.columns if name not in taken]
    headed = zip(free, _headings(free), strict=True)
    if len(doses := [name for name, heading in headed if _DOSE.fullmatch(heading)]) >= _FEWEST_DOSES:
        return doses
    numbers = [name for name in free if typer.kind(name) == "number"]
    return numbers if options.get("features") else numbers[1:]


def as_plate(
    source: Source, target: str, options: Mapping[str, Any], reopen: Reopen
) -> tuple[Source, str, Mapping[str, Any]]:
    """Stack the columns if the target is several, or none. A plate's failed wells are left out."""
    try:
        name = target and find_column(target, source.first.first)
    except InputError:
        if not names_several(target):
            raise
        name = ""
    if not name:
        return _stacked(source, target, options, reopen)
    return (
        without_bad_wells(source, [name], reopen) if options.get("by") and options.get("curve") else source,
        target,
        options,
    )


def _stacked(
    source: Source, target: str, options: Mapping[str, Any], reopen: Reopen
) -> tuple[Source, str, Mapping[str, Any]]:
    """The table with one reading to a row, its target, and the options that go with it."""
    batch, header = source.first.first, {}
    if source.paths and options.get("header") is None and all(map(_UNNAMED.fullmatch, batch.frame.columns)):
        heads = [str(cell) for cell in batch.frame.row(0)]
        if _doses(heads[-_FEWEST_DOSES:]) and not _DOSE.fullmatch(
            heads[0]
        ):  # numbers were not taken for headings
            source = reopen(header := {"header": int(batch.lines[0])})
    names = _named(target, source.first.first) if target else _readings(source, options)
    if not target and len(names) < 2:
        raise InputError(f"Name the column to predict with {option('target')}, or give {option('formula')}.")
    source, frames, lines = without_bad_wells(source, names, lambda more: reopen({**header, **more})), [], []
    columns = source.first.first.frame.columns
    kept = [name for name in columns if name not in names]
    headings = _headings(names)
    doses, series = _doses(headings) if len(names) >= _FEWEST_DOSES else None, _series(headings)
    features, by = names_in(options.get("features")), options.get("by")
    across = (
        next((name for name in features if name not in columns), "dose")
        if doses
        else by
        if by and by not in columns
        else "series"
    )
    target, across = (
        name + "_" * (name in kept) for name in (series[0] if len(set(series)) == 1 else "response", across)
    )
    for batch, typer in source.batches():
        others = pl.DataFrame([typer.read(batch, name, typer.kind(name)).alias(name) for name in kept])
        for name, head in zip(names, doses or series, strict=True):
            values = typer.read(batch, name, "number").alias(target)
            frame = pl.DataFrame([*others, pl.Series(across, [head] * len(values)), values])
            frames.append(frame.filter(values.is_not_null()) if values.is_not_null().any() else frame)
            lines.append(
                batch.lines[values.is_not_null().to_numpy()] if values.is_not_null().any() else batch.lines
            )
    table, labels = pl.concat(frames), [name for name in kept if source.first.kind(name) == "category"]
    several, joint = bool(doses) or len(set(series)) > 1, options.get("shared") is not None
    grouping = (
        (labels[0] if labels and table[labels[0]].n_unique() > 1 else None)
        if doses
        else across
        if several
        else None
    )
    changes: dict[str, Any] = {} if by or joint or grouping in features else {"by": grouping}
    if doses or features:
        inputs = [across] * bool(doses) + [name for name in features if name in kept]
        changes["features"] = list(
            dict.fromkeys([*inputs, *filter(None, [grouping] * (joint or grouping in features))])
        )
    named = f", with their headings as {across!r}" if several else ""
    source.options.notice(
        f"The {len(names)} columns from {headings[0]!r} to {headings[-1]!r} were stacked as {target!r}{named}."
    )
    return (
        _Stacked(table if several else table.drop(across), np.concatenate(lines), source),
        target,
        {**options, **changes},
    )
