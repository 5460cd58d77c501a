"""The results of `--by`, one for each level, as a summary and as JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from html import escape
from typing import Any

import numpy as np

from batten.models.result import Result
from batten.present.json_object import error_fields, json_object, plain
from batten.present.summary import Summary, more_hint, summary
from batten.tables import Paragraphs, Table, number, printable


def skipped_notes(by: str, skipped: Mapping[str, str]) -> list[str]:
    return [f"{by} = {level} was not fitted. {reason}" for level, reason in skipped.items()]


def overview(by: str, results: Mapping[str, Result]) -> Table:
    rows = []
    for level, result in results.items():
        model, e = result.model, result.error
        degree = (
            f" {model.degree}"
            if model.degree is not None and model.kind in ("polynomial", "classifier")
            else ""
        )
        limits = (
            ["-", "-"] if e is None else [number(e.estimate, 4), f"{number(e.low, 4)} to {number(e.high, 4)}"]
        )
        rows.append([level, model.kind + degree, f"{model.survey.n:,}", *limits])
    return Table("Groups", [by, "model", "rows", "error on new rows", "95% interval"], rows, labels=2)


@dataclass(frozen=True)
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
    level: float = 0.95,
    details: bool = False,
    warned: bool = False,
) -> Summary:
    each = [
        _Headed(f"{by} = {name}", (), replace(summary(result, level, (), details, warned), _footer=""))
        for name, result in results.items()
    ]
    missing = (
        [Paragraphs("Not fitted", [f"{name}: {reason}" for name, reason in skipped.items()])]
        if skipped
        else []
    )
    return Summary(
        f"One model for each {by}",
        [*each, overview(by, results), *missing],
        _footer="" if details else more_hint(),
    )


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
