"""A line, a plane or a polynomial, fitted by least squares."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from batten.arrays import Array, Matrix
from batten.basis.polynomial import Basis
from batten.basis.terms import term_name
from batten.data.schema import Schema
from batten.linalg.survey import Survey
from batten.linear import inference
from batten.linear.fit import GlobalFit
from batten.linear.statistics import log_likelihood, model_statistics, term_df, untestable
from batten.models.base import Coefficients, Description, Model, Written, one_or_each
from batten.models.estimate import Estimate
from batten.models.forms import forms
from batten.models.linear_form import LinearForm
from batten.models.polynomial_expression import written
from batten.records import stored
from batten.rows import Chunk
from batten.tables import Section, Table, number, probability


def term_names(basis: Basis, names: Sequence[str]) -> list[str]:
    return [term_name(term, names) if term else "intercept" for term in basis.layout.terms]


def _f_test(s: dict[str, float]) -> str:
    if np.isnan(s["f_df"]):
        return "none: too few groups to test every term at once" if s["df_model"] else "none"
    df = f"{s['f_df']:,.10g}" if s["f_df"] == s["df_residual"] else number(s["f_df"], 4)
    return f"{number(s['f_statistic'])} on {s['df_model']:.6g} and {df}, p {probability(s['f_p'])}"


@stored("polynomial", "kind fit")
@dataclass(frozen=True)
class PolynomialModel(Model):
    """`kind` is "linear" or "polynomial"."""

    kind: str = field()
    fit: GlobalFit

    @property
    def degree(self) -> int:
        return self.fit.basis.degree

    @property
    def size(self) -> float:
        return self.fit.basis.size

    @property
    def survey(self) -> Survey:
        return self.fit.survey

    @property
    def estimator(self) -> str:
        return f"{self.kind.title()}Regression"

    @property
    def _covariance(self) -> str:
        return self.fit.covariance.kind if self.fit.covariance else "classical"

    def title(self, targets: str) -> str:
        if self.kind == "linear":
            return f"Linear regression of {targets}"
        return f"Polynomial of degree {self.degree} for {targets}"

    def in_words(self, target: str, inputs: str) -> str:
        verbs = {0: "does not depend measurably on", 1: "is fitted as a linear function of"}
        return f"{target} {verbs.get(self.degree, f'is fitted as a polynomial of degree {self.degree} in')} {inputs}."

    def predict(self, X: Matrix) -> Array:
        return self.fit.predict(X)

    def standard_errors(self, X: Matrix) -> Array:
        return inference.standard_errors(self.fit, X)

    def interval(self, X: Matrix, level: float, kind: str, weights: Array) -> Array:
        middle, reach = self.predict(X), inference.half_widths(self.fit, X, level, kind, weights)
        return np.stack([middle - reach, middle + reach], axis=1)

    def tangent(self, rows: Chunk) -> tuple[Array, Array] | None:
        return (
            None if self.fit.alpha else (self.fit.basis.lift(rows.X).T, (rows.y - self.predict(rows.X))[:, 0])
        )

    def gradient(self, X: Matrix) -> Array:
        return inference.gradient(self.fit, X)

    def extrapolating(self, X: Matrix) -> Array:
        return inference.extrapolating(self.fit, X)

    def coefficients(self, schema: Schema, level: float = 0.95) -> Coefficients:
        fit = self.fit
        untested = (np.arange(fit.basis.size) > 0)[:, None] & untestable(fit)
        names, intercept = term_names(fit.basis, schema.names), fit.basis.intercept
        return Coefficients(
            names, fit.raw, fit.raw_se, term_df(fit), intercept, None, self._covariance, untested
        )

    def linear_form(self, schema: Schema) -> LinearForm | None:
        fit = self.fit
        if fit.covariance is None or len(fit.rss) > 1 or fit.alpha:
            return None
        loose, sigma = np.isnan(fit.raw_se[:, 0]) & (fit.residual_df > 0), float(fit.sigma[0])
        estimate = Estimate(np.zeros(len(loose)), fit.theta, fit.covariance, sigma, fit.residual_df, loose)
        return LinearForm.of_basis(fit.basis, schema, estimate)

    def written(self, schema: Schema, format: str) -> Written:
        return written(
            *forms(self.fit.basis, self.fit.theta, self.survey, schema.is_indicator), schema, format
        )

    def estimates(self, schema: Schema) -> dict[str, Array]:
        """As the base class's, without spelling the names of what may be a million terms."""
        fit = self.fit
        return Coefficients((), fit.raw, fit.raw_se, fit.rss, fit.basis.intercept).as_attributes()

    def attributes(self, schema: Schema) -> dict[str, Any]:
        fit, basis = self.fit, self.fit.basis
        found = {
            "sigma_": fit.sigma,
            "log_likelihood_": log_likelihood(fit),
            "rank_": fit.rank,
            "alpha_": fit.alpha,
        }
        if self.kind == "linear":
            return found
        return found | {"degree_": basis.degree, "powers_": basis.layout.powers[basis.intercept :].copy()}

    def json_fields(self, schema: Schema) -> dict[str, Any]:
        return {"alpha": self.fit.alpha}

    def describe(self, schema: Schema, outputs: Sequence[str]) -> Description:
        """The statistics of R's `lm`."""
        fit, sections = self.fit, list[Section]()
        statistics = model_statistics(fit)
        for j, target in enumerate(outputs):
            s = {name: float(values[j]) for name, values in statistics.items()}
            lines = {
                "residual sigma": f"{number(s['sigma'])} on {s['df_residual']:,.10g} degrees of freedom",
                "R-squared" + " (uncentred)" * (not fit.basis.intercept): (
                    f"{number(s['r_squared'], 8)} (adjusted {number(s['adj_r_squared'], 8)})"
                ),
                f"F (Wald, {self._covariance})" if fit.covariance and fit.covariance.wald else "F": _f_test(
                    s
                ),
                "log-likelihood": f"{number(s['log_likelihood'])} (AIC {number(s['aic'])}, BIC {number(s['bic'])})",
                "solved by": fit.route,
            }
            sections.append(
                Table("Fit" + f" of {target}" * (len(outputs) > 1), [], list(lines.items()), labels=2)
            )
        remarks = [
            f"{target} is constant to within rounding, so no slope is tested."
            for target, flag in zip(outputs, untestable(fit), strict=True)
            if flag
        ]
        if fit.alpha:
            remarks.append(
                f"The ridge (alpha {fit.alpha:.4g}) biases the estimates; the intervals leave that out."
            )
        return Description(sections, remarks, one_or_each(statistics))
