"""What `batten fit` found, as text, as JSON and as a report."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from batten.cli.console import with_flags
from batten.cli.recipe import KINDS
from batten.data.atomic import replacing
from batten.data.files.selection import Dropped
from batten.data.files.source import Source
from batten.errors import collect_warnings
from batten.estimators.base import Model
from batten.estimators.grouped import Grouped, members
from batten.present.summary import term_names
from batten.selection.assessment import Assessment
from batten.tables import Paragraphs, Table, number, printable


@dataclass(frozen=True)
class Outcome:
    """`skipped` gives the reason for each group that has no model."""

    source: Source
    saved: Model | Grouped
    dropped: Dropped
    skipped: dict[str, str] = field(default_factory=dict)

    @property
    def models(self) -> list[Model]:
        return list(members(self.saved).values())

    @property
    def rows_used(self) -> int:
        return sum(model._fitted.fit.survey.n for model in self.models)

    @property
    def notices(self) -> list[str]:
        by = getattr(self.saved, "by", "")
        groups = [f"{by} = {level} was not fitted. {reason}" for level, reason in self.skipped.items()]
        return [*self.source.options.notices, *self.dropped.sentence("dropped"), *groups]


def kind_of(model: Model) -> str:
    return next(name for name, kind in KINDS.items() if isinstance(model, kind))


def _overview(grouped: Grouped) -> Table:
    rows = []
    for level, model in grouped.models.items():
        error, size = (
            model._fitted.assessment,
            f" {getattr(model, 'degree_', '')}" * (kind_of(model) in ("polynomial", "classifier")),
        )
        limits = (
            ["-", "-"]
            if error is None
            else [number(error.estimate, 4), f"{number(error.low, 4)} to {number(error.high, 4)}"]
        )
        rows.append([level, kind_of(model) + size, f"{model._fitted.fit.survey.n:,}", *limits])
    return Table("Groups", [grouped.by, "model", "rows", "error on new rows", "95% interval"], rows, labels=2)


def as_text(saved: Model | Grouped, skipped: dict[str, str], warnings: bool) -> str:
    if isinstance(saved, Grouped):
        parts = [
            f"== {printable(heading)} ==\n\n{as_text(model, {}, warnings)}"
            for heading, model in members(saved).items()
        ]
        missing = Paragraphs("Not fitted", [f"{level}: {reason}" for level, reason in skipped.items()])
        return "\n\n".join([*parts, _overview(saved).text(), *[missing.text()] * bool(skipped)])
    summary = saved.summary()
    kept = [section for section in summary._sections if section.title != "Warnings"]
    notes = [with_flags(note) for note in saved._fitted.notes] * warnings
    return repr(replace(summary, _sections=[*kept, *[Paragraphs("Warnings", notes)] * bool(notes)]))


def _rows(table: Any) -> list[dict[str, Any]]:
    return [] if table is None else [dict(zip(table.dtype.names, row.tolist(), strict=True)) for row in table]


def error_json(error: Assessment | None, classes: bool) -> dict[str, Any]:
    unknown = {"metric": "error_rate" if classes else "rmse", "estimate": None, "low": None, "high": None}
    return unknown if error is None else asdict(error)


def _coefficients(model: Any) -> dict[str, Any]:
    """With more than two classes, each of these holds one entry for each class."""
    record = model._fitted
    basis = record.fit.basis if record.classes is None else record.fit.separator.basis
    names = term_names(basis, record.schema.names)[int(basis.intercept) :]

    def by_class(values: list[Any]) -> Any:
        return values[0] if len(values) == 1 else dict(zip(map(str, record.classes), values, strict=True))

    def by_term(values: Any) -> Any:
        return by_class([dict(zip(names, row, strict=True)) for row in np.atleast_2d(values).tolist()])

    with collect_warnings():
        equation = model.equation() if len(names) <= 500 and np.isfinite(model.coef_).all() else None
    return {
        "degree": basis.degree,
        "intercept": by_class(np.ravel(model.intercept_).tolist()),
        "coefficients": by_term(model.coef_),
        "intercept_standard_error": by_class(np.ravel(model.intercept_se_).tolist()),
        "standard_errors": by_term(model.coef_se_),
        "alpha": model.alpha_,
        "equation": equation,
    }


def _model_json(model: Any) -> dict[str, Any]:
    record, kind = model._fitted, kind_of(model)
    found = {
        "model": kind,
        "target": record.targets[0],
        "features": [column.name for column in record.schema.all_columns],
        "rows_used": record.fit.survey.n,
        "error": error_json(record.assessment, kind == "classifier"),
    }
    if kind == "local":
        found |= {
            "span": model.span_,
            "bandwidth": np.asarray(model.bandwidth_).tolist(),
            "local_degree": model.degree_,
        }
    else:
        found |= _coefficients(model)
    if kind in ("linear", "polynomial") and record.fit.covariance is not None:
        found["covariance"] = record.fit.covariance.kind
    if kind == "classifier":
        found |= {"classes": model.classes_.tolist(), "boundary": model.boundary_ and asdict(model.boundary_)}
    return found | {
        "units": record.schema.units(),
        "ladder": _rows(record.ladder),
        "warnings": list(map(with_flags, record.notes)),
    }


def _pooled(models: list[Model]) -> dict[str, Any]:
    """The groups' errors and limits, averaged over their rows. The interval is wider than it need be."""
    known = [(m._fitted.assessment, m._fitted.fit.survey.weight) for m in models if m._fitted.assessment]
    pooled = error_json(None, models[0]._fitted.classes is not None)
    power = 1 if pooled["metric"] == "error_rate" else 2
    for name in ("estimate", "low", "high") if known else ():
        values = np.array([getattr(error, name) for error, _ in known])
        pooled[name] = float(
            np.average(values**power, weights=[weight for _, weight in known]) ** (1 / power)
        )
    return pooled


def as_json(outcome: Outcome) -> dict[str, Any]:
    saved = outcome.saved
    if isinstance(saved, Grouped):
        groups = {level: _model_json(model) for level, model in saved.models.items()}
        found = {
            "model": "grouped",
            "by": saved.by,
            "error": _pooled(outcome.models),
            "groups": groups,
            "skipped": outcome.skipped,
        }
    else:
        found = _model_json(saved)
    return found | {
        "rows_used": outcome.rows_used,
        "rows_dropped": outcome.dropped.rows,
        "notes": outcome.notices,
    }


def write_report(outcome: Outcome, path: Path) -> None:
    from batten.estimators.reporting import chapter
    from batten.present.report import page

    name = Path(outcome.source.name).name
    chapters = [
        chapter(model, heading and f"{heading}: ") for heading, model in members(outcome.saved).items()
    ]
    chapters = [replace(item, warnings=list(map(with_flags, item.warnings))) for item in chapters]
    used = f"{outcome.rows_used:,} rows of {name} were used{', and none was dropped' * (not outcome.dropped.rows)}."
    with collect_warnings():
        html = page(f"{outcome.models[0]._fitted.targets[0]} in {name}", chapters, [used, *outcome.notices])
    with replacing(path) as stream:
        stream.write(html.encode(errors="replace"))
