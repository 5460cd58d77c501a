"""From the options of `batten fit` to an estimator."""

from dataclasses import dataclass, replace
from functools import partial
from inspect import signature
from typing import Any

from batten.basis.terms import MAX_TERMS
from batten.errors import InputError, require_choice, require_count
from batten.estimators.auto import fit_auto
from batten.estimators.base import Model
from batten.estimators.classifier import PolynomialClassifier
from batten.estimators.linear import LinearRegression
from batten.estimators.local import LocalRegression
from batten.estimators.polynomial import PolynomialRegression
from batten.estimators.solvers import CLASSIFICATION, REGRESSION
from batten.estimators.trials import solve_assessed
from batten.estimators.validation import Data
from batten.linear.sandwich import COVARIANCES, resolve_covariance
from batten.local.window import WEIGHT_KINDS

KINDS: dict[str, Any] = {
    "linear": LinearRegression,
    "polynomial": PolynomialRegression,
    "local": LocalRegression,
    "classifier": PolynomialClassifier,
}


@dataclass(frozen=True)
class Recipe:
    """A kind of model, and the settings that the user gave."""

    kind: str
    settings: dict[str, Any]

    @staticmethod
    def of(kind: str, **settings: Any) -> "Recipe":
        """Options that only one kind takes settle "auto"."""
        given = {name: value for name, value in settings.items() if value is not None}
        require_choice("--model", kind, ["auto", *KINDS])
        solver = require_choice("--solver", given.get("solver", "direct"), REGRESSION | CLASSIFICATION)
        require_choice("--covariance", given.get("covariance", "auto"), COVARIANCES)
        require_choice("--weight-kind", given.get("weight_kind", "auto"), WEIGHT_KINDS)
        if given.get("cv", "blocked") != "blocked":
            require_count("--cv", given["cv"], 2, " or blocked")
        if kind == "auto" and given.keys() & {"span", "bandwidth", "robust", "tol"}:
            kind = "local"
        return Recipe("classifier" if kind == "auto" and solver in CLASSIFICATION else kind, given)

    @property
    def may_classify(self) -> bool:
        return self.kind == "auto" and not self.settings.keys() & {"solver", "fit_intercept"}

    def settled(self, classify: bool) -> "Recipe":
        kind = (
            "classifier"
            if classify
            else "polynomial"
            if self.kind == "auto" and "degree" in self.settings
            else self.kind
        )
        recipe = replace(self, kind=kind)
        recipe.estimator()
        return recipe

    @property
    def streams(self) -> bool:
        kinds = ("auto", "linear", "polynomial")
        return (
            self.kind in kinds
            and self.settings.get("solver") != "stochastic"
            and self.settings.get("cv") != "blocked"
            and self.settings.get("covariance") != "HAC"
        )

    @property
    def intercept(self) -> bool:
        return self.settings.get("fit_intercept", True)

    def estimator(self) -> Any:
        kind, settings = KINDS.get(self.kind, PolynomialRegression), dict(self.settings)
        if self.kind == "auto":
            settings.pop("weight_kind", None)  # it is for the local candidate
        if self.kind == "linear":
            settings = {
                name: value
                for name, value in settings.items()
                if name != "cv" and (name, value) != ("degree", 1)
            }
        for name in settings.keys() - signature(kind).parameters.keys():
            flag = (
                "--no-intercept"
                if name == "fit_intercept"
                else "--bandwidth"
                if "bandwidth" in settings and name == "span"
                else f"--{name.replace('_', '-')}"
            )
            raise InputError(
                f"{flag} does not apply to a {self.kind} model. Leave it out, or choose another --model."
            )
        if "solver" in settings:
            require_choice(
                f"--solver for a {self.kind} model",
                settings["solver"],
                CLASSIFICATION if self.kind == "classifier" else REGRESSION,
            )
        return kind(**settings)

    def fit(self, data: Data) -> Model:
        if self.kind == "auto" and data.rows.width >= MAX_TERMS:
            return replace(self, kind="linear").fit(data)
        model = self.estimator()
        if self.kind == "auto":
            return fit_auto(model, data, self.settings.get("weight_kind", "auto"))
        if self.kind == "linear" and self.settings.get("cv") == "blocked":  # the estimator has no cv to go by
            model.set_params(covariance=resolve_covariance(model.covariance, data.grouped, True))
        return model._fit(data, partial(solve_assessed, model, self.settings.get("cv"), 0))
