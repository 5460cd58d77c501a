"""batten predict"""

import sys
from collections.abc import Iterator
from typing import Annotated, Any

from typer import Option

from batten.cli import options
from batten.cli.console import progress_bar, say
from batten.errors import BattenWarning, InputError, collect_warnings, require_choice, require_fraction, warn


def _results(model: Any, X: Any, interval: float | None, kind: str, weights: Any = None) -> dict[str, Any]:
    from batten.answers.new_weights import complete_weights
    from batten.api.filled import warn_of_novelty
    from batten.api.using import result_of
    from batten.data.checks import encoded

    result = result_of(model)
    X = encoded(X, result.schema, "the model")
    warn_of_novelty(result, X)
    predicted, columns = model.predict(X), {}
    if result.classes is not None:
        columns["prediction"] = predicted.tolist()
        if result.model.has_probabilities:
            names = (f"probability_{label}" for label in result.classes)
            columns |= dict(zip(names, model.predict_proba(X).T, strict=True))
        return columns | {"extrapolating": model.extrapolating(X)}
    if weights is not None:
        weights = complete_weights(result.model.survey, result.model.predict, X.X, weights)
    limits = None if interval is None else model.predict_interval(X, interval, kind, sample_weight=weights)
    for j, values in enumerate(predicted.reshape(len(predicted), -1).T):
        suffix = f"_{result.targets[j]}" if len(result.targets) > 1 else ""
        columns[f"prediction{suffix}"] = values
        if limits is not None:
            columns[f"lower{suffix}"], columns[f"upper{suffix}"] = limits.reshape(len(values), 2, -1)[
                :, :, j
            ].T
    return columns | {"extrapolating": model.extrapolating(X)}


def _explained(model: Any, X: Any) -> dict[str, Any]:
    from batten.api.using import result_of
    from batten.data.checks import encoded

    columns = model.explain(encoded(X, result_of(model).schema, "the model")).columns
    classes = result_of(model).classes
    names = list(columns)[classes is not None and len(classes) > 2 :]
    return {name if name == "baseline" else f"from_{name}": columns[name] for name in names}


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
    explain: Annotated[
        bool, Option("--explain", help="Add a baseline, and what each input adds to it in the prediction.")
    ] = False,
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

    from batten import threads
    from batten.api.grouped import members
    from batten.api.using import result_of
    from batten.cli.applying import first_result, inputs_of, needed, spread, usable_parts, weights_in
    from batten.cli.files import open_model
    from batten.data.checks import Encoded
    from batten.data.files.output import beside, write_rows
    from batten.data.files.selection import Dropped
    from batten.data.overwriting import require_replaceable

    saved, dropped, outside = open_model(model), Dropped(), 0
    require_choice("--kind", kind, ("prediction", "confidence", "simultaneous"))
    if (
        interval is not None
        and require_fraction("--interval", interval)
        and first_result(saved).classes is not None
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
    source = options.open_source(file, needed(saved), *reading).as_read_for(first_result(saved).schema)
    require_replaceable(out, "table", [model, *source.paths])

    def results(own: Any, X: Any, weights: Any = None) -> dict[str, Any]:
        return _results(own, X, interval, kind, weights) | (_explained(own, X) if explain else {})

    with collect_warnings():  # every batch gets the same columns, whichever rows it holds
        samples = (results(m, Encoded(result_of(m).model.survey.any_row)) for m in members(saved).values())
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
                        (
                            rows,
                            pl.DataFrame(results(own, inputs_of(own, part), given), nan_to_null=True),
                        )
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
