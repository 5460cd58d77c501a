"""A local search over equations, for a batch of problems at once. A problem is a training set and a scale.

An equation's score is −2 log likelihood in the target's own units, plus a charge for each term and form.
The search grows equations that hold every lower term, revises their inputs' forms, and at last prunes the
lower terms that the data do not need.
"""

import numpy as np

from batten.arrays import Array
from batten.selection.equations.catalogue import NONE
from batten.selection.equations.dictionary import INTERCEPT, RIDGE, TARGETS, Dictionary
from batten.selection.equations.score import TIGHT, Scoring
from batten.selection.equations.variables import FORMS, LOG, PLAIN, Numbers
from batten.values import frozen

MOST_TERMS = 10
_ROUNDS = 3
_COLLINEAR = 1e-8
_PRUNED_COST = 4.0
_FEW_ROWS = 250
_ROW_COSTS = np.array([0.0, 0.0, 0.005, 0.03, 0.04])
"""What a term of each degree costs for each row past `_FEW_ROWS`, so that a slight bend never pays."""


@frozen
class Moves:
    """Each move takes a term and its multiples out of one problem's equation, sets a form, and adds a term."""

    problems: Array
    dropped: Array
    variables: Array
    forms: Array
    added: Array

    def take(self, index: Array) -> "Moves":
        return Moves(*(part[index] for part in vars(self).values()))


def _listed(flags: Array) -> Array:
    """Each row's flagged places, padded with `NONE`."""
    order = np.argsort(~flags, axis=1, kind="stable")[:, : flags.sum(axis=1).max()]
    return order * flags[np.arange(len(flags))[:, None], order]


