"""A lift onto chosen terms, some of which may be tied sums such as x1² + x2²."""

import re
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.basis.terms import Term
from batten.errors import InputError, listing, suggestion

Tied = tuple[Term, ...]
_MOST_POWER = 1000


def _from_exponents(exponents: Sequence[Any], width: int) -> Term:
    if len(exponents) != width or not all(
        isinstance(k, Integral) and 0 <= int(k) <= _MOST_POWER for k in exponents
    ):
        raise InputError(
            f"The term {tuple(exponents)!r} must hold {width} whole exponents from 0 to {_MOST_POWER}, one "
            "for each input."
        )
    return tuple(j for j, power in enumerate(exponents) for _ in range(power))


def _from_text(text: str, names: Sequence[str]) -> Tied:
    """Read "1", "a^2*b" or "a^2 + b^2". Names are matched first, so they may hold any character."""
    known = "|".join(re.escape(name) for name in sorted(names, key=len, reverse=True))
    factor = re.compile(rf"\s*(?:({known})(?:\s*(?:\^|\*\*)\s*(\d{{1,3}}))?|1)(?:\s*([*+]|$)|\s+)")
    terms, current, at, joint = list[Term](), list[int](), 0, "*"
    while joint != "":
        found = factor.match(text, at)
        if found is None:
            word = re.split(r"[*+^]", text[at:])[0].strip()
            raise InputError(
                f"The term {text!r} cannot be read at {word!r}.{suggestion(word, names)} "
                f"Write products and sums of {listing(names)}, such as '{names[0]}^2'."
            )
        current += [names.index(found[1])] * int(found[2] or 1) if found[1] else []
        at, joint = found.end(), found[3]
        if joint in ("+", ""):
            terms, current = [*terms, tuple(sorted(current))], []
    return tuple(terms)


def parse_terms(terms: Any, names: Sequence[str]) -> list[Tied]:
    """Read each term as text, a row of exponents, or a list of rows to be added."""
    if isinstance(terms, str) or not hasattr(terms, "__len__") or not len(terms):
        raise InputError(f"terms must be a list of terms, such as ['1', '{names[0]}^2'], not {terms!r}.")
    parsed = []
    for term in terms:
        if isinstance(term, str):
            parsed.append(_from_text(term, names))
        elif not hasattr(term, "__len__") or not len(term):
            raise InputError(f"The term {term!r} must be text, a row of exponents, or a list of such rows.")
        else:
            rows = term if hasattr(term[0], "__len__") else [term]
            parsed.append(tuple(_from_exponents(row, len(names)) for row in rows))
    return parsed


def lift_chosen(T: Array, terms: Sequence[Tied], chebyshev: bool) -> Array:
    """Evaluate the terms on inputs that are already mapped."""
    Z = np.zeros((len(T), len(terms)))
    for i, tied in enumerate(terms):
        for term in tied:
            product = np.ones(len(T))
            for j in sorted(set(term)):
                power = term.count(j)
                product *= np.polynomial.Chebyshev.basis(power)(T[:, j]) if chebyshev else T[:, j] ** power
            Z[:, i] += product
    return Z
