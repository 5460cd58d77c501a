"""What the HTML report says about a fitted model."""

from typing import Any

from batten.errors import InputError, collect_warnings
from batten.estimators.base import Record
from batten.estimators.plotting import panels
from batten.local.fit import LocalFit
from batten.present.dialects import excel_cells
from batten.present.report import Chapter
from batten.present.summary import choice_sections

_FORMATS = {
    "text": "Text",
    "latex": "LaTeX",
    "python": "Python",
    "excel": "Excel",
    "c": "C",
    "sql": "SQL",
    "javascript": "JavaScript",
}
_MOST_TERMS = 500


def _shape(model: Any, record: Record) -> str:
    fit, names = record.fit, [column.name for column in record.schema.all_columns]
    target = record.targets[0]
    inputs = (
        " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
        if len(names) <= 5
        else f"{len(names):,} inputs"
    )
    if record.classes is not None:
        bend = "a straight boundary" if model.degree_ == 1 else f"a curved boundary of degree {model.degree_}"
        named = f" Its shape: {model.boundary_}." if model.boundary_ is not None else ""
        return f"The classes of {target} are told apart from {inputs} by {bend}.{named}"
    if isinstance(fit, LocalFit):
        reach = (
            "a fixed window"
            if fit.window.span is None
            else f"the nearest {min(fit.window.span, 1):.1%} of the rows"
        )
        return f"{target} is fitted to {inputs} locally, each point from {reach}. Such a fit has no single equation."
    form = {0: "does not depend measurably on", 1: "is fitted as a linear function of"}
    verb = form.get(fit.basis.degree, f"is fitted as a polynomial of degree {fit.basis.degree} in")
    return f"{target} {verb} {inputs}."


def _verdict(model: Any, record: Record) -> list[str]:
    lines, error = [_shape(model, record)], record.assessment
    if record.ladder is not None and not isinstance(record.fit, LocalFit):
        lines[0] += " Nothing more flexible that was tried did clearly better."
    elif record.contest is not None:
        lines[0] += " No polynomial of a modest degree did as well."
    if error is None:
        return [*lines, "There are too few rows to say how well it predicts."]
    if error.metric == "error_rate":
        line = (
            f"Expect about {error.estimate:.1%} of new rows to be misclassified (between {error.low:.1%} and "
            f"{error.high:.1%}). Always naming the commonest class would miss {error.baseline:.1%}."
        )
    else:
        line = (
            f"Expect predictions for new rows to be off by about {error.estimate:.3g} (between {error.low:.3g} and "
            f"{error.high:.3g}). Always guessing the mean would be off by {error.baseline:.3g}."
        )
    return [
        *lines,
        line
        + " The fit is not clearly better than that."
        * (min(error.high, 2 * error.estimate) >= error.baseline),
    ]


def _equations(model: Any, record: Record) -> dict[str, str]:
    if not hasattr(model, "equation") or model.coef_.size > _MOST_TERMS:
        return {}
    cells = excel_cells(record.schema.all_columns)
    try:
        return {
            f"{name} ({cells})" if key == "excel" else name: model.equation(key)
            for key, name in _FORMATS.items()
        }
    except InputError:  # the coefficients overflow, of which the fit has warned
        return {}


def chapter(model: Any, prefix: str = "") -> Chapter:
    record = model._fitted
    choice = choice_sections(record.ladder, record.contest, model._ladder_metric)
    elsewhere = {"Equation", "Error on new rows", "Warnings", *(section.title for section in choice)}
    kinds = {"fit": True, "ladder": record.ladder is not None, "residuals": len(record.fit.survey.sample) > 0}
    with collect_warnings():
        details = [section for section in model.summary()._sections if section.title not in elsewhere]
        return Chapter(
            prefix + model._title(),
            _verdict(model, record),
            record.assessment,
            record.notes,
            _equations(model, record),
            {kind: panels(model, kind) if wanted else [] for kind, wanted in kinds.items()},
            {"choice": choice, "details": details},
        )
