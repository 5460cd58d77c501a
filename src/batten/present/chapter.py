"""What the HTML report says about a fitted model."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from batten import threads
from batten.answers.applicable import answers_of
from batten.data.atomic import replacing
from batten.data.schema import Column, Schema
from batten.errors import InputError, collect_warnings
from batten.models.base import METRICS
from batten.models.result import Assessment, Result
from batten.present.calculator import calculator
from batten.present.choices import choice_sections
from batten.present.dialects.excel import excel_cell, excel_cells
from batten.present.effects import effect_sentences
from batten.present.equations import class_rule, equation
from batten.present.plots import classes
from batten.present.plots.canvas import COLOURS, Panel, axis_name, colour, legend, plain
from batten.present.plots.panels import panels, views
from batten.present.plots.paper import Series, is_one_curve, overlay
from batten.present.plots.view import View
from batten.present.report import Chapter, page
from batten.present.summary import body_of, equation_lines, outline, shortest_lines, unrepeated
from batten.present.verdict import passed_over
from batten.rows import Chunk
from batten.tables import Paragraphs, Section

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


def _excel_advice(result: Result) -> str:
    columns = result.schema.table.all_columns
    return (
        f"Put {excel_cells(columns)}. Paste the formula into {excel_cell(len(columns))}, and fill it down for more "
        "rows. Where Excel uses a decimal comma, first change commas to semicolons, and then points to commas."
    )


def _equations(result: Result) -> dict[str, tuple[str, str]]:
    found = {}
    for key, name in _TITLES.items() if result.model.size <= _MOST_TERMS else ():
        with suppress(InputError):  # there is no equation, or it does not fit this format
            found[name] = equation(result, key), _excel_advice(result) if key == "excel" else ""
    return found


def _marked(panel: Panel, view: View, best: Mapping[str, Any], ax: Axes) -> None:
    """The best settings, as stars on a map or a lone curve, and as lines across any other plot along a number."""
    panel(ax)
    numbers = {plain(axis_name(column)): column.name for column, _ in view.places if not column.levels}
    across, up, marks = numbers.get(ax.get_xlabel()), numbers.get(ax.get_ylabel()), []
    for (goal, own), shade in zip(best.items(), (COLOURS[1], COLOURS[3]), strict=False):
        if across is not None and across not in own["idle"]:
            x, y = own["at"][across], own["at"][up] if up else own["value"]
            style: dict[str, Any] = {
                "color": shade,
                "markeredgecolor": "white",
                "markersize": 18,
                "clip_on": False,
            }
            lone = up or len(view.moving) == 1
            mark = (
                ax.plot(x, y, "*", zorder=5, **style)[0]
                if lone
                else ax.axvline(x, color=shade, linestyle="--")
            )
            marks.append((mark, "highest" if goal == "max" else "lowest"))
    if marks:
        if (former := ax.get_legend()) is not None:
            ax.add_artist(former)
        legend(ax, marks, below=True)


def _plots(result: Result, view: View, shown: Chunk | None, in_words: bool) -> dict[str, list[Panel]]:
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
    if in_words and len(found["fit"]) > 1:  # the sentences describe these curves, in the target's own units
        found["terms"] = []
    if len(found["fit"]) == 1 and len(view.moving) > 1 and not found["terms"]:
        found["terms"] = panels(result, "effects", shown)
    elif len(found["fit"]) > 1 and result.classes is None and len(result.targets) == 1 and len(view.X):
        numbers = [at for c, at in view.moving if not c.levels and view.low[at.start] < view.high[at.start]]
        lead = panels(result, "surface" if len(numbers) == 2 and len(view.places) <= 4 else "predicted")
        found["fit"], found["terms"] = lead, found["terms"] or found["fit"]
    elif len(found["fit"]) > 1 and view.classes and (lead := classes.row_panels(view)):
        found["fit"], found["terms"] = lead, found["fit"]
    return found | {
        "ladder": found["candidates"] + found["ladder"],
        "residuals": found["calibration"] + found["residuals"],
    }


def _as_sentence(caption: str) -> str:
    """A curve's formula follows its equation in the summary, and stands alone here."""
    return f"Its form is {caption.removeprefix('from ')}." if caption.startswith("from ") else caption


