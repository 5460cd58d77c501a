"""One printer for each format. A new format is a subclass of `Printer` and a line in this table."""

from batten.present.dialects.code import C, JavaScript, Python, SingleC
from batten.present.dialects.excel import Excel, excel_cells
from batten.present.dialects.printer import Printer
from batten.present.dialects.readable import Latex, Text
from batten.present.dialects.sql import PostgreSql, Sql
from batten.present.dialects.symbolic import Sympy

__all__ = ["DIALECTS", "excel_cells"]

DIALECTS: dict[str, type[Printer]] = {
    "text": Text,
    "latex": Latex,
    "python": Python,
    "excel": Excel,
    "c": C,
    "c32": SingleC,
    "sql": Sql,
    "postgresql": PostgreSql,
    "javascript": JavaScript,
    "sympy": Sympy,
}
