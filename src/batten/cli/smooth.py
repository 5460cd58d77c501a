"""batten smooth"""

from typing import Annotated

from typer import Option

from batten.cli import options
from batten.cli.console import progress_bar, say
from batten.errors import InputError, require_choice, require_fraction


def smooth(
    file: options.File,
    x: Annotated[str, Option("--x", metavar="COL", help="The predictor: numbers or dates.")],
    y: Annotated[str, Option("--y", metavar="COL", help="The column to smooth.")],
    by: options.By = None,
    span: options.Span = None,
    bandwidth: options.Bandwidth = None,
    degree: Annotated[int, Option(metavar="Q", help="The local degree, 0 to 3.")] = 1,
    robust: options.Robust = 0,
    weight: options.Weight = None,
    weight_kind: options.WeightKind = None,
    cv: options.Cv = None,
    interval: Annotated[float, Option(metavar="LEVEL", help="The level of the confidence band.")] = 0.95,
    out: options.Out = None,
    sheet: options.Sheet = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    dates: options.Dates = None,
    header: options.Header = None,
    missing: options.Missing = None,
    encoding: options.Encoding = None,
) -> None:
    """Write a file's rows with a local regression and its band beside them."""
    import polars as pl

    from batten import LocalRegression
    from batten.cli.applying import inputs_of, spread, usable_parts
    from batten.cli.training import each_group, find_roles, require_enough, require_rows_fit
    from batten.data.files.output import beside, require_not_input, write_rows
    from batten.data.files.selection import Dropped
    from batten.data.files.stream import gathered
    from batten.estimators.grouped import Grouped, members
    from batten.local.window import WEIGHT_KINDS

    require_fraction("--interval", interval)
    settings = options.window_settings(span, bandwidth) | {"cv": options.value_of("--cv", cv, int, "blocked")}
    settings["weight_kind"] = require_choice("--weight-kind", weight_kind or "auto", WEIGHT_KINDS)
    source = options.open_source(
        file, [x, y, by, weight], sheet, separator, decimal, dates, header, missing, encoding
    )
    require_not_input(out, source.paths)
    roles, by = find_roles(source, y, x, None, weight, None, by)
    for name in (*roles.features, roles.target):
        if roles.kinds[name] == "category":
            raise InputError(f"Column {name!r} holds text, which cannot be smoothed. Use --by for groups.")
    require_rows_fit(source, roles, True)
    dropped, skipped, columns = Dropped(), dict[str, str](), ("smooth", "lower", "upper")

    def fit(frame: pl.DataFrame) -> LocalRegression:
        require_enough(frame.height, 3)
        model = LocalRegression(degree=degree, robust=robust, **settings)
        return model.fit(frame[list(roles.features)], frame[roles.target], roles.weights(frame))

    def results(model: LocalRegression, part: pl.DataFrame) -> pl.DataFrame:
        X = inputs_of(model, part)
        return pl.DataFrame(
            dict(zip(columns, [model.predict(X), *model.predict_interval(X, interval).T], strict=True))
        )

    with progress_bar("Smoothing"):
        frame = gathered(source, roles, dropped)
        saved = fit(frame) if by is None else Grouped(by, dict(each_group(frame, by, fit, skipped)))
        empty, frames = pl.DataFrame(schema=dict.fromkeys(columns, pl.Float64)), []
        for batch, typer in source.batches():
            parts = [
                (rows, results(own, part))
                for own, rows, part in usable_parts(saved, batch, typer, Dropped(), {})
            ]
            frames.append((beside(batch.frame, spread(parts, batch.frame.height, empty)), typer.decimal))
    write_rows(iter(frames), out, source.first.first.separator)
    windows = [
        (f"The span is {m.span_:.3g}" if m.span_ else f"The bandwidth is {m.bandwidth_}")
        + (heading and f" for {heading}")
        + "."
        for heading, m in members(saved).items()
    ]
    groups = [f"{by} = {level} was not smoothed. {reason}" for level, reason in skipped.items()]
    for notice in [*source.options.notices, *dropped.sentence("left out of the fit"), *windows, *groups]:
        say("Note", notice)