def chapter(result: Result, prefix: str = "", rows: bool = True) -> Chapter:
    """Without `rows`, none is shown even if the model keeps them, as a local fit does."""
    shown = None if rows else result.model.rows.take(slice(0, 0))
    model, view, count = result.model, views(result, shown)[0], len(result.outputs)
    description = model.describe(result.schema, result.outputs)
    answers = unrepeated(answers_of(result), result.warnings)
    if not rows:
        answers.found.pop("recovery", None)
    (error, small_print), fields = _error_lines(result.error, view), answers.fields
    written, short = equation_lines(result)[:count] * (not description.terms), shortest_lines(result)
    several = len(view.moving) > 1 and model.kind != "curve"
    effects = effect_sentences(result, view) if several or not written else []
    units = [f"{name} counts in {measure}." for name, measure in result.schema.units().items()]
    explained = [
        *units * bool(written),
        *map(_as_sentence, description.captions),
        *class_rule(result) * bool(written),
    ]
    plots = _plots(result, view, shown, bool(effects))
    for part in ("fit", "terms") if "optimum" in fields else ():
        plots[part] = [partial(_marked, panel, view, fields["optimum"]) for panel in plots[part]]
    terms = [Paragraphs("The model's terms", outline(result, description)[:1])] * bool(description.terms)
    cost = [Paragraphs("What brevity cost", lines)] if (lines := passed_over(result)) else []
    return Chapter(
        title=prefix + model.title(", ".join(result.targets)),
        equation=written,
        verdict=[" ".join([_in_words(result, view), *explained]), error],
        small_print=small_print,
        shortest=(short[:-1][:count], short[-1]) if short else None,
        calculator=calculator(result, view, fields),
        warnings=list(result.warnings),
        effects=effects,
        effects_lead="With the other inputs held typical:" * several,
        equations=_equations(result),
        plots=plots,
        tables={
            "answers": answers.leading,
            "details": [*terms, *body_of(result, description, 0.95, (), answers.supporting)[0]],
            "choice": [*cost, *choice_sections(result)],
        },
    )


def _together(by: str, results: Mapping[str, Result], rows: bool) -> list[Panel]:
    """Every group's curve, or where the inputs are several, its rows against their fitted values."""
    each = [views(own, None if rows else own.model.rows.take(slice(0, 0)))[0] for own in results.values()]
    names, curves = (
        [heading.removeprefix(f"{by} = ") for heading in results],
        [view.narrowed() for view in each],
    )
    if not (all(map(is_one_curve, curves)) and len({view.schema.names for view in curves}) == 1):
        if not rows or any(view.classes or not len(view.X) for view in each):
            return []
        curves = list(map(_against_fitted, each))
    return [
        partial(overlay, [Series(view, names[i], colour(i), i, None) for i, view in enumerate(curves)], by)
    ]


def _against_fitted(view: View) -> View:
    fitted, schema = view.values(view.X), Schema(1, (Column(f"fitted {view.target}"),))
    low, high = np.nanmin(fitted, axis=0), np.nanmax(fitted, axis=0)
    return View(schema, view.target, fitted, view.y, view.weights, view.total, low, high, lambda X: X)


def write_report(
    path: str | os.PathLike[str],
    results: Mapping[str, Result],
    notes: Sequence[str] = (),
    overview: Sequence[Section] = (),
    rows: bool = True,
    by: str = "",
) -> None:
    """`results` are keyed by their headings, which is "" for a single one."""
    first = next(iter(results.values()))
    name, dropped = first.provenance.get("data") or "the data", first.provenance.get("rows_dropped")
    count = sum(result.model.survey.n for result in results.values())
    used = f"{count:,} rows of {name} were used{(', and none was dropped' if not dropped else '')}."
    with collect_warnings(), threads.single_blas:
        chapters = [chapter(result, heading and f"{heading}: ", rows) for heading, result in results.items()]
        together = _together(by, results, rows) if len(results) > 1 else []
        data = [used, *first.provenance.get("notes", ()), *notes]
        html = page(f"{first.targets[0]} in {name}", chapters, data, first.provenance, overview, together)
    with replacing(path) as stream:
        stream.write(html.encode(errors="replace"))
