"""The best setting inside the region tried, which is wherever the model does not flag an extrapolation."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from batten.answers.answer import Answer, kept_rows, require_numbers
from batten.answers.climb import climb
from batten.answers.experiment import is_block
from batten.answers.idle import idle_inputs
from batten.answers.stationary import Quadratic, Stationary
from batten.arrays import Array, positive
from batten.data.schema import Schema
from batten.errors import InputError, UnavailableError, collect_warnings, require_choice
from batten.models.result import Result
from batten.tables import Paragraphs, Section, number
from batten.terms.inputs import Inputs
from batten.values import frozen

GOALS = {"max": "maximum", "min": "minimum"}
_MOST_INPUTS, _STARTS, _SCATTERED = 50, 3, 1000


def _listed(at: dict[str, Any]) -> str:
    return ", ".join(f"{name} = {number(v) if isinstance(v, float) else v}" for name, v in at.items())


@frozen
class Optimum(Answer):
    """`interval` covers the mean at `at`. `kind` is "maximum", "minimum" or "edge". `idle` inputs change nothing.

    Each `flat` input can go to an end of its range, and the fit stays within the interval.
    """

    target: str
    goal: str
    at: dict[str, Any]
    value: float
    interval: tuple[float, float]
    level: float
    kind: str
    idle: tuple[str, ...]
    stationary: Stationary | None
    flat: tuple[str, ...] = ()

    @staticmethod
    def from_dict(fields: dict[str, Any]) -> "Optimum":
        point = fields["stationary"]
        return replace(Optimum(**fields), stationary=None if point is None else Stationary(**point))

    def lines(self, remarks: bool = True) -> list[str]:
        low, high = self.interval
        limits = (
            f" ({100 * self.level:g}% interval {number(low)} to {number(high)})" if not np.isnan(low) else ""
        )
        setting = _listed({name: value for name, value in self.at.items() if name not in self.idle})
        edge = (
            " That is on the edge of the region tried, so runs beyond it may do better."
            if self.kind == "edge"
            else ""
        )
        idle = f" The model does not use {', '.join(self.idle)}." if self.idle else ""
        extreme = "highest" if self.goal == "max" else "lowest"
        flat = (
            f" At the end of the range of {' or '.join(self.flat)} the fit is still within that interval, so it "
            "may only level off."
            if self.flat
            else ""
        )
        line = f"The {extreme} {self.target} is {number(self.value)}{limits}, at {setting}."
        return [line + (edge + flat + idle if remarks else flat)]

    def shape(self) -> list[str]:
        if (point := self.stationary) is None:
            return []
        values = f"Its eigenvalues in coded units are {', '.join(number(v, 4) for v in point.eigenvalues)}."
        meaning = {
            "saddle": ": it rises in one direction and falls in another",
            "ridge": ": it is nearly flat in one direction, so many settings do about as well",
        }
        if np.isnan(point.value):
            return [f"The surface is a rising ridge, with no stationary point. {values}"]
        if point.nature == self.kind:
            return [f"The surface has a {'' if self.flat else 'true '}{point.nature} there. {values}"]
        place = _listed({name: point.at[name] for name in point.coded}) + (
            ", outside the region" if not point.inside else ""
        )
        return [
            f"The stationary point, at {place}, is a {point.nature}{meaning.get(point.nature, '')}. {values}"
        ]

    def sections(self) -> list[Section]:
        return [Paragraphs("The best setting", self.lines() + self.shape())]


def _setting(schema: Schema, row: Array) -> dict[str, Any]:
    found, inputs = dict[str, Any](), Inputs(schema, row[None])
    for name, (column, place) in schema.places.items():
        value = row[place]
        if column.levels:
            found[name] = column.levels[inputs.codes(name)[0]]
        else:
            found[name] = (
                column.times(value)[0].item() if column.unit and np.isfinite(value[0]) else float(value[0])
            )
    return found


@frozen
class _Surface:
    """The model times `sign`. The inputs `free` move, and the rest keep the values of some training row."""

    result: Result
    sign: float
    free: Array

    def heights(self, X: Array) -> Array:
        model, found = self.result.model, np.full(len(X), -np.inf)
        inside = np.flatnonzero(model.knows(X) & np.isfinite(X).all(axis=1))
        inside = inside[~model.extrapolating(X[inside])] if len(inside) else inside
        if len(inside):
            found[inside] = self.sign * model.predict(X[inside])[:, 0]
        return found

    @property
    def box(self) -> tuple[Array, Array]:
        return self.result.model.survey.low[self.free], self.result.model.survey.high[self.free]

    def moved(self, row: Array, points: Array) -> Array:
        """`points` are in the unit box."""
        X, (low, high) = np.tile(row, (len(points), 1)), self.box
        X[:, self.free] = low * (1 - points) + high * points
        return X

    def unit(self, row: Array) -> Array:
        low, high = self.box
        return np.asarray((row[self.free] - low) / (high - low))

    def peak_of(self, quadratic: Quadratic | None) -> Array | None:
        """A quadratic's own peak, if it is inside the region."""
        if quadratic is None or (self.sign * np.linalg.eigvalsh(quadratic.B)).max() >= 0:
            return None
        X = quadratic.rows(quadratic.point()[None])
        return X[0] if np.isfinite(X).all() and np.isfinite(self.heights(X)[0]) else None

    def best_from(self, row: Array, reach: float, precision: float) -> Array:
        if not len(self.free):
            return row
        if (peak := self.peak_of(Quadratic.of(self.result, row, self.free))) is not None:
            return peak
        point, _ = climb(
            lambda points: self.heights(self.moved(row, points)), self.unit(row), reach, precision
        )
        return self.moved(row, point[None])[0]

    def starts(self, X: Array) -> list[Array]:
        """The best of the rows and of points scattered about them, no two of them close."""
        random = np.random.default_rng(0)
        scattered = X[random.integers(len(X), size=_SCATTERED * bool(len(self.free)))]
        scattered[:, self.free] = random.uniform(*self.box, (len(scattered), len(self.free)))
        X, survey = np.r_[X, scattered], self.result.model.survey
        heights, chosen = self.heights(X), list[Array]()
        if not np.isfinite(heights).any():
            raise UnavailableError("The model flags even its own rows as extrapolation, so it has no region.")
        floor = heights.max() - 0.3 * np.ptp(heights[np.isfinite(heights)])
        while len(chosen) < _STARTS and heights.max() >= floor:
            chosen.append(X[heights.argmax()])
            heights[(np.abs(X - chosen[-1]) / positive(survey.high - survey.low)).max(axis=1) < 0.4] = -np.inf
        return chosen

    def flat_inputs(self, row: Array, bar: float) -> tuple[str, ...]:
        """The inputs that can move to an end, one at a time, while the height stays above `bar`."""
        point, each = self.unit(row), np.eye(len(self.free), dtype=bool)
        ends = [self.heights(self.moved(row, np.where(each, end, point))) for end in (0.0, 1.0)]
        return tuple(self.result.schema.names[j] for j in self.free[np.maximum(*ends) > bar])

    def is_edge(self, row: Array) -> bool:
        """Whether a small step, along an input or up the slope, leaves the region."""
        point, k = self.unit(row), len(self.free)
        return not np.isfinite(
            self.heights(self.moved(row, point + 1e-4 * np.r_[np.eye(k), -np.eye(k)]))
        ).all()


