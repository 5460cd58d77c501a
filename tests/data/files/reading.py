"""Read a file as a fit does, without fitting."""

import polars as pl

from batten.data.files.batch import Options, find_column
from batten.data.files.selection import Dropped, complete_rows
from batten.data.files.source import Source


def read_noting(path, content=None, names=("x", "y"), **options):
    """The complete rows of the named columns, and the notices as one text."""
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    source = Source(str(path), Options(expect=names, **options))
    kinds = {name: source.first.kind(find_column(name, source.first.first)) for name in names}
    return pl.concat(complete_rows(source, kinds, Dropped())).rows(), "\n".join(source.options.notices)


def read(path, content=None, names=("x", "y"), **options):
    return read_noting(path, content, names, **options)[0]


def table(*columns, header="x,y"):
    return header + "\n" + "".join(",".join(map(str, row)) + "\n" for row in zip(*columns, strict=True))
