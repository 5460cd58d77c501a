"""From `loss`, `quantile`, `shape` and `tolerance` to a Spec, refusing the combinations that have no meaning."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from batten.data.checks import check_flag, is_auto
from batten.errors import InputError, require_choice, require_count
from batten.losses.table import choose_loss
from batten.models.by_loss.fit import Objective
from batten.models.by_loss.two_classes import TwoClassSpec
from batten.models.formula import FormulaSpec
from batten.models.result import Spec
from batten.selection.by_loss.spec import MODELS, LossSpec
from batten.selection.folds import is_blocked

_TAKEN = {"loss", "quantile", "shape", "tolerance", "covariance", "cv", "prefer", "fit_intercept"}


def _degree(name: str, value: Any, least: int) -> int | None:
    return None if value is None or is_auto(value) else require_count(name, value, least)


def _search(objective: Objective, kind: str, settings: Mapping[str, Any]) -> Spec:
    of_degrees = kind in ("auto", "polynomial", "equation") or (
        kind == "linear" and settings.get("degree") == 1
    )
    for name in sorted(settings.keys() - _TAKEN - ({"degree", "max_degree"} if of_degrees else set())):
        where = f"to a {kind} model" if "degree" in name else f"with {objective.setting}"
        raise InputError(f"--{name.replace('_', '-')} does not apply {where}. Leave it out.")
    intercept = check_flag("fit_intercept", settings.get("fit_intercept", True))
    degree, highest = (
        _degree(name, settings.get(name), int(not intercept)) for name in ("degree", "max_degree")
    )
    if objective.shape and degree == 0:
        raise InputError("shape has no meaning for degree 0, which is a constant. Raise the degree.")
    prefer = require_choice("prefer", settings.get("prefer", "simple"), ("simple", "accurate"))
    return LossSpec(objective, kind, degree, highest, prefer, intercept, settings.get("cv"))


def loss_spec(
    kind: str, settings: Mapping[str, Any], seed: int, classify: bool, plain: Callable[[], Spec]
) -> Spec:
    """`plain` gives the Spec that the other settings would make under least squares."""
    loss = choose_loss(settings.get("loss", "squared"), settings.get("quantile"), settings.get("tolerance"))
    blocked = is_blocked(settings.get("cv"))
    objective = Objective(loss, settings.get("shape"), settings.get("covariance", "auto"), blocked, seed)
    if classify and loss.name != "binomial":
        raise InputError(
            f'{objective.setting} does not apply to a classifier. For two classes, use loss="binomial".'
        )
    if "curve" in settings or kind == "curve":
        if objective.shape or loss.name != "robust":
            setting = "shape" if objective.shape else objective.setting
            raise InputError(
                f'{setting} does not apply to a curve, which takes only loss="robust". Use a formula, '
                'such as "y ~ s(x)".'
            )
        from batten.selection.by_loss.curves import RobustCurveSpec

        return RobustCurveSpec(plain(), objective)
    if "formula" in settings:
        formula = plain()
        assert isinstance(formula, FormulaSpec)
        spec: Spec = replace(formula, objective=objective)
    elif kind in (*MODELS, "classifier"):
        spec = _search(objective, "auto" if kind == "classifier" else kind, settings)
    else:
        hint = " Its own robust=3 resists wild readings." * (loss.name == "robust")
        raise InputError(f'{objective.setting} does not apply to a {kind} model.{hint} Use model="smooth".')
    return TwoClassSpec(spec) if classify else spec
