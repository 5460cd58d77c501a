"""A result's intervals as the numbers that `limits.js` computes them from. That script follows `Result.interval`.

With them go some of Python's own limits. The page checks itself against those, and shows no interval that fails.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from batten.answers.new_weights import MOST_DRIVERS, complete_weights, weight_law
from batten.arrays import Array
from batten.basis.units import to_raw
from batten.errors import InputError
from batten.linear.cluster import Freedom
from batten.losses.binomial import Binomial
from batten.losses.family import ExponentialFamily
from batten.losses.squared import LogLink
from batten.models.average import AverageModel
from batten.models.base import Model
from batten.models.local import LocalModel
from batten.models.result import LEAST_SHARE, Result
from batten.models.spread import Spread, own_scale
from batten.models.term_model import TermModel
from batten.present.page_code import Functions, leaves_of, packed
from batten.present.page_local import local_numbers, suits_a_page
from batten.terms.additive import Additive
from batten.terms.calculus import derivative
from batten.terms.expression import substitute
from batten.terms.scale import LOG, VALUE, Scale
from batten.terms.spline import Spline
from batten.terms.term import Term
from batten.values import frozen

LEVEL = 0.95
_MOST_COLUMNS, _MOST_WIDER_COLUMNS, _MOST_MOMENT_TERMS = 600, 330, 24
_TABLE_POINTS, _TABLE_ERROR = 4000, 2e-6


class _TooLarge(Exception):
    """The numbers would not suit a page."""


def limits_at(result: Result, X: Array, kind: str) -> Array | None:
    """As `predict_interval` gives them for the first target. None where the model has none of this kind."""
    model = result.model
    with suppress(InputError):
        weights = (
            complete_weights(model.survey, model.mean, X, None) if kind == "prediction" else np.ones(len(X))
        )
        return np.asarray(result.interval(X, LEVEL, kind, weights)[:, :, 0])
    return None


def kinds_of(result: Result) -> list[str]:
    """A share has no limits for a new row without its number of trials, and a largest miss has only those."""
    if result.classes is not None or len(result.targets) > 1:
        return []
    loss, row = result.model.loss, result.model.survey.any_row
    kinds = ["prediction"] * (not isinstance(loss, Binomial)) + ["confidence"] * (
        loss.covariances is not None
    )
    return [kind for kind in kinds if limits_at(result, row, kind) is not None]


def _law(loss: ExponentialFamily) -> dict[str, Any]:
    own = {name: getattr(loss, name) for name in ("theta", "power", "unit") if hasattr(loss, name)}
    return own | {"law": loss.name}


def _freedom(freedom: Freedom) -> dict[str, Any]:
    """The fourth moments are symmetric in each pair of places, so a quarter of them serves."""
    if len(freedom.expected) > _MOST_MOMENT_TERMS:
        raise _TooLarge
    summed = freedom.without_rows()
    assert isinstance(summed, Freedom) and summed.moments is not None
    i, j = np.triu_indices(len(freedom.expected))
    moments = summed.moments + summed.moments.swapaxes(0, 1)
    moments = (moments + moments.swapaxes(2, 3))[i, j][:, i, j] / np.outer(1 + (i == j), 1 + (i == j))
    parts = {"expected": freedom.expected, "pooled": freedom.pooled, "moments": moments}
    return {name: packed(part) for name, part in parts.items()} | {"most": freedom.pooled_df}


@frozen
class Formulas:
    """`of_inputs` gathers the functions of the model's inputs, and `of_value` those of one number."""

    of_inputs: Functions
    of_value: Functions

    def local(self, model: LocalModel, bands: bool) -> dict[str, Any]:
        found = local_numbers(model.fit, bands) | {
            "stretch": model.stretch,
            "scale": self.scale(model.loss.link),
        }
        if bands:
            found["dependence"] = vars(own := model.dependences[0]) | {"df": min(own.df, 1e9)}
        if bands and isinstance(model.loss, ExponentialFamily):
            found["noise"] = _law(model.loss) | {"sigma": max(float(model.fit.sigma[0]), 1.0)}
        return found

    def scale(self, scale: Scale) -> dict[str, Any]:
        back, add = scale.expression(VALUE), self.of_value.add
        parts = {"to": scale.forward, "back": back, "slope": derivative(back, VALUE)}
        return {name: add(part) for name, part in parts.items()} | {"bends": scale.bends}

    def _columns(self, term: Term) -> list[list[int]]:
        """Each column as a product of functions."""
        add = self.of_inputs.add
        if not isinstance(term, Additive):
            return [[add(term.expression(unit))] for unit in np.eye(term.size)]
        columns, factors, paired = list[list[int]](), {}, {*term.left.tolist(), *term.right.tolist()}
        for j, effect in enumerate(term.effects):
            for unit in np.eye(term.starts[j + 1] - term.starts[j]):
                if (at := len(columns)) in paired:
                    held = (
                        effect.expression(unit, True)
                        if isinstance(effect, Spline)
                        else effect.expression(unit)
                    )
                    factors[at] = add(held - float(term.centre[at]))
                columns.append([add(effect.expression(unit))])
        return columns + [
            [factors[a], factors[b]] for a, b in zip(term.left.tolist(), term.right.tolist(), strict=True)
        ]

    def _linear(self, model: TermModel) -> tuple[list[list[int]], Array, Array, Array]:
        """The columns, their centre, their coefficients and their whitener."""
        design, estimate, schema = model.design, model.estimate, model.design.schema
        matrices = estimate.theta, estimate.covariance.whitener
        if (basis := design.basis) is None:
            columns = [list[int]()] * design.intercept + [
                own for term in design.terms for own in self._columns(term)
            ]
            return columns, estimate.centre, matrices[0].hi, matrices[1].hi
        origin = np.where(schema.is_indicator | (not basis.intercept), 0.0, basis.centre)
        leaves = leaves_of(schema)
        shifted = [
            self.of_inputs.add(leaf - at)
            for leaf, at in zip(leaves, origin.tolist(), strict=True)
            if basis.degree
        ]
        theta, whitener = (to_raw(basis, estimate.uncentred(matrix), origin) for matrix in matrices)
        return (
            [[shifted[j] for j in term] for term in basis.layout.terms],
            np.zeros(basis.size),
            theta,
            whitener,
        )

    def _noise(self, model: TermModel) -> dict[str, Any]:
        """What the loss's `prediction_limits` needs."""
        loss, estimate, scale = model.loss, model.estimate, model.scale.corrected()
        found = {"sigma": estimate.sigma, "df": min(estimate.df, 1e9)}
        if isinstance(loss, ExponentialFamily):
            return found | _law(loss)
        if loss.covariances is None or loss.link.bends:
            return found | {"law": "additive" if loss.link.bends else "largest miss"}
        if (kept := model.statistics.get("kept_sigma")) and estimate.sigma:
            found["sigma"] = kept
        plain = scale.untamed if scale.bends else scale
        untame = VALUE if plain == scale else substitute(plain.forward, {VALUE: scale.inverse})
        return found | {"law": "normal", "scale": self.scale(plain), "untame": self.of_value.add(untame)}

    def model(self, model: Model, most: int) -> dict[str, Any]:
        """The standard error of η is |(z − centre)·root|. Only a triangle of `root` is not 0."""
        if isinstance(model, AverageModel):
            return {
                "shares": model.shares.tolist(),
                "members": [self.model(own, most) for own in model.members],
            }
        if isinstance(model, LocalModel) and suits_a_page(model.fit):
            return self.local(model, True)
        if not isinstance(model, TermModel) or model.design.size > most:
            raise _TooLarge
        estimate, covariance = model.estimate, model.estimate.covariance
        freedom = _freedom(covariance.freedom) if isinstance(covariance.freedom, Freedom) else None
        columns, centre, theta, whitener = self._linear(model)
        root = estimate.sigma * (whitener if covariance.factors is None else whitener @ covariance.factors[0])
        triangle = (
            np.linalg.qr(np.c_[root, np.zeros((len(root), len(root)))].T, mode="r") if len(root) else root
        )
        constant = estimate.df if covariance.freedom is None or freedom else np.ravel(covariance.freedom)[0]  # type: ignore[arg-type]
        return {
            "columns": columns,
            "offset": self.of_inputs.add(model.design.offset),
            "centre": packed(centre),
            "theta": packed(theta),
            "root": packed(np.asarray(triangle)[np.triu_indices(len(root))]),
            "df": min(float(constant), 1e9),
            "freedom": freedom and freedom | {"whitener": packed(whitener)},
            "scale": self.scale(model.scale),
            "noise": self._noise(model),
        }

    def spread(self, spread: Spread, model: Model) -> dict[str, Any]:
        return {
            "driver": spread.driver,
            "knots": spread.knots.tolist(),
            "logs": spread.logs.tolist(),
            "reaches": spread.reaches(LEVEL).tolist(),
            "scale": self.scale(spread.scale),
            "logged": spread.scale == LOG,
            "own": spread.scale == own_scale(model),
            "lowest": float(model.survey.y_low[0]),
            "leverage": model.size / model.survey.n,
        }

    def of(self, result: Result, kinds: Sequence[str]) -> dict[str, Any] | None:
        """None for a model that is no formula, or is too large. A `wider` that is too large is left out."""
        model, found = result.model, dict[str, Any]()
        with suppress(_TooLarge):
            found["model"] = self.model(model, _MOST_COLUMNS)
            if "prediction" in kinds:
                law = vars(weight_law(model.survey, model.mean))
                found["weight"] = {
                    key: np.asarray(value).tolist() for key, value in law.items() if key != "assumed"
                }
                found["weight"]["of_inputs"] = len(result.schema.names) <= MOST_DRIVERS
                found["least"] = LEAST_SHARE * bool(
                    isinstance(model.loss, LogLink) and model.survey.y_low[0] > 0
                )
                found["spread"] = result.scatter and self.spread(result.scatter, model)
            if "confidence" in kinds and result.wider is not None:
                found["wider"] = self.model(result.wider, _MOST_WIDER_COLUMNS)
        return found or None


