"""Fit a logistic classifier to any list of terms, with or without penalties."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from batten.arrays import Array, spans
from batten.basis.terms import MAX_TERMS
from batten.classify.fit import weight_scale, winners
from batten.data.training import Data
from batten.errors import ConvergenceWarning, InputError, warn
from batten.linalg.survey import Survey
from batten.models.class_weights import ClassWeight, class_factors, class_totals
from batten.models.penalised import centre_of, own_smoothing, refined, smooth_columns
from batten.models.term_classifier import TermClassifier
from batten.rows import Chunk, Rows, merge
from batten.solvers import multinomial
from batten.solvers.correlated import Clustered
from batten.solvers.penalised_newton import Parabola, Reached, minimise_penalised
from batten.solvers.reml import Penalised, Smoothing
from batten.terms.design import Design
from batten.terms.expression import ZERO
from batten.terms.scale import IDENTITY


@dataclass(frozen=True)
class Likelihood:
    """The classes' likelihood in the columns Z − centre. `factors` multiply the weights of each class's rows."""

    design: Design
    centre: Array
    factors: Array

    @property
    def outputs(self) -> int:
        return len(self.factors) - 1

    def _blocks(self, chunk: Chunk) -> Iterator[tuple[Array, Array, Array]]:
        for part in spans(len(chunk), max(1000, (1 << 18) // (self.design.size * self.outputs))):
            rows = chunk.take(part)
            y = rows.y[:, 0].astype(np.intp)
            yield (self.design.lifted(rows) - self.centre).T, y, rows.full_weights * self.factors[y]

    def parabola(self, theta: Array, chunk: Chunk) -> Parabola:
        return reduce(merge, (multinomial.parabola(*block, theta) for block in self._blocks(chunk)))

    def maximise(self, rows: Rows, theta: Array, smoothing: Smoothing) -> Reached:
        return minimise_penalised(lambda at: rows.reduce(partial(self.parabola, at)), theta, smoothing)

    def gram(self, chunk: Chunk) -> Array:
        return np.asarray(sum((Z * w) @ Z.T for Z, _, w in self._blocks(chunk)))

    def scores(self, theta: Array) -> Array:
        """Turn contrasts into the coefficients of the scores, on a new last axis. `theta` may have columns."""
        turn = np.ones((1, 1)) if self.outputs == 1 else multinomial.contrasts(self.outputs + 1)
        return np.tensordot(theta.reshape(self.outputs, self.design.size, *theta.shape[1:]), turn, (0, 0))

    def confusion(self, theta: Array, chunk: Chunk) -> Array:
        count, scores = len(self.factors), self.scores(theta)
        cells = np.concatenate([y * count + winners(Z.T @ scores) for Z, y, _ in self._blocks(chunk)])
        return np.bincount(cells, chunk.full_weights, count**2).reshape(count, count)

    def slopes(self, theta: Array, chunk: Chunk) -> Clustered:
        """The log-likelihood's slope within each group."""
        parts = []
        for Z, y, w in self._blocks(chunk):
            pulls = multinomial.pulls(multinomial.chances(theta.reshape(self.outputs, -1) @ Z), y, w)
            parts.append((pulls[:, None] * Z).reshape(len(theta), -1))
        return Clustered.of(np.hstack(parts), chunk.groups)

    def model(
        self, data: Data, survey: Survey, reached: Reached, heading: str, parts: dict[str, float]
    ) -> TermClassifier:
        assert data.classes is not None
        fit, root, df = reached.fit, reached.fit.root, np.inf
        if data.grouped:
            root, df = _clustered(fit, data.rows.reduce(partial(self.slopes, fit.theta)).sums[:, 1:])
        roots = np.moveaxis(self.scores(root * (fit.used > 1e-12)[:, None]), -1, 0)
        if self.outputs > 1:
            roots = np.asarray(np.linalg.qr(roots.swapaxes(1, 2), mode="r")).swapaxes(1, 2)
        if not reached.converged or df < 1:
            roots = np.full(roots.shape, np.nan)
        return TermClassifier(
            self.design,
            self.centre,
            self.scores(fit.theta),
            np.ascontiguousarray(roots),
            survey,
            data.classes,
            data.rows.reduce(partial(self.confusion, fit.theta)),
            float(fit.used.sum()),
            heading,
            parts,
            -reached.deviance / 2,
            df,
        )


