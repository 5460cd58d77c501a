"""Bind a formula to data: learn its terms, and code its categories as R does."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from batten.basis.terms import MAX_TERMS
from batten.data.schema import Column
from batten.data.training import Data
from batten.errors import InputError, listing
from batten.terms.builders import BUILDERS
from batten.terms.call import Call
from batten.terms.centring import centred_as_needed
from batten.terms.conditions import level_of
from batten.terms.design import Design
from batten.terms.expression import Variable, total
from batten.terms.formula import Formula
from batten.terms.plain import Category, Numeric, Product
from batten.terms.poly import Poly
from batten.terms.shifting import shifted
from batten.terms.term import Term

Choices = Sequence[Term]
"""A variable's terms. A product takes each in turn."""


def _is_logical(call: Call) -> bool:
    return call.function in ("", "C") and call.arguments[0].logical


def _baseline(call: Call, column: Column) -> str:
    reference = dict(call.options).get("ref", column.levels[0])
    assert not isinstance(reference, Variable)
    try:
        return level_of(column, reference)
    except InputError as error:
        raise call.error(str(error)) from None


def _built(call: Call, data: Data) -> Choices:
    """A category or a comparison comes with all its levels, the baseline first."""
    schema = data.schema
    if call.function in BUILDERS:
        made = BUILDERS[call.function](call.resolved(schema), data)
        return [made] if isinstance(made, Term) else made
    column = schema.places[call.column][0] if call.column else Column("")
    if len(column.levels) == 1:
        raise call.error(
            f"{column.name!r} holds only {column.levels[0]!r}, so it can explain nothing. Leave it out."
        )
    if column.levels:
        return [Category(column.name, tuple(dict.fromkeys([_baseline(call, column), *column.levels])))]
    if call.function == "C" and call.column:
        raise call.error(f"{column.name!r} was not read as a category. Convert it to text.")
    (item,) = call.resolved(schema).numbers(schema)
    if not item.logical:
        return [item]
    both = [Numeric(1 - item.value, f"!({item.name})", logical=True), item]
    return (
        both if _baseline(call, Column(item.name, "category", ("false", "true"))) == "false" else both[::-1]
    )


def _meaning(calls: Iterable[Call]) -> frozenset[Hashable]:
    """Variables, in which site, I(site) and C(site) are one."""
    return frozenset(call.column or call for call in calls)


def _coded(formula: Formula, built: dict[Call, Choices]) -> list[Term]:
    """A category or a comparison drops its baseline where an earlier term holds the rest of its product.

    Without an intercept, the first one keeps every level, unless they would add up to an earlier term.
    """
    terms, earlier, meanings = list[Term](), [frozenset[Call]()], set[frozenset[Hashable]]()
    spare = not formula.intercept
    for calls in formula.products:
        factors = []
        for call in calls:
            choices, rest = built[call], frozenset(calls) - {call}
            if call.function == "s" and len(calls) > 1:
                raise call.error("A smooth term cannot be multiplied. Write s(a, b), or s(a, by=site).")
            if isinstance(first := choices[0], Category) or _is_logical(call):
                repeats = len(meaning := _meaning(rest)) == len(rest) and meaning in meanings
                if repeats or (not spare and any(map(rest.issubset, earlier))):
                    kept = [replace(first, levels=first.levels[1:])] if isinstance(first, Category) else []
                    choices = [*kept, *choices[1:]]
                spare = False
            factors.append(choices)
        earlier.append(frozenset(calls))
        if len(meaning := _meaning(calls)) == len(calls):
            meanings.add(meaning)
        _require_size(len(terms) + math.prod(map(len, factors)))
        terms += [Product.of(*choice) for choice in product(*factors)]
    return terms


def _require_size(columns: int) -> None:
    if columns > MAX_TERMS:
        raise InputError(
            f"The formula has {columns:,} columns, above the limit of {MAX_TERMS:,}. "
            "Use fewer interactions, or categories with fewer levels."
        )


def _size(term: Term) -> int:
    return math.prod(map(_size, term.factors)) if isinstance(term, Product) else len(term.names)


def _apart(term: Term) -> list[Term]:
    """A term for each column of a polynomial, or of a product with one."""
    if isinstance(term, Poly) and not term.means:
        return [
            Numeric(term.expression(unit), name)
            for unit, name in zip(np.eye(len(term.names)), term.names, strict=True)
        ]
    if type(term) is Product:
        return [Product(choice) for choice in product(*map(_apart, term.factors))]
    return [term]


def _without_repeats(terms: Sequence[Term], split: bool = True) -> list[Term]:
    """Drop a term whose columns all stand in others, as `a` does beside poly(a, 2). Split those that overlap."""
    counts, kept = Counter(name for term in terms for name in term.names), list[Term]()
    for term in reversed(terms):
        if all(counts[name] > 1 for name in term.names):
            counts.subtract(term.names)
        else:
            kept.append(term)
    if repeated := [name for name, count in counts.items() if count > 1]:
        if split:
            parts = ([term] if set(repeated).isdisjoint(term.names) else _apart(term) for term in kept[::-1])
            return _without_repeats([term for part in parts for term in part], split=False)
        raise InputError(f"The formula gives {listing(repeated)} twice. Keep each in one term only.")
    return kept[::-1]


def bind(formula: Formula, data: Data) -> Design:
    """A dot that is still open stands for every input of `data`."""
    schema = data.schema
    formula = formula.over(schema.places)
    for call in formula.calls:
        call.require_columns(schema.places)
    built = {call: _built(call, data) for call in formula.calls if call.function != "offset"}
    terms = _coded(formula, built)
    _require_size(sum(map(_size, terms)))
    offset = total(call.resolved(schema).numbers(schema)[0].value for call in formula.offsets)
    design = centred_as_needed(Design(schema, tuple(terms), formula.intercept, offset), data)
    design = replace(design, terms=tuple(_without_repeats(design.terms)))
    return shifted(design, data.survey.rows.X)
