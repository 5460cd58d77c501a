"""Which of two fits of the same rows the data favour. It needs no rows, so it serves saved models too."""

from typing import Any

import numpy as np
import polars as pl
from scipy import special

from batten.answers.answer import Answer
from batten.answers.nested import NestedIn, nested_in
from batten.errors import InputError, collect_warnings
from batten.losses.family import ExponentialFamily
from batten.losses.squared import Squared
from batten.models.known_errors import has_own_scale, misses
from batten.models.result import Result
from batten.models.term_model import TermModel
from batten.tables import Paragraphs, Section, Table, number, probability
from batten.values import frozen


@frozen
class _Likelihood:
    """`size` counts the noise's own parameters too. `misfit` is the RSS, χ² or deviance, of which `noise` is one
    degree of freedom's worth, itself known on `noise_df`."""

    deviance: float
    size: float
    misfit: float
    noise: float = 1.0
    noise_df: float = np.inf

    def aicc(self, n: int) -> float:
        spare = n - self.size - 1
        return self.deviance + 2 * self.size * n / spare if spare > 0 else np.nan


def _whole_rows(result: Result) -> Any:
    if len(rows := result.model.rows) < result.model.survey.n:
        raise InputError(
            "Comparing these two models needs all of their rows, which one does not keep. Fit both again on at most "
            "2,000 rows, or compare them on fresh rows with `batten score` or a Holdout."
        )
    return rows


def _likelihood(result: Result, on_target: bool) -> _Likelihood:
    """`on_target` counts the transform of a target, so that fits on different scales can be compared."""
    model, survey, known = result.model, result.model.survey, result.known
    s, n, size = model.describe(result.schema, result.outputs).statistics, survey.n, model.size
    if not isinstance(model.loss, Squared):
        if "log_likelihood" not in s:
            raise InputError(
                f"versus compares likelihoods, and this fit under {model.loss.setting} has none. Compare the models on "
                "fresh rows with `batten score` or a Holdout."
            )
        deviance = -2 * float(s["log_likelihood"])
        own = _Likelihood(deviance, (s["aic"] - deviance) / 2 if "aic" in s else size, deviance)
        if isinstance(model, TermModel) and np.isfinite(model.estimate.df) and "deviance" in s:
            return _Likelihood(deviance, own.size, s["deviance"], model.estimate.sigma**2, model.estimate.df)
        return own
    stretch = 0.0
    if on_target and isinstance(model, TermModel) and has_own_scale(model):
        stretch = 2 * float(np.log(np.abs(model.scale.slope(model.scale.to(_whole_rows(result).y)))).sum())
    if known is not None and known.scaled:
        deviance = known.value + stretch - (0.0 if known.of_inputs else survey.log_weight)
        return _Likelihood(
            deviance, size, known.value, known.inflation**2, known.df if known.inflation > 1 else np.inf
        )
    if (rss := s.get("rss")) is None:
        rows = _whole_rows(result)
        rss = rows.full_weights @ np.square(misses(model, rows.X, rows.y[:, 0]))
    with np.errstate(all="ignore"):
        deviance = n * np.log(2 * np.pi * np.e * rss / n) - survey.log_weight + stretch
        return _Likelihood(
            float(deviance), size + 1, float(rss), float(np.float64(rss) / (n - size)), n - size
        )


def _require_same_rows(first: Result, second: Result) -> None:
    a, b = first.model.survey, second.model.survey
    if len(first.targets) > 1 or len(second.targets) > 1:
        raise InputError("versus compares models of one target. Fit each target on its own.")
    if a.n != b.n:
        raise InputError(
            f"versus needs two fits of the same rows, and these have {a.n:,} and {b.n:,}. A gap in one model's inputs "
            "may have cost it rows. Drop those rows from both."
        )
    if (first.known is None) != (second.known is None) or (
        first.known and second.known and first.known.of_inputs != second.known.of_inputs
    ):
        raise InputError(
            "versus needs two fits with the same known errors. Give them to both, or to neither."
        )
    # Known errors give weights that depend on the model, where they are an input's or are carried to another scale.
    reweighed = first.known is not None and (
        first.known.of_inputs or any(has_own_scale(r.model) for r in (first, second))
    )
    sums = [np.r_[own.weight, own.y_mean, np.sqrt(own.y_scatter / own.weight)] for own in (a, b)]
    if (
        first.targets != second.targets
        if reweighed
        else not np.allclose(sums[0], sums[1], 1e-9, 1e-9 * sums[0][2])
    ):
        raise InputError(
            "versus needs two fits of the same rows, and these differ in their targets or their weights."
        )
    if len({_measure(own) for own in (first, second)}) > 1:
        raise InputError(
            "One model gives chances of counts and the other a density, so their likelihoods cannot be compared. "
            "Fit both under the same loss."
        )


