"""From keywords to a Spec. A Spec's fields are the keywords that it takes."""

from dataclasses import dataclass, field, fields, replace
from importlib import import_module
from typing import Any

from batten.data.checks import check_seed
from batten.errors import InputError, require_choice, require_count, suggestion
from batten.linear.sandwich import COVARIANCES
from batten.local.window import WEIGHT_KINDS
from batten.models.result import Spec
from batten.models.solvers import CLASSIFICATION, REGRESSION, Solver
from batten.wording import option

KINDS: dict[str, tuple[str | None, str | None]] = {
    "auto": ("selection.default.regression.DefaultSpec", "selection.default.classes.DefaultClassifierSpec"),
    "linear": ("selection.least_squares.LinearSpec", None),
    "polynomial": ("selection.least_squares.PolynomialSpec", None),
    "equation": ("selection.equations.spec.EquationSpec", "selection.equations.classes.ClassEquationSpec"),
    "curve": ("selection.curves.CurveSpec", None),
    "smooth": ("selection.smooth.spec.SmoothSpec", "selection.smooth.spec.SmoothSpec"),
    "local": ("selection.local.LocalSpec", None),
    "formula": ("selection.formula.ScoredFormulaSpec", "models.formula.FormulaSpec"),
    "classifier": (None, "selection.classifier.ClassifierSpec"),
}
"""Each kind's Spec for a target of numbers, and for one of classes. A Spec is imported only if it is used."""

IMPLIED = {"span": "local", "bandwidth": "local", "robust": "local", "tol": "local", "class_weight": "smooth"}
IMPLIED |= dict.fromkeys(["curve", "start", "bounds", "fixed"], "curve")
"""The settings that only one kind takes, and so settle "auto"."""

LADDER = ("selection.polynomial_or_local.PolynomialOrLocalSpec", "selection.classifier.ClassifierSpec")
LADDER_SETTINGS = {"degree", "max_degree", "alpha", "fit_intercept", "solver", "weight_kind"}
"""With one of these settings, "auto" chooses among a line, a polynomial and a local fit only."""

DEFAULTS: dict[str, Any] = {
    "prefer": "simple",
    "loss": "squared",
    "covariance": "auto",
    "weight_kind": "auto",
    "fit_intercept": True,
    "robust": 0,
    **dict.fromkeys(
        ["degree", "max_degree", "alpha", "span", "bandwidth", "tol", "solver", "cv", "class_weight"]
    ),
    **dict.fromkeys(["formula", "curve", "start", "bounds", "fixed", "quantile", "shape", "tolerance"]),
}
"""Every setting, with the value that counts as not given."""

_OF_THE_LOSS = {"loss", "quantile", "shape", "tolerance"}
_FOR_THE_ERROR = ("cv", "random_state")


def _as_option(setting: str) -> str:
    return option("intercept", False) if setting == "fit_intercept" else option(setting)


def _is_given(name: str, value: Any) -> bool:
    default = DEFAULTS[name]
    return value is not None and not (isinstance(value, type(default)) and value == default)


