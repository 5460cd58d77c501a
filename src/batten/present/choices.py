"""The tables behind an automatic choice: ladders, and the models that were tried."""

from typing import Any

import numpy as np

from batten.arrays import Array
from batten.models.result import Result
from batten.present.verdict import is_rounding, rounded
from batten.tables import Paragraphs, Section, Table, number
from batten.wording import option

_LADDER_HEADERS = {
    "train_error": "training error",
    "cv_error": "cross-validated error",
    "cv_se": "standard error",
    "cv_log_loss": "cross-validated log loss",
    "vc_dimension": "VC dimension",
    "vc_bound": "VC bound",
    "df": "degrees of freedom",
    "chosen": "",
}
_MOST_ALTERNATIVES, _NEAR = 5, 1.5
_OPTIONAL_COLUMNS = ("vc_dimension", "vc_bound", "cv_log_loss")


def best_of_each_degree(ladder: Array) -> Array:
    """Where both degree and penalty vary, keep each degree's best penalty."""
    if "alpha" not in (ladder.dtype.names or ()) or len(set(ladder["degree"])) == 1:
        return ladder
    order = np.lexsort([ladder["cv_error"], ~ladder["chosen"], ladder["degree"]])
    return ladder[order][np.unique(ladder["degree"][order], return_index=True)[1]]


def ladder_table(ladder: Array, metric: str, title: str, mark: str = "<- chosen") -> Table:
    ladder, names = best_of_each_degree(ladder), list(ladder.dtype.names or ())
    if "alpha" in names and not ladder["alpha"].any():
        names.remove("alpha")
    names = [name for name in names if not (name in _OPTIONAL_COLUMNS and np.isnan(ladder[name]).all())]
    names.sort(key=lambda name: name == "chosen")

    def cell(name: str, value: Any) -> str:
        if name == "chosen":
            return mark if value else ""
        if name in ("degree", "terms"):
            return f"{value:,}"
        if name == "vc_bound" and value >= 1:
            return f"{value:.3g} (vacuous)"
        return " ".join(number(item, 5 if name.endswith("error") else 4) for item in np.ravel(value))

    rows = [[cell(name, row[name]) for name in names] for row in ladder]
    headers = [_LADDER_HEADERS.get(name, name) for name in names]
    return Table(
        f"{title} ({metric})",
        headers,
        rows,
        labels=0,
        marked=int(ladder["chosen"].argmax()),
    )


def alternative_sections(result: Result, details: bool) -> list[Section]:
    """The first few, with their errors in the search.

    A brief summary has them only if one is a near rival. It gives their errors beside the chosen model's, since the
    search's figures are not the error on new rows, and for classes not in its units.
    """
    shown, flag = result.alternatives[:_MOST_ALTERNATIVES], option("alternative", "K").replace('"', "")
    chosen = next((own.error for own in result.candidates if own.chosen), np.nan)
    if details and shown:
        lines = [f"{k}. {own.description}: error {rounded(own.error)}" for k, own in enumerate(shown, 1)]
        return [Paragraphs(f"Alternatives ({flag})", lines)]
    if is_rounding(result, chosen) or not any(own.error < _NEAR * chosen for own in shown):
        return []

    def beside(ratio: float) -> str:
        return f"×{ratio:,.1f}" if ratio >= 2 else f"{round(100 * (ratio - 1)):+}%"

    lines = [
        f"{k}. {own.description} (error {beside(own.error / chosen)})." for k, own in enumerate(shown, 1)
    ]
    return [Paragraphs(f"Alternatives ({flag})", lines)]


def choice_sections(result: Result) -> list[Section]:
    metric, sections = result.model.ladder_metric(result.targets), list[Section]()
    if result.candidates:
        rows = [
            [
                c.description,
                number(c.size, 3),
                number(c.error, 5),
                number(c.standard_error, 4),
                ("<- chosen" if c.chosen else ""),
            ]
            for c in result.candidates
        ]
        headers = ["model", "size", "cross-validated error", "standard error", ""]
        if all(np.isnan(c.standard_error) for c in result.candidates):  # they were not cross-validated
            headers, rows = ["model", "size", "error", ""], [[*row[:3], row[4]] for row in rows]
        chosen = next((i for i, c in enumerate(result.candidates) if c.chosen), None)
        sections.append(Table(f"Kinds of model ({result.judged_by or metric})", headers, rows, marked=chosen))
    if result.ladder_of_degrees is not None:
        sections.append(
            ladder_table(result.ladder_of_degrees, metric, "Ladder of degrees", "<- best polynomial")
        )
    if result.ladder is not None:
        windows = "df" in (result.ladder.dtype.names or ())
        sections.append(ladder_table(result.ladder, metric, "Ladder" + (" of windows" if windows else "")))
    return sections
