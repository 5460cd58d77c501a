"""The model of any design under any loss: a line, a polynomial, a formula, an equation, splines or a classifier."""

from collections.abc import Sequence
from dataclasses import asdict, field, replace
from itertools import compress
from typing import Any, cast

import numpy as np
from scipy import special

from batten.arrays import Array, Matrix, dense, spans
from batten.basis.units import raw_reach, to_raw
from batten.classify.conic import Boundary, boundary_of
from batten.data.files.numbering import Lines
from batten.data.schema import Schema
from batten.errors import InputError, collect_warnings
from batten.fitting.estimate import Estimate
from batten.fitting.problem import working_rows
from batten.linalg.double import Double
from batten.linalg.gram import block_rows
from batten.linalg.survey import Survey
from batten.linear.fit import raw_coefficients
from batten.linear.statistics import log_likelihood, model_statistics, t_quantile
from batten.linear.support import Region, outside_range
from batten.linear.tested import reason_for
from batten.losses.family import ExponentialFamily
from batten.losses.loss import Facts, Forecast, Loss
from batten.losses.squared import SQUARED, LogLink
from batten.models.base import Coefficients, Description, Model, Written, one_or_each
from batten.models.cancellation import checked_precision
from batten.models.class_bands import log_odds_of_each, probability_slopes
from batten.models.fit_tables import fit_lines, training_tables
from batten.models.forms import forms
from batten.models.linear_form import LinearForm
from batten.models.polynomial_expression import written
from batten.models.power_law import power_law
from batten.models.predictor import Predictor
from batten.models.smooth import drawn_pairs, parts_table
from batten.records import stored
from batten.rows import Chunk
from batten.tables import Section, Table
from batten.terms.additive import Additive
from batten.terms.design import Design
from batten.terms.expression import ZERO
from batten.terms.inputs import Inputs
from batten.terms.scale import IDENTITY, LOGIT, Scale
from batten.terms.shifting import unshifting
from batten.values import frozen
from batten.wording import option

KEYS = (
    "kind design estimate survey size scale loss degree classes confusion alpha solver rss term_df parts "
    "heading facts remarks statistics"
)

_ROUNDING = 1e-14


