"""Each standard read back through the curve."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from batten.answers.answer import Answer, kept_rows
from batten.answers.standard_curve import StandardCurve
from batten.errors import collect_warnings
from batten.tables import Section, Table, number
from batten.values import frozen


@dataclass(frozen=True)
class Standard:
    """`found` is the input that gives the mean `reading`. `recovery` is that over `nominal`, in per cent."""

    nominal: float
    replicates: int
    reading: float
    found: float
    recovery: float


@frozen
class Recovery(Answer):
    input: str
    standards: Sequence[Standard]

    def to_dict(self) -> Any:
        return [asdict(standard) for standard in self.standards]

    def sections(self) -> list[Section]:
        def share(standard: Standard) -> str:
            return "-" if np.isnan(standard.recovery) else f"{standard.recovery:.1f}%"

        rows = [
            [number(s.nominal), str(s.replicates), number(s.reading), number(s.found, 4), share(s)]
            for s in self.standards
        ]
        headers = [self.input, "rows", "mean reading", "read back", "recovery"]
        return [Table("Each standard, read back through the fit", headers, rows, labels=0)]


def recovery(curve: StandardCurve) -> Recovery:
    """Of several solutions, the one nearest the standard counts."""
    rows = kept_rows(curve.result, "recovery")
    levels, at, counts = np.unique(rows.X[:, curve.along], return_inverse=True, return_counts=True)
    readings = np.bincount(at, rows.full_weights * rows.y[:, 0]) / np.bincount(at, rows.full_weights)
    with collect_warnings():
        roots = curve.widest.solutions(readings)
    found = roots[
        np.arange(len(levels)), np.nan_to_num(np.abs(roots - levels[:, None]), nan=np.inf).argmin(axis=1)
    ]
    shares = 100 * found / np.where(levels != 0, levels, np.nan)
    columns = (column.tolist() for column in (levels, counts, readings, found, shares))
    return Recovery(curve.name, [Standard(*row) for row in zip(*columns, strict=True)])
