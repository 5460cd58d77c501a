"""The results of `--by`, one for each level, as a summary and as JSON."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import field
from html import escape
from itertools import chain, starmap
from typing import Any

import numpy as np
import polars as pl

from batten.answers.derive import derived_quantities
from batten.arrays import Array
from batten.data.files.output import beside
from batten.errors import collect_warnings
from batten.models.average import AverageModel
from batten.models.base import Model
from batten.models.result import Result
from batten.models.term_model import TermModel
from batten.present.coefficients import term_table
from batten.present.json_object import error_fields, json_object, plain
from batten.present.summary import Summary, more_hint, summary
from batten.tables import WIDTH, Paragraphs, Section, Table, number, printable
from batten.values import frozen
from batten.wording import option

_MOST_SPELT_OUT, _MOST_COLUMNS = 6, 8


def skipped_notes(by: str, skipped: Mapping[str, str]) -> list[str]:
    return [f"{by} = {level} was not fitted. {reason}" for level, reason in skipped.items()]


@frozen
class Figures:
    """One group's line of the table. `numbers` has the estimate and its two limits for each of `names`."""

    rows: int
    status: str
    names: Sequence[str] = ()
    numbers: Array = field(default_factory=lambda: np.empty((0, 3)))

    @staticmethod
    def of(result: Result, level: float) -> "Figures":
        """The status gives the first sentence of each warning."""
        with collect_warnings():
            found, names, numbers = result.model.coefficients(result.schema, level), [], []
            smooth = isinstance(result.model, TermModel) and result.model.parts  # its constant means little
            if found is not None and not (smooth or isinstance(result.model, AverageModel)):
                terms, several = term_table(found, result.outputs, level), len(result.outputs) > 1
                names = [
                    f"{term} ({output})" if several else str(term)
                    for output, term in terms[["target", "term"]].tolist()
                ]
                numbers = terms[["estimate", "low", "high"]].tolist()
            derived = derived_quantities(result, level)
        for name, own in derived.found.items() if derived else ():
            names.append(name)
            numbers.append((own.estimate, own.low, own.high))
        status = " ".join(
            re.split(r"(?<=[\w'])(: |\. )", warning)[0].rstrip(".") + "." for warning in result.warnings
        )
        return Figures(result.model.survey.n, status or "ok", names, np.reshape(numbers, (-1, 3)))


def _aligned(figures: Mapping[str, Figures]) -> tuple[list[str], Array]:
    """Every name, and groups by names by 3. A name that a group has twice gets an underscore."""
    spellings = {
        names: [name + "_" * names[:i].count(name) for i, name in enumerate(names)]
        for names in dict.fromkeys(tuple(own.names) for own in figures.values())
    }
    places = {name: j for j, name in enumerate(dict.fromkeys(chain(*spellings.values())))}
    columns = {names: [places[name] for name in own] for names, own in spellings.items()}
    numbers = np.full((len(figures), len(places), 3), np.nan)
    for i, own in enumerate(figures.values()):
        numbers[i, columns[tuple(own.names)]] = own.numbers
    return list(places), numbers


def by_group(by: str, figures: Mapping[str, Figures]) -> pl.DataFrame:
    names, numbers = _aligned(figures)
    added = {
        "rows": pl.Series([own.rows for own in figures.values()], dtype=pl.Int64),
        "status": pl.Series([own.status for own in figures.values()], dtype=pl.String),
    }
    frame = beside(pl.DataFrame({by: list(figures)}), added)
    for name, own in zip(names, numbers.transpose(1, 2, 0), strict=True):
        frame = beside(
            frame, {name + end: pl.Series(v) for end, v in zip(("", "_low", "_high"), own, strict=True)}
        )
    return frame


def _cell(estimate: float, low: float, high: float) -> str:
    return number(estimate, 4) + ("" if np.isnan(low) else f" ({number(low, 3)} to {number(high, 3)})")


def _kind(model: Model) -> str:
    has_degree = model.degree is not None and model.kind in ("polynomial", "classifier")
    return model.kind + f" {model.degree}" * has_degree


def _width(rows: Sequence[Sequence[str]]) -> int:
    return sum(2 + max(map(len, column)) for column in zip(*rows, strict=True))


