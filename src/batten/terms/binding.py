"""Bind a formula to data: learn its terms, and code its categories as R does."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace

from batten.basis.terms import MAX_TERMS
from batten.data.schema import Column
from batten.data.training import Data
from batten.errors import InputError, listing
from batten.terms.builders import BUILDERS
from batten.terms.call import Call
from batten.terms.design import Design
from batten.terms.expression import Variable, total
from batten.terms.formula import Formula
from batten.terms.plain import Category, Product
from batten.terms.shifting import shifted
from batten.terms.term import Term


def _built(call: Call, data: Data) -> Sequence[Term]:
    if call.function in BUILDERS:
        made = BUILDERS[call.function](call, data)
        return [made] if isinstance(made, Term) else made
    value = call.arguments[0].value
    column = data.schema.places[value.name][0] if isinstance(value, Variable) else Column("")
    if len(column.levels) == 1:
        raise call.error(
            f"{column.name!r} holds only {column.levels[0]!r}, so it can explain nothing. Leave it out."
        )
    if column.levels:
        return [Category(column.name, column.levels)]
    if call.function == "C":
        raise call.error(f"{column.name!r} was not read as a category. Convert it to text.")
    return call.numbers(data.schema)


def _variable(call: Call) -> Hashable:
    """C(site) and site are one."""
    return call.arguments if call.function in ("", "C") else call


def _coded(formula: Formula, built: dict[Call, Sequence[Term]]) -> list[Term]:
    """A category drops its first level where an earlier term holds the rest of its product.

    Without an intercept, the first category keeps every level, unless they would add up to an earlier term.
    """
    terms, earlier, spare = list[Term](), [frozenset[Hashable]()], not formula.intercept
    for product in formula.products:
        factors, whole = [], frozenset(map(_variable, product))
        for call in product:
            for term in built[call]:
                if len(product) > 1 and (term.penalties or len(built[call]) > 1):
                    raise call.error("A smooth term cannot be multiplied. Write s(a, b), or s(a, by=site).")
                if isinstance(term, Category):
                    rest = whole - {_variable(call)}
                    held = bool(rest) and rest in earlier if spare else any(map(rest.issubset, earlier))
                    term, spare = replace(term, levels=term.levels[1:]) if held else term, False
                factors.append(term)
        earlier.append(whole)
        terms += [Product.of(*factors)] if len(product) > 1 else factors
    return terms


def _size(term: Term) -> int:
    return math.prod(map(_size, term.factors)) if isinstance(term, Product) else len(term.names)


def _without_repeats(terms: list[Term]) -> list[Term]:
    """Drop a term whose columns all stand in others, as `a` does beside poly(a, 2)."""
    counts, kept = Counter(name for term in terms for name in term.names), list[Term]()
    for term in reversed(terms):
        if all(counts[name] > 1 for name in term.names):
            counts.subtract(term.names)
        else:
            kept.append(term)
    if repeated := [name for name, count in counts.items() if count > 1]:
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
    if (size := sum(map(_size, terms))) > MAX_TERMS:
        raise InputError(
            f"The formula has {size:,} columns, above the limit of {MAX_TERMS:,}. "
            "Use fewer interactions, or categories with fewer levels."
        )
    offset = total(call.numbers(schema)[0].value for call in formula.offsets)
    design = Design(schema, tuple(_without_repeats(terms)), formula.intercept, offset)
    return shifted(design, data.survey.rows.X)
