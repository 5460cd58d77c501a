"""The summary of a fitted model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from html import escape
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.basis.polynomial import Basis
from batten.basis.terms import term_name
from batten.classify.fit import ClassifierFit
from batten.linear.fit import GlobalFit
from batten.linear.statistics import model_statistics, term_statistics, untestable
from batten.selection.rule import Contest, table
from batten.tables import Section, Table, number, printable, probability

LONGEST_EQUATION = 60
_MOST_TERMS = 200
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
_OPTIONAL_COLUMNS = ("vc_dimension", "vc_bound", "cv_log_loss")


@dataclass(frozen=True, repr=False)
class Summary:
    """Prints as text, and displays as HTML in a notebook.

    `terms` and `ladder` are structured arrays, or None where the model has none. `statistics` maps a
    name to a number, or to an array with one number for each of several targets.
    """

    title: str
    _sections: Sequence[Section]
    statistics: dict[str, Any] = field(default_factory=dict)
    terms: Array | None = None
    ladder: Array | None = None

    def __repr__(self) -> str:
        return "\n\n".join([printable(self.title), *(section.text() for section in self._sections)])

    def _repr_html_(self) -> str:
        return (
            f"<div><h3>{escape(self.title)}</h3>{''.join(section.html() for section in self._sections)}</div>"
        )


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
        if name == "model":
            return str(value)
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
        labels=int("model" in names),
        marked=int(ladder["chosen"].argmax()),
    )


def choice_sections(ladder: Array | None, contest: Contest | None, metric: str) -> list[Section]:
    """Every table behind an automatic choice."""
    sections: list[Section] = []
    if contest is not None and contest.degrees is not None:
        sections.append(ladder_table(contest.degrees, metric, "Ladder of degrees", "<- best polynomial"))
    if ladder is not None:
        sections.append(
            ladder_table(
                ladder, metric, "Ladder of windows" if "df" in (ladder.dtype.names or ()) else "Ladder"
            )
        )
    if contest is not None:
        sections.append(ladder_table(contest.rivals, metric, "Kinds of model"))
    return sections


def swing_remarks(degrees: Sequence[int]) -> list[str]:
    """Explain why rungs with a lower error than the chosen one's were passed over."""
    if not degrees:
        return []
    named = (
        f"Degree {degrees[0]} was" if len(degrees) == 1 else f"Degrees {', '.join(map(str, degrees))} were"
    )
    return [
        f"{named} refused despite a lower error: such a curve could swing far between the inputs' values, "
        "where no row tests it. Rows at more values would settle that."
    ]


def regression_remarks(
    fit: GlobalFit, wider: GlobalFit | None, targets: Sequence[str], chosen: bool
) -> list[str]:
    """What a reader of the coefficient table should know. `wider` is the fit that gives the bands."""
    remarks = [
        f"{target} is constant to within rounding, so no slope is tested."
        for target, flag in zip(targets, untestable(fit), strict=True)
        if flag
    ]
    if fit.alpha:
        remarks.append(
            f"The ridge (alpha {fit.alpha:.4g}) biases the estimates; the intervals leave that out."
        )
    if chosen:
        remarks.append("Standard errors and p take the chosen model as given.")
    if wider is not None:
        remarks.append(f"Confidence bands allow for the choice: they come from degree {wider.basis.degree}.")
    return remarks


def term_names(basis: Basis, names: Sequence[str]) -> list[str]:
    return [term_name(term, names) if term else "intercept" for term in basis.layout.terms]


def terms_of(fit: GlobalFit, names: Sequence[str], targets: Sequence[str], level: float) -> Array:
    """One row for each target and term."""
    spelled = term_names(fit.basis, names)
    columns = {name: values.T.ravel() for name, values in term_statistics(fit, level).items()}
    return table(target=np.repeat(targets, len(spelled)), term=np.tile(spelled, len(targets)), **columns)