def overview(
    by: str, figures: Mapping[str, Figures], level: float, results: Mapping[str, Result] | None = None
) -> list[Section]:
    """One table of all the groups, with the doubtful ones marked, and what is wrong with each.

    `results` add each group's error, and its kind of model where those differ. A few groups stand side by side if
    that fits the screen better.
    """
    names, numbers = _aligned(figures)
    columns = [
        [by, *(name + " *" * (own.status != "ok") for name, own in figures.items())],
        ["rows", *(f"{own.rows:,}" for own in figures.values())],
    ]
    if len(names) <= _MOST_COLUMNS:
        columns += [[name, *starmap(_cell, numbers[:, j].tolist())] for j, name in enumerate(names)]
    if results:
        each = [results.get(name) for name in figures]
        if len({_kind(own.model) for own in results.values()}) > 1 or not names:
            columns.insert(1, ["model", *(_kind(own.model) if own else "-" for own in each)])
        errors = (own and own.error for own in each)
        columns.append(
            ["error on new rows", *(_cell(e.estimate, e.low, e.high) if e else "-" for e in errors)]
        )
    rows = [list(row) for row in zip(*columns, strict=True)]
    headers, *body = columns if _width(columns) <= WIDTH < _width(rows) else rows
    faults = [f"{name}: {own.status}" for name, own in figures.items() if own.status != "ok"]
    return [
        Table(f"Groups, with {100 * level:g}% intervals", headers, body),
        *([Paragraphs("* Doubtful or not fitted", faults)] if faults else []),
    ]


def _are_alike(figures: Mapping[str, Figures]) -> bool:
    """Whether the groups that have coefficients have the same few."""
    sets = {frozenset(own.names) for own in figures.values() if own.names}
    return len(sets) == 1 and len(sets.pop()) <= _MOST_COLUMNS


def short_summary(by: str, first: Result, figures: Mapping[str, Figures], level: float) -> Summary | None:
    """For many groups whose models have the same few coefficients."""
    if len(figures) <= _MOST_SPELT_OUT or not _are_alike(figures):
        return None
    title = f"{first.model.title(first.targets[0])}, fitted to each of {len(figures):,} levels of {by}"
    footer = f"{option('details', True)} adds each group's own summary."
    twins = (re.match(r"\S+ and \S+ can trade places", line) for line in getattr(first.model, "remarks", ()))
    notes = [f"{found[0]} and draw the same curve. Every group has one order." for found in twins if found]
    return Summary(
        title,
        overview(by, figures, level),
        _footer=footer,
        _closing=[Paragraphs("Notes", notes)] if notes else (),
    )


@frozen
class _Headed(Paragraphs):
    """A whole summary as one section of another."""

    inner: Summary | None = None

    def text(self) -> str:
        return f"== {printable(self.title)} ==\n\n{self.inner!r}"

    def html(self) -> str:
        return f"<h2>{escape(self.title)}</h2>{self.inner and self.inner._repr_html_()}"


def groups_summary(
    by: str,
    results: Mapping[str, Result],
    skipped: Mapping[str, str],
    figures: Mapping[str, Figures],
    level: float = 0.95,
    details: bool = False,
    warned: bool = False,
) -> Summary:
    """The table of all the groups comes first. A brief summary of one does not repeat what that has."""
    said = () if details else ("Error on new rows", *("Coefficients", "Derived") * _are_alike(figures))
    each = {
        name: summary(result, level, (), details, warned).within(said) for name, result in results.items()
    }
    missing = [f"{name}: {reason}" for name, reason in skipped.items()]
    sections = [
        *overview(by, {name: figures[name] for name in results}, level, results),
        *([Paragraphs("Not fitted", missing)] if missing else []),
        *(_Headed(f"{by} = {name}", (), own) for name, own in each.items()),
    ]
    return Summary(f"One model for each {by}", sections, _footer="" if details else more_hint())


def _pooled(results: Sequence[Result]) -> dict[str, Any]:
    """The groups' errors and limits, averaged over their rows. The interval is wider than it need be."""
    known = [(result.error, result.model.survey.weight) for result in results if result.error]
    pooled = error_fields(None, results[0].model.metric)
    power = 2 if pooled["metric"] == "rmse" else 1
    for name in ("estimate", "low", "high") if known else ():
        values = np.array([getattr(error, name) for error, _ in known])
        pooled[name] = float(
            np.average(values**power, weights=[weight for _, weight in known]) ** (1 / power)
        )
    return pooled


def groups_json(by: str, results: Mapping[str, Result], skipped: Mapping[str, str]) -> dict[str, Any]:
    reading = list(results.values())[-1].provenance
    return {
        "model": "grouped",
        "by": by,
        "error": plain(_pooled(list(results.values()))),
        "groups": {level: json_object(result) for level, result in results.items()},
        "skipped": dict(skipped),
        "rows_used": sum(result.model.survey.n for result in results.values()),
        "rows_dropped": reading.get("rows_dropped", 0),
        "notes": [*reading.get("notes", ()), *skipped_notes(by, skipped)],
    }
