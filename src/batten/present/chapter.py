"""What the HTML report says about a fitted model."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress

from batten import threads
from batten.data.atomic import replacing
from batten.errors import InputError, collect_warnings
from batten.models.result import Result
from batten.present.choices import choice_sections
from batten.present.dialects import excel_cells
from batten.present.equations import equation
from batten.present.plots.canvas import Panel
from batten.present.plots.panels import panels
from batten.present.report import Chapter, page
from batten.present.summary import details
from batten.wording import with_flags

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


def _verdict(result: Result, captions: Sequence[str]) -> list[str]:
    names, error = [column.name for column in result.schema.all_columns], result.error
    inputs = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
    shape = result.model.in_words(result.targets[0], inputs if len(names) <= 5 else f"{len(names):,} inputs")
    chosen = ["Nothing else that was tried did clearly better."] * bool(
        result.ladder is not None or result.candidates
    )
    lines = [" ".join([shape, *captions, *chosen])]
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


def _equations(result: Result) -> dict[str, str]:
    found, cells = {}, excel_cells(result.schema.all_columns)
    for key, name in _TITLES.items() if result.model.size <= _MOST_TERMS else ():
        with suppress(InputError):  # there is no equation, or it does not fit this format
            found[f"{name} ({cells})" if key == "excel" else name] = equation(result, key)
    return found


def _plots(result: Result, chosen: bool) -> dict[str, list[Panel]]:
    """The terms' panels replace those of a regression that show one input each."""
    model = result.model
    kinds = {"fit": True, "ladder": chosen, "residuals": len(model.survey.sample) > 0}
    kinds["terms"] = any(len(predictor.parts) > 1 for predictor in model.predictors)
    found = {kind: panels(result, kind) if wanted else [] for kind, wanted in kinds.items()}
    repeated = found["terms"] and len(found["fit"]) > 1 and result.classes is None
    return found | {"fit": found["terms"], "terms": []} if repeated else found


def chapter(result: Result, prefix: str = "") -> Chapter:
    model, choice = result.model, choice_sections(result)
    with collect_warnings():
        description = model.describe(result.schema, result.outputs)
        return Chapter(
            prefix + model.title(", ".join(result.targets)),
            _verdict(result, description.captions),
            result.error,
            list(map(with_flags, result.warnings)),
            _equations(result),
            _plots(result, bool(choice)),
            {"choice": choice, "details": details(result, description)[0]},
        )


def write_report(
    path: str | os.PathLike[str], results: Mapping[str, Result], notes: Sequence[str] = ()
) -> None:
    """`results` are keyed by their headings, which is "" for a single one."""
    first = next(iter(results.values()))
    name, dropped = first.provenance.get("data") or "the data", first.provenance.get("rows_dropped")
    rows = sum(result.model.survey.n for result in results.values())
    used = f"{rows:,} rows of {name} were used{', and none was dropped' * (not dropped)}."
    with collect_warnings(), threads.single_blas:
        chapters = [chapter(result, heading and f"{heading}: ") for heading, result in results.items()]
        html = page(
            f"{first.targets[0]} in {name}", chapters, [used, *first.provenance.get("notes", ()), *notes]
        )
    with replacing(path) as stream:
        stream.write(html.encode(errors="replace"))
