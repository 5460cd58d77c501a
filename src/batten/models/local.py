"""A local regression."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from batten.arrays import Array, Matrix, contiguous
from batten.data.schema import Schema
from batten.errors import collect_warnings
from batten.fitting.estimate import Estimate
from batten.linalg.survey import Survey
from batten.linear.support import Region
from batten.linear.tested import reason_for
from batten.local.bands import Dependence
from batten.local.fit import LocalFit
from batten.local.linear import noise_loads
from batten.losses.loss import Forecast, Loss
from batten.losses.squared import SQUARED
from batten.models.base import Description, Model, one_or_each
from batten.models.local_dependence import dependences_of, is_uneven
from batten.records import stored
from batten.rows import Chunk
from batten.tables import Table, number
from batten.values import frozen


@stored("local", "fit searched loss classes observed stretch")
@frozen
class LocalModel(Model):
    """`searched` says that the window was chosen from the data.

    Under a likelihood or a quantile, `fit` smooths the working response, and `observed` holds the rows' own
    targets and weights as two columns.
    """

    fit: LocalFit
    searched: bool = False
    loss: Loss = SQUARED
    classes: Array | None = None
    observed: Array | None = None
    stretch: float = 1.0
    """The known noise over the residuals' own, by which the standard errors and the bands are multiplied."""

    @property
    def kind(self) -> str:
        return "local" if self.classes is None else "classifier"

    @property
    def degree(self) -> int:
        return self.fit.degree

    @property
    def size(self) -> float:
        return float(self.fit.effective_df.mean())

    @cached_property
    def survey(self) -> Survey:
        return self.fit.survey if self.observed is None else self.rows.reduce(Survey.of)

    @property
    def rows(self) -> Chunk:
        if self.observed is None:
            return Chunk(self.fit.X, self.fit.y, self.fit.weights)
        return Chunk(self.fit.X, self.observed[:, :1], contiguous(self.observed[:, 1]))

    def title(self, targets: str) -> str:
        return " ".join(filter(None, ["Local", self.loss.title, "regression of", targets]))

    def in_words(self, target: str, inputs: str) -> str:
        span = self.fit.window.span
        reach = "a fixed window" if span is None else f"the nearest {min(span, 1):.1%} of the rows"
        return f"{target} is fitted to {inputs} locally, each point from {reach}. Such a fit has no single equation."

    def ladder_metric(self, targets: Sequence[str]) -> str:
        metric = super().ladder_metric(targets)
        return metric if self.fit.trust is None else metric.replace("RMSE", "mean absolute error")

    def mean(self, X: Matrix) -> Array:
        return self.loss.mean(self.fit.predict(X))

    def _link_slopes(self, X: Matrix) -> Array:
        link = self.loss.link
        return link.slope(self.fit.predict(X)) if link.bends else np.ones((1, 1))

    def knows(self, X: Matrix) -> Array:
        return self.fit.knows(X)

    @cached_property
    def dependences(self) -> list[Dependence]:
        return dependences_of(self.fit)

    def _errors(self, X: Matrix) -> Array:
        return self.fit.standard_errors(X) * np.sqrt([own.of_fit for own in self.dependences])

    def standard_errors(self, X: Matrix) -> Array:
        return self.stretch * self._errors(X) * self._link_slopes(X)

    def noise_loads(self, X: Array) -> tuple[Array, float]:
        """As `local.linear.noise_loads`, under the noise that the residuals show."""
        (loads, df), own = noise_loads(self.fit, X, is_uneven(self.fit)), self.dependences[0]
        return loads * np.sqrt(own.of_fit), min(df, own.df)

    def interval(self, X: Matrix, level: float, kind: str, weights: Array) -> Array:
        if kind == "simultaneous" and self.searched:
            level = 1 - (1 - level) / 2  # a search narrows the window just when the noise looks like a bump
        if kind != "prediction" or self.observed is None:
            limits = self.fit.interval(X, level, kind, weights, self.dependences)
            if self.stretch != 1:
                middle = limits.mean(axis=1, keepdims=True)
                limits = middle + self.stretch * (limits - middle)
            return self.loss.mean(limits)
        noise = Estimate.of(np.zeros(0), np.zeros((0, 0)), max(float(self.fit.sigma[0]), 1.0), np.inf)
        found = Forecast(self.fit.predict(X), self._errors(X), np.inf, self.loss.link, noise, {})
        return self.loss.prediction_limits(found, level, np.broadcast_to(np.ravel(weights), X.shape[0]))

    def gradient(self, X: Matrix) -> Array:
        return self.fit.gradient(X) * self._link_slopes(X)[:, None]

    def extrapolating(self, X: Matrix) -> Array:
        return Region.of(self.rows, self.survey, whole=True).excludes(X) | ~self.knows(X)

    def attributes(self, schema: Schema) -> dict[str, Any]:
        span, scale = self.fit.window.span, self.fit.window.scale.copy()
        even = len(set(scale)) == 1
        bandwidth = None if span else float(scale[0]) if even else scale
        shown = None if span is None else np.ones(len(scale)) if even else scale
        return {"span_": span, "bandwidth_": bandwidth, "scale_": shown, "degree_": self.degree}

    def json_fields(self, schema: Schema) -> dict[str, Any]:
        bandwidth = np.asarray(self.attributes(schema)["bandwidth_"]).tolist()
        found = {"span": self.fit.window.span, "bandwidth": bandwidth, "local_degree": self.degree}
        return found if self.loss == SQUARED else found | {"loss": self.loss.name}

    def describe(self, schema: Schema, outputs: Sequence[str]) -> Description:
        fit, window, scatter = self.fit, self.attributes(schema), self.survey.y_scatter
        with collect_warnings() as raised:
            residuals = self.mean(fit.X) - self.rows.y
            fit.warn_if_dependent()
            kinds = {own.kind for own in self.dependences} if fit.covariance == "auto" else set()
        explained = 1 - self.rows.full_weights @ residuals**2 / np.where(scatter > 0, scatter, np.nan)
        facts = {
            "span": window["span_"],
            "bandwidth": window["bandwidth_"],
            "local degree": fit.degree,
            "effective degrees of freedom": fit.effective_df,
            "scales": window["scale_"] if len(fit.window.scale) > 1 else None,
            "residual sigma": fit.sigma,
            "R-squared": explained,
            "rows rejected as outliers": None if fit.trust is None else (fit.trust == 0).sum(axis=0),
        }
        lines = [[name, ", ".join(map(number, np.ravel(v)))] for name, v in facts.items() if v is not None]
        apart = ["Each combination of categories is smoothed on its own."] if fit.is_indicator.any() else []
        n = np.full(len(explained), float(len(fit.y)))
        tables = [Table("Fit", [], [["kernel", fit.window.kernel], *lines], labels=2)]
        return Description(
            tables,
            [
                *map(str, raised),
                *(line for kind in kinds for line in reason_for(kind, fit.time is not None)),
                *apart,
            ],
            one_or_each({"n": n, "df": fit.effective_df, "sigma": fit.sigma, "r_squared": explained}),
            brief=tables,
        )