def _stationary(surface: _Surface, row: Array) -> Stationary | None:
    result = surface.result
    if (quadratic := Quadratic.of(result, row, surface.free)) is None:
        return None
    z, names = quadratic.point(), [result.schema.names[j] for j in surface.free]
    X = quadratic.rows(z[None])
    exists = bool(np.isfinite(X).all())
    return Stationary(
        _setting(result.schema, X[0]),
        dict(zip(names, z.tolist(), strict=True)),
        float(result.model.predict(X)[0, 0]) if exists else np.nan,
        *quadratic.canonical(result),
        exists and bool(np.isfinite(surface.heights(X)[0])),
    )


def optimum(result: Result, goal: str, level: float) -> Optimum:
    """Categories, blocks and yes-or-no inputs take only the combinations of values that were tried."""
    result, sign = result.on_numbers, 1.0 if require_choice("goal", goal, GOALS) == "max" else -1.0
    target, schema, survey = require_numbers(result, "optimum"), result.schema, result.model.survey
    if schema.count > _MOST_INPUTS:
        raise InputError(f"optimum searches at most {_MOST_INPUTS} inputs, not {schema.count:,}. Use fewer.")
    with collect_warnings():
        X = kept_rows(result, "optimum").X
        if len(idle := idle_inputs(result, X)) == schema.count:
            raise UnavailableError(f"In this model no input changes {target}, so no setting is best.")
        settable = ~schema.is_indicator & [name not in idle and not is_block(name) for name in schema.names]
        two_valued = (np.equal(X, survey.low) | np.equal(X, survey.high)).all(axis=0)
        surface = _Surface(result, sign, np.flatnonzero(settable & ~two_valued))
        found = np.array([surface.best_from(row, 0.1, 0.02) for row in surface.starts(X)])
        row = surface.best_from(found[surface.heights(found).argmax()], 0.02, 3e-7)
        edge = (settable & two_valued).any() or (len(surface.free) > 0 and surface.is_edge(row))
        low = high = np.nan
        with suppress(InputError):  # the model has no intervals
            low, high = result.interval(row[None], level, "confidence", np.ones(1))[0, :, 0].tolist()
        value, kind = float(result.model.predict(row[None])[0, 0]), "edge" if edge else GOALS[goal]
        at = _setting(schema, row)
        flat = () if edge or not len(surface.free) else surface.flat_inputs(row, min(sign * low, sign * high))
        return Optimum(
            target, goal, at, value, (low, high), level, kind, tuple(idle), _stationary(surface, row), flat
        )
