"""Run exported code on a table in the real thing. Each engine returns one value a row, with NaN for a gap.

For several outputs, a database returns a dict of such columns under the names that the query gave them.
"""

import csv
import json
import os
import re
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests import postgresql as cluster


def _needs(program):
    return shutil.which(program) or pytest.skip(f"{program} is not installed")


def _output(*command, **options):
    done = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def _quoted(text, mark='"'):
    return mark + text.replace(mark, 2 * mark) + mark


def python(code, table):
    """On whole columns and row by row, which must agree."""
    renamed = dict(re.findall(r"(\w+) is ('.*?'|\".*?\")(?=; \w+ is |$| in )", code.partition("  # ")[2]))
    names = {eval(original): name for name, original in renamed.items()}
    compiled = compile(code, "export", "eval")

    def run(values):
        inputs = {names.get(name, name): value for name, value in zip(table.columns, values, strict=True)}
        return eval(compiled, {"__builtins__": {}, "np": np}, inputs)

    with np.errstate(all="ignore"):
        whole, singly = run([column.to_numpy() for column in table]), [run(row) for row in table.rows()]
    np.testing.assert_allclose(whole, singly, rtol=1e-12, atol=1e-13 * np.nanmax(np.abs(singly)))
    return np.array(singly, float)


def _results(names, rows):
    values = np.array(rows, float).T
    return values[0] if len(names) == 1 else dict(zip(names, values, strict=True))


def _fetched(cursor):
    return _results([column[0] for column in cursor.description], cursor.fetchall())


def sqlite(code, table):
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE t ({', '.join(map(_quoted, table.columns))})")
        rows = table.cast({pl.Date: pl.String, pl.Datetime: pl.String}).rows()
        database.executemany(f"INSERT INTO t VALUES ({', '.join('?' * table.width)})", rows)
        return _fetched(database.execute(f"SELECT {code} FROM t"))


def duckdb(code, table):
    with pytest.importorskip("duckdb").connect(config={"autoinstall_known_extensions": False}) as database:
        database.register("t", table.with_row_index("row number").to_arrow())
        return _fetched(database.execute(f'SELECT {code} FROM t ORDER BY "row number"'))


@contextmanager
def postgresql():
    if not cluster.programs():
        pytest.skip("PostgreSQL is not installed")
    types = {pl.Float64: "float8", pl.Int64: "int", pl.Boolean: "bool", pl.String: "text", pl.Date: "date"}
    types |= {pl.Datetime: "timestamp", pl.Duration: "interval", pl.Decimal: "numeric", pl.Float32: "real"}

    def run(code, table):
        columns = ", ".join(f"{_quoted(c.name)} {types[c.dtype.base_type()]}" for c in table)
        cells = [["NULL" if v is None else _quoted(str(v), "'") for v in row] for row in table.rows()]
        rows = ", ".join(f"({', '.join(row)})" for row in cells)
        script = f"CREATE TEMP TABLE t ({columns}); INSERT INTO t VALUES {rows}; "
        printed = cluster.query(folder, f"\\pset null NaN\n{script}SELECT {code} FROM t")
        names, *results = csv.reader(printed.splitlines(keepends=True))
        return _results(names, results)

    with cluster.server() as folder:
        yield run


def c(code, table, flags=("-Wall", "-Werror")):
    def argument(value):
        if isinstance(value, str):
            return '"' + "".join(f"\\{byte:03o}" for byte in value.encode()) + '"'
        return "0" if value is None else repr(value + 0).replace("nan", "(0.0/0.0)")

    calls = (f'printf("%.17g\\n", predict({", ".join(map(argument, row))}));' for row in table.rows())
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "fit.c").write_text(f"{code}\n#include <stdio.h>\nint main(void) {{{''.join(calls)}}}\n")
        _output(_needs("cc"), "-std=c99", *flags, "fit.c", "-o", "fit", "-lm", cwd=folder)
        return np.array(_output(Path(folder, "fit")).split(), float)


def javascript(code, table):
    def argument(value):
        return f"new Date('{value:%Y-%m-%dT%H:%M:%S.%f}Z')" if hasattr(value, "year") else json.dumps(value)

    calls = (f"console.log(predict({', '.join(map(argument, row))}));" for row in table.rows())
    script = f'"use strict";\n{code}\n{"".join(calls)}'
    return np.array(
        _output(_needs("node"), input=script, env=os.environ | {"FORCE_COLOR": "0"}).split(), float
    )


def spreadsheet(jobs):
    """Compute many (formulas, table) pairs in one run of LibreOffice, which is slow to start."""
    import xlsxwriter

    program, at, ends = _needs("soffice"), 0, []
    with tempfile.TemporaryDirectory() as folder:
        options = {"strings_to_formulas": False, "nan_inf_to_errors": True}
        with xlsxwriter.Workbook(Path(folder, "in.xlsx"), options) as book:
            results, sheet = book.add_worksheet("results"), book.add_worksheet("rows")
            for code, table in jobs:
                for row in table.rows():
                    sheet.write_row(at, 0, row)
                    for j, formula in enumerate(code.split("\t"), table.width):
                        assert len(formula) <= 8192
                        sheet.write_formula(at, j, _filled_down(formula, at + 1), None, "")
                    cell = f"rows!{xlsxwriter.utility.xl_rowcol_to_cell(at, table.width)}"
                    results.write_formula(at, 0, f'=IF(ISNA({cell}), "nan", {cell})', None, "")
                    at += 1
                ends.append(at)
        profile = f"-env:UserInstallation={Path(folder, 'profile').as_uri()}"
        _output(program, profile, "--headless", "--convert-to", "csv", "in.xlsx", cwd=folder)
        with Path(folder, "in.csv").open() as computed:
            return np.split(np.array([row[0] for row in csv.reader(computed)]), ends[:-1])


def _filled_down(formula, row):
    return re.sub(r'"[^"]*"|\b([A-Z]{1,3})2\b', lambda m: f"{m[1]}{row}" if m[1] else m[0], formula)
