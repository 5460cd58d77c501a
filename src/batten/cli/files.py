"""Model files and summaries as the command uses them, with no scikit-learn."""

from pathlib import Path
from typing import Any

from batten.api.fit import Fit
from batten.api.grouped import Grouped, assembled, summary_of
from batten.api.using import result_of, saved_form
from batten.api.withholding import save
from batten.models.base import Model
from batten.models.term_model import TermModel
from batten.present.summary import summary
from batten.store.model_file import Saved, read_models


def open_model(path: Path | str) -> Fit | Grouped:
    by, models = read_models(path)
    return assembled(by, {level: Fit(saved.with_error) for level, saved in models.items()})


def _by_level(fitted: Fit | Grouped) -> tuple[str | None, Any]:
    return (fitted.by, fitted.models) if isinstance(fitted, Grouped) else (None, {"": fitted})


def _estimator(model: Model) -> str:
    """The narrowest estimator that fits such a model."""
    if model.kind == "local" and model.scoring is None:
        return "LocalRegression"
    if isinstance(model, TermModel) and model.solver:
        return "PolynomialClassifier" if model.kind == "classifier" else f"{model.kind.title()}Regression"
    return "BattenRegressor" if model.classes is None else "BattenClassifier"


def save_model(fitted: Fit | Grouped, path: Path, settings: dict[str, Any], rows: bool | None) -> None:
    """The command's files load as estimators."""
    by, models = _by_level(fitted)
    results = {level: saved_form(model).result for level, model in models.items()}
    save(path, by, {level: Saved(_estimator(r.model), settings, r) for level, r in results.items()}, rows)


def as_text(fitted: Fit | Grouped, details: bool, warned: bool) -> str:
    if isinstance(fitted, Grouped):
        return repr(summary_of(fitted, 0.95, details, warned))
    return repr(summary(result_of(fitted), details=details, warned=warned))
