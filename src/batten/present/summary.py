"""The summary of a fitted model. It answers first: the equation, its error, the coefficients, and any cautions.

To add a line to it, put a sentence in the `remarks` of the `Result` or of the model's `Description`. One that changes
nothing that the user does goes in `small_print`, which only the details show. To add a section, put an `Answer` in
`LEADING`, or for the details alone in `SUPPORTING`.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from html import escape
from typing import Any

import numpy as np

from batten.answers.applicable import Answers, answers_of
from batten.answers.diagnostics import Diagnostics
from batten.arrays import Array
from batten.errors import InputError, collect_warnings, require_fraction
from batten.models.base import Description
from batten.models.result import Result
from batten.present.choices import alternative_sections, choice_sections
from batten.present.coefficients import coefficient_tables, term_table
from batten.present.equations import class_rule, equation
from batten.present.verdict import error_sentence, greater_by, passed_over
from batten.tables import Paragraphs, Section, printable
from batten.wording import option, uses_flags

_LONGEST_EQUATION = 60, 2000  # terms, characters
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
    _footer: str = ""

    def __repr__(self) -> str:
        parts = [printable(self.title), *(section.text() for section in self._sections), self._footer]
        return "\n\n".join(filter(None, parts))

    def _repr_html_(self) -> str:
        body = "".join(section.html() for section in self._sections)
        footer = self._footer and f"<p><small>{escape(self._footer)}</small></p>"
        return f"<div><h3>{escape(self.title)}</h3>{body}{footer}</div>"


def more_hint() -> str:
    return f"{option('details', True, python='summary(details=True)')} adds statistics, tests and the models tried."


def small_print(result: Result, description: Description, terms: Array | None) -> list[str]:
    """How to read the figures."""
    lines, ladder = [*description.small_print, *result.small_print], result.ladder
    if terms is not None:
        searched = result.candidates or (ladder is not None and len(ladder) > 1)
        if searched and np.isfinite(terms["std_error"][bool(description.terms) :]).any():
            lines.append(
                "Standard errors take the chosen form as given. A weak term's limits and p allow for the search."
            )
    if ladder is not None and "vc_bound" in (ladder.dtype.names or ()) and (ladder["vc_bound"] >= 1).any():
        lines.append("A vacuous VC bound is above 1, and so says nothing about an error rate.")
    return lines


def _baselines(result: Result, names: Sequence[str]) -> list[str]:
    named, lines = set(names), []
    for column in result.schema.columns:
        bases = [level for level in column.levels if f"{column.name}[{level}]" not in named]
        if len(bases) == 1 < len(column.levels):
            lines.append(f"The levels of {column.name} are compared with {bases[0]!r}.")
    return lines


def body_of(
    result: Result,
    description: Description,
    level: float = 0.95,
    notes: Sequence[str] = (),
    beside: Sequence[Section] = (),
    details: bool = True,
) -> tuple[list[Section], Array | None]:
    """The coefficients, the model's own tables, those `beside` them and the notes; and the coefficients as an array."""
    sections = [*(description.sections if details else description.brief), *beside]
    remarks = [f"{name} counts in {measure}." for name, measure in result.schema.units().items()]
    remarks += [*notes, *description.remarks, *result.remarks]
    found, terms = result.model.coefficients(result.schema, level), None
    if found is not None:
        terms = term_table(found, result.outputs, level)
        repeats = (
            not details and len(result.outputs) > 1 and result.classes is not None and equation_lines(result)
        )
        if len(found.names) > (found.intercept and len(description.terms) > 0) and not repeats:
            sections[:0] = coefficient_tables(result, found, terms, level, details)
        remarks += _baselines(result, found.names)
    remarks = list(dict.fromkeys(remarks + (small_print(result, description, terms) if details else [])))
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
        ("Each s is a smooth curve. " if any(term.startswith("s(") for term in shown) else "")
        + f"{'`batten show MODEL --equation text`' if uses_flags() else 'equation()'} writes it out.",
    ]


def shortest_lines(result: Result) -> list[str]:
    """The short equation that lost, and what taking it would cost."""
    if result.shortest is None:
        return []
    (model, excess), target = result.shortest, result.targets[0]
    verdict = (
        f"Its error is {greater_by(excess)}." if excess > 0.005 else "Its error on these rows is no greater."
    )
    with collect_warnings():
        return [*(equation_lines(replace(result, model=model)) or [model.title(target) + "."]), verdict]


def unrepeated(answers: Answers, warnings: Sequence[str]) -> Answers:
    """Without the diagnostics that open as a warning does, and so name the same fault."""
    if not isinstance(found := answers.found.get("diagnostics"), Diagnostics):
        return answers
    said = [warning.split()[:4] for warning in warnings]
    new = Diagnostics([finding for finding in found if finding.text.split()[:4] not in said])
    return Answers(answers.found | {"diagnostics": new})


def _error_lines(result: Result, description: Description, details: bool) -> list[str]:
    if details or result.error is None:
        return [*([str(result.error)] if result.error else []), *passed_over(result)]
    share, plain = description.statistics.get("r_squared"), description.left == "{}"
    known = plain and isinstance(share, float) and 0 < share <= 1
    digits = min(max(2 - int(np.log10(1 - share + 1e-8)), 3), 8) if known else 0  # type: ignore[operator]
    return [
        error_sentence(result.error) + (f" R-squared is {share:.{digits}f}." if known else ""),
        *passed_over(result),
    ]


def summary(
    result: Result, level: float = 0.95, notes: Sequence[str] = (), details: bool = True, warned: bool = False
) -> Summary:
    """`warned` says that the reader has seen the fit's warnings already."""
    model, level = result.model, require_fraction("level", level)
    description = model.describe(result.schema, result.outputs)
    with collect_warnings() as raised:
        lines = [*(equation_lines(result) or outline(result, description)), *description.captions]
    answers, notes = unrepeated(answers_of(result, level), result.warnings), [*notes, *map(str, raised)]
    opening = {
        "Equation": lines,
        "Error on new rows": _error_lines(result, description, details),
        "Best short equation": shortest_lines(result),
    }
    beside = answers.supporting if details else answers.brief(after=True)
    body, terms = body_of(result, description, level, notes, beside, details)
    sections = [
        *(Paragraphs(title, text) for title, text in opening.items() if text),
        *(answers.leading if details else answers.brief(after=False)),
        *body,
        *alternative_sections(result, details),
        *([Paragraphs("Warnings", result.warnings)] if result.warnings and not warned else []),
        *(choice_sections(result) if details else ()),
    ]
    title = f"{model.title(', '.join(result.targets))}, fitted to {model.survey.n:,} rows"
    return Summary(
        title, sections, description.statistics, terms, result.ladder, "" if details else more_hint()
    )
