"""The smooth model of two or more classes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from batten.arrays import Array
from batten.data.training import Data
from batten.linalg.survey import Survey
from batten.models.class_fit import Likelihood, first_theta, weighing
from batten.models.class_weights import ClassWeight
from batten.models.term_classifier import TermClassifier
from batten.selection.smooth.layout import FOR_CLASSES, KINDS, MANY_COEFFICIENTS, Key, Layout
from batten.selection.smooth.stage import Sample, SmoothFit
from batten.solvers import multinomial
from batten.solvers.penalised_newton import Reached, minimise_penalised
from batten.solvers.reml import Smoothing

_LEAST_CHANCE = 1e-3
_MOST_DISPERSION = 1000


@dataclass(frozen=True)
class Classes:
    """What every trial shares. `dispersion` discounts the evidence of rows that hang together."""

    sample: Sample
    class_weight: ClassWeight
    factors: Array
    dispersion: float = 1.0

    @cached_property
    def y(self) -> Array:
        return self.sample.rows.y[:, 0].astype(np.intp)

    @cached_property
    def weights(self) -> Array:
        return np.asarray(self.sample.rows.full_weights * self.factors[self.y] / self.dispersion)


@dataclass(frozen=True)
class Classification(SmoothFit):
    """`Z` is the layout's, under a row of ones."""

    classes: Classes
    sample: Sample
    layout: Layout
    Z: Array
    reached: Reached

    @staticmethod
    def of(classes: Classes, layout: Layout, known: Mapping[Key, float], theta: Array) -> "Classification":
        Z = np.concatenate([np.ones((1, len(classes.y))), layout.Z])
        parabola = partial(multinomial.parabola, Z, classes.y, classes.weights)
        reached = minimise_penalised(
            parabola, theta, layout.smoothing(known, FOR_CLASSES, len(classes.factors) - 1)
        )
        return Classification(classes, classes.sample, layout, Z, reached)

    @property
    def theta(self) -> Array:
        """Contrasts by columns."""
        return self.reached.fit.theta.reshape(-1, len(self.Z))

    def on(self, layout: Layout) -> "Classification":
        """The new fit starts from the ridge regression of these scores on the new columns."""
        eta, Z = self.theta[:, 1:] @ self.layout.Z, layout.Z
        smoothing = layout.smoothing(self.known, FOR_CLASSES)
        ridge = np.exp(np.asarray(smoothing.start)) @ smoothing.penalties[:, 1:] / 10
        theta = np.c_[self.theta[:, 0], np.linalg.solve(Z @ Z.T + np.diag(ridge + 1e-6), Z @ eta.T).T]
        return Classification.of(self.classes, layout, self.known, theta.ravel())

    @property
    def logs(self) -> Array:
        return self.reached.fit.logs

    @property
    def used(self) -> Array:
        return np.asarray(self.reached.fit.used.reshape(-1, len(self.Z)).mean(axis=0)[1:])

    @cached_property
    def chances(self) -> Array:
        return multinomial.chances(self.theta @ self.Z)

    @cached_property
    def pulls(self) -> Array:
        return multinomial.pulls(self.chances, self.classes.y, self.classes.weights)

    @cached_property
    def information(self) -> Array:
        p = self.chances
        return np.asarray(self.classes.weights * (p * (1 - p)).sum(axis=0) / (2 * len(p) - 2))

    @property
    def slopes(self) -> Array:
        return self.theta[:, 1:]

    @cached_property
    def held_out(self) -> Array:
        fit, y, w = self.reached.fit, self.classes.y, self.classes.weights
        if self.sample.splits is None:
            return multinomial.chances(multinomial.left_out(self.Z, y, w, fit.theta, fit.root)).T
        chances = np.full((len(y), len(self.chances)), np.nan)
        held = Smoothing(
            np.zeros((0, len(fit.theta))), start=np.zeros(0), tolerance=0.3, fixed=fit.precision + 1e-3
        )
        for train, test in self.sample.splits:
            parabola = partial(multinomial.parabola, self.Z[:, train], y[train], w[train])
            theta = minimise_penalised(parabola, fit.theta, held).fit.theta
            chances[test] = multinomial.chances(theta.reshape(-1, len(self.Z)) @ self.Z[:, test]).T
        return chances

    @cached_property
    def error(self) -> float:
        own, w = self.held_out[np.arange(len(self.held_out)), self.classes.y], self.classes.weights
        return float(-np.nansum(w * np.log(np.maximum(own, _LEAST_CHANCE))) / (w @ np.isfinite(own)))

    def discounted(self) -> "Classification":
        """Rows of one group, or neighbours in a series, repeat each other. Count them for less while that pays."""
        best = self
        while self.sample.splits is not None and best.classes.dispersion < _MOST_DISPERSION:
            classes = replace(best.classes, dispersion=2 * best.classes.dispersion)
            trial = Classification.of(classes, best.layout, best.known, best.theta.ravel())
            if not trial.error < best.error:
                break
            best = trial
        return best

    def _likelihood(self, factors: Array) -> Likelihood:
        centre = np.append(0.0, self.layout.centre)
        return Likelihood(self.layout.design(self.sample.schema), centre, factors / self.classes.dispersion)

    def _model(self, likelihood: Likelihood, data: Data, survey: Survey, reached: Reached) -> TermClassifier:
        parts = self.layout.parts(reached.fit.used.reshape(-1, len(self.Z)).sum(axis=0)[1:])
        return likelihood.model(data, survey, reached, "Smooth classifier", parts)

    @cached_property
    def model(self) -> TermClassifier:
        sample = self.sample
        if sample.whole:
            return self._model(
                self._likelihood(self.classes.factors), sample.data, sample.survey, self.reached
            )
        return self.refit(sample.data)

    def refit(self, data: Data) -> TermClassifier:
        survey = data.survey
        likelihood = self._likelihood(weighing(self.classes.class_weight, data, survey)[0])
        smoothing = self.layout.smoothing(self.known, FOR_CLASSES, likelihood.outputs)
        reached = likelihood.maximise(data.rows, self.theta.ravel(), smoothing)
        return self._model(likelihood, data, survey, reached)


def is_large(data: Data) -> bool:
    """Whether even a straight boundary has very many coefficients."""
    return data.classes is not None and data.rows.width * (len(data.classes) - 1) > MANY_COEFFICIENTS


def best_classification(sample: Sample, class_weight: ClassWeight) -> Classification:
    factors, level = weighing(class_weight, sample.data, sample.survey)
    layout = sample.first_layout(len(level))
    classes = Classes(sample, class_weight, factors)
    if not is_large(sample.data):
        theta = first_theta(level, layout.design(sample.schema))
        return Classification.of(classes, layout, {}, theta).discounted().grown().paired().pruned()
    theta, ridge = np.zeros((len(level), 1 + len(layout.Z))), np.exp(FOR_CLASSES.usual[0])
    straight = [at for (kind, _), columns in layout.groups.items() if kind != "wiggle" for at in columns]
    Z = np.concatenate([np.ones((1, len(classes.y))), layout.Z[straight]])
    theta[:, [0, *(at + 1 for at in straight)]] = multinomial.discriminant(
        Z, classes.y, classes.weights, len(factors), ridge
    )
    known = {key: FOR_CLASSES.usual[KINDS.index(key[0])] for key in layout.groups}
    return Classification.of(classes, layout, known, theta.ravel()).discounted().grown().paired(proven=True)
