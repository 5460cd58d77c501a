"""Each prediction as a baseline plus a share for each input: the Shapley values of the move from the average row.

An input that enters alone gets its own term's change. Inputs that act together share their joint change equally.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import permutations

import numpy as np

from batten.answers.answer import Tabular
from batten.answers.means import link_of, quantity_of
from batten.answers.settings import average_row, table_places
from batten.arrays import Array, Matrix, dense
from batten.errors import InputError, UnavailableError, collect_warnings
from batten.models.result import Result
from batten.terms.scale import IDENTITY

_ALL_ORDERS, _ORDERS, _MOST_INPUTS, _PROBES = 6, 8, 500, 16


class Explanation(Tabular):
    """`baseline`, and a column for each input. With over two classes, `class` is the one whose score they add up to."""


def _shares(
    value: Callable[[Array], Array],
    start: Array,
    X: Array,
    players: Sequence[Array],
    orders: Sequence[Sequence[int]],
) -> Array:
    """Players by rows by outputs: what each adds as its columns go from `start` to X, averaged over the orders."""
    weights = defaultdict[frozenset[int], Array](lambda: np.zeros(len(players)))
    for order in orders:
        for count, player in enumerate(order):
            weights[frozenset(order[: count + 1])][player] += 1 / len(orders)
            weights[frozenset(order[:count])][player] -= 1 / len(orders)
    base = value(start[None])
    found = np.zeros((len(players), len(X), base.shape[1]))
    for moved, own in weights.items():
        if moved:
            flags, at = np.any([players[player] for player in moved], axis=0), np.flatnonzero(own)
            found[at] += own[at, None, None] * (value(np.where(flags, X, start)) - base)
    return found


def _orders(
    value: Callable[[Array], Array], start: Array, probes: Array, players: Sequence[Array]
) -> Sequence[Sequence[int]]:
    """One order and its reverse are exact where inputs act at most in pairs. Else all orders of a few, or a sample."""
    rng, count = np.random.default_rng(0), len(players)
    drawn = [
        order[::way] for order in (rng.permutation(count).tolist() for _ in range(_ORDERS)) for way in (1, -1)
    ]
    if count <= _ALL_ORDERS:
        return list(permutations(range(count)))
    few, many = (_shares(value, start, probes, players, orders) for orders in (drawn[:2], drawn[:6]))
    return (
        drawn[:2]
        if np.nanmax(np.abs(few - many), initial=0) <= 1e-9 * np.nanmax(np.abs(few), initial=0)
        else drawn
    )


def explain(result: Result, X: Matrix) -> Explanation:
    model, schema, used = result.model, result.schema, table_places(result)
    if len(result.targets) > 1:
        raise UnavailableError("explain needs a model of one target. Fit each target on its own.")
    if schema.count > _MOST_INPUTS:
        raise InputError(
            f"explain takes at most {_MOST_INPUTS} inputs, not {schema.count:,}. Use the coefficients."
        )
    link, start, X = link_of(result), average_row(result, "explain"), dense(X)

    def value(rows: Array) -> Array:
        known, found = model.knows(rows), np.full((len(rows), len(result.outputs)), np.nan)
        found[known] = (
            link.to(model.mean(rows[known])) if model.classes is None else model.scores(rows[known])
        )
        return found

    teams = [[name] for name in used]
    if (
        model.kind == "local" or not model.knows(start[None])[0]
    ):  # it knows only whole combinations that it has seen
        seen = model.rows.X if len(model.rows) else model.survey.any_row
        combinations, counts = np.unique(seen[:, schema.is_indicator], axis=0, return_counts=True)
        start[schema.is_indicator] = combinations[counts.argmax()]
        start = start if model.knows(start[None])[0] else model.survey.any_row[0]
        levelled = [name for name, place in used.items() if schema.is_indicator[place].any()]
        teams = [levelled] * bool(levelled) + [[name] for name in used if name not in levelled]
    players = [np.isin(np.arange(len(start)), np.r_[tuple(used[name] for name in team)]) for team in teams]
    with collect_warnings(), np.errstate(all="ignore"):
        shares = _shares(value, start, X, players, _orders(value, start, _probes(result), players))
        output = (
            model.predict(X)[:, 0].astype(np.intp) if len(result.outputs) > 1 else np.zeros(len(X), np.intp)
        )
        lead = {"baseline": value(start[None])[0, output]}
    found = {name: np.zeros(len(X)) for name in schema.table.places}
    for team, own in zip(teams, shares[:, np.arange(len(X)), output], strict=True):
        moved = np.array([(X[:, used[name]] != start[used[name]]).any(axis=1) for name in team])
        found |= {
            name: own * flags / np.maximum(moved.sum(axis=0), 1)
            for name, flags in zip(team, moved, strict=True)
        }
    total = quantity_of(result) if link == IDENTITY else link.label(quantity_of(result))
    if result.classes is not None and len(result.outputs) > 1:
        lead, total = {"class": result.classes[output]} | lead, "the predicted class's score"
    columns = lead | {name + "_" * (name in lead): values for name, values in found.items()}
    return Explanation(
        f"What each input adds to {total}", columns, None, ("The baseline is that of the average row.",)
    )


def _probes(result: Result) -> Array:
    """Points all over the inputs' ranges, which a saved model has too."""
    survey, rng = result.model.survey, np.random.default_rng(0)
    return np.asarray(survey.low + (survey.high - survey.low) * rng.random((_PROBES, len(survey.low))))
