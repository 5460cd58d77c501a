"""A local regression."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from batten.arrays import Array, Matrix
from batten.data.schema import Schema
from batten.errors import collect_warnings
from batten.linalg.survey import Survey
from batten.linear.support import Region
from batten.local.fit import LocalFit
from batten.models.base import Description, Model, one_or_each
from batten.records import stored
from batten.rows import Chunk
from batten.tables import Table, number


@stored("local", "fit searched")
@dataclass(frozen=True)
class LocalModel(Model):
    """`searched` says that the window was chosen from the data."""

    fit: LocalFit
    searched: bool = False

    kind, estimator = "local", "LocalRegression"

    @property
    def degree(self) -> int:
        return self.fit.degree

    @property
    def size(self) -> float:
        return float(self.fit.effective_df.mean())

    @property
    def survey(self) -> Survey:
        return self.fit.survey

    @property
    def rows(self) -> Chunk:
        return Chunk(self.fit.X, self.fit.y, self.fit.weights)

    def title(self, targets: str) -> str:
        return f"Local regression of {targets}"

    def in_words(self, target: str, inputs: str) -> str:
        span = self.fit.window.span
        reach = "a fixed window" if span is None else f"the nearest {min(span, 1):.1%} of the rows"
        return f"{target} is fitted to {inputs} locally, each point from {reach}. Such a fit has no single equation."

    def ladder_metric(self, targets: Sequence[str]) -> str:
        metric = super().ladder_metric(targets)
        return metric if self.fit.trust is None else metric.replace("RMSE", "mean absolute error")

    def predict(self, X: Matrix) -> Array:
        return self.fit.predict(X)

    def knows(self, X: Matrix) -> Array:
        return self.fit.knows(X)

    def standard_errors(self, X: Matrix) -> Array:
        return self.fit.standard_errors(X)

    def interval(self, X: Matrix, level: float, kind: str, weights: Array) -> Array:
        if kind == "simultaneous" and self.searched:
            level = 1 - (1 - level) / 2  # a search narrows the window just when the noise looks like a bump
        return self.fit.interval(X, level, kind, weights)

    def gradient(self, X: Matrix) -> Array:
        return self.fit.gradient(X)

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
        return {"span": self.fit.window.span, "bandwidth": bandwidth, "local_degree": self.degree}

    def describe(self, schema: Schema, outputs: Sequence[str]) -> Description:
        fit, window, scatter = self.fit, self.attributes(schema), self.survey.y_scatter
        with collect_warnings() as raised:
            residuals = fit.predict(fit.X) - fit.y
            fit.warn_if_dependent()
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
        apart = ["Each combination of categories is smoothed on its own."] * bool(fit.is_indicator.any())
        n = np.full(len(explained), float(len(fit.y)))
        return Description(
            [Table("Fit", [], [["kernel", fit.window.kernel], *lines], labels=2)],
            [*map(str, raised), *apart],
            one_or_each({"n": n, "df": fit.effective_df, "sigma": fit.sigma, "r_squared": explained}),
        )
