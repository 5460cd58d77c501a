"""The summary of a fitted model. It answers first: the equation, its error, the coefficients, and any cautions.

To add a line to it, put a sentence in the `remarks` of the `Result` or of the model's `Description`. One that changes
nothing that the user does goes in `small_print`, which only the details show. To add a section, put an `Answer` in
`LEADING`, or for the details alone in `SUPPORTING`.
"""

import re
from collections.abc import Collection, Sequence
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
from batten.present.coefficients import MOST_BRIEF_TERMS, coefficient_tables, term_table, weakened
from batten.present.equations import class_rule, equation
from batten.present.verdict import error_sentence, greater_by, is_rounding, passed_over
from batten.tables import WIDTH, Paragraphs, Section, printable
from batten.wording import option, uses_flags

_LONGEST_EQUATION = 60, 2000  # terms, characters
_MOST_OUTLINED, _MOST_BRIEF_PAIRS = 24, 3
_SLIGHT_COST = 0.05
"""A brief summary leaves a smaller loss of accuracy to its list of alternatives."""
_FACTOR, _LEVEL = r"[\d.]+(?:e[-+]\d+)?\*", r"\[[^\]]*\](?![*^/])"
_LEVELS = re.compile(
    rf"(?:( )[-+] |(?<=\()-?|(?<== )-?){_FACTOR}(\w+){_LEVEL}(?: [-+] {_FACTOR}\2{_LEVEL}){{2,}}"
)
"""A sum of three or more levels of one category, each times a number."""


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
    _closing: Sequence[Section] = ()

    def __repr__(self) -> str:
        last = [own.run_in() if isinstance(own, Paragraphs) else own.text() for own in self._closing]
        ending = "\n".join(filter(None, [*last, self._footer]))
        parts = [printable(self.title), *(section.text() for section in self._sections), ending]
        return "\n\n".join(filter(None, parts))

    def within(self, said: Collection[str]) -> "Summary":
        """As part of a longer summary, which has a footer and has `said` what some sections do."""
        return replace(self, _sections=[own for own in self._sections if own.title not in said], _footer="")

    def _repr_html_(self) -> str:
        body = "".join(section.html() for section in (*self._sections, *self._closing))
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
    named, found = set(names), {}
    for column in result.schema.columns:
        bases = [level for level in column.levels if f"{column.name}[{level}]" not in named]
        if len(bases) == 1 < len(column.levels):
            found[column.name] = bases[0]
    each = [
        f"of {name}{' are compared' * (i == 0)} with {base!r}" for i, (name, base) in enumerate(found.items())
    ]
    return [f"The levels {', '.join(each)}."] if each else []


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
            if not details and result.candidates and (weak := weakened(terms)):
                named = " and ".join(weak) if len(weak) <= 2 else "weak terms"
                remarks.append(f"The limits and p of {named} allow for the search.")
        remarks += _baselines(result, found.names)
    remarks = [line for line in remarks if line not in result.warnings]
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


def _without_levels(line: str) -> str:
    """In an equation of over three lines, `site[…]` stands for the terms of that category's levels."""
    if len(line) <= 3 * WIDTH:
        return line
    return _LEVELS.sub(lambda found: f"{' + ' if found[1] else ''}{found[2]}[…]", line)


def outline(result: Result, description: Description, details: bool = True) -> list[str]:
    """Stands for an equation that is too long to read."""
    if not (terms := list(description.terms)):
        return []
    pairs = [
        term for term in terms if (":" in term and term not in result.schema.places) or "other pairs" in term
    ]
    if not details and (len(pairs) > _MOST_BRIEF_PAIRS or "other pairs" in terms[-1]):
        terms = [*(term for term in terms if term not in pairs), "their interactions"]
    shown = [*terms[:_MOST_OUTLINED], *(["…"] if len(terms) > _MOST_OUTLINED else [])]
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
    model, excess = result.shortest
    verdict = (
        f"Its error is {greater_by(excess)}." if excess > 0.005 else "Its error on these rows is no greater."
    )
    with collect_warnings():
        lines = equation_lines(replace(result, model=model))
    return [*lines, verdict] if lines else []


