"""Read JSON records and JSON lines. Values stay text, and are typed as a text file's cells are."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from batten.data.files.batch import MAX_LINE, Batch, column_names
from batten.data.files.lines import NUMBER, TEXT, look
from batten.errors import InputError

MAX_DOCUMENT = 256 << 20
_DEPTH = 4
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
_COMMENT = re.compile(r"^[ \t]*(#|//|```).*", re.M)
Record = dict[str, Any]


def _first_line_is_whole(text: str) -> bool:
    try:
        return _DECODER.decode(text[:MAX_LINE].lstrip().partition("\n")[0]) is not None
    except (ValueError, RecursionError):
        return False


def is_json(text: str) -> bool:
    """Whether text opens as JSON, and is not a table under one line of JSON."""
    text = _COMMENT.sub("", text[:MAX_LINE])
    if not re.match(r'\s*(\{\s*["}]|\[\s*[\[{\]])', text):
        return False
    return not (re.match(r"\s*[^\n]+\n\s*[^\s{\[]", text) and _first_line_is_whole(text))


def _parsed(text: str, source: str, line: int = 1) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{source}, line {line + error.lineno - 1} is not valid JSON ({error.msg}). Correct it, or export it again."
        ) from error
    except RecursionError:
        raise InputError(f"{source} nests its JSON too deeply. Save it as a list of records.") from None


def _flat(record: Record, prefix: str = "", depth: int = _DEPTH) -> Record:
    """A nested record's fields get names such as wind.speed, and a list stays JSON."""
    flat: Record = {}
    for key, value in record.items():
        if value is None or isinstance(value, str):
            flat[prefix + key] = value
        elif isinstance(value, dict) and depth:
            flat |= _flat(value, f"{prefix}{key}.", depth - 1)
        else:
            flat[prefix + key] = json.dumps(value, ensure_ascii=False)
    return flat


def _from_lists(rows: list[Any], names: Any) -> list[Record]:
    if not (
        isinstance(names, list) and len(names) == len(rows[0]) and all(isinstance(n, str) for n in names)
    ):
        headed = all(isinstance(cell, str) and look(cell) == TEXT for cell in rows[0])
        names, rows = (
            (rows[0], rows[1:]) if headed else ([f"column_{j + 1}" for j in range(len(rows[0]))], rows)
        )
    return [dict(zip(names, row, strict=True)) for row in rows]


def _tables(value: Any, names: Any = None, depth: int = _DEPTH) -> Iterator[list[Record]]:
    """Everything in a document that could be its table: records, rows as lists, or columns."""
    parts = list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else []
    kinds = set(map(type, parts))
    if kinds == {dict} and isinstance(value, list):
        yield parts
    elif kinds == {dict} and all(look(key) == NUMBER for key in parts[0]):  # columns by their index
        yield [{name: column.get(key) for name, column in value.items()} for key in parts[0]]
    elif kinds == {dict} and all(part.keys() == parts[0].keys() for part in parts):
        yield [{"key": key} | record for key, record in value.items()]
    elif kinds == {list} and len(set(map(len, parts))) == 1:
        if isinstance(value, list):
            yield _from_lists(parts, names)
        elif not any(isinstance(cell, dict | list) for part in parts for cell in part[:1]):
            yield [dict(zip(value, row, strict=True)) for row in zip(*parts, strict=True)]
    if depth and len(parts) <= 50:
        names = value.get("columns", value.get("fields")) if isinstance(value, dict) else None
        for part in parts:
            yield from _tables(part, names, depth - 1)


def _batch(records: list[Record], keys: dict[str, None], numbers: Any, source: str, unit: str) -> Batch:
    """`keys` gathers the fields, so that a batch has those of the earlier ones too."""
    records = [_flat(record) for record in records]
    keys.update(dict.fromkeys(chain.from_iterable(records)))
    names = column_names(list(keys), source)
    try:
        columns = [
            pl.Series(name, [record.get(key) for record in records], pl.String)
            for name, key in zip(names, keys, strict=True)
        ]
    except UnicodeError as error:
        raise InputError(f"{source} holds an escape that is no character. Export it again.") from error
    return Batch(pl.DataFrame(columns), np.asarray(numbers), source, unit, ",", pointed=True)


def _lines(blocks: Iterator[tuple[str, bool]], source: str) -> Iterator[Batch]:
    first, keys = 1, dict[str, None]()
    for block, last in blocks:
        lines = block.removesuffix("\n").split("\n")
        records = {at: _parsed(line, source, at) for at, line in enumerate(lines, first) if line.strip()}
        for at, record in records.items():
            if not isinstance(record, dict):
                raise InputError(f'{source}, line {at} is not a record such as {{"x": 1}}. Correct it.')
        yield replace(_batch(list(records.values()), keys, list(records), source, "line"), last=last)
        first += len(lines)


def read_json(blocks: Iterator[tuple[str, bool]], source: str) -> Iterator[Batch]:
    """`blocks` are whole lines, and whether they are the last."""
    blocks = ((_COMMENT.sub("", block), last) for block, last in blocks)
    opening = next(blocks)
    parts = [opening[0]]
    if re.match(r"\s*[^\n]+\n\s*\S", parts[0][:MAX_LINE]) and _first_line_is_whole(parts[0]):
        yield from _lines(chain([opening], blocks), source)
        return
    for block, _ in blocks:
        parts.append(block)
        if sum(map(len, parts)) > MAX_DOCUMENT:
            raise InputError(
                f"{source} is a JSON document above the limit of {MAX_DOCUMENT >> 20} MiB. Save it as JSON lines."
            )
    document = _parsed("".join(parts), source)
    single = [document] if isinstance(document, dict) and document else []
    records = max(_tables(document), key=lambda found: sum(map(len, found)), default=single)
    if not any(records):
        raise InputError(
            f'{source} holds no records such as [{{"x": 1}}, {{"x": 2}}]. Check the export that made it.'
        )
    yield _batch(records, {}, np.arange(1, len(records) + 1), source, "record")
