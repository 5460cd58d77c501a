"""What the HTML report says about a fitted model."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np

from batten import threads
from batten.answers.applicable import answers_of
from batten.data.atomic import replacing
from batten.errors import InputError, collect_warnings
from batten.models.base import METRICS
from batten.models.result import Assessment, Result
from batten.present.calculator import calculator
from batten.present.choices import choice_sections
from batten.present.dialects.excel import excel_cells
from batten.present.equations import class_rule, equation
from batten.present.plots.canvas import Panel
from batten.present.plots.panels import panels, views
from batten.present.plots.view import View
from batten.present.report import Chapter, page
from batten.present.summary import body_of, equation_lines, outline, shortest_lines
from batten.rows import Chunk
from batten.tables import Section

_TITLES = {
    "text": "Text",
    "latex": "LaTeX",
    "python": "Python",
    "excel": "Excel",
    "c": "C",
    "sql": "SQL",
    "javascript": "JavaScript",
}
_MOST_TERMS = 500


def _in_words(result: Result, view: View) -> str:
    names = [column.name for column, _ in view.moving or view.places]
    inputs = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
    return result.model.in_words(result.targets[0], inputs if len(names) <= 5 else f"{len(names):,} inputs")


def _error_lines(error: Assessment | None, view: View) -> tuple[str, list[str]]:
    """The error in a sentence or two, and its small print."""
    if error is None:
        return "There are too few rows to say how well it predicts.", []
    estimate, low, high, baseline = (
        f"{value:.1%}" if error.metric == "error_rate" else f"{float(f'{value:.3g}'):,.12g}"
        for value in (error.estimate, error.low, error.high, error.baseline)
    )
    between = f"(between {low} and {high})"
    line = {
        "error_rate": f"Expect about {estimate} of new rows to be misclassified {between}. "
        f"Always naming the commonest class would miss {baseline}.",
        "rmse": f"Expect predictions for new rows to be off by about {estimate} {between}. "
        f"Always guessing the mean would be off by {baseline}.",
    }.get(
        error.metric,
        f"On new rows, expect the {METRICS[error.metric]} to be about {estimate} {between}. "
        f"A constant gives {baseline}.",
    )
    if view.target in view.logged and error.metric == "rmse" and len(view.y):
        factor = np.exp(np.median(np.abs(np.log(view.y / view.values(view.X)[:, 0]))))
        within = f"a factor of {factor:.2g}" if factor >= 2 else f"{100 * (factor - 1):.2g}%"
        line += f" The largest rows dominate those figures. Half of the fitted rows are within {within} of the fit."
    elif min(error.high, 2 * error.estimate) >= error.baseline:
        line += " The fit is not clearly better than that."
    return line, [
        f"This is the {METRICS[error.metric]} with its {100 * error.level:g}% interval, by {error.method}. Every "
        "choice was made again without the rows that test it. It holds for rows like these, not beyond their range."
    ]


def _equations(result: Result) -> dict[str, str]:
    found, cells = {}, excel_cells(result.schema.table.all_columns)
    for key, name in _TITLES.items() if result.model.size <= _MOST_TERMS else ():
        with suppress(InputError):  # there is no equation, or it does not fit this format
            found[f"{name} ({cells})" if key == "excel" else name] = equation(result, key)
    return found


def _plots(result: Result, view: View, shown: Chunk | None) -> dict[str, list[Panel]]:
    """Where the fit takes a panel for each input, a single picture leads in their place."""
    kinds = {
        "fit": True,
        "terms": any(len(predictor.parts) > 1 for predictor in result.model.predictors),
        "candidates": len(result.candidates) > 1,
        "ladder": result.ladder is not None and len(result.ladder) > 1,
        "calibration": result.held_classes is not None and result.held_classes.calibration is not None,
        "residuals": len(view.X) > 0,
    }
    found = {kind: panels(result, kind, shown) if wanted else [] for kind, wanted in kinds.items()}
    if len(found["fit"]) == 1 and len(view.moving) > 1 and not found["terms"]:
        found["terms"] = panels(result, "effects", shown)
    elif len(found["fit"]) > 1 and result.classes is None and len(result.targets) == 1 and len(view.X):
        numbers = [at for c, at in view.moving if not c.levels and view.low[at.start] < view.high[at.start]]
        lead = panels(result, "surface" if len(numbers) == 2 and len(view.places) <= 4 else "predicted")
        found["fit"], found["terms"] = lead, found["terms"] or found["fit"]
    elif len(found["fit"]) > 1 and found["calibration"]:
        found |= {"fit": found["calibration"], "terms": found["fit"], "calibration": []}
    return found | {"ladder": found["candidates"] + found["ladder"], "answers": found["calibration"]}


def chapter(result: Result, prefix: str = "", rows: bool = True) -> Chapter:
    """Without `rows`, none is shown even if the model keeps them, as a local fit does."""
    shown = None if rows else result.model.rows.take(slice(0, 0))
    model, view, count = result.model, views(result, shown)[0], len(result.outputs)
    description = model.describe(result.schema, result.outputs)
    answers = answers_of(result)
    if not rows:
        answers.found.pop("recovery", None)
    error, small_print = _error_lines(result.error, view)
    written, short = (
        equation_lines(result)[:count] or outline(result, description)[:1],
        shortest_lines(result),
    )
    units = [f"{name} counts in {measure}." for name, measure in result.schema.units().items()] * bool(
        written
    )
    explained = [*units, *description.captions, *class_rule(result) * bool(written)]
    return Chapter(
        title=prefix + model.title(", ".join(result.targets)),
        equation=written,
        verdict=[" ".join([_in_words(result, view), *explained]), error],
        small_print=small_print,
        shortest=(short[:-1][:count], short[-1]) if short else None,
        calculator=calculator(result, view),
        warnings=list(result.warnings),
        equations=_equations(result),
        plots=_plots(result, view, shown),
        tables={
            "answers": answers.leading,
            "details": body_of(result, description, 0.95, (), answers.supporting)[0],
            "choice": choice_sections(result),
        },
    )


def write_report(
    path: str | os.PathLike[str],
    results: Mapping[str, Result],
    notes: Sequence[str] = (),
    overview: Sequence[Section] = (),
    rows: bool = True,
) -> None:
    """`results` are keyed by their headings, which is "" for a single one."""
    first = next(iter(results.values()))
    name, dropped = first.provenance.get("data") or "the data", first.provenance.get("rows_dropped")
    count = sum(result.model.survey.n for result in results.values())
    used = f"{count:,} rows of {name} were used{(', and none was dropped' if not dropped else '')}."
    with collect_warnings(), threads.single_blas:
        chapters = [chapter(result, heading and f"{heading}: ", rows) for heading, result in results.items()]
        data = [used, *first.provenance.get("notes", ()), *notes]
        html = page(f"{first.targets[0]} in {name}", chapters, data, first.provenance, overview)
    with replacing(path) as stream:
        stream.write(html.encode(errors="replace"))