@dataclass(frozen=True)
class Recipe:
    """A kind of model, the settings that the user gave, and whether the target holds classes.

    `call` is the user's own call, for the provenance.
    """

    kind: str
    settings: dict[str, Any]
    seed: int = 0
    classify: bool = False
    numbers_only: bool = False
    call: dict[str, Any] = field(default_factory=dict, compare=False)

    @staticmethod
    def of(kind: str, random_state: Any = 0, **settings: Any) -> "Recipe":
        for name in settings.keys() - DEFAULTS.keys():
            raise InputError(f"There is no setting {name!r}.{suggestion(name, DEFAULTS)}")
        given = {name: value for name, value in settings.items() if _is_given(name, value)}
        require_choice(option("model"), kind, KINDS)
        require_choice(option("covariance"), given.get("covariance", "auto"), (*COVARIANCES, "quasi"))
        require_choice(option("weight_kind"), given.get("weight_kind", "auto"), WEIGHT_KINDS)
        solver = given.get("solver", "direct")
        solver = (
            solver.name
            if isinstance(solver, Solver)
            else require_choice(option("solver"), solver, REGRESSION | CLASSIFICATION)
        )
        if isinstance(given.get("cv"), int):
            require_count(option("cv"), given["cv"], 2, " or blocked")
        if {"span", "bandwidth"} <= given.keys():
            raise InputError(
                f"{option('span')} and {option('bandwidth')} each set the window. Give one of them."
            )
        if "formula" in given or kind == "formula":
            return Recipe._of_formula(kind, given, check_seed(random_state))
        if kind == "auto":
            kind = next(
                (IMPLIED[name] for name in IMPLIED if name in given),
                "classifier" if solver in CLASSIFICATION else kind,
            )
        return Recipe(kind, given, check_seed(random_state), KINDS[kind][0] is None)

    @staticmethod
    def _of_formula(kind: str, given: dict[str, Any], seed: int) -> "Recipe":
        """Beside a formula, `kind` can only say whether the target holds numbers or classes."""
        from batten.terms.formula import Formula

        if "formula" not in given:
            raise InputError(f'{option("formula")} is missing. Give one, such as "y ~ a + log(b)".')
        if kind not in ("auto", "formula", "linear", "classifier"):
            raise InputError(
                f"A formula spells out the model, so it cannot go with {option('model', kind)}. Leave one out."
            )
        if "fit_intercept" in given:
            raise InputError(
                f"{option('intercept', False)} does not apply to a formula. Begin its right side with 0 +."
            )
        formula = Formula.read(given["formula"])
        if formula.counts:
            given = {"loss": "binomial"} | given
            if given["loss"] != "binomial" or kind == "classifier":
                other = option("model", kind) if kind == "classifier" else option("loss", given["loss"])
                raise InputError(
                    f"cbind(successes, failures) is a binomial fit of shares. Leave out {other}."
                )
        numbers = kind == "linear" or formula.scale.bends or "covariance" in given
        return Recipe("formula", given | {"formula": formula}, seed, kind == "classifier", numbers)

    @property
    def may_classify(self) -> bool:
        """Whether the target decides: it does unless a setting is for regressions alone."""
        for_numbers = self.settings.keys() & {
            "solver",
            "fit_intercept",
            "loss",
            "quantile",
            "shape",
            "tolerance",
        }
        return KINDS[self.kind][1] is not None and not (for_numbers or self.numbers_only)

    @property
    def _has_loss(self) -> bool:
        return bool(self.settings.keys() & _OF_THE_LOSS) or self.settings.get("covariance") == "quasi"

    @property
    def is_search(self) -> bool:
        """Whether a search picks the inputs and their forms, and not just a degree."""
        return self.kind in ("auto", "equation", "smooth") and not self._keeps_to_ladder

    @property
    def scales_inputs(self) -> bool:
        """Whether the fit works on standardised inputs, where an equation takes them in the user's units."""
        return self.kind not in ("auto", "equation", "curve", "formula") or self._keeps_to_ladder

    @property
    def _keeps_to_ladder(self) -> bool:
        return self.kind == "auto" and bool(self.settings.keys() & LADDER_SETTINGS)

    @property
    def intercept(self) -> bool:
        return self.settings.get("fit_intercept", True)

    def settled(self, classify: bool) -> "Recipe":
        kind = (
            "polynomial"
            if self.kind == "auto" and "degree" in self.settings and (self._has_loss or not classify)
            else self.kind
        )
        if KINDS[kind][classify] is None and not self._has_loss:
            held = "classes" if classify else "numbers"
            raise InputError(
                f"A {kind} model cannot fit a target of {held}. Choose another {option('model')}."
            )
        recipe = replace(self, kind=kind, classify=classify)
        recipe.spec()
        return recipe

    def spec(self) -> Spec:
        if self._has_loss:
            from batten.selection.by_loss.keywords import loss_spec

            rest = {k: v for k, v in self.settings.items() if k not in _OF_THE_LOSS and k != "covariance"}
            plain = replace(self, settings=rest, classify=False)
            return loss_spec(self.kind, self.settings, self.seed, self.classify, plain.spec)
        specs = LADDER if self._keeps_to_ladder else KINDS[self.kind]
        module, _, name = str(specs[self.classify]).rpartition(".")
        kind, settings = (
            getattr(import_module(f"batten.{module}"), name),
            self.settings | {"random_state": self.seed},
        )
        taken = {field.name for field in fields(kind)}
        if self.kind == "linear" and settings.get("degree", 1) != 1:
            taken.remove("degree")
        named = "classifier" if self.classify and self.kind == "auto" else self.kind
        for setting in settings.keys() - taken - set(_FOR_THE_ERROR):
            raise InputError(
                f"{_as_option(setting)} does not apply to a {named} model. Leave it out, or choose "
                f"another {option('model')}."
            )
        if isinstance(settings.get("solver"), str):
            choices = CLASSIFICATION if self.classify else REGRESSION
            require_choice(f"{option('solver')} for a {named} model", settings["solver"], choices)
        return kind(**{name: value for name, value in settings.items() if name in taken})
