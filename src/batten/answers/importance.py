"""How much the error rises when the model is fitted again without each input, or without a group of near copies.

With the input held still, the model's columns are fitted afresh under its loss, which for plain terms is the exact
refit. A curve, a local fit or a penalised one is refitted on columns that stand in for its own: what is left of its
prediction, each other input's own effect, and, where the rows allow, a cubic in that input's rank.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from scipy import special

from batten.answers.answer import Answer, kept_rows
from batten.answers.settings import table_places
from batten.arrays import Array, dense, positive
from batten.basis.polynomial import Basis
from batten.basis.terms import LINEAR_ONLY
from batten.data.schema import Schema
from batten.data.training import Data
from batten.errors import InputError, collect_warnings
from batten.linalg.survey import spread_out
from batten.linear.copies import mid_ranks, near_copies
from batten.losses.family import ExponentialFamily
from batten.losses.loss import Loss
from batten.losses.multinomial import loss_of_classes
from batten.losses.squared import SQUARED
from batten.models.base import METRICS, Model
from batten.models.curve import CurveModel
from batten.models.fitted import Fitted, scores_of
from batten.models.objective import Objective
from batten.models.result import Result
from batten.models.term_model import TermModel
from batten.rows import Chunk
from batten.selection.rule import target_shares
from batten.tables import Paragraphs, Section, Table, number
from batten.terms.design import Design
from batten.terms.scale import IDENTITY, LOG, SQRT, Scale
from batten.values import frozen

MOST_INPUTS, _MOST_BRIEF = 200, 5
_WORK, _FEWEST_ROWS, _MOST_COLUMNS = 2e8, 300, 120
_ROWS_A_COLUMN = 10
_RIDGE = 1e-4
"""Keeps a refit finite where classes are separable."""


class Importance(dict[str, float], Answer):
    """A dict, greatest first. A group of near copies has a key such as "x + y"."""

    metric = ""
    __repr__ = Answer.__repr__

    @staticmethod
    def of(result: Result, rises: dict[str, float]) -> "Importance":
        found = Importance(sorted(rises.items(), key=lambda pair: -pair[1]))
        found.metric = "log loss" if result.classes is not None else METRICS[result.model.metric]
        return found

    def to_dict(self) -> Any:
        return dict(self)

    def frame(self) -> pl.DataFrame:
        return pl.DataFrame({"input": list(self), "rise": list(self.values())})

    def _parts(self) -> set[str]:
        """The inputs that are in a group."""
        return {
            name
            for key in self
            if len(names := key.split(" + ")) > 1 and set(names) <= set(self)
            for name in names
        }

    def sections(self) -> list[Section]:
        top = max(self.values()) or 1.0
        rows = [[name, "#" * round(20 * rise / top), number(rise, 3)] for name, rise in self.items()]
        notes = ["Inputs joined by + are near copies. Each stands in for the others, so judge them together."]
        headers = ["input", "", f"rise in {self.metric} without it"]
        return [Table("What matters", headers, rows, labels=2, bars=1, notes=notes * bool(self._parts()))]

    def brief(self) -> list[Section]:
        parts = self._parts()
        shown = [f"{name} {number(rise, 3)}" for name, rise in self.items() if rise > 0 and name not in parts]
        line = ", ".join([*shown[:_MOST_BRIEF], *["…"] * (len(shown) > _MOST_BRIEF)])
        title = f"What matters (the rise in {self.metric} without it)"
        return [Paragraphs(title, [line])] if shown[1:] or parts else []


def _orthonormal(Z: Array, w: Array) -> Array:
    """Centred columns of unit variance that span those of Z, less their constant."""
    Z = Z[:, np.ptp(Z, axis=0) > 1e-13 * np.abs(Z).max(axis=0)]
    Z = (Z - w @ Z) / np.ptp(Z, axis=0)
    if not Z.shape[1]:
        return Z
    _, sizes, axes = np.linalg.svd(Z * np.sqrt(w)[:, None], full_matrices=False)
    kept = sizes > 1e-11 * sizes[0]
    return np.asarray(Z @ (axes[kept].T / sizes[kept]))


@frozen
class _Refits:
    """`places` are the columns of X of each input that the model uses."""

    model: Model
    rows: Chunk
    places: Sequence[slice]

    @cached_property
    def loss(self) -> Loss:
        if self.model.classes is not None:
            return loss_of_classes(len(self.model.classes))
        loss = self.model.loss
        return replace(loss, linked=True) if isinstance(loss, ExponentialFamily) else loss

    @cached_property
    def scale(self) -> Scale:
        """That on which the target is fitted, where the loss has no link."""
        own = isinstance(self.model, TermModel) and not self.loss.link.bends and self.model.classes is None
        return self.model.scale if own else IDENTITY  # type: ignore[attr-defined]

    @cached_property
    def still(self) -> Array:
        """Each input at its median, or at its commonest level."""
        row = np.median(self.rows.X, axis=0)
        for place in self.places:
            if np.isin(self.rows.X[:, place.stop - 1], (0, 1)).all():
                values, counts = np.unique(self.rows.X[:, place], axis=0, return_counts=True)
                row[place] = values[counts.argmax()]
        return row

    def _moving(self, places: Sequence[slice]) -> Array:
        X = np.tile(self.still, (len(self.rows), 1))
        for place in places:
            X[:, place] = self.rows.X[:, place]
        return X

    def _eta(self, places: Sequence[slice]) -> Array:
        model, X = self.model, self._moving(places)
        known = model.knows(X)
        if isinstance(model, TermModel) and not isinstance(model, CurveModel):
            values = model.eta(X[known])
        elif model.classes is not None:
            values = model.scores(X[known])
        else:
            values = (self.loss.link if self.loss.link.bends else self.scale).to(model.mean(X[known]))
        values = np.clip(values, -30, 30) if self.loss.link.bends else values
        found = np.zeros((len(X), values.shape[1]))
        found[known] = values
        return found

    @cached_property
    def _exact(self) -> Design | None:
        model = self.model
        if not isinstance(model, TermModel) or isinstance(model, CurveModel) or len(model.design.penalties):
            return None
        size = model.design.size * self.loss.outputs
        crowded = (model.alpha or len(self.rows) < model.survey.n) and 3 * size > len(self.rows)
        return (
            None
            if crowded or (size > _MOST_COLUMNS and model.design.size > self.rows.width + 1)
            else model.design
        )

    @cached_property
    def _stand_ins(self) -> list[Array]:
        found, room = [], len(self.rows) / _ROWS_A_COLUMN / self.loss.outputs
        for place in self.places:
            x = self.rows.X[:, place]
            own = [self._eta([place])] if self.loss.outputs == 1 else []
            own += [x] if self.rows.width + len(self.places) <= min(2 * room, _MOST_COLUMNS) else []
            if x.shape[1] == 1 and self.rows.width + 4 * len(self.places) <= min(
                room, _MOST_COLUMNS / self.loss.outputs
            ):
                own.append(np.power.outer(mid_ranks(x[:, 0]) - 0.5, [1, 2, 3]))
            found.append(np.hstack([x[:, :0], *own]))
        return found

    def _columns(self, kept: Sequence[slice]) -> Array:
        if (design := self._exact) is None:
            own = (Z for Z, place in zip(self._stand_ins, self.places, strict=True) if place in kept)
            Z = np.hstack([self._eta(kept), *own])
        else:
            X = self._moving(kept)
            Z = np.c_[design.columns(X), np.broadcast_to(design.offsets(X), len(X))]
        return np.where(np.isfinite(Z), Z, 0.0)

    def _fitted(self, Q: Array, y: Array) -> Array:
        """η at the loss's minimum."""
        w, count = self.rows.full_weights, Q.shape[1]
        if self.loss == SQUARED:
            mean = w @ y / w.sum()
            return np.asarray(mean + Q @ ((Q.T * w) @ (y - mean)) / w.sum())
        X, schema = Q if count else np.zeros((len(y), 1)), Schema(max(count, 1))
        data = Data(schema, Chunk(np.ascontiguousarray(X), y, self.rows.weights), ("y",))
        basis = Basis.on_range(
            X.min(axis=0), X.max(axis=0), np.full(X.shape[1], LINEAR_ONLY), int(count > 0), True
        )
        design = Design.polynomial(schema, basis)
        ridge = np.r_[0, np.full(count, _RIDGE)] if self.model.classes is not None and count else None
        fit = Fitted.of(Objective(self.loss), data, design, ridge=ridge)
        theta = scores_of(self.loss, fit.problem.coordinates, fit.minimum.theta).hi
        return np.asarray((design.columns(X) - fit.problem.coordinates.centre) @ theta)

    def error(self, kept: Sequence[slice]) -> float:
        """On the rows, of the refit with these inputs."""
        y, w, model, scale = self.rows.y, self.rows.full_weights, self.model, self.scale
        eta = self._fitted(_orthonormal(self._columns(kept), w / w.sum()), scale.to(y))
        if model.classes is not None:
            logs = special.log_softmax(np.c_[0 * eta, eta] if eta.shape[1] == 1 else eta, axis=1)
            return float(np.average(-logs[np.arange(len(y)), y[:, 0].astype(np.intp)], weights=w))
        if self.loss == SQUARED and scale.forward in (LOG.forward, SQRT.forward):
            scale = scale.to_mean(np.average(scale.biases(scale.to(y) - eta)[:, 0], weights=w))
        predicted = scale.back(self.loss.mean(eta))
        if (loss := model.scoring) is None:
            return float(
                np.sqrt(np.average(np.square(predicted - y) @ target_shares(model.survey), weights=w))
            )
        return float(loss.error(loss.weighted_losses(predicted[:, 0], y[:, 0], w).sum() / w.sum()))


