"""From keywords to a Spec. A Spec's fields are the keywords that it takes."""

from dataclasses import field, fields, replace
from importlib import import_module
from typing import Any, get_args

from batten.api.options import DEFAULTS, Kind, ModelOptions
from batten.data.checks import check_seed, is_auto
from batten.errors import InputError, require_choice, require_count, suggestion
from batten.linear.sandwich import COVARIANCES
from batten.local.window import WEIGHT_KINDS
from batten.losses.binomial import Binomial
from batten.losses.table import choose_loss
from batten.models.objective import Objective
from batten.models.solvers import CLASSIFICATION, REGRESSION, Solver
from batten.selection.folds import is_blocked
from batten.selection.spec import Spec
from batten.values import frozen
from batten.wording import option

KINDS = get_args(Kind)
SEARCHES = ("auto", "equation", "law", "smooth")

IMPLIED = {"span": "local", "bandwidth": "local", "robust": "local", "tol": "local", "class_weight": "smooth"}
IMPLIED |= dict.fromkeys(["curve", "start", "bounds", "fixed", "shared"], "curve")
"""The settings that only one kind takes, and so settle "auto"."""

_OF_POLYNOMIALS = {"degree", "max_degree", "alpha", "fit_intercept", "solver"}
"""Only polynomials take these, so they narrow the search to that family."""

SETTINGS = {name: DEFAULTS[name] for name in ModelOptions.__annotations__} | {"fit_intercept": True}
"""Every setting, with the value that counts as not given."""

_OF_THE_LOSS = {"loss", "quantile", "shape", "tolerance"}
_OF_THE_OBJECTIVE = {*_OF_THE_LOSS, "covariance", "class_weight"}
_OF_ANY_MODEL = {"cv", "gaps", "random_state", "sigma", "x_sigma", "derive", "counts"}


def _as_option(setting: str) -> str:
    return option("intercept", False) if setting == "fit_intercept" else option(setting)


def _is_given(name: str, value: Any) -> bool:
    default = SETTINGS[name]
    return value is not None and not (isinstance(value, type(default)) and value == default)


