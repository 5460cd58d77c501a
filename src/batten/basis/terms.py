"""Which monomials a lift has, and the program that evaluates them.

A term is the sorted tuple of its inputs: (0, 0, 1) is x0²·x1. Terms are ordered by degree and then
as tuples, so each degree's list begins with the one below.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property, lru_cache
from math import comb

import numpy as np

from batten.arrays import Array
from batten.errors import InputError
from batten.kernels.lift import CONSTANT, INPUT, PRODUCT, RECURRENCE
from batten.values import frozen

Term = tuple[int, ...]

MAX_TERMS = 5000
LINEAR_ONLY = 0
"""The cap of an input that enters on its own only, as a category's indicator does."""


def count_terms(caps: Sequence[int], degree: int) -> int:
    """Count the terms, constant included, when input j may be raised to at most caps[j]."""
    curved = [cap for cap in caps if cap != LINEAR_ONLY]
    linear_only = (len(caps) - len(curved)) * min(degree, 1)
    if degree <= min(curved, default=degree):
        return comb(degree + len(curved), degree) + linear_only
    # Inclusion and exclusion over the inputs that exceed their cap.
    signed = {0: 1}
    for cap, inputs in Counter(curved).items():
        merged: Counter[int] = Counter()
        for used, ways in signed.items():
            for over in range(min(inputs, (degree - used) // (cap + 1)) + 1):
                merged[used + over * (cap + 1)] += ways * (-1) ** over * comb(inputs, over)
        signed = dict(merged)
    return (
        sum(ways * comb(degree - used + len(curved), len(curved)) for used, ways in signed.items())
        + linear_only
    )


def attainable_degree(caps: Array) -> int:
    """The highest degree that still adds a term."""
    return max(int(caps.sum()), 1)


def largest_degree(caps: Sequence[int], most_terms: int, top: int) -> int:
    """Return the largest degree up to `top` that has at most `most_terms` terms."""
    degree = 0
    while degree < top and count_terms(caps, degree + 1) <= most_terms:
        degree += 1
    return degree


def require_size(caps: Sequence[int], degree: int) -> None:
    """Refuse a lift that is too large, before any work is done."""
    size = count_terms(caps, degree)
    if size > MAX_TERMS:
        shown = f"{size:,}" if size < 10**18 else f"about 1e{int(size.bit_length() * 0.30103)}"
        raise InputError(
            f"Degree {degree} in {len(caps)} inputs has {shown} terms, above the limit of {MAX_TERMS:,}. "
            f"The largest degree that fits is {largest_degree(caps, MAX_TERMS, degree)}; "
            "lower the degree or use fewer inputs."
        )


def _enumerate(caps: Sequence[int], degree: int) -> list[Term]:
    terms: list[Term] = [()]
    level: list[Term] = [(j,) for j in range(len(caps))]
    curved = [j for j, cap in enumerate(caps) if cap != LINEAR_ONLY]
    for reached in range(1, degree + 1):
        terms += level
        if reached < degree:
            extendable = (term for term in level if caps[term[0]] != LINEAR_ONLY)
            level = [(*t, j) for t in extendable for j in curved if j >= t[-1] and t.count(j) < caps[j]]
    return terms


def term_name(term: Term, names: Sequence[str], times: str = "*") -> str:
    """Spell a term, as in "a^2*b"."""
    return times.join(names[j] + (f"^{k}" if k > 1 else "") for j, k in Counter(term).items()) or "1"


@frozen
class TermTable:
    """The terms of a basis, and index tables that depend on nothing else.

    Without an intercept, a term is its first input, unshifted, times the shifted rest. That spans the
    monomials with no constant and stays well conditioned far from the origin.
    """

    caps: tuple[int, ...]
    degree: int
    intercept: bool
    chebyshev: bool

    @cached_property
    def terms(self) -> list[Term]:
        return _enumerate(self.caps, self.degree)[0 if self.intercept else 1 :]

    @cached_property
    def index(self) -> dict[Term, int]:
        return {term: i for i, term in enumerate(self.terms)}

    @cached_property
    def degrees(self) -> Array:
        return np.array([len(term) for term in self.terms], dtype=np.int64)

    @cached_property
    def powers(self) -> Array:
        powers = np.zeros((len(self.terms), len(self.caps)), dtype=np.int64)
        for i, term in enumerate(self.terms):
            for j in term:
                powers[i, j] += 1
        return powers

    @cached_property
    def parents(self) -> Array:
        return np.array([self.index[t[:-1]] if len(t) > 1 else -1 for t in self.terms], dtype=np.int64)

    @cached_property
    def first_inputs(self) -> Array:
        return np.array([term[0] if term else 0 for term in self.terms], dtype=np.int64)

    @cached_property
    def ops(self) -> Array:
        """The program for `kernels.lift`. Its last rows are the terms; any before them are scratch."""
        shifted = self.terms if self.intercept else _enumerate(self.caps, self.degree - 1)
        at = {term: i for i, term in enumerate(shifted)}
        ops = [self._op(term, at) for term in shifted]
        if not self.intercept:
            for term in self.terms:
                lead = len(shifted) + self.index[term[:1]]
                ops.append((PRODUCT, lead, at[term[1:]], 0) if term[1:] else (INPUT, term[0], 0, 0))
        return np.array(ops, dtype=np.int64)

    @cached_property
    def inputs(self) -> Array:
        """The input that each step of the program reads, or 0."""
        return np.where(self.ops[:, 0] == INPUT, self.ops[:, 1], 0)

    def _op(self, term: Term, at: dict[Term, int]) -> tuple[int, int, int, int]:
        if len(term) < 2:
            return (INPUT, term[0], 0, 0) if term else (CONSTANT, 0, 0, 0)
        cut = term.index(term[-1])
        if cut:
            return PRODUCT, at[term[:cut]], at[term[cut:]], 0
        return RECURRENCE if self.chebyshev else PRODUCT, at[term[:1]], at[term[1:]], at[term[2:]]

    @cached_property
    def links(self) -> Array:
        """The table for `kernels.convert`."""
        skip = 0 if self.intercept else 1
        entries = sorted((j, i, k) for i, t in enumerate(self.terms) for j, k in Counter(t[skip:]).items())
        at = {(j, i): link for link, (j, i, _) in enumerate(entries)}
        links = []
        for j, i, k in entries:
            term = self.terms[i]
            cut = term.index(j)
            lower = self.index[term[:cut] + term[cut + 1 :]]
            links.append((j, i, k, lower, at.get((j, lower), -1)))
        return np.array(links, dtype=np.int64).reshape(-1, 5)


layout = lru_cache(maxsize=64)(TermTable)
