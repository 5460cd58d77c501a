"""Three or more classes: −2·log of the probability of each row's own. `y` holds the classes' numbers."""

from dataclasses import replace
from functools import partial, reduce
from operator import add

import numpy as np
from scipy import special

from batten.arrays import EPS, Array
from batten.data.training import in_memory
from batten.errors import InputError
from batten.fitting.coordinates import Coordinates
from batten.fitting.estimate import Estimate
from batten.fitting.passes import blocks
from batten.fitting.problem import Columns, Linearised, LossProblem
from batten.linalg.survey import Survey
from batten.linear.robust import RobustCovariance
from batten.linear.tested import WIDER
from batten.losses.binomial import Binomial
from batten.losses.family import criteria
from batten.losses.loss import ROBUST_COVARIANCES, Findings, Forecast, Working
from batten.losses.separation import warn_of_separation
from batten.records import stored
from batten.rows import Chunk
from batten.solvers import multinomial
from batten.solvers.correlated import Clustered, Independent
from batten.solvers.newton import Minimum, Parabola
from batten.terms.scale import IDENTITY, Scale
from batten.values import frozen

_STRETCHES = 20
"""A series is cut into so many stretches, whose scores count as independent."""


@stored("multinomial_loss", "classes")
@frozen
class Multinomial(Binomial):
    """η has a row for each contrast between the classes, and a prediction is a row of probabilities."""

    classes: int = 3

    covariances = ROBUST_COVARIANCES
    reported = ("deviance", "null_deviance")
    link, title = IDENTITY, "multinomial"

    @property
    def outputs(self) -> int:
        return self.classes - 1

    def losses(self, predicted: Array, y: Array) -> Array:
        return -2 * np.log(np.maximum(predicted[..., np.arange(len(y)), y.astype(np.intp)], EPS))

    def baseline(self, y: Array, w: Array) -> float:
        return 2 * float(special.entr(np.bincount(y.astype(np.intp), w) / w.sum()).sum())

    def check(self, chunk: Chunk, target: str) -> None:
        return

    def graded(self, y: Array) -> int:
        return 0

    def information(self, survey: Survey) -> float:
        return 0.5 / self.classes

    def eta(self, Q: Array, theta: Array) -> Array:
        return np.asarray(theta.reshape(self.outputs, -1) @ Q.T)

    def mean(self, eta: Array) -> Array:
        return multinomial.probabilities(eta).T

    def working(self, eta: Array, y: Array, w: Array | None) -> Working:
        """The weights are the mean over the contrasts, and the scores have a row for each."""
        p, weights = multinomial.probabilities(eta), np.ones(len(y)) if w is None else w
        information = weights * (p * (1 - p)).sum(axis=0) / (2 * self.outputs)
        scores = multinomial.scores(p, y.astype(np.intp), weights)
        return Working(float(weights @ self.losses(p.T, y)), information, scores)

    def parabola(self, Z: Array, eta: Array, y: Array, w: Array | None) -> Parabola:
        return multinomial.parabola(Z, eta, y.astype(np.intp), np.ones(len(y)) if w is None else w)

    def first_theta(self, problem: LossProblem) -> Array:
        return np.zeros(self.outputs * problem.size)

    def left_out(self, problem: LossProblem, minimum: Minimum, linear: Linearised) -> Array:
        Z, rows = problem.columns[0].T, problem.chunk
        return multinomial.left_out(
            Z, rows.y[:, 0].astype(np.intp), rows.full_weights, minimum.theta, linear.root
        )

    def _totals(self, columns: Columns, size: int, theta: Array, chunk: Chunk) -> Array:
        """The deviance, and then each class's weight."""
        deviance = sum(
            self.working(self.eta(columns(block.X)[0], theta), block.y[:, 0], block.weights).loss
            for block in blocks(chunk, size)
        )
        return np.append(
            deviance, np.bincount(chunk.y[:, 0].astype(np.intp), chunk.full_weights, self.classes)
        )

    def linearise(self, problem: LossProblem, minimum: Minimum) -> Linearised:
        assert minimum.hessian is not None
        (rows, columns), found = problem.source, Linearised.at(problem, lambda: problem.rows, minimum.hessian)
        deviance, *totals = rows.reduce(partial(self._totals, columns, problem.size, minimum.theta)).tolist()
        null = 2 * sum(totals) * float(special.entr(np.divide(totals, sum(totals))).sum())
        statistics = {"deviance": deviance, "null_deviance": null}
        return replace(
            found, statistics=statistics | criteria(-deviance / 2, float(found.edf.sum()), problem.n)
        )

    def _row_scores(self, coordinates: Coordinates, theta: Array, chunk: Chunk) -> Array:
        """Coefficients by rows."""
        Q = coordinates.columns(chunk.X)[0]
        scores = self.working(self.eta(Q, theta), chunk.y[:, 0], chunk.weights).scores
        return np.asarray((scores[:, None] * Q.T).reshape(len(theta), -1))

    def _summed_scores(
        self, coordinates: Coordinates, theta: Array, grouped: bool, chunk: Chunk
    ) -> Independent:
        kind = Clustered if grouped else Independent
        parts = blocks(chunk, coordinates.size, self.outputs)
        return reduce(
            add, (kind.of(self._row_scores(coordinates, theta, part), part.groups) for part in parts)
        )

    def sandwich(
        self,
        problem: LossProblem,
        minimum: Minimum,
        linear: Linearised,
        kind: str,
        time: int | None,
        even: bool,
    ) -> RobustCovariance | None:
        """From the scores of rows, groups or stretches. A row has no one leverage, so HC2 and HC3 take the mean's."""
        rows, n, root = problem.rows, problem.n, linear.root
        if kind == "auto":
            if time is None or n < 10 * _STRETCHES or not isinstance(rows, Chunk):
                return None
            found = self.sandwich(problem, minimum, linear, "HAC", time, even)
            assert found is not None
            ratio, df = np.trace(found.covariance[0]) / linear.edf.sum(), (_STRETCHES - 2) * self.outputs
            return found if ratio > WIDER**2 and special.chdtrc(df, ratio * df) < 0.02 else None
        if kind == "HAC":
            rows = in_memory(rows, "A series")
            ranks = np.arange(n) if time is None else np.argsort(np.argsort(rows.X[:, time], kind="stable"))
            rows = replace(rows, groups=(ranks * _STRETCHES // n).astype(float))
        sums = rows.reduce(
            partial(self._summed_scores, problem.coordinates, minimum.theta, kind in ("cluster", "HAC"))
        )
        if isinstance(sums, Clustered):
            count, scores = len(sums.keys), sums.sums[:, 1:] @ root
            return RobustCovariance(
                kind, (scores.T @ scores * count / max(count - 1, 1))[None], np.array([count - 1.0])
            )
        inflation = n / max(n - linear.edf.sum() / self.outputs, 1)
        return RobustCovariance(
            kind, (root.T @ sums.gram @ root * inflation ** {"HC0": 0, "HC3": 2}.get(kind, 1))[None], None
        )

    def findings(
        self, problem: LossProblem, minimum: Minimum, linear: Linearised, estimate: Estimate, scale: Scale
    ) -> Findings:
        s = dict(linear.statistics)
        if minimum.escape is not None:
            s["separating"], moving = warn_of_separation(self, problem, minimum.escape)
            estimate = replace(estimate, unidentified=estimate.unidentified | moving)
        return Findings(estimate, s)

    def prediction_limits(self, forecast: Forecast, level: float, weights: Array) -> Array:
        raise InputError(
            "A new row's class has no limits. Ask for \"confidence\", which bounds each class's probability."
        )


def loss_of_classes(count: int) -> Binomial:
    """The loss of logistic regression."""
    return Binomial() if count <= 2 else Multinomial(classes=count)