def _subject(sentence: str) -> list[str]:
    rows = re.match(r"(?:Line|Row)s? [\d, ]+", sentence)
    return (rows[0] if rows else sentence).split()[:4]


def unrepeated(answers: Answers, warnings: Sequence[str]) -> Answers:
    """Without the diagnostics that open as a warning does, or name the same rows, and so the same fault."""
    if not isinstance(found := answers.found.get("diagnostics"), Diagnostics):
        return answers
    said = list(map(_subject, warnings))
    new = Diagnostics([finding for finding in found if _subject(finding.text) not in said])
    return Answers(answers.found | {"diagnostics": new})


def _error_lines(result: Result, description: Description, details: bool, listed: bool) -> list[str]:
    """`listed` says that the alternatives will be."""
    if details or result.error is None:
        return [*([str(result.error)] if result.error else []), *passed_over(result)]
    if result.model.is_exact:
        exact = "The equation fits every row exactly"
        if is_rounding(result, result.error.estimate) or result.model.degree == 0:
            return [f"{exact}, held-out rows too: the RMSE is 0, but for rounding."]
        return [f"{exact}, but with a row or two less the search can miss it.", error_sentence(result.error)]
    share, plain = description.statistics.get("r_squared"), description.left == "{}"
    known = plain and isinstance(share, float) and 0 < share <= 1
    digits = min(max(2 - int(np.log10(1 - share + 1e-8)), 3), 8) if known else 0  # type: ignore[operator]
    return [
        error_sentence(result.error) + (f" R-squared is {share:.{digits}f}." if known else ""),
        *(passed_over(result, _SLIGHT_COST) if listed else passed_over(result)),
    ]


def _opening(result: Result, description: Description, details: bool, listed: bool) -> dict[str, list[str]]:
    lines, shortest = equation_lines(result) or outline(result, description, details), shortest_lines(result)
    tables = tuple(section.title for section in description.sections) if details else ()
    if not details:
        shortest, rule = list(map(_without_levels, shortest)), class_rule(result)
        if len(result.outputs) == 1 and result.model.size <= MOST_BRIEF_TERMS:  # the table has every level
            lines = list(map(_without_levels, lines))
            if rule and lines[-1:] == rule and result.classes is not None:
                lines[-1] = f"The boundary is score = 0, with {result.classes.tolist()[-1]!r} above it."
    return {
        "Equation": [*lines, *(line for line in description.captions if not line.startswith(tables))],
        "Error on new rows": _error_lines(result, description, details, listed),
        "Best short equation": shortest,
    }


def summary(
    result: Result, level: float = 0.95, notes: Sequence[str] = (), details: bool = True, warned: bool = False
) -> Summary:
    """`warned` says that the reader has seen the fit's warnings already."""
    model, level = result.model, require_fraction("level", level)
    description, others = model.describe(result.schema, result.outputs), alternative_sections(result, details)
    with collect_warnings() as raised:
        opening = _opening(result, description, details, bool(others))
    answers = unrepeated(answers_of(result, level, details), result.warnings)
    notes = [*notes, *map(str, raised)]
    leading = answers.leading if details else answers.brief(after=False)
    for own in leading:
        if isinstance(own, Paragraphs) and own.title in opening:
            opening[own.title] += own.lines
    beside = answers.supporting if details else answers.brief(after=True)
    body, terms = body_of(result, description, level, notes, beside, details)
    remarks = [body.pop()] if body and body[-1].title == "Notes" else []
    sections = [
        *(Paragraphs(title, text) for title, text in opening.items() if text),
        *(own for own in leading if own.title not in opening),
        *body,
        *([*remarks, *others] if details else ()),
        *([Paragraphs("Warnings", result.warnings)] if result.warnings and not warned else []),
        *(choice_sections(result) if details else ()),
    ]
    title = f"{model.title(', '.join(result.targets))}, fitted to {model.survey.n:,} rows"
    found = Summary(title, sections, description.statistics, terms, result.ladder)
    return (
        found
        if details
        else replace(found, _footer=more_hint(), _closing=[*answers.closing, *remarks, *others])
    )
