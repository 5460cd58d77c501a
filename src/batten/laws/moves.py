"""The laws that are one step from a given one: a term more or fewer, a factor more or fewer, another function.

New parts are ranked by a score test: the fall in RSS that each would bring to the linearised fit.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from batten.arrays import Array
from batten.kernels.law_twin import (
    COSH,
    EXP,
    EXPM1,
    EXPP1,
    FREE,
    LOCKED,
    ROUNDED,
    SUM,
    TERM,
    backward,
    forward,
    jacobian,
    misses,
)
from batten.laws.banks import Bank, Banks
from batten.laws.fitting import POWERS, Fitted
from batten.laws.law import Factor, Law
from batten.values import frozen

_WORTHWHILE = 6.0
"""The least z² of a new part."""

_GREAT = 6.0
"""Beyond this power, (1 + u)^q is tried as an exponential."""


@frozen
class Move:
    """An `exact` one is judged with its new part as it stands. One to `thaw` is judged with every value freed.

    One that `swaps` a value for another need not fit better than the law that it came from.
    """

    law: Law
    exact: bool = False
    thaw: bool = True
    swaps: bool = False


@frozen
class _Base:
    """What a new term of the sum `function` is a multiple of. `like` is the term whose functions it copies."""

    function: int
    powers: Array
    like: int | None
    slope: Array


def _best(scores: Array, count: int) -> list[int]:
    order = np.argsort(-scores, kind="stable")[:count]
    return [at for at in order.tolist() if scores[at] > _WORTHWHILE]


class Neighbours:
    """`breadth` is the number of moves of each kind."""

    def __init__(self, fitted: Fitted, banks: Banks, breadth: int) -> None:
        self.fitted, self.banks, self.table, self.breadth = fitted, banks, fitted.table, breadth
        self.law = law = fitted.thawed()
        tree, table = (law.kinds, law.parents), fitted.table
        self.inner, self.outer = forward(*tree, law.values, table.logs, table.signs)
        r, top = misses(self.outer[0], table.y, table.root, law.relative)
        self.slopes = np.nan_to_num(
            backward(*tree, law.values, self.inner, self.outer, top), posinf=0, neginf=0
        )
        J = jacobian(*tree, law.states == FREE, table.logs, self.inner, self.outer, self.slopes)
        held = (fitted.law.states != FREE)[law.states == FREE]
        J = np.nan_to_num(J[np.argsort(held, kind="stable")], posinf=0, neginf=0)
        self.Q, self.narrow = np.linalg.qr(J.T)[0], len(fitted.gram)
        """The first `narrow` columns span the fit's own free values, and the rest what rounding holds."""
        self.r, self.along = r, r @ self.Q
        self.rest = r - self.Q @ self.along
        self.variance = max(self.rest @ self.rest, fitted.rss / 4) / max(table.n - self.Q.shape[1], 1)

    def _products(self, bank: Bank, slope: Array) -> tuple[Array, Array, Array]:
        both = bank.values @ (np.column_stack([self.Q, self.rest]) * slope[:, None])
        return both[:, :-1], both[:, -1], bank.squares @ np.square(slope)

    def _test(self, products: tuple[Array, Array, Array], narrow: bool = False) -> tuple[Array, Array]:
        """Each column's z², and its coefficient."""
        inside, pull, whole = products
        if narrow:
            inside, pull = (
                inside[:, : self.narrow],
                pull + inside[:, self.narrow :] @ self.along[self.narrow :],
            )
        left = whole - np.einsum("ij,ij->i", inside, inside)
        steps = np.where(left > 1e-11 * whole, pull / left, 0.0)
        return np.fmax(steps * pull / self.variance, 0.0), steps

    @cached_property
    def _bases(self) -> list[_Base]:
        law, found = self.law, []
        for function in (0, *law.functions):
            slope, seen = self.slopes[function], {self.banks.none.tobytes()}
            found.append(_Base(function, self.banks.none, None, slope))
            for term in law.children[function]:
                powers = law.values[term, 1:] * self.table.is_number
                if law.children[term]:
                    found.append(_Base(function, powers, term, slope * self.inner[term]))
                near = np.round(powers) + 0.0
                if near.tobytes() not in seen:
                    seen.add(near.tobytes())
                    found.append(_Base(function, near, None, slope * self.table.monomials(near[None])[0]))
        return found

    def _with_term(self, law: Law, base: _Base, c: float, powers: Array, factor: Factor | None) -> Law:
        row, law = len(law.kinds), law.with_term(base.function, c, base.powers + powers)
        if base.like is not None:
            law.states[row, 1:][self.fitted.law.states[base.like, 1:] == FREE] = FREE
            law = law.with_factors_of(row, base.like)
        return law if factor is None else law.with_factor(row, factor)

    def terms(self) -> Iterator[Move]:
        """A new term starts all but absent, so that the law keeps its domain."""
        banks, bases, none = self.banks, self._bases, self.banks.none
        for bank, count in ((banks.monomials, self.breadth), (banks.round_factors, 1), (banks.decays, 2)):
            if not len(bank.values):
                continue
            products = [self._products(bank, base.slope) for base in bases]
            for narrow in (False, True) if bank is not banks.decays else (False,):
                tests = [self._test(own, narrow) for own in products]
                firsts = [int(scores.argmax()) for scores, _ in tests]
                tops = np.array([scores[at] for (scores, _), at in zip(tests, firsts, strict=True)])
                picks = [(b, firsts[b]) for b in _best(tops, count)]
                if bank is banks.monomials:
                    picks += [(b, at) for b, _ in picks[:1] for at in _best(tests[b][0], self.breadth)[1:]]
                    constants = np.array(
                        [own[0][0] * (not base.powers.any()) for own, base in zip(tests, bases, strict=True)]
                    )
                    picks += [(b, 0) for b in _best(constants, 2)]
                for b, at in dict.fromkeys(picks):
                    powers, factor = (none, bank.factors[at]) if bank.factors else (banks.powers[at], None)
                    start = self.fitted.law if narrow else self.law
                    yield Move(
                        self._with_term(start, bases[b], 1e-6 * tests[b][1][at], powers, factor),
                        narrow,
                        not narrow,
                    )

    def waves(self) -> Iterator[Move]:
        """A periodogram of the residuals, for each base."""
        parts, bases = self.banks.waves[0], self._bases
        if parts.shape[1]:
            slopes = np.array([base.slope for base in bases])
            slopes /= (sizes := np.linalg.norm(slopes, axis=1) + 1e-300)[:, None]
            pulls = parts @ np.nan_to_num(slopes * self.rest / np.sqrt(self.variance)).T.astype(np.float32)
            scores = 2 * np.square(pulls).sum(axis=0)
            for b in _best(scores.max(axis=0) - 2 * np.log(len(scores)), 2):
                at = int(scores[:, b].argmax())
                size, factor = self.banks.wave(at, *pulls[:, at, b].tolist())
                c = 1e-6 * size * np.sqrt(self.variance) / sizes[b]
                yield Move(self._with_term(self.law, bases[b], c, self.banks.none, factor))

    def _absorbed(self, law: Law, term: int, change: Array, sign: float = 1.0) -> Law:
        """Move a term's coefficient and exponents to offset a `change` in its logarithm, where that matters most."""
        free, slope, values = law.states[term, 1:] == FREE, self.slopes[term], law.values.copy()
        design = np.vstack([np.ones(len(slope)), self.table.logs[free]]) * slope
        gram = design @ design.T
        gram += np.diag(1e-9 * gram.diagonal() + 1e-300)
        step = np.linalg.solve(gram, design @ np.nan_to_num(slope * change, posinf=0, neginf=0))
        values[term, 0] *= sign * np.exp(-step[0])
        values[term, 1:][free] -= step[1:]
        return law.with_values(values)

    def _grafted(
        self, law: Law, term: int, arguments: list[Array], old: Array | None = None
    ) -> Iterator[Move]:
        """The best few functions of some monomials as a term's factor, in place of one whose logarithm is `old`."""
        slope, found = self.slopes[term], dict[tuple[int, bool, float, int], tuple[float, int, int]]()
        Q, target = self.Q, self.rest
        if old is not None:
            free = law.states[term, 1:] == FREE
            Q = np.linalg.qr((np.vstack([np.ones(len(slope)), self.table.logs[free]]) * slope).T)[0]
            target = self.r + slope * old
            target = target - Q @ (target @ Q)
        for a, powers in enumerate(arguments):
            grafts = self.banks.grafts(powers)
            columns = grafts.logs * slope
            whole = np.einsum("ij,ij->i", columns, columns)
            left = np.maximum(whole - np.square(columns @ Q).sum(axis=1), 1e-12 * whole + 1e-300)[grafts.rows]
            pulls = (columns @ target)[grafts.rows]
            # The grid of sizes is coarse, so the power may give a little, as the size would.
            steps = grafts.powers * np.clip(pulls / left / grafts.powers, 0.7, 1.4)
            gains = steps * (2 * pulls - steps * left)
            for at in np.argsort(-gains, kind="stable")[: 15 * self.breadth].tolist():
                kind, c = grafts.shapes[grafts.rows[at]]
                key = kind, c > 0, grafts.powers[at], a
                found[key] = max(found.get(key, (0.0, 0, 0)), (gains[at], a, at))
        kinds = set[int]()
        for rank, (gain, a, at) in enumerate(sorted(found.values(), reverse=True)):
            grafts, power = self.banks.grafts(arguments[a]), self.banks.grafts(arguments[a]).powers[at]
            kind, c = grafts.shapes[grafts.rows[at]]
            is_new = kind not in kinds and len(kinds) < self.breadth
            if gain > _WORTHWHILE * self.variance and (is_new or rank < 2 * self.breadth):
                factor = Factor(kind, [(1.0, self.banks.none)] * (kind == SUM) + [(c, arguments[a])], power)
                if kind == EXP:
                    factor = Factor(EXP, [(c * power, arguments[a])])
                change = power * grafts.logs[grafts.rows[at]] - (0.0 if old is None else old)
                new = self._absorbed(law, term, change, grafts.signs[at]).with_factor(term, factor)
                new.states[-1, 0] = FREE
                yield Move(new, exact=True, thaw=is_new)
                kinds.add(kind)

    def _bending(self, term: int) -> list[Array]:
        """If a term lacks a function of one monomial, its logarithm bends only along that monomial's exponents."""
        table, places = self.table, np.flatnonzero(self.table.positive)
        if not 2 < len(places) < np.sqrt(table.n / 2):
            return []
        i, j = np.array(list(combinations_with_replacement(places, 2))).T
        columns = (table.logs[i] * table.logs[j] * self.slopes[term]).T
        columns -= self.Q @ (self.Q.T @ columns)
        gram, hessian = columns.T @ columns, np.zeros((table.width, table.width))
        hessian[i, j] = np.linalg.solve(
            gram + (1e-9 * gram.trace() + 1e-300) * np.eye(len(i)), self.rest @ columns
        )
        sizes, directions = np.linalg.eigh(np.nan_to_num(hessian + hessian.T))
        lead = directions[:, np.abs(sizes).argmax()]
        return [np.round(2 * lead / lead[np.abs(lead).argmax()]) / 2 + 0.0]

    @staticmethod
    def _multiples(powers: Array) -> list[Array]:
        """The nearest monomial of first powers, and its square."""
        near = np.round(1.4 * powers / (np.abs(powers).max() or 1.0)) + 0.0
        return [near, 2 * near]

    def _with_inverses(self, arguments: list[Array]) -> list[Array]:
        both = [own for powers in arguments for own in (powers, 0.0 - powers)]
        allowed = (own for own in both if own.any() and not (own < 0)[self.table.reaches_zero].any())
        whole = (own for own in allowed if not (own % 1)[self.table.signed].any())
        return list({own.tobytes(): own for own in whole}.values())

    def factors(self) -> Iterator[Move]:
        law, banks = self.law, self.banks
        (bank, monomials, c), hosts = banks.bends, [row for row in law.terms if not law.is_anchor(row)]
        tests = [self._test(self._products(bank, self.slopes[host])) for host in hosts]
        for rank, h in enumerate(
            _best(np.array([scores.max(initial=0) for scores, _ in tests]), self.breadth)
        ):
            (scores, steps), host, arguments = tests[h], hosts[h], []
            for kind in (c > 0, c < 0, c == 0):
                for at in _best(scores * kind, 1 if rank else self.breadth // 2):
                    powers, step = banks.powers[monomials[at]], float(steps[at])
                    arguments.append((-scores[at], monomials[at]))
                    if c[at]:
                        step = float(np.clip(step, -4, 4))
                        factor = Factor(SUM, [(1.0, banks.none), (c[at], powers)], step)
                    else:
                        factor = Factor(EXP, [(step, powers)])
                    yield Move(self._absorbed(law, host, step * bank.values[at]).with_factor(host, factor))
            if rank < 2:
                tried = [banks.powers[min(arguments)[1]], *self._bending(host)]
                tried += [] if rank else self._multiples(tried[-1])
                yield from self._grafted(law, host, self._with_inverses(tried))

    def _log_of(self, function: int) -> Array:
        return np.asarray(self.law.values[function, 0] * np.log(np.abs(self.outer[function])))

    def replacements(self) -> Iterator[Move]:
        """Each function left out, or exchanged for another of its first monomial."""
        law = self.law
        for function in law.functions:
            host, own, power = law.parents[function], self.outer[function], law.values[function, 0]
            if law.is_anchor(host) or (own.min() < 0 < own.max() and power % 2):
                continue
            old, bare = self._log_of(function), law.without(function)
            bare.values[host, 0] *= -1 if own.max() <= 0 and power % 2 else 1
            yield Move(self._absorbed(bare, host, -old))
            terms = [row for row in law.children[function] if law.values[row, 1:].any()]
            if len(terms) == 1 and not law.children[terms[0]]:
                powers = law.values[terms[0], 1:] * self.table.is_number
                tried = [np.round(2 * powers) / 2 + 0.0, *self._multiples(powers)]
                yield from self._grafted(bare, host, self._with_inverses(tried), old)

    def _repowered(self, law: Law, function: int, power: float, old: Array, parts: Array) -> Move:
        """A plain sum under another power, with its terms shrunk or turned so that it bends as before.

        `parts` holds the anchor's values, and the rest of the sum's.
        """
        values, ratio = law.values.copy(), law.values[function, 0] / power
        shares = parts[1] / parts[0]
        middle = np.median(shares)
        ratio = (np.abs(1 + middle) ** ratio - 1) / middle if middle > -1 and middle else ratio
        ratio *= min(1.0, 0.9 / max(-(ratio * shares).min(), 1e-9))
        values[[row for row in law.children[function] if not law.is_anchor(row)], 0] *= ratio
        values[function, 0], states = power, law.states.copy()
        states[function, 0] = ROUNDED
        change = power * np.log(np.abs(parts[0] + ratio * parts[1])) - old
        return Move(
            self._absorbed(law.with_values(values, states), law.parents[function], change), exact=True
        )

    def powers(self) -> Iterator[Move]:
        """A longer sum under other powers. The whole sum gets a power, and with it a common factor."""
        law = self.law
        for function in law.functions:
            rows, power = law.children[function], law.values[function, 0]
            if law.kinds[function] == SUM and len(law.kinds) > 5 and not law.is_anchor(law.parents[function]):
                anchor = self.outer[next(row for row in rows if law.is_anchor(row))]
                parts = np.array([anchor, self.inner[function] - anchor])
                for other in (
                    (-1.0, 1.0, -0.5, 0.5) if len(rows) > 2 or any(law.children[row] for row in rows) else ()
                ):
                    if abs(other - power) > 0.2 and self.outer[function].min() > 0:
                        yield self._repowered(law, function, other, self._log_of(function), parts)
        if len(law.children[0]) > 1:
            largest = max(law.children[0], key=lambda row: np.abs(self.outer[row]).mean())
            wrapped = law.wrapped()
            if self.outer[0].max() < 0:
                wrapped.values[[1, *wrapped.children[2]], 0] *= -1
            yield Move(wrapped.anchored(largest + 2, self.table))

    def turns(self) -> Iterator[Move]:
        """(1 + m)^q as m^q·(1 + 1/m)^q, which may be shorter."""
        law = self.law
        for rows in (law.children[function] for function in law.functions if law.kinds[function] == SUM):
            if len(rows) == 2 and not any(law.children[row] for row in rows):
                yield Move(law.anchored(rows[law.is_anchor(rows[0])], self.table))

    def exponentials(self) -> Iterator[Move]:
        """A fitted power of an input as the exponential that touches it where the term matters most."""
        law, table = self.law, self.table
        for row, j in np.argwhere((self.fitted.law.states[:, 1:] == FREE) & table.positive)[: self.breadth]:
            values, states, weights = (
                law.values.copy(),
                law.states.copy(),
                np.square(self.slopes[row]) + 1e-300,
            )
            power, middle = values[row, j + 1], weights @ table.logs[j] / weights.sum()
            values[row, 0] *= np.exp(power * (middle - 1))
            values[row, j + 1], states[row, j + 1] = 0.0, ROUNDED
            factor = Factor(EXP, [(power * np.exp(-middle), np.eye(table.width)[j])])
            new = law.with_values(values, states).with_factor(row, factor)
            new.states[-1, 0] = FREE
            yield Move(new, exact=True, thaw=False, swaps=True)

    def tails(self) -> Iterator[Move]:
        """A function that is all but an exponential at every row, as that exponential. So is a steep (1 + u)^q."""
        law = self.fitted.law
        for function in law.functions:
            u, kind, power = self.inner[function], law.kinds[function], law.values[function, 0]
            sign, ones = (
                np.sign(u[0]) if kind == COSH else 1,
                [row for row in law.children[function] if law.is_anchor(row)],
            )
            if kind == SUM:
                is_near = abs(power) > _GREAT and len(ones) == 1 and (self.outer[ones[0]] == 1).all()
            else:
                is_near = kind in (COSH, EXPM1, EXPP1) and (sign * u).min() > 3
            if is_near:
                kinds, values, states = law.kinds.copy(), law.values.copy(), law.states.copy()
                values[law.children[function], 0] *= sign * power / (np.median(u) if ones else 1)
                values[law.parents[function], 0] *= 0.5**power if kind == COSH else 1
                kinds[function], values[function, 0], states[function, 0] = EXP, 1.0, LOCKED
                new = replace(law, kinds=kinds, values=values, states=states)
                yield Move(new.without(ones[0]) if ones else new, exact=True)

    def removals(self) -> Iterator[Move]:
        """The terms that matter least, and each anchor."""
        law = self.law
        spare = [
            row
            for row in law.terms
            if len(law.children[law.parents[row]])
            > 1 + (law.parents[row] > 0 and law.kinds[law.parents[row]] == SUM)
        ]
        for row in sorted(spare, key=lambda row: np.square(self.slopes[row]).sum())[: self.breadth + 1]:
            if law.is_anchor(row):
                heir = next(own for own in law.children[law.parents[row]] if own != row)
                yield Move(law.anchored(heir, self.table).without(row))
            else:
                yield Move(law.without(row))
                yield Move(self.fitted.law.without(row), exact=True, thaw=False)

    def nudges(self, free: Fitted) -> Iterator[Move]:
        """Rounding is greedy, so each exponent that the `free` fit leaves in doubt is tried at another whole number."""
        law, flags, found = free.law, free.law.states == FREE, []
        theta, before = law.values[flags], self.fitted.law.values[flags]
        for at, (row, column) in enumerate(np.argwhere(flags).tolist()):
            variance, is_term = free.covariance[at, at], law.kinds[row] == TERM
            for value in (-2, -1, 0, 1, 2) if is_term else (-2, -1, -0.5, 0.5, 1, 2):
                square = (theta[at] - value) ** 2 / variance + POWERS[value] - POWERS.get(before[at], 8)
                if bool(column) == is_term and value != before[at] and square < 9 and variance > 0:
                    found.append((square, at, row, column, value))
        for _, at, row, column, value in sorted(found)[: 2 * self.breadth]:
            values, states = law.values.copy(), law.states.copy()
            states[row, column], steps = (
                ROUNDED,
                free.covariance[at] / free.covariance[at, at] * (value - theta[at]),
            )
            is_coefficient = ((law.kinds == TERM)[:, None] & (np.arange(flags.shape[1]) == 0))[flags]
            values[flags] = np.where(
                is_coefficient, theta * np.exp(np.clip(steps / theta, -3, 3)), theta + steps
            )
            values[row, column] = value
            yield Move(law.with_values(values, states), exact=True, thaw=False)

    def levels(self) -> Iterator[Move]:
        """A coefficient with a value for each level of a category, or with one value again."""
        law, table, found = self.law, self.table, []
        for category in range(table.categories.max() + 1):
            places = np.flatnonzero(table.categories == category)
            for term in law.terms:
                values, states = law.values.copy(), law.states.copy()
                if states[term, places[0] + 1] == FREE:
                    values[term, places + 1], states[term, places + 1] = 0.0, ROUNDED
                    yield Move(law.with_values(values, states))
                elif states[term, 0] != LOCKED:
                    states[term, places + 1] = FREE
                    scores = self._test(self._products(Bank(table.logs[places], []), self.slopes[term]))[0]
                    found.append((scores.sum(), law.with_values(values, states)))
        yield from (Move(found[at][1]) for at in _best(np.array([score for score, _ in found]), self.breadth))

    def __iter__(self) -> Iterator[Move]:
        for kind in (
            self.terms,
            self.waves,
            self.factors,
            self.replacements,
            self.powers,
            self.turns,
            self.exponentials,
            self.tails,
            self.removals,
            self.levels,
        ):
            yield from kind()


def other_noise(law: Law) -> Law:
    return replace(law, relative=not law.relative)