def _clustered(fit: Penalised, slopes: Array) -> tuple[Array, float]:
    """The sandwich's root, from each group's slope, and its degrees of freedom."""
    count = len(slopes)
    meat = np.vstack([slopes * np.sqrt(count / max(count - 1, 1)), np.diag(np.sqrt(fit.precision))])
    return fit.root @ np.asarray(np.linalg.qr(meat @ fit.root, mode="r")).T, count - 1.0


def weighing(class_weight: ClassWeight, data: Data, survey: Survey) -> tuple[Array, Array]:
    """Factors for the classes' weights, and the contrasts of the best constant.

    Unequal weights hold less evidence than their sum, so they are scaled to the effective number of rows.
    """
    factors = class_factors(class_weight, data)
    if len(factors) < 2:
        raise InputError(
            "The target holds one class only, so there is nothing to tell apart. Add rows of another."
        )
    totals = data.rows.reduce(partial(class_totals, len(factors)))
    factors = factors * (totals @ factors) / (totals @ factors**2) / weight_scale(survey)
    return factors, 2 * multinomial.contrasts(len(factors)) @ np.log(totals * factors + 0.5)


def first_theta(level: Array, design: Design) -> Array:
    return np.outer(level, np.arange(design.size) < design.intercept).ravel()


def _fit(
    data: Data, survey: Survey, factors: Array, level: Array, design: Design
) -> tuple[Likelihood, Reached]:
    likelihood = Likelihood(design, centre_of(design, IDENTITY, survey)[:-1], factors)
    if (count := design.size * likelihood.outputs) > MAX_TERMS:
        raise InputError(
            f"The classifier has {count:,} coefficients, above the limit of {MAX_TERMS:,}. Drop terms or merge classes."
        )
    own = own_smoothing(design, data.rows.reduce(likelihood.gram))
    smoothing = Smoothing(
        np.tile(own.penalties, len(level)), tolerance=1e-5, fixed=np.tile(own.fixed, len(level))
    )
    theta = first_theta(level, design)
    return likelihood, likelihood.maximise(data.rows, theta, smoothing)


def fit_classes(data: Data, design: Design, class_weight: ClassWeight = None) -> TermClassifier:
    """By maximum likelihood, less the terms' own penalties. With groups, the standard errors are cluster-robust."""
    if design.offset != ZERO:
        raise InputError('A classifier takes no offset. For two classes, use loss="binomial".')
    survey = data.survey
    attempt = partial(_fit, data, survey, *weighing(class_weight, data, survey))
    likelihood, reached = attempt(design)
    used = reached.fit.used.reshape(likelihood.outputs, -1)
    if (finer := refined(design, used.mean(axis=0), survey, None)) is not None:
        likelihood, reached = attempt(finer)
        design, used = finer, reached.fit.used.reshape(likelihood.outputs, -1)
    moves = (design.columns(survey.rows.X) - likelihood.centre) @ likelihood.scores(reached.step)
    if not reached.converged or np.abs(moves).max(initial=0) > 0.1:
        reached = replace(reached, converged=False)
        warn(
            ConvergenceWarning(
                "The classes are separable, wholly or in part, so the likelihood has no maximum. The boundary is "
                'usable, but the size of the coefficients and the probabilities are not. Use model="smooth".'
            )
        )
    smooth, pairs = smooth_columns(design), zip(design.terms, design.places, strict=True)
    parts = {term.label: float(used[:, at].sum()) for term, at in pairs if smooth[at].any()}
    return likelihood.model(data, survey, reached, "Classifier", parts)
