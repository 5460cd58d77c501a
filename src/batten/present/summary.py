"""The summary of a fitted model: the equation, its error, the coefficients, and last how it was chosen."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from html import escape
from typing import Any

import numpy as np
from scipy import special

from batten.answers.applicable import answers_of
from batten.arrays import Array
from batten.errors import InputError, collect_warnings, require_fraction
from batten.linear.statistics import t_quantile
from batten.models.base import Coefficients, Description
from batten.models.result import Result
from batten.present.choices import choice_sections
from batten.present.equations import class_rule, equation
from batten.selection.rule import table
from batten.tables import Paragraphs, Section, Table, number, printable, probability

_LONGEST_EQUATION = 60, 2000  # terms, characters
_MOST_TERMS = 200
_MOST_OUTLINED = 24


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


def term_table(found: Coefficients, outputs: Sequence[str], level: float) -> Array:
    """One row for each output and term. The test is z where the degrees of freedom are infinite."""
    df, normal = np.broadcast_to(found.df, found.estimates.shape), bool(np.isinf(found.df).all())
    with np.errstate(divide="ignore", invalid="ignore"):
        errors = found.errors if found.untested is None else np.where(found.untested, np.nan, found.errors)
        ratio, reach = found.estimates / errors, t_quantile(df, level) * errors
    low, high = (
        (found.estimates - reach, found.estimates + reach)
        if found.limits is None
        else found.limits.transpose(2, 0, 1)
    )
    columns = {
        "estimate": found.estimates,
        "std_error": found.errors,
        "z" if normal else "t": ratio,
        "p": 2 * (special.ndtr(-np.abs(ratio)) if normal else special.stdtr(df, -np.abs(ratio))),
        "low": low,
        "high": high,
        "df": df,
    }
    return table(
        target=np.repeat(outputs, len(found.names)),
        term=np.tile(np.array(found.names, str), len(outputs)),
        **{name: values.T.ravel() for name, values in columns.items()},
    )


def _coefficient_table(title: str, names: Array, columns: dict[str, list[str]]) -> Table:
    rows = [[str(name), *cells] for name, *cells in zip(names[:_MOST_TERMS], *columns.values(), strict=True)]
    more = [[f"and {len(names) - len(rows):,} more", *[""] * len(columns)]] if len(names) > len(rows) else []
    return Table(title, ["term", *columns], rows + more)


def _coefficient_tables(result: Result, covariance: str, terms: Array, level: float) -> list[Section]:
    def cells(own: Array, name: str, digits: int) -> list[str]:
        return [probability(v) if name == "p" else number(v, digits) for v in own[name][:_MOST_TERMS]]

    parts, test = np.split(terms, len(result.outputs)), (terms.dtype.names or ())[4]
    if result.classes is not None and np.isnan(terms["std_error"]).all():
        labels = map(str, result.classes) if len(parts) > 1 else ["estimate"]
        side_by_side = {label: cells(own, "estimate", 10) for label, own in zip(labels, parts, strict=True)}
        return [_coefficient_table("Coefficients", parts[0]["term"], side_by_side)]
    if covariance == "none":
        return [_coefficient_table("Coefficients", terms["term"], {"estimate": cells(terms, "estimate", 10)})]
    shown = {
        "estimate": ("estimate", 10),
        "std. error" + (f" ({covariance})" if covariance != "classical" else ""): ("std_error", 6),
        test: (test, 4),
        **({"df": ("df", 4)} if covariance in ("cluster", "HAC") else {}),
        "p": ("p", 3),
        f"{100 * level:g}% low": ("low", 6),
        f"{100 * level:g}% high": ("high", 6),
    }
    return [
        _coefficient_table(
            "Coefficients" + (f" of {output}" if len(parts) > 1 else ""),
            own["term"],
            {header: cells(own, *how) for header, how in shown.items()},
        )
        for output, own in zip(result.outputs, parts, strict=True)
    ]


def details(
    result: Result,
    description: Description,
    level: float = 0.95,
    notes: Sequence[str] = (),
    beside: Sequence[Section] = (),
) -> tuple[list[Section], Array | None]:
    """The coefficients, the model's own tables, those `beside` them and the notes; and the coefficients as an array."""
    schema, ladder, sections = result.schema, result.ladder, [*description.sections, *beside]
    remarks = [f"{name} counts in {measure}." for name, measure in schema.units().items()]
    remarks += [*notes, *description.remarks, *result.remarks]
    found, terms = result.model.coefficients(schema, level), None
    if found is not None:
        terms = term_table(found, result.outputs, level)
        sections[:0] = (
            _coefficient_tables(result, found.covariance, terms, level)
            if len(found.names) > (found.intercept and len(description.terms) > 0)
            else []
        )
        if np.isfinite(found.errors[bool(description.terms) :]).any() and (
            result.candidates or (ladder is not None and len(ladder) > 1)
        ):
            remarks.append(
                "Standard errors and p take the chosen model as given. After a search they are optimistic."
            )
        named = set(found.names)
        for column in schema.columns:
            bases = [level for level in column.levels if f"{column.name}[{level}]" not in named]
            if len(bases) == 1 < len(column.levels):
                remarks.append(f"The levels of {column.name} are compared with {bases[0]!r}.")
    if ladder is not None and "vc_bound" in (ladder.dtype.names or ()) and (ladder["vc_bound"] >= 1).any():
        remarks.append("A vacuous VC bound is above 1, and so says nothing about an error rate.")
    return [*sections, *([Paragraphs("Notes", remarks)] if remarks else [])], terms