@frozen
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
        for name in settings.keys() - SETTINGS.keys():
            raise InputError(f"There is no setting {name!r}.{suggestion(name, SETTINGS)}")
        given = {name: value for name, value in settings.items() if _is_given(name, value)}
        require_choice(option("model"), kind, KINDS)
        require_choice(option("covariance"), given.get("covariance", "auto"), (*COVARIANCES, "quasi"))
        require_choice(option("weight_kind"), given.get("weight_kind", "auto"), WEIGHT_KINDS)
        require_choice(option("gaps"), given.get("gaps", "auto"), ("auto", "drop"))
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
        return Recipe(kind, given, check_seed(random_state), kind == "classifier")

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
        numbers = kind == "linear" or formula.scale.bends
        return Recipe("formula", given | {"formula": formula}, seed, kind == "classifier", numbers)

    @property
    def may_classify(self) -> bool:
        """Whether a target of two numbers is taken for classes: it is unless something suggests a regression."""
        for_numbers = self.settings.keys() & {"solver", "fit_intercept", "sigma", *_OF_THE_LOSS}
        if self.kind == "formula":  # as for a linear probability model
            for_numbers |= self.settings.keys() & {"covariance"}
        return self.kind in ("auto", "equation", "smooth", "formula", "classifier") and not (
            for_numbers or self.numbers_only
        )

    @property
    def takes_classes(self) -> bool:
        """Whether a target of text may be fitted, as classes. A kind that suggests a regression needs the loss too."""
        if "loss" in self.settings:
            return bool(self.settings["loss"] == "binomial")
        for_numbers = self.settings.keys() & {"solver", "fit_intercept", "quantile", "tolerance", "sigma"}
        return self.kind in ("auto", "equation", "smooth", "formula") and not (
            for_numbers or self.numbers_only
        )

    @property
    def _is_narrowed(self) -> bool:
        return self.kind == "auto" and bool(self.settings.keys() & {*_OF_POLYNOMIALS, "tolerance"})

    @property
    def is_search(self) -> bool:
        """Whether a search picks the inputs and their forms, and not just a degree."""
        return self.kind in SEARCHES and not self._is_narrowed

    @property
    def chooses_shape(self) -> bool:
        """Whether the rows decide how far the model bends, by a search, a penalty or a window."""
        if (formula := self.settings.get("formula")) is not None:
            return any(call.function == "s" for call in formula.calls)
        if self.kind == "local":
            return not self.settings.keys() & {"span", "bandwidth"}
        given = (
            self.settings.keys() & {"curve", "solver", "tolerance"} or self.settings.get("loss") == "minimax"
        )
        return self.kind != "linear" and not given and is_auto(self.settings.get("degree", "auto"))

    @property
    def scales_inputs(self) -> bool:
        """Whether the fit works on standardised inputs, where an equation takes them in the user's units."""
        return self.kind not in ("auto", "equation", "curve", "law", "formula") or self._is_narrowed

    @property
    def intercept(self) -> bool:
        return self.settings.get("fit_intercept", True)

    def settled(self, classify: bool) -> "Recipe":
        """For a target of classes, or of numbers. It refuses settings that do not go together."""
        if self.kind == "classifier" and not classify:
            raise InputError(
                f"A classifier model cannot fit a target of numbers. Choose another {option('model')}."
            )
        kind = (
            "polynomial" if self.kind == "auto" and "degree" in self.settings and not classify else self.kind
        )
        recipe = replace(self, kind=kind, classify=classify)
        recipe.spec()
        return recipe

    def _objective(self) -> Objective:
        get = self.settings.get
        loss = choose_loss(get("loss", "squared"), get("quantile"), get("tolerance"))
        if self.classify and loss.name not in ("squared", "binomial"):
            raise InputError(
                f"{loss.setting} measures how far a number lies from its prediction, and classes have no such "
                "distance. Leave it out, or give a target of numbers."
            )
        asked = bool(self.settings.keys() & _OF_THE_LOSS)
        loss = Binomial() if self.classify and get("covariance") == "quasi" else loss
        return Objective(
            loss,
            get("shape"),
            get("covariance", "auto"),
            is_blocked(get("cv")),
            self.seed,
            get("class_weight"),
            asked,
        )

    def _route(self, objective: Objective) -> tuple[str, dict[str, Any]]:
        """The Spec's place in `selection`, and what it is given besides the settings."""
        kind, settings = self.kind, self.settings
        if kind in ("formula", "local"):
            return {"formula": "given.FormulaSpec", "local": "local.LocalSpec"}[kind], {}
        if kind == "curve" and "curve" in settings:
            return "curves.CurveSpec", {}
        if kind == "curve" and settings.keys() & {"start", "bounds", "fixed", "shared"}:
            raise InputError(
                f"{option('start')}, {option('bounds')}, {option('fixed')} and {option('shared')} are for one curve's "
                f"parameters. Name it with {option('curve')}."
            )
        if kind in ("auto", "equation", "smooth", "curve", "law") and not self._is_narrowed:
            return "search.Search", {"model": kind}
        if not objective.asked and not self.classify:  # the exact fast paths of least squares
            return f"least_squares.{'Ladder' if kind == 'auto' else kind.title()}Spec", {}
        if not objective.asked and kind != "linear":
            return "classifier.ClassifierSpec", {}
        if kind == "linear" or not is_auto(settings.get("degree", "auto")):
            return "given.DegreeSpec", {"kind": "linear" if kind == "linear" else "polynomial"}
        if "tolerance" in settings:
            return "tolerance.ToleranceSpec", {}
        return "search.Search", {"model": "polynomial"}

    def spec(self) -> Spec:
        if "sigma" not in self.settings:
            return self._spec(self._objective())
        from batten.selection.known_errors import KnownErrorsSpec

        given = self.settings
        tested = "covariance" not in given and not is_blocked(given.get("cv"))
        objective = replace(self._objective(), known_noise=True)
        if self.kind == "local":
            plain = replace(self, settings={"weight_kind": "precisions"} | given)
            return KnownErrorsSpec(plain._spec(objective), None, objective, "x_sigma" in given)
        trusting = replace(self, settings=given | {"covariance": "classical"})
        own = trusting._spec(replace(objective, covariance="classical")) if tested else None
        return KnownErrorsSpec(self._spec(objective), own, objective, "x_sigma" in given)

    def _spec(self, objective: Objective) -> Spec:
        """A Spec is imported only if it is used."""
        path, extra = self._route(objective)
        module, _, name = path.partition(".")
        kind = getattr(import_module(f"batten.selection.{module}"), name)
        taken, settings = {field.name for field in fields(kind)}, dict(self.settings)
        if "degree" not in taken and is_auto(settings.get("degree")):
            del settings["degree"]
        if self.kind == "auto":  # the search's models treat both kinds of weight alike
            settings.pop("weight_kind", None)
        if self.kind == "linear" and settings.get("degree", 1) != 1:
            taken.remove("degree")
        if extra.get("model", "polynomial") != "polynomial":
            taken -= _OF_POLYNOMIALS
        named = "classifier" if self.classify and self.kind == "auto" else self.kind
        for setting in sorted(
            settings.keys() - taken - _OF_ANY_MODEL - (_OF_THE_OBJECTIVE if "objective" in taken else set())
        ):
            if objective.asked and setting in ("alpha", "solver"):
                raise InputError(
                    f"{option(setting)} is for least squares and plain classifiers. Leave it out, or the loss "
                    "and the shape."
                )
            raise InputError(
                f"{_as_option(setting)} does not apply to a {named} model. Leave it out, or choose "
                f"another {option('model')}."
            )
        if isinstance(settings.get("solver"), str):
            choices = CLASSIFICATION if self.classify else REGRESSION
            require_choice(f"{option('solver')} for a {named} model", settings["solver"], choices)
        settings |= {"random_state": self.seed, "objective": objective}
        return kind(**{name: value for name, value in settings.items() if name in taken} | extra)
