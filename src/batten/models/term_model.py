"""The model of any list of terms: a formula, a short equation, a sum of splines, or a generalised linear model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from batten.arrays import Array, Matrix, dense, spans
from batten.data.schema import Schema
from batten.errors import InputError
from batten.linalg.double import Double
from batten.linalg.gram import block_rows
from batten.linalg.survey import Survey
from batten.linear.statistics import t_quantile
from batten.linear.support import outside_range
from batten.models.base import Coefficients, Description, Model, Written
from batten.models.cancellation import checked_precision
from batten.models.estimate import Estimate
from batten.models.linear_form import LinearForm
from batten.models.power_law import power_law
from batten.models.predictor import Predictor
from batten.records import stored
from batten.rows import Chunk
from batten.tables import Section, Table, number, probability
from batten.terms.calculus import derivative, evaluator
from batten.terms.design import Design
from batten.terms.expression import Expression, Indicator, Variable
from batten.terms.inputs import Inputs
from batten.terms.scale import IDENTITY, Scale
from batten.terms.shifting import unshifting

KEYS = "kind design estimate survey scale term_df heading facts remarks statistics"
"""What a model file holds. A subclass is `@stored` under its own tag, with these keys and its own."""


@stored("terms", KEYS)
@dataclass(frozen=True)
class TermModel(Model):
    """ŷ = scale.back(η), where η = Z·θ + offset, for one target.

    term_df : each term's effective degrees of freedom; if empty, its number of columns
    heading : the title, up to " for <target>"
    facts : lines of the summary's table of the fit, as (label, text), after those that `statistics` gives
    """

    kind: str = field()
    design: Design
    estimate: Estimate
    survey: Survey = field()
    scale: Scale = IDENTITY
    term_df: Sequence[float] = ()
    heading: str = "Model"
    facts: Sequence[tuple[str, str]] = ()
    remarks: Sequence[str] = ()
    statistics: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.estimate.theta.shape[0] == len(self.estimate.centre) == self.design.size:
            raise ValueError("the coefficients do not match the terms")

    @property
    def degree(self) -> int | None:
        return None

    @property
    def size(self) -> float:
        if len(self.term_df):
            return self.design.intercept + float(sum(self.term_df))
        return self.estimate.covariance.whitener.shape[1]

    def title(self, targets: str) -> str:
        return f"{self.heading} for {targets if self.scale.is_corrected else self.scale.label(targets)}"

    def _by_block(self, X: Matrix, compute: Callable[[Array], Array]) -> Array:
        """Apply `compute` to blocks of Z."""
        parts = spans(X.shape[0], 4 * block_rows(self.design.size)) or [slice(0, 0)]
        return np.concatenate([compute(self.design.columns(X[part])) for part in parts])

    def eta(self, X: Matrix) -> Array:
        """The linear predictor. It is not finite outside a term's domain."""
        return self._by_block(X, self.estimate.values) + self.design.offsets(X)

    def _checked_eta(self, X: Matrix) -> Array:
        eta = self.eta(X)
        self.design.require_defined(X, eta)
        return eta

    def eta_errors(self, X: Matrix) -> tuple[Array, Array]:
        """The standard errors of `eta`, and their degrees of freedom."""
        estimate = self.estimate
        if estimate.df < 1e-9:
            raise InputError(
                "The fit has as many terms as rows, so nothing is left to estimate its error from. "
                "Drop a term or add rows."
            )

        def both(Z: Array) -> Array:
            whitened = estimate.whitened(Z)
            return np.stack([estimate.errors(whitened), estimate.freedom(whitened)], axis=1)

        errors, df = self._by_block(X, both).T
        return errors, df

    def knows(self, X: Matrix) -> Array:
        return np.isfinite(self.eta(X))

    def predict(self, X: Matrix) -> Array:
        return self.scale.back(self._checked_eta(X))[:, None]

    def standard_errors(self, X: Matrix) -> Array:
        return (self.eta_errors(X)[0] * np.abs(self.scale.slope(self._checked_eta(X))))[:, None]

    def interval(self, X: Matrix, level: float, kind: str, weights: Array) -> Array:
        """Limits on the model's own scale, carried back. The simultaneous band is Scheffé's."""
        eta, (errors, df), scale = self._checked_eta(X), self.eta_errors(X), self.scale
        reach = errors * t_quantile(df, level)
        if kind == "simultaneous":
            reach = errors * np.sqrt(self.size * special.fdtri(self.size, np.minimum(df, 1e9), level))
        elif kind == "prediction":
            noise = self.estimate.sigma / np.sqrt(np.ravel(weights))
            reach, scale = np.hypot(reach, noise * t_quantile(self.estimate.df, level)), scale.corrected()
        return scale.limits(eta, reach)[:, :, None]

    def gradient(self, X: Matrix) -> Array:
        """An indicator's entry is the slope on the way from the baseline to its level."""
        by = partial(derivative, self.design.expression(self.estimate.raw))
        slopes: list[Any] = []
        for item in self.design.schema.inputs:
            column = item.column
            slopes.append(
                by(Variable(column.name) if item.level is None else Indicator(column.name, item.level))
            )
            if column.levels and column.baseline:
                slopes[-1] -= by(Indicator(column.name, column.levels[0]))
        run, out = evaluator(slopes), np.empty((X.shape[0], len(slopes)))
        for part in spans(len(out), 8192):
            for j, values in enumerate(run(Inputs(self.design.schema, X[part]), {})):
                out[part, j] = values
        return (out * self.scale.slope(self._checked_eta(X))[:, None])[:, :, None]

    def extrapolating(self, X: Matrix) -> Array:
        """Flag rows outside a used input's range, more remote than any training row, or off a collinearity."""
        estimate, covariance = self.estimate, self.estimate.covariance
        used = np.array([item.column.name in self.design.used for item in self.design.schema.inputs], bool)
        X = np.where(used, dense(X), self.survey.any_row)
        if len(self.term_df) and used.all():  # a penalty blunts the leverages
            return super().extrapolating(X)
        greatest = covariance.greatest_leverage if used.sum() > 1 else np.inf

        def remote(Z: Array) -> Array:
            flags = ~(np.square(estimate.whitened(Z)).sum(axis=1) <= greatest * (1 + 1e-6))
            if covariance.null_probe is not None:
                flags |= np.abs((Z - estimate.centre) @ covariance.null_probe[:, 0]) > 1e-6
            return flags

        with np.errstate(all="ignore"):
            return outside_range(self.survey, X) | self._by_block(X, remote)

    def coefficients(self, schema: Schema, level: float = 0.95) -> Coefficients:
        """Those of the terms without a penalty."""
        design, estimate, shown = self.design, self.estimate, np.ones(self.design.size, bool)
        for term, place in zip(design.terms, design.places, strict=True):
            shown[place] = not term.penalties
        theta, whitener = estimate.uncentred(estimate.theta), estimate.uncentred(estimate.covariance.whitener)
        loose = estimate.loose
        if (matrix := unshifting(design)) is not None:
            theta, whitener, loose = (
                Double.of(matrix) @ theta,
                Double.of(matrix) @ whitener,
                (matrix != 0) @ loose,
            )
        whitened = whitener.hi[shown]
        return Coefficients(
            [name for name, kept in zip(design.names, shown, strict=True) if kept],
            theta.hi[shown],
            np.where(loose[shown], np.nan, estimate.errors(whitened))[:, None],
            estimate.freedom(whitened)[:, None],
            design.intercept,
            covariance=estimate.covariance.kind,
        )

    def expression(self) -> Expression:
        """What `predict` computes."""
        theta = self.estimate.raw
        return power_law(self.design, theta, self.scale) or self.scale.expression(
            self.design.expression(theta)
        )

    def written(self, schema: Schema, format: str) -> Written:
        precision = checked_precision(self.design, self.estimate, self.survey.points, format)
        return Written([self.expression()], precision=precision)

    def tangent(self, rows: Chunk) -> tuple[Array, Array]:
        return self._by_block(rows.X, self.estimate.whitened), self.residuals(rows)

    def residuals(self, rows: Chunk) -> Array:
        """On the scale of η."""
        return np.asarray(self.scale.to(rows.y[:, 0]) - self.eta(rows.X))

    @property
    def predictors(self) -> Sequence[Predictor]:
        return (Predictor(self.design, self.estimate, self.scale, self.residuals),)

    def linear_form(self, schema: Schema) -> LinearForm:
        return LinearForm.of_design(self.design, self.estimate, self.scale, self.term_df)

    def describe(self, schema: Schema, outputs: Sequence[str]) -> Description:
        sections = list[Section]()
        pairs = zip(self.design.terms, self.term_df, strict=False)
        if smooth := [
            [term.label, str(len(term.names)), number(df, 4)] for term, df in pairs if term.penalties
        ]:
            sections.append(Table("Smooth terms", ["term", "columns", "effective df"], smooth))
        if lines := [*self._fit_lines(), *self.facts]:
            sections.append(Table("Fit", [], lines, labels=2))
        labels = [term.label for term in self.design.terms] if smooth else []
        left = self.scale.label("{}")
        return Description(sections, self.remarks, dict(self.statistics), terms=labels, left=left)

    def _fit_lines(self) -> list[tuple[str, str]]:
        s, kind, lines = self.statistics, self.estimate.covariance.kind, []
        if "sigma" in s:
            lines.append(
                (
                    "residual sigma",
                    f"{number(s['sigma'])} on {round(self.estimate.df, 2):,.10g} degrees of freedom",
                )
            )
        if "adj_r_squared" in s:
            label = "R-squared" if self.design.intercept else "R-squared (uncentred)"
            lines.append((label, f"{number(s['r_squared'], 8)} (adjusted {number(s['adj_r_squared'], 8)})"))
        if not np.isnan(s.get("f_p", np.nan)):
            test = f"{number(s['f_statistic'])} on {s['df_model']:.6g} and {s['f_df']:,.7g}, p {probability(s['f_p'])}"
            lines.append(("F" if kind == "classical" else f"F (Wald, {kind})", test))
        if "bic" in s:
            criteria = f"(AIC {number(s['aic'])}, BIC {number(s['bic'])})"
            lines.append(("log-likelihood", f"{number(s['log_likelihood'])} {criteria}"))
        return lines
