"""Adjusted means of a category's levels, and their pairwise differences, in the target's own units."""

from functools import cache
from itertools import combinations
from math import prod
from typing import Any

import numpy as np
from scipy import sparse

from batten.answers.answer import Tabular
from batten.answers.settings import (
    average_row,
    held_values,
    holding,
    level_rows,
    place_of,
    setting_in_words,
)
from batten.answers.sums import Sums, outputs_of, sums_of
from batten.answers.tukey import tukey_multiple, tukey_p
from batten.arrays import Array
from batten.errors import BattenWarning, InputError, UnavailableError, listing, warn
from batten.linear.statistics import t_quantile
from batten.losses.binomial import Binomial
from batten.models.result import Result
from batten.terms.scale import IDENTITY, LOG, LOGIT, Scale
from batten.wording import option

_MOST_CELLS, _MOST_COMPARED = 100_000, 100


class Means(Tabular):
    """`level`, `estimate`, `std_error`, `low` and `high`."""


class Contrasts(Tabular):
    """`first`, `second`, `estimate`, `std_error`, `low`, `high` and `p_value`."""


def quantity_of(result: Result) -> str:
    if result.classes is None:
        return result.targets[0]
    return "each class's probability" if len(result.classes) > 2 else f"P({result.classes[-1]})"


def link_of(result: Result) -> Scale:
    """The logarithm or the log odds, where the model is a sum on that scale."""
    model = result.model
    if isinstance(model.loss, Binomial) and (model.classes is not None or model.loss.link.is_curved):
        return LOGIT
    logged = model.loss.link.forward == LOG.forward or any(own.logs_the_target for own in model.predictors)
    return LOG if logged else IDENTITY


def with_classes(result: Result, columns: dict[str, Any], sums: Sums) -> dict[str, Array]:
    """The labels, once for each class where there are more than two, and the estimates with their errors."""
    names = outputs_of(result, "")
    labels = {key: np.tile(np.array(values, str), len(names)) for key, values in columns.items()}
    lead = {"class": np.repeat(names, len(sums.values) // len(names))} if names[1:] else {}
    return lead | labels | {"estimate": sums.values, "std_error": sums.errors}


def _grid(result: Result, name: str, at: Any, question: str) -> tuple[list[str], Array, Any, str]:
    """The levels, a row for each combination of categories, each level's weights on those, and how they were set."""
    schema, (column, place) = result.schema, place_of(result.schema, name)
    outputs_of(result, question)
    if not column.levels:
        raise InputError(
            f"{question} needs a category, and {name!r} holds numbers. Ask for slopes, or fit it with "
            f"{option('categories', name)}."
        )
    used, held = result.used_places, held_values(schema, at)
    if (column, place) not in used:
        raise UnavailableError(
            f"The model does not use {name!r}, so its levels have one mean. To compare them, name it in a formula."
        )
    if name in held:
        raise InputError(
            f"{option('at')} fixes {name!r}, whose levels are to be compared. Leave it out there."
        )
    used = [(c, own) for c, own in used if c.name in schema.table.places]  # the rest stay at their means
    others = [(c, own) for c, own in used if c.levels and c is not column and c.name not in held]
    if len(column.levels) * (count := prod(len(c.levels) for c, _ in others)) > _MOST_CELLS:
        raise InputError(
            f"The other categories have {count:,} combinations, too many to average over. Fix some of "
            f"{listing(c.name for c, _ in others)} with {option('at')}."
        )
    numbers = len(result.used_places) > 1 + len(others) + sum(c.name in held for c, _ in used)
    row = holding(schema, average_row(result, question) if numbers else result.model.survey.any_row[0], held)
    levels = list(column.by_value)
    codes = np.indices([len(levels), *(len(c.levels) for c, _ in others)]).reshape(1 + len(others), -1)
    X = np.tile(row, (codes.shape[1], 1))
    X[:, place] = level_rows(column)[[column.levels.index(level) for level in levels]][codes[0]]
    for (other, own), code in zip(others, codes[1:], strict=True):
        X[:, own] = level_rows(other)[code]
    if not result.model.knows(X).all():
        raise UnavailableError(
            f"The model is not defined at every combination that {question} averages over. Fix the other inputs "
            f"with {option('at')}."
        )
    if held and result.extrapolating(X).all():
        warn(BattenWarning(f"That setting lies outside the data, so these {question} are extrapolations."))
    weights = sparse.csc_array((np.full(len(X), 1 / count), (codes[0], np.arange(len(X)))))
    fixed = [setting_in_words(c, row[own]) for c, own in used if c.name in held or not c.levels]
    ways = [f"at {', '.join(fixed)}"] * bool(fixed)
    ways += [f"averaged evenly over {', '.join(c.name for c, _ in others)}"] * bool(others)
    how = "; ".join(ways)
    return levels, X, weights, how and f"{how[0].upper()}{how[1:]}."


def _open_note(sums: Sums) -> str:
    return (
        "A gap marks what the data leave open." if 0 < np.isnan(sums.errors).sum() < len(sums.errors) else ""
    )


def _identified(sums: Sums) -> Sums:
    """An empty cell of an interaction gives some sums no value."""
    values = np.where(np.isnan(sums.errors), np.nan, sums.values) if _open_note(sums) else sums.values
    return Sums(values, sums.errors, sums.df, sums.centres)


def means(result: Result, name: str, at: Any, level: float) -> Means:
    """The limits are symmetric on the scale of the model's link, so they stay within the target's bounds."""
    levels, X, weights, how = _grid(result, name, at, "means")
    sums, link = _identified(sums_of(result, X, weights, "means")), link_of(result)
    with np.errstate(all="ignore"):
        eta = link.to(sums.centres)
        linked = Sums(link.to(sums.values), sums.errors / link.slope(eta), sums.df, eta)
        low, high = map(link.back, linked.limits(t_quantile(sums.df, level)))
    columns = with_classes(result, {"level": levels}, sums) | {"low": low, "high": high}
    return Means(
        f"Adjusted means of {quantity_of(result)} by {name}", columns, level, (how, _open_note(sums))
    )


def contrasts(result: Result, name: str, at: Any, level: float) -> Contrasts:
    levels, X, weights, how = _grid(result, name, at, "contrasts")
    if (k := len(levels)) > _MOST_COMPARED:
        raise InputError(
            f"{name!r} has {k:,} levels, and contrasts compares at most {_MOST_COMPARED}. Use means."
        )
    first, second = np.array(list(combinations(range(k), 2))).T
    pairs = sparse.csc_array(np.eye(k)[first] - np.eye(k)[second])
    sums = _identified(sums_of(result, X, sparse.csc_array(pairs @ weights), "contrasts"))
    multiple = cache(lambda df: tukey_multiple(level, k, df))
    low, high = sums.limits(np.array([multiple(float(f"{df:.3g}" if k > 10 else df)) for df in sums.df]))
    with np.errstate(all="ignore"):
        p = [tukey_p(t, k, df) for t, df in zip(sums.centres / sums.errors, sums.df, strict=True)]
    labels = {"first": np.take(levels, first), "second": np.take(levels, second)}
    columns = with_classes(result, labels, sums) | {"low": low, "high": high, "p_value": np.array(p)}
    adjusted = f"The limits and p allow for all {len(first)} pairs, by Tukey's method." * (k > 2)
    title = f"Differences in {quantity_of(result)} by {name}, first minus second"
    return Contrasts(title, columns, level, (how, adjusted, _open_note(sums)))