def tabulated(
    result: Result, kinds: Sequence[str], row: Array, along: int, ends: tuple[float, float], count: int
) -> dict[str, str]:
    """The mean and the limits along one input, so closely that straight lines join them. There are `count` tables."""
    model, (low, high) = result.model, ends

    def columns(x: Array) -> Array:
        X = np.tile(row, (len(x), 1))
        X[:, along] = x
        each = (limits_at(result, X, kind) for kind in kinds)
        return np.column_stack(
            [x, model.mean(X)[:, 0], *(np.full((len(x), 2), np.nan) if own is None else own for own in each)]
        )

    table = columns(
        low
        + (high - low) * (np.r_[np.arange(-32, 0) / 32, np.arange(128) / 128, 1 + np.arange(33) / 32] + 1e-9)
    )
    allowed, rough = _TABLE_ERROR * np.ptp(table[32:-32, 1]), np.ones(len(table) - 1, bool)
    while rough.any() and len(table) + rough.sum() <= max(_TABLE_POINTS // count, 1000):
        at = np.flatnonzero(rough)
        straight = (table[at] + table[at + 1]) / 2
        middles = columns(straight[:, 0])
        beyond = (straight[:, 0] < low) | (straight[:, 0] > high)
        rough[at] = np.abs(middles - straight).max(axis=1) > allowed * np.where(beyond, 1000, 1)
        rough[at] &= table[at + 1, 0] - table[at, 0] > 1e-6 * (high - low)
        table, rough = np.insert(table, at + 1, middles, axis=0), np.insert(rough, at + 1, rough[at])
    names = ["x", "mean", *(f"{kind} {side}" for kind in kinds for side in (0, 1))]
    return dict(zip(names, map(packed, table.T), strict=True))