def statistics_of(values: dict[str, Array]) -> dict[str, Any]:
    return {name: float(value[0]) if len(value) == 1 else value for name, value in values.items()}


def capped(rows: list[list[str]], total: int) -> list[list[str]]:
    """Say how many terms a long table leaves out."""
    more = [f"and {total - len(rows):,} more", *[""] * (len(rows[0]) - 1)]
    return [*rows, more] if total > len(rows) else rows


def _f_test(s: dict[str, float]) -> str:
    if np.isnan(s["f_df"]):
        return "none: too few groups to test every term at once" if s["df_model"] else "none"
    df = f"{s['f_df']:,.10g}" if s["f_df"] == s["df_residual"] else number(s["f_df"], 4)
    return f"{number(s['f_statistic'])} on {s['df_model']:.6g} and {df}, p {probability(s['f_p'])}"


def regression_sections(fit: GlobalFit, terms: Array, targets: Sequence[str], level: float) -> list[Section]:
    """The coefficient table and the statistics of each target."""
    statistics, sections = model_statistics(fit), list[Section]()
    kind = fit.covariance.kind if fit.covariance else "classical"
    error = "std. error" if kind == "classical" else f"std. error ({kind})"
    dependent = kind in ("cluster", "HAC")
    for j, (target, own) in enumerate(zip(targets, np.split(terms, len(targets)), strict=True)):
        of = f" of {target}" if len(targets) > 1 else ""
        rows = [
            [
                str(r["term"]),
                number(r["estimate"], 10),
                number(r["std_error"]),
                number(r["t"], 4),
                *[number(r["df"], 4)] * dependent,
                probability(r["p"]),
                number(r["low"]),
                number(r["high"]),
            ]
            for r in own[:_MOST_TERMS]
        ]
        headers = [
            "term",
            "estimate",
            error,
            "t",
            *["df"] * dependent,
            "p",
            f"{100 * level:g}% low",
            f"{100 * level:g}% high",
        ]
        s = {name: float(values[j]) for name, values in statistics.items()}
        lines = [
            ["residual sigma", f"{number(s['sigma'])} on {s['df_residual']:,.10g} degrees of freedom"],
            [
                "R-squared" if fit.basis.intercept else "R-squared (uncentred)",
                f"{number(s['r_squared'], 8)} (adjusted {number(s['adj_r_squared'], 8)})",
            ],
            [f"F (Wald, {kind})" if fit.covariance and fit.covariance.wald else "F", _f_test(s)],
            [
                "log-likelihood",
                f"{number(s['log_likelihood'])} (AIC {number(s['aic'])}, BIC {number(s['bic'])})",
            ],
            ["solved by", fit.route],
        ]
        sections += [
            Table(f"Coefficients{of}", headers, capped(rows, len(own))),
            Table(f"Fit{of}", [], lines, labels=2),
        ]
    return sections


def classifier_sections(fit: ClassifierFit, terms: Array, labels: list[str]) -> list[Section]:
    """The coefficient table and the confusion matrix."""
    columns = terms["estimate"].reshape(-1, fit.separator.basis.size)
    shown = terms[: min(columns.shape[1], _MOST_TERMS)]
    headers = ["term", *(labels if len(labels) > 2 else ["estimate"])]
    rows = [
        [str(row["term"]), *(number(value, 10) for value in columns[:, i])] for i, row in enumerate(shown)
    ]
    if fit.separator.raw_se is not None:
        headers += ["std. error", "z", "p"]
        rows = [
            [*cells, number(r["std_error"]), number(r["z"], 4), probability(r["p"])]
            for cells, r in zip(rows, shown, strict=True)
        ]
    counts = [
        [label, *(number(value, 8) for value in row)]
        for label, row in zip(labels, fit.confusion, strict=True)
    ]
    title = f"Training rows by predicted class (solver {fit.solver}, error rate {fit.training_error:.4g})"
    return [
        Table("Coefficients", headers, capped(rows, columns.shape[1])),
        Table(title, ["true class", *labels], counts),
    ]