def _measure(result: Result) -> str:
    """What its likelihood gives: the chance of a count, a density, or both."""
    loss = result.model.loss
    counts = loss.outputs > 1 or (isinstance(loss, ExponentialFamily) and loss.name != "gamma")
    return "both" if loss.name == "tweedie" else "chance" if counts else "density"


@frozen
class Versus(Answer):
    """`aicc_difference` is the first's minus the second's. Where neither model is nested, the test's fields are None.

    test : "F", "likelihood ratio", or "Wald" for rows that are not independent
    df, residual_df : the larger model's extra coefficients, and the degrees of freedom of the noise
    nested : which of the two, "first" or "second", is a special case of the other
    """

    models: tuple[str, str]
    sizes: tuple[float, float]
    aicc_difference: float
    statistic: float | None = None
    df: float | None = None
    p_value: float | None = None
    residual_df: float | None = None
    test: str | None = None
    nested: str | None = None
    searched: bool = False

    def frame(self) -> pl.DataFrame:
        return super().frame().drop("models", "sizes")

    def _verdicts(self) -> list[str]:
        gap = self.aicc_difference
        if np.isnan(gap):
            lines = ["The rows are too few for AICc."]
        else:
            favoured = f"favours the {'first' if gap < 0 else 'second'}"
            lines = [
                f"AICc {favoured} by {abs(gap):.3g}{', which is too little to tell them apart' * (abs(gap) < 2)}."
            ]
        if self.p_value is None or self.statistic is None:
            return [
                *lines,
                "Neither is a special case of the other with fewer coefficients, so there is no test.",
            ]
        larger, df = "second" if self.nested == "first" else "first", f"{self.df:g}"
        name, df = ("χ²", df) if self.residual_df is None else ("F", f"{df} and {self.residual_df:.4g}")
        verdict = (
            f"The {larger} fits better than chance explains."
            if self.p_value < 0.05
            else f"The data do not call for the {larger}."
        )
        kind = "" if self.test == "F" else f" ({self.test})"
        lines.append(
            f"The {self.nested} is a special case of the {larger}: {name}{kind} is {number(self.statistic)} on {df} "
            f"degrees of freedom, p {probability(self.p_value)}. {verdict}"
        )
        return lines

    def sections(self) -> list[Section]:
        rows = [
            [place, title, f"{size:.4g}"]
            for place, title, size in zip(("first", "second"), self.models, self.sizes, strict=True)
        ]
        caveat = ["A model that a search chose on these rows looks better here than it is."] * self.searched
        return [
            Table("Models", ["", "model", "coefficients"], rows, 2),
            Paragraphs("Verdict", self._verdicts() + caveat),
        ]


def _tested(small: _Likelihood, large: _Likelihood, nesting: NestedIn) -> dict[str, Any]:
    df, wald = nesting.extra, nesting.wald()
    with np.errstate(all="ignore"):
        ratio, noise_df = wald or (
            float(np.float64(max(small.misfit - large.misfit, 0.0)) / df / large.noise),
            large.noise_df,
        )
    if np.isinf(noise_df):
        found = {
            "statistic": ratio * df,
            "p_value": float(special.chdtrc(df, ratio * df)),
            "test": "likelihood ratio",
        }
    else:
        found = {
            "statistic": ratio,
            "p_value": float(special.fdtrc(df, noise_df, ratio)),
            "test": "F",
            "residual_df": noise_df,
        }
    return found | {"df": df} | ({"test": "Wald"} if wald else {})


def _title(result: Result) -> str:
    model = result.model
    names = model.named_values(result.schema)[0] if isinstance(model, TermModel) and model.size <= 8 else ()
    return model.title(result.targets[0]) + (f": {', '.join(names)}" if names else "")


def versus(first: Result, second: Result) -> Versus:
    _require_same_rows(first, second)
    scales = [
        own.model.scale.forward if isinstance(own.model, TermModel) and has_own_scale(own.model) else None
        for own in (first, second)
    ]
    with collect_warnings():
        mine, theirs = (_likelihood(own, scales[0] != scales[1]) for own in (first, second))
        pair = sorted([(first, mine, "first"), (second, theirs, "second")], key=lambda own: own[0].model.size)
        nesting = nested_in(pair[0][0], pair[1][0]) if scales[0] == scales[1] else None
    test: dict[str, Any] = (
        _tested(pair[0][1], pair[1][1], nesting) | {"nested": pair[0][2]} if nesting else {}
    )
    n, sizes = first.model.survey.n, (float(first.model.size), float(second.model.size))
    searched = bool(first.candidates or second.candidates)
    return Versus(
        (_title(first), _title(second)), sizes, mine.aicc(n) - theirs.aicc(n), **test, searched=searched
    )
