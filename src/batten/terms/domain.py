"""Say which value lies outside an expression's domain."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from batten.errors import InputError, OutsideDomain, listing
from batten.terms.calculus import evaluator
from batten.terms.expression import Expression, Operation, Variable, walk

_NEEDS = {
    **dict.fromkeys(("log", "log10", "log2"), "a logarithm needs a value above 0"),
    "log1p": "log1p needs a value above -1",
    "sqrt": "a square root needs a value of at least 0",
    "/": "it divides by 0",
    "^": "the power is undefined or too large there",
    "exp": "exp overflows there",
}


def undefined(label: str, expression: Expression, values: Mapping[Any, Any], row: int) -> InputError:
    """The error for an expression that is not finite at `values`, which hold one row."""
    nodes = walk(expression)
    results = evaluator(nodes)(values, {})
    failed = next((n for n, v in zip(nodes, results, strict=True) if not np.isfinite(v).all()), expression)
    cause = _NEEDS.get(failed.name if isinstance(failed, Operation) else "", "it has no finite value there")
    names = list(dict.fromkeys(node.name for node in walk(failed) if isinstance(node, Variable)))
    at_fault = {name: float(np.ravel(values[name])[0]) for name in names}
    found = " and ".join(f"column {listing([name])} is {at_fault[name]:g}" for name in names[:4])
    return OutsideDomain.at(
        f"row {row:,}",
        at_fault,
        f"{label} cannot be computed at row {row:,}{(', where ' if found else '')}{found}: {cause}. "
        "Drop such rows, or use a transform that covers them.",
    )