@stored("terms", KEYS)
@frozen
class TermModel(Model):
    """The mean is scale.back(η), where η = Z·θ + offset. With over two classes it is the softmax of η.

    size : the effective degrees of freedom
    confusion : a classifier's training weight, by true and predicted class
    alpha, solver : a polynomial's ridge, and how it was solved
    rss : each target's residual sum of squares, for a polynomial by least squares, whose statistics follow from it
    term_df : each term's effective degrees of freedom, where some have penalties
    parts : the same for each effect and pair of the smooth model
    heading : the title, up to the target
    facts : lines of the summary's table of the fit, after those that `statistics` gives
    """

    kind: str = field()
    design: Design
    estimate: Estimate
    survey: Survey = field()
    size: float = field()
    scale: Scale = IDENTITY
    loss: Loss = SQUARED
    degree: int | None = None
    classes: Array | None = None
    confusion: Array | None = None
    alpha: float = 0.0
    solver: str = ""
    rss: Array | None = None
    term_df: Sequence[float] = ()
    parts: dict[str, float] = field(default_factory=dict)
    heading: str = "Model"
    facts: Facts = ()
    remarks: Sequence[str] = ()
    statistics: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.estimate.theta.shape[0] == len(self.estimate.centre) == self.design.size:
            raise ValueError("the coefficients do not match the terms")

    @property
    def is_exact(self) -> bool:
        survey, estimate = self.survey, self.estimate
        if (
            self.loss != SQUARED
            or len(survey.y_low) > 1
            or not estimate.df >= 1
            or estimate.covariance.kind == "none"
        ):
            return False
        with np.errstate(all="ignore"):
            size = np.abs(self.scale.to(np.r_[survey.y_low, survey.y_high])).max()
        return bool(estimate.sigma <= _ROUNDING * size * np.sqrt(survey.weight / survey.n) < np.inf)

    # Predictions and their errors

    def _blocks(self, X: Matrix) -> list[slice]:
        basis, width = self.design.basis, self.estimate.covariance.whitener.shape[1]
        parts = basis.blocks(X, width) if basis else spans(X.shape[0], 4 * block_rows(self.design.size))
        return parts or [slice(0, 0)]

    def _times(self, X: Matrix, matrix: Double, exact: bool) -> Array:
        """(Z − centre)·matrix."""
        design, estimate = self.design, self.estimate
        if design.basis is not None:
            return design.basis.evaluate(X, estimate.uncentred(matrix), exact)
        return np.concatenate(
            [estimate.times(design.columns(X[part]), matrix, exact) for part in self._blocks(X)]
        )

    def whitened(self, X: Matrix) -> Array:
        """The slopes of η by the coordinates in which the classical covariance is σ²·I."""
        return self._times(X, self.estimate.covariance.whitener, self.estimate.covariance.exact)

    def eta(self, X: Matrix) -> Array:
        """The linear predictor, rows by outputs. It is not finite outside a term's domain."""
        design, estimate = self.design, self.estimate
        if design.intercept and [type(term) for term in design.terms] == [Additive] and not estimate.exact:
            term, theta = cast(Additive, design.terms[0]), estimate.theta.hi
            with np.errstate(all="ignore"):
                parts = spans(X.shape[0], 2 * block_rows(1)) or [slice(0, 0)]
                eta = np.concatenate(
                    [term.times(Inputs(design.schema, X[part]), theta[1:]) for part in parts]
                )
                eta += theta[0] - estimate.centre @ theta
        else:
            eta = self._times(X, estimate.theta, estimate.exact)
        return eta if self.design.offset == ZERO else eta + np.reshape(self.design.offsets(X), (-1, 1))

    def _checked_eta(self, X: Matrix) -> Array:
        eta = self.eta(X)
        if self.design.basis is None:
            self.design.require_defined(X, eta)
        return eta

    def knows(self, X: Matrix) -> Array:
        return super().knows(X) if self.design.basis else np.asarray(np.isfinite(self.eta(X)).all(axis=1))

    def scores(self, X: Matrix) -> Array:
        return self._checked_eta(X)

    def mean(self, X: Matrix) -> Array:
        eta = self._checked_eta(X)
        if self.loss.outputs > 1:
            return np.asarray(special.softmax(eta, axis=1))
        return eta if self.scale == IDENTITY else self.scale.back(eta)

    def _forecast(self, X: Matrix) -> Forecast:
        estimate, covariance = self.estimate, self.estimate.covariance
        if covariance.kind == "none":
            raise InputError(self._why_no_errors())
        if estimate.df < 1e-9:
            raise InputError(
                "The fit has as many terms as rows, so nothing is left to estimate its error from. "
                "Drop a term, lower the degree or add rows."
            )
        eta = self._checked_eta(X)
        errors, df = np.empty(eta.shape), estimate.df if covariance.freedom is None else np.empty(eta.shape)
        for part in self._blocks(X) if self.loss.outputs == 1 else spans(len(eta), 256):
            whitened = self.whitened(X[part])
            with np.errstate(invalid="ignore"):
                if self.loss.outputs > 1 and covariance.factors is not None:
                    eta[part], errors[part] = log_odds_of_each(eta[part], whitened, covariance.factors)
                else:
                    errors[part] = covariance.lengths(whitened, estimate.sigmas)
                if isinstance(df, np.ndarray):
                    df[part] = covariance.df(whitened, estimate.df)
        return Forecast(
            eta, errors, df, LOGIT if self.loss.outputs > 1 else self.scale, estimate, self.statistics
        )

    def _why_no_errors(self) -> str:
        if self.loss.covariances is None:
            return (
                f"{self.loss.setting} has no standard errors. Its intervals are the fit ± its largest miss."
            )
        if self.classes is not None:
            return f"This classifier holds no covariance. Fit it with {option('solver', 'logistic')}."
        if self.remarks:
            return self.remarks[0]
        return (
            f"This fit ({self.solver}) formed no Gram matrix, so it has no standard errors. "
            "Use the direct solver with at most 2,000 sparse columns."
        )

    def standard_errors(self, X: Matrix) -> Array:
        found = self._forecast(X)
        return (
            found.errors if found.scale == IDENTITY else found.errors * np.abs(found.scale.slope(found.eta))
        )

    def interval(self, X: Matrix, level: float, kind: str, weights: Array) -> Array:
        """Limits on the model's own scale, carried back. The simultaneous band is Scheffé's."""
        if self.loss.covariances is None:  # there is no statistical model, and so one band for every purpose
            eta, kind = self._checked_eta(X), "prediction"
            found = Forecast(eta, 0 * eta, np.inf, self.scale, self.estimate, self.statistics)
        else:
            found = self._forecast(X)
        if kind == "prediction":
            return self.loss.prediction_limits(found, level, np.broadcast_to(np.ravel(weights), X.shape[0]))
        if kind == "simultaneous":
            multiple = np.sqrt(self.size * special.fdtri(self.size, np.minimum(found.df, 1e9), level))
        else:
            multiple = t_quantile(found.df, level)
        return found.scale.limits(found.eta, found.errors * multiple)

    def gradient(self, X: Matrix) -> Array:
        """An indicator's entry is the slope on the way from the baseline to its level."""
        slopes = self.design.slopes(X, self.estimate.uncentred(self.estimate.theta))
        if self.loss.outputs > 1:
            return probability_slopes(self._checked_eta(X), slopes)
        if self.design.basis and self.scale == IDENTITY:
            return slopes
        return slopes * self.scale.slope(self._checked_eta(X))[:, None]

    def leaves_open(self, X: Matrix) -> Array:
        """Flag the rows off a collinearity of the training rows, where the data do not fix the prediction."""
        if (probe := self.estimate.covariance.null_probe) is None:
            return np.zeros(X.shape[0], bool)
        return np.asarray(np.abs(self._times(X, Double.of(probe), False)[:, 0]) > 1e-6)

    def extrapolating(self, X: Matrix) -> Array:
        """Flag rows outside a used input's range, more remote than any training row, or off a collinearity.

        A penalty blunts the leverages, and some solvers have none: then the inputs' own ellipsoid serves.
        """
        design, covariance, used = self.design, self.estimate.covariance, np.ones(X.shape[1], bool)
        if design.basis is None and not self.parts:
            used = np.array([item.column.name in design.used for item in design.schema.inputs], bool)
        blunt = (
            self.alpha or len(self.term_df) or self.loss.outputs > 1 or np.isinf(covariance.greatest_leverage)
        )
        greatest = covariance.greatest_leverage if used.sum() > 1 and self.loss.outputs == 1 else np.inf

        def flags(rows: Matrix) -> Array:
            rows = rows if used.all() else np.where(used, dense(rows), self.survey.any_row)
            found = ~self.knows(rows) | outside_range(self.survey, rows)
            if region is not None:
                found |= region.excludes(dense(rows))
            elif np.isfinite(greatest):
                found |= ~(np.square(self.whitened(rows)).sum(axis=1) <= greatest * (1 + 1e-6))
            return np.asarray(found | self.leaves_open(rows))

        region = Region.around(self.survey) if blunt and used.all() and len(used) > 1 else None
        with np.errstate(all="ignore"):
            return np.concatenate(
                [flags(X[part]) for part in spans(X.shape[0], 4 * block_rows(design.size)) or [slice(0, 0)]]
            )

    # Coefficients and equations

    def _in_user_units(self) -> tuple[Array, Array, Array]:
        """θ, the whitener and the unidentified flags, for the terms as they are named.

        The smooth model's columns stay centred, so that its intercept is their mean.
        """
        design, estimate, flags = self.design, self.estimate, self.estimate.unidentified
        if self.parts:
            estimate = replace(estimate, centre=estimate.centre * ~design.smooth_columns)
        theta, whitener = estimate.uncentred(estimate.theta), estimate.uncentred(estimate.covariance.whitener)
        if (basis := design.basis) is not None:
            with collect_warnings():
                raw = raw_coefficients(basis, theta)
            return raw, to_raw(basis, whitener), raw_reach(basis, flags[:, None] * 1.0)[:, 0] > 0
        if (matrix := unshifting(design)) is None:
            return theta.hi, whitener.hi, flags
        return (Double.of(matrix) @ theta).hi, (Double.of(matrix) @ whitener).hi, (matrix != 0) @ flags

    def whitened_coefficients(self) -> Array:
        """As `whitened`, for each of `coefficients`. One that the data leave open has a row of NaN."""
        _, whitened, unidentified = self._in_user_units()
        return np.where(unidentified[:, None], np.nan, whitened)[~self.design.smooth_columns]

    def named_values(self, schema: Schema) -> tuple[Sequence[str], Array]:
        """The names and estimates of `coefficients`, without the work of their intervals."""
        found = self.coefficients(schema)
        return found.names, found.estimates

    def coefficients(self, schema: Schema, level: float = 0.95) -> Coefficients:
        """Those of the terms without a penalty of their own."""
        design, estimate, covariance = self.design, self.estimate, self.estimate.covariance
        shown, df = ~design.smooth_columns, np.full(estimate.theta.shape, estimate.df)
        if estimate.listed is not None and covariance.freedom is None:
            values, errors = estimate.listed
        else:
            values, whitened, unidentified = self._in_user_units()
            with np.errstate(invalid="ignore"):
                errors, df[:] = (
                    covariance.lengths(whitened, estimate.sigmas),
                    covariance.df(whitened, estimate.df),
                )
            errors[unidentified | (covariance.kind == "none")] = np.nan
            values, errors = estimate.listed or (values, errors)
        names = [name for name, kept in zip(design.names, shown, strict=True) if kept]
        constant = self.survey.y_constant & design.intercept & (self.rss is not None)
        untested = (np.arange(len(names)) > 0)[:, None] & constant if constant.any() else None
        found = Coefficients(
            names, values[shown], errors[shown], df[shown], design.intercept, None, covariance.kind, untested
        )
        if not estimate.threshold:
            return found
        singly = np.ones(design.size, bool)  # a category's levels are kept together
        for term, place in zip(design.terms, design.places, strict=True):
            singly[place] = term.size == 1
        return found.given_kept(estimate.threshold * singly[shown, None], level)

    def estimates(self, schema: Schema) -> dict[str, Array]:
        if (listed := self.estimate.listed) is None:
            return super().estimates(schema)
        return Coefficients(
            (), *listed, listed[0], self.design.intercept
        ).as_attributes()  # of a million terms, too

    def written(self, schema: Schema, format: str) -> Written:
        design, estimate = self.design, self.estimate
        theta, scale = estimate.uncentred(estimate.theta), self.scale if self.classes is None else IDENTITY
        if design.basis is not None:
            found = written(*forms(design.basis, theta, self.survey, schema.is_indicator), schema, format)
            return (
                found
                if scale == IDENTITY
                else replace(found, expressions=[scale.expression(found.expressions[0])])
            )
        laws = (None if self.parts else power_law(design, own, scale) for own in theta.hi.T)
        expressions = [
            law or scale.expression(design.expression(own)) for law, own in zip(laws, theta.hi.T, strict=True)
        ]
        if self.classes is not None:
            return Written(expressions)
        return Written(expressions, precision=checked_precision(design, estimate, self.survey.points, format))

    # What the answers and the plots read

    def residuals(self, rows: Chunk) -> Array:
        """On the scale of η. Under a link they are the working residuals, which are finite at a count of 0 too."""
        eta = self.eta(rows.X)[:, 0]
        if self.loss.link.bends:
            return working_rows(rows, *self.loss.working(eta, rows.y[:, 0], None)[1:]).y[:, 0]
        return np.asarray(self.scale.to(rows.y[:, 0]) - eta)

    def _precisions(self, rows: Chunk) -> Array:
        """The working weights, under which those residuals are Pearson's."""
        return self.loss.working(self.eta(rows.X)[:, 0], rows.y[:, 0], rows.weights).weights

    def tangent(self, rows: Chunk) -> tuple[Array, Array] | None:
        if self.alpha or self.estimate.covariance.kind == "none" or "shape" in self.statistics:
            return None
        return self.whitened(rows.X), self.residuals(rows)

    @property
    def predictors(self) -> Sequence[Predictor]:
        design, estimate, pairs = self.design, self.estimate, drawn_pairs(self.design, self.parts)
        if design.basis is not None:
            return ()
        if self.classes is None:
            return [Predictor(design, estimate, self.scale, self.residuals, "", pairs, self._precisions)]
        labels = self.classes.tolist()
        names = (
            [f"log odds of {labels[1]}"] if len(labels) == 2 else [f"score of {label}" for label in labels]
        )
        return [
            Predictor(design, estimate.output(j), IDENTITY, None, name, pairs) for j, name in enumerate(names)
        ]

    def linear_form(self, schema: Schema) -> LinearForm | None:
        design, estimate = self.design, self.estimate
        unknown = estimate.covariance.whitener.shape[1] == 0 and design.size > 0
        if unknown or (self.rss is not None and (len(self.rss) > 1 or self.alpha)):
            return None
        if design.basis is not None:
            form = LinearForm.of_basis(design.basis, schema, estimate, self.scale)
        else:
            form = LinearForm.of_design(design, estimate, self.scale, self.term_df)
        return (
            form.stacked()
            if self.loss.outputs > 1
            else replace(form, additive=isinstance(self.loss, LogLink))
        )

    # Words and figures

    def title(self, targets: str) -> str:
        own_units = self.kind == "equation" or self.scale.is_corrected or self.loss.link.bends
        named = targets if own_units else self.scale.label(targets)
        return f"{self.heading} {'of' if self.heading.endswith('regression') else 'for'} {named}"

    def in_words(self, target: str, inputs: str) -> str:
        if self.classes is not None and self.degree is not None:
            bend = "a straight boundary" if self.degree == 1 else f"a curved boundary of degree {self.degree}"
            return f"The classes of {target} are told apart from {inputs} by {bend}."
        if self.parts and self.classes is None:
            return f"{target} is predicted from {inputs} by smooth curves."
        if self.degree is None or self.scale.bends:
            return super().in_words(target, inputs)
        verbs = {0: "does not depend measurably on", 1: "is fitted as a linear function of"}
        return f"{target} {verbs.get(self.degree, f'is fitted as a polynomial of degree {self.degree} in')} {inputs}."

    def naming_rows(self, lines: Lines) -> "TermModel":
        facts = self.loss.reworded(self.facts, self.statistics, lines)
        return self if facts is self.facts else replace(self, facts=facts)

    def _boundary(self, schema: Schema) -> Boundary | None:
        if self.design.basis is None or self.classes is None or self.confusion is None:
            return None
        theta, labels = self.estimate.uncentred(self.estimate.theta), self.classes.tolist()
        return boundary_of(self.design.basis, theta, self.survey, self.confusion, labels, schema.is_indicator)

    @property
    def _smooth_terms(self) -> dict[str, float]:
        pairs = zip(self.design.terms, self.term_df, strict=False)
        return self.parts or {term.label: df for term, df in pairs if term.penalties}

    def attributes(self, schema: Schema) -> dict[str, Any]:
        basis, s = self.design.basis, self.statistics
        found: dict[str, Any] = {"alpha_": self.alpha}
        if self.kind != "linear" or self.rss is None:
            found |= {
                "degree_": self.degree,
                "powers_": basis and basis.layout.powers[basis.intercept :].copy(),
            }
        if self.classes is not None:
            return found | {"log_likelihood_": s.get("log_likelihood"), "boundary_": self._boundary(schema)}
        if self.rss is None:
            each = {f"{name}_": np.ravel(s.get(name, np.nan)) for name in ("sigma", "log_likelihood")}
            return found | each | {"rank_": round(self.size)}
        rank = None if self.estimate.covariance.kind == "none" else self.estimate.covariance.whitener.shape[1]
        return found | {
            "sigma_": self.estimate.sigmas,
            "log_likelihood_": log_likelihood(self.survey, self.rss),
            "rank_": rank,
        }

    def json_fields(self, schema: Schema) -> dict[str, Any]:
        found: dict[str, Any] = {"alpha": self.alpha} if self.solver else {}
        if self.classes is not None:
            boundary = self._boundary(schema)
            found["boundary"] = boundary and asdict(boundary)
        if self._smooth_terms:
            found["effective_df"] = dict(self._smooth_terms)
        if "loss" in self.statistics:
            found |= {name: self.statistics.get(name) for name in ("loss", *self.loss.reported)}
        return found

    def describe(self, schema: Schema, outputs: Sequence[str]) -> Description:
        design, covariance, remarks = self.design, self.estimate.covariance, list(self.remarks)
        statistics, each, facts = dict(self.statistics), [self.statistics], list(self.facts)
        if self.rss is not None:
            figures = model_statistics(self.survey, self.rss, self.size, design.intercept, covariance.wald)
            if covariance.kind == "none" and self.remarks:  # the descent stopped short
                figures = {name: own * np.nan if name[:2] == "f_" else own for name, own in figures.items()}
            statistics, facts = one_or_each(figures), [("solved by", self.solver)]
            each = [{name: float(own[j]) for name, own in figures.items()} for j in range(len(self.rss))]
            constant = compress(outputs, self.survey.y_constant & design.intercept)
            remarks += [
                f"{target} is constant to within rounding, so no slope is tested." for target in constant
            ]
            if self.alpha:
                remarks.append(
                    f"The ridge (alpha {self.alpha:.4g}) biases the estimates; the intervals leave that out."
                )
        if covariance.tested:
            remarks += reason_for(
                covariance.kind, any(column.kind == "time" for column in schema.columns or ())
            )
        sections: list[Section] = [parts_table(self._smooth_terms)] if self._smooth_terms else []
        for target, own in zip(outputs, each, strict=False):
            if lines := [
                *fit_lines(own, own.get("df_residual", self.estimate.df), design.intercept, covariance.kind),
                *facts,
            ]:
                sections.append(Table(f"Fit of {target}" if each[1:] else "Fit", [], lines, labels=2))
        if self.classes is not None and self.confusion is not None:
            tables, statistics["train_error"] = training_tables(self.classes, self.confusion, self.solver)
            sections += tables
        boundary = self._boundary(schema)
        terms = list(self.parts) or [term.label for term in design.terms if self._smooth_terms]
        left = self.scale.label("{}") if self.classes is None else "{}"
        captions = [f"Shape: {boundary}."] if boundary else []
        telling = self.scoring is not None and not isinstance(self.loss, ExponentialFamily)
        own_facts = [fact for fact in self.facts if telling and fact[0] != "formula"]
        brief = [Table("Fit", [], own_facts, labels=2)] if own_facts else []
        return Description(sections, remarks, statistics, captions, terms, left, brief=brief)
