"""batten predict"""

import sys
from collections.abc import Iterator
from typing import Annotated, Any

from typer import Option

from batten.cli import options
from batten.cli.console import progress_bar, say
from batten.errors import BattenWarning, InputError, collect_warnings, require_choice, require_fraction, warn


def _results(model: Any, X: Any, interval: float | None, kind: str, weights: Any = None) -> dict[str, Any]:
    from batten.selection.new_weights import complete_weights

    record = model._fitted
    if weights is not None:
        weights = complete_weights(record.fit.survey, record.fit.predict, model._inputs(X), weights)
    predicted, columns = model.predict(X), {}
    if record.classes is not None:
        columns["prediction"] = predicted.tolist()
        if hasattr(model, "predict_proba"):
            columns |= {
                f"probability_{label}": p
                for label, p in zip(record.classes, model.predict_proba(X).T, strict=True)
            }
    else:
        limits = (
            None
            if interval is None
            else model.predict_interval(X, interval, kind, sample_weight=weights).reshape(
                len(predicted), 2, -1
            )
        )
        for j, values in enumerate(predicted.reshape(len(predicted), -1).T):
            suffix = f"_{record.targets[j]}" * (len(record.targets) > 1)
            columns[f"prediction{suffix}"] = values
            if limits is not None:
                columns |= {f"lower{suffix}": limits[:, 0, j], f"upper{suffix}": limits[:, 1, j]}
    return columns | {"extrapolating": model.extrapolating(X)}


def predict(
    model: options.ModelPath,
    file: options.File,
    interval: Annotated[
        float | None, Option(metavar="LEVEL", help="Add lower and upper limits at this level, such as 0.95.")
    ] = None,
    kind: Annotated[
        str,
        Option(
            "--kind",
            metavar="KIND",
            help="What the limits cover: prediction (a new observation), confidence (the mean) or simultaneous.",
        ),
    ] = "prediction",
    weight: Annotated[
        str | None,
        Option(
            metavar="COL",
            help="The new rows' weights, for a prediction interval. By default the fit's own column, or inferred.",
        ),
    ] = None,
    out: options.Out = None,
    sheet: options.Sheet = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    dates: options.Dates = None,
    header: options.Header = None,
    missing: options.Missing = None,
    encoding: options.Encoding = None,
) -> None:
    """Write a file's rows with a saved model's predictions beside them."""
    import polars as pl

    from batten import load, threads
    from batten.cli.applying import first_record, inputs_of, needed, spread, usable_parts, weights_in
    from batten.data.files.output import beside, require_not_input, write_rows
    from batten.data.files.selection import Dropped
    from batten.estimators.grouped import members
    from batten.estimators.validation import Encoded

    saved, dropped, outside = load(model), Dropped(), 0
    require_choice("--kind", kind, ("prediction", "confidence", "simultaneous"))
    if (
        interval is not None
        and require_fraction("--interval", interval)
        and first_record(saved).classes is not None
    ):
        raise InputError(
            "A classifier has no interval. Leave --interval out; the probabilities say how sure it is."
        )
    weighs = interval is not None and kind == "prediction"
    if weight is not None and not weighs:
        raise InputError(
            "--weight sets the width of a prediction interval. Add --interval, with no other --kind."
        )
    reading = sheet, separator, decimal, dates, header, missing, encoding
    source = options.open_source(file, needed(saved), *reading).as_read_for(first_record(saved).schema)
    require_not_input(out, [model, *source.paths])
    with collect_warnings():  # every batch gets the same columns, whichever rows it holds
        samples = (
            _results(m, Encoded(m._fitted.fit.survey.any_row), interval, kind)
            for m in members(saved).values()
        )
        empty = pl.concat([pl.DataFrame(sample).clear() for sample in samples], how="diagonal_relaxed")

    def frames() -> Iterator[tuple[pl.DataFrame, str]]:
        nonlocal outside
        seen = 0
        with threads.progress() as report:
            for batch, typer in source.batches():
                weights, parts = weights_in(saved, batch, typer, weight) if weighs else None, []
                for own, rows, part in usable_parts(saved, batch, typer, dropped, {}):
                    given = None if weights is None else weights[rows]
                    parts.append(
                        (rows, pl.DataFrame(_results(own, inputs_of(own, part), interval, kind, given)))
                    )
                added, seen = spread(parts, batch.frame.height, empty), seen + batch.frame.height
                outside += int(added["extrapolating"].sum())
                yield beside(batch.frame, added), typer.decimal
                report(min(seen / source.rows_estimate, 1.0))

    with progress_bar("Predicting", shown=out is not None or not sys.stdout.isatty()):
        write_rows(frames(), out, source.first.first.separator)
    for notice in [*source.options.notices, *dropped.sentence("left without a prediction")]:
        say("Note", notice)
    if outside:
        warn(
            BattenWarning(
                f"{outside:,} row{' lies' if outside == 1 else 's lie'} outside the data that the model was fitted on. "
                "The column `extrapolating` flags where the prediction is an extrapolation."
            )
        )