def importance(result: Result) -> Importance:
    """No refit counts as worse than a constant, which it could always be."""
    model, schema, rows = result.model, result.schema, kept_rows(result, "importance")
    if schema.count > MOST_INPUTS:
        raise InputError(f"importance takes at most {MOST_INPUTS} inputs, not {schema.count:,}. Use fewer.")
    used = {name: slice(int(place[0]), int(place[-1]) + 1) for name, place in table_places(result).items()}
    size = min(model.size, _MOST_COLUMNS) + len(result.outputs) * rows.width
    cost = (len(used) + 1) * (
        size**2 * (1 if model.loss == SQUARED else 4) + len(model.rows) * (model.kind == "local")
    )
    most = max(int(_WORK / cost), _FEWEST_ROWS, 5 * rows.width, _ROWS_A_COLUMN * len(result.outputs))
    some = spread_out(len(rows), most)
    if model.classes is not None:  # the intercept of a class without a row has no finite best value
        codes, first = np.unique(rows.y[:, 0], return_index=True)
        some = np.union1d(some, first[~np.isin(codes, rows.y[some, 0])])
    rows = rows.take(some)
    refits = _Refits(model, replace(rows, X=dense(rows.X)), list(used.values()))
    numbers = {place.start: name for name, place in used.items() if not schema.is_indicator[place.start]}
    groups = [[numbers[j] for j in group] for group in near_copies(refits.rows.X, list(numbers))]
    rises = dict.fromkeys(schema.table.places, 0.0)
    with collect_warnings(), np.errstate(all="ignore"):
        whole, constant = refits.error(refits.places), refits.error([])
        for names in [*([name] for name in used), *groups]:
            without = refits.error([place for name, place in used.items() if name not in names])
            rise = float(np.fmin(without, constant) - whole)
            rises[" + ".join(names)] = rise if rise > 1e-9 * float(positive(np.array(constant))) else 0.0
    return Importance.of(result, rises)