def equation_lines(result: Result) -> list[str]:
    count, (terms, characters) = len(result.outputs), _LONGEST_EQUATION
    with suppress(InputError):  # there is no equation, or its coefficients overflow
        if result.model.size * (1 if result.classes is None else count) <= terms:
            lines = equation(result).splitlines()
            in_pieces = any(line.startswith(" ") for line in lines)
            if not in_pieces and all(len(line) <= characters for line in lines):
                return (
                    lines[:count] + [line for line in lines if line.startswith("where ")] + class_rule(result)
                )
    return []


def outline(result: Result, description: Description) -> list[str]:
    """Stands for an equation that is too long to read."""
    if not description.terms:
        return []
    shown = [*description.terms[:_MOST_OUTLINED], *(["…"] if len(description.terms) > _MOST_OUTLINED else [])]
    left = description.left.replace(
        "{}", result.outputs[0] if len(result.outputs) == 1 else "each class's score"
    )
    return [
        f"{left} = {'a constant + ' * description.constant}{' + '.join(shown)}",
        ("Each s is a spline. " if any(term.startswith("s(") for term in shown) else "")
        + "`batten show MODEL --equation FORMAT`, or equation(format), writes the terms out in full.",
    ]


def shortest_lines(result: Result) -> list[str]:
    """The short equation that lost, and what taking it would cost."""
    if result.shortest is None:
        return []
    (model, excess), target = result.shortest, result.targets[0]
    cost = f"{excess:.0%} greater" if excess < 1 else f"{1 + excess:,.1f} times as great"
    verdict = f"Its error is {cost}." if excess > 0.005 else "Its error on these rows is no greater."
    with collect_warnings():
        return [*(equation_lines(replace(result, model=model)) or [model.title(target) + "."]), verdict]


def summary(result: Result, level: float = 0.95, notes: Sequence[str] = ()) -> Summary:
    model, level = result.model, require_fraction("level", level)
    description = model.describe(result.schema, result.outputs)
    with collect_warnings() as raised:
        lines = [*(equation_lines(result) or outline(result, description)), *description.captions]
    answers = answers_of(result, level)
    body, terms = details(result, description, level, [*notes, *map(str, raised)], answers.supporting)
    opening = {
        "Equation": lines,
        "Error on new rows": ([str(result.error)] if result.error else []),
        "Best short equation": shortest_lines(result),
    }
    sections = [
        *(Paragraphs(title, text) for title, text in opening.items() if text),
        *answers.leading,
        *body,
        *([Paragraphs("Warnings", result.warnings)] if result.warnings else []),
        *choice_sections(result),
    ]
    title = f"{model.title(', '.join(result.targets))}, fitted to {model.survey.n:,} rows"
    return Summary(title, sections, description.statistics, terms, result.ladder)