class Stepwise:
    """`held` flags each problem's terms, and `forms` gives its variables' forms. `NONE` is always held."""

    def __init__(self, dictionary: Dictionary, numbers: Numbers, scoring: Scoring) -> None:
        self.dictionary, self.catalogue, self.scoring = dictionary, dictionary.catalogue, scoring
        catalogue, count, d = self.catalogue, len(scoring.sets), len(numbers.units)
        shape = (2 * FORMS, dictionary.values.shape[1])
        self.degrees, self.anchored = np.ones(shape, int), np.zeros(shape, bool)
        self.degrees[:FORMS, :d], self.anchored[:FORMS, :d] = numbers.degrees, numbers.anchored
        self.anchored[:, -1] = True
        self.square_costs, self.straddles = np.zeros(shape), np.zeros(shape[1], bool)
        self.square_costs[:FORMS, :d], self.straddles[:d] = numbers.square_costs, numbers.straddles
        self.form_costs = np.zeros((count, *shape))
        self.form_costs[:, :FORMS, :d] = numbers.costs[scoring.logged.astype(int)]
        self.usual = self.form_costs[:, :FORMS].argmin(axis=1)
        self.forms, self.held = self.usual.copy(), np.zeros((count, len(catalogue.terms)), bool)
        self.held[:, NONE] = True
        row_costs = _ROW_COSTS[catalogue.powers[catalogue.starts].sum(axis=1)]
        self.charges = (
            catalogue.charges + scoring.term_cost + row_costs * max(scoring.rows.max() - _FEW_ROWS, 0)
        )
        self.charges[NONE] = 0.0
        self.column_charges = (self.charges / catalogue.widths)[catalogue.term_of]
        self.is_main = catalogue.powers.sum(axis=1) == 1
        self.is_square = (catalogue.powers == (2, 0)).all(axis=1)
        self.scores = np.full(count, np.inf)

    def run(self) -> None:
        live = everyone = np.arange(len(self.scores))
        for at in range(_ROUNDS):
            grown = self._grow(live, first=not at)
            live = grown if at else live
            if len(live):
                revised = self._improve(self._revisions(live))
                live = np.union1d(revised, grown) if at else live
            if not len(live):
                break
        self._prune(everyone)

    def columns(self, problems: Array) -> Array:
        return _listed(self.held[problems][:, self.catalogue.term_of] & (self.catalogue.term_of != NONE))

    def _forms_of(self, forms: Array, columns: Array) -> Array:
        return forms[np.arange(len(forms))[:, None, None], self.catalogue.variables[columns]]

    def measure(self, problems: Array, columns: Array, forms: Array) -> tuple[Array, Array, Array, Array]:
        """Some equations' scores, charges, places in the dictionary, and Cholesky factors."""
        pairs, scoring = self._forms_of(forms, columns), self.scoring
        places = self.dictionary.places(columns, pairs)
        factors = self.dictionary.factor(scoring.sets[problems], places, scoring.scales[problems])
        shaping = self.form_costs[problems[:, None], pairs[..., 0], self.catalogue.variables[columns, 0]]
        bending = self.square_costs[pairs[..., 0], self.catalogue.variables[columns, 0]]
        shaping = np.where(self.is_main[columns], shaping, bending * self.is_square[columns])
        charges = (self.column_charges[columns] + shaping).sum(axis=1)
        scores = scoring.score(problems, factors[:, -1, -1] ** 2, charges, (columns != NONE).sum(axis=1))
        return scores, charges, places, factors

    def _offers(self, problems: Array, first: bool) -> Array:
        """Flag the terms that each problem may add in this round."""
        catalogue, starts = self.catalogue, self.catalogue.starts
        forms, variables = self.forms[problems][:, catalogue.variables[starts]], catalogue.variables[starts]
        offers = (catalogue.powers[starts] <= self.degrees[forms, variables]).all(axis=2)
        plain = (forms == PLAIN).all(axis=2) | (catalogue.powers[starts, 1] == 0)
        if first:
            return offers & catalogue.early & plain
        lacking = (~self.held[problems][:, catalogue.lower[:, 1:]]).sum(axis=2)
        # Around zero, a²b shows in none of its lower terms but b.
        hidden = (self.straddles[variables] & (catalogue.powers[starts] == 2)).any(axis=1)
        allowed = (catalogue.powers[starts].sum(axis=1) == 3) * np.where(hidden, 3, 1)
        return offers & ((catalogue.early & plain) | (lacking <= allowed))

    def _gains(self, problems: Array, places: Array, factors: Array, offered: Array) -> Array:
        """What each offered term would take off the sum of squares, or NaN if it depends on those held."""
        catalogue, entries = self.catalogue, self.dictionary.entries
        sets, targets = (part[problems, None] for part in (self.scoring.sets, self.scoring.scales))
        order = np.concatenate([np.full((len(places), 1), INTERCEPT), places], axis=1)
        known = np.linalg.inv(factors[:, :-1, :-1]) @ entries(
            sets[:, None], order[:, :, None], offered[:, None]
        )
        shared = entries(sets, TARGETS + targets, offered) - (factors[:, -1:, :-1] @ known)[:, 0]
        whole = entries(sets, offered, offered)
        left = whole - np.einsum("pkc,pkc->pc", known, known)
        gains = (shared**2 / np.where(left > _COLLINEAR, left, np.nan))[:, catalogue.starts]
        for terms in catalogue.blocks:
            width = catalogue.widths[terms[0]]
            at, term = np.nonzero(offered[:, catalogue.starts[terms]])
            index = at[:, None], catalogue.starts[terms[term], None] + np.arange(width)
            part, own = known.transpose(0, 2, 1)[index], offered[index]
            block = np.ones((len(at), width + 1, width + 1)) * 4
            block[:, :-1, :-1] = entries(sets[at, None], own[:, :, None], own[:, None])
            block[:, :-1, :-1] += 1e-3 * _COLLINEAR * np.eye(width) - part @ part.transpose(0, 2, 1)
            block[:, -1, :-1] = shared[index]
            factor = np.linalg.cholesky(block)
            free = (np.einsum("pii->pi", factor)[:, :-1] ** 2 > _COLLINEAR) | (whole[index] < RIDGE)
            gains[at, terms[term]] = np.where(
                free.all(axis=1), np.square(factor[:, -1, :-1]).sum(axis=1), np.nan
            )
        return gains

    def _grow(self, problems: Array, first: bool) -> Array:
        """Add terms, going on through a few steps that do not pay. Return the problems that gained."""
        catalogue, scoring, start, before = self.catalogue, self.scoring, problems, self.scores[problems]
        held, forms = self.held[problems], self.forms[problems]
        columns = (self._offers(problems, first) & ~held)[:, catalogue.term_of] * np.arange(len(self.is_main))
        offered = self.dictionary.places(columns, self._forms_of(forms, columns))
        while len(problems):
            columns = _listed(held[:, catalogue.term_of] & (catalogue.term_of != NONE))
            scores, charges, places, factors = self.measure(problems, columns, forms)
            better = scores < self.scores[problems] - 1e-6
            self.held[problems[better]], self.scores[problems[better]] = held[better], scores[better]

            gains = self._gains(problems, places, factors, offered)
            lacking = ~held[:, catalogue.lower]
            counts, widths, extra = np.einsum("ptl,ktl->kpt", lacking.astype(float), self._lower_table())
            sizes = (columns != NONE).sum(axis=1)[:, None] + widths.astype(int)
            squares = factors[:, -1:, -1] ** 2 - gains
            hopes = scoring.score(problems[:, None], squares, charges[:, None] + extra, sizes)
            hopes[held | np.isnan(gains) | (held.sum(axis=1)[:, None] - 1 + counts > MOST_TERMS)] = np.inf
            picks, rows = np.round(hopes, 6).argmin(axis=1), np.arange(len(problems))
            held[rows[:, None], catalogue.lower[picks]] = True
            going = hopes[rows, picks] < self.scores[problems] + scoring.patience
            problems, held, forms, offered = problems[going], held[going], forms[going], offered[going]
        return start[self.scores[start] < before]

    def _lower_table(self) -> Array:
        return np.stack([np.ones(len(self.charges)), self.catalogue.widths, self.charges])[
            :, self.catalogue.lower
        ]

    def _drops(self, problems: Array, flags: Array) -> Moves:
        at, terms = np.nonzero(flags[:, 1:])
        variables = self.catalogue.variables[self.catalogue.starts[terms + 1], 0]
        return Moves(problems[at], terms + 1, variables, self.forms[problems[at], variables], 0 * terms)

    def _revisions(self, problems: Array) -> Moves:
        """Drop a term, or give an input another form: with the same powers, without them, or with a square."""
        mains, squares, held = self.catalogue.mains, self.catalogue.squares, self.held[problems]
        d, columns = len(mains), self.columns(problems)
        tops = np.zeros(self.forms[problems].shape, int)
        index = np.arange(len(problems))[:, None, None], self.catalogue.variables[columns]
        np.maximum.at(tops, index, self.catalogue.powers[columns])
        tops, degrees, forms = tops[:, None, :d], self.degrees[:FORMS, :d], np.arange(FORMS)[:, None]
        other = (forms != self.forms[problems, None, :d]) & np.isfinite(self.form_costs[problems, :FORMS, :d])
        room = held.sum(axis=1)[:, None, None] <= MOST_TERMS
        kinds = [
            (tops > 0) & (tops <= degrees),
            np.broadcast_to(tops > 1, other.shape),
            room & (tops == 1) & (degrees > 1),
            room & (tops == 0) & (forms <= LOG),
        ]
        kind, at, form, variable = np.nonzero(other & np.stack(kinds))
        added = np.where(kind == 2, squares[variable], mains[variable]) * (kind > 1)
        changes = Moves(problems[at], squares[variable] * (kind == 1), variable, form, added)
        parts = zip(vars(self._drops(problems, held)).values(), vars(changes).values(), strict=True)
        return Moves(*map(np.concatenate, parts))

    def _improve(self, moves: Moves) -> Array:
        """Make each problem's best move, and try again its other good ones. Return the problems that changed."""
        catalogue, changed = self.catalogue, np.zeros(len(self.scores), bool)
        while len(moves.problems):
            problems, forms = moves.problems, self.forms[moves.problems]
            forms[np.arange(len(forms)), moves.variables] = moves.forms
            columns = self.columns(np.flatnonzero(owners := np.bincount(problems)))
            columns = columns[(owners > 0).cumsum()[problems] - 1]
            dropped = np.where(moves.dropped == NONE, -1, moves.dropped)
            columns *= (catalogue.lower[catalogue.term_of[columns]] != dropped[:, None, None]).all(axis=2)
            columns = np.concatenate([columns, catalogue.starts[moves.added, None]], axis=1)
            scores = self.measure(problems, columns, forms)[0]
            full = self.held.sum(axis=1)[problems] > MOST_TERMS
            good = np.flatnonzero((scores < self.scores[problems] - 1e-6) & ~(full & (moves.added != NONE)))
            good = good[np.lexsort((np.round(scores[good], 6), problems[good]))]
            leads = np.diff(problems[good], prepend=-1) > 0
            best, winners = good[leads], problems[good[leads]]
            self.held[winners], changed[winners] = False, True
            self.held[winners[:, None], catalogue.term_of[columns[best]]] = self.held[winners, NONE] = True
            self.forms[winners], self.scores[winners] = forms[best], scores[best]
            moves = moves.take(good[moves.variables[good] != moves.variables[best][leads.cumsum() - 1]])
        d = len(catalogue.mains)
        self.forms[:, :d] = np.where(self.held[:, catalogue.mains], self.forms[:, :d], self.usual[:, :d])
        return np.flatnonzero(changed)

    def _prune(self, problems: Array) -> None:
        """Measure anchored inputs from their zeros, and drop single terms, even those that divide others.

        A cubic term stands in for the terms below it only in a tight fit, or around zero. Elsewhere those
        terms are too alike for the data to say which are absent.
        """
        catalogue, variables = self.catalogue, np.arange(self.forms.shape[1])
        anchored = self.anchored[self.forms, variables]
        droppable = anchored[:, catalogue.variables[catalogue.starts]].all(axis=2)
        factors = self.measure(problems, self.columns(problems), self.forms)[3]
        tight = factors[:, -1, -1] ** 2 < TIGHT * np.square(factors[:, -1, 1:]).sum(axis=1)
        around_zero = self.straddles[catalogue.variables] | (catalogue.powers == 0)
        simple = around_zero.all(axis=1) | (catalogue.powers.sum(axis=1) < 3)
        droppable &= tight[:, None] | simple[catalogue.starts]
        higher = self.held & (catalogue.lower[:, 1] != NONE)
        at, terms = np.nonzero(higher & ~droppable)
        needed = np.zeros_like(droppable)
        needed[at[:, None], catalogue.lower[terms, 1:]] = True
        droppable &= ~needed
        problems = problems[(higher & droppable).any(axis=1)]
        if not len(problems):
            return
        anchored[:, -1] = False
        self.forms[problems] += FORMS * anchored[problems]
        current = np.empty(len(self.scores))
        current[problems] = self.measure(problems, self.columns(problems), self.forms[problems])[0]
        offsets = self.scores - current + _PRUNED_COST
        while len(problems):
            columns = self.columns(problems)
            at, place = np.nonzero(
                droppable[problems[:, None], catalogue.term_of[columns]] & (columns != NONE)
            )
            if not len(at):
                break
            scores = np.full(columns.shape, np.inf)
            trials = columns[at] * (np.arange(columns.shape[1]) != place[:, None])
            scores[at, place] = self.measure(problems[at], trials, self.forms[problems[at]])[0]
            picks = np.round(scores, 6).argmin(axis=1)
            rows = np.flatnonzero(scores.min(axis=1) < current[problems])
            problems, picks = problems[rows], picks[rows]
            self.held[problems, catalogue.term_of[columns[rows, picks]]] = False
            current[problems] = scores[rows, picks]
            self.scores[problems] = current[problems] + offsets[problems]
