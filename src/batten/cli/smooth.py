"""batten smooth"""

from typing import Annotated, Any

from typer import Option

from batten.cli import options
from batten.cli.console import progress_bar, say
from batten.errors import InputError, require_fraction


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

    from batten.api.grouped import members, notes_of
    from batten.api.recipe import Recipe
    from batten.api.roles import find_roles
    from batten.api.training import train
    from batten.api.using import result_of
    from batten.cli.applying import inputs_of, spread, usable_parts
    from batten.data.files.output import beside, write_rows
    from batten.data.files.selection import Dropped
    from batten.data.overwriting import require_replaceable

    require_fraction("--interval", interval)
    settings = options.window_settings(span, bandwidth) | {"cv": options.value_of("--cv", cv, int, "blocked")}
    recipe = Recipe.of("local", degree=degree, robust=robust, weight_kind=weight_kind, **settings)
    source = options.open_source(
        file, [x, y, by, weight], sheet, separator, decimal, dates, header, missing, encoding
    )
    require_replaceable(out, "table", source.paths)
    roles, by = find_roles(source, y, x, None, weight, None, by)
    for name in (*roles.features, roles.target):
        if roles.kinds[name] == "category":
            raise InputError(f"Column {name!r} holds text, which cannot be smoothed. Use --by for groups.")
    columns = ("smooth", "lower", "upper")

    def results(model: Any, part: pl.DataFrame) -> pl.DataFrame:
        X = inputs_of(model, part)
        return pl.DataFrame(
            dict(zip(columns, [model.predict(X), *model.predict_interval(X, interval).T], strict=True))
        )

    with progress_bar("Smoothing"):
        saved = train(source, roles, by, recipe, assess=False)
        empty, frames = pl.DataFrame(schema=dict.fromkeys(columns, pl.Float64)), []
        for batch, typer in source.batches():
            parts = [
                (rows, results(own, part))
                for own, rows, part in usable_parts(saved, batch, typer, Dropped(), {})
            ]
            frames.append((beside(batch.frame, spread(parts, batch.frame.height, empty)), typer.decimal))
    write_rows(iter(frames), out, source.first.first.separator)
    for note in notes_of(saved):
        say(
            "Note",
            note.replace("was not fitted", "was not smoothed").replace(
                " dropped: ", " left out of the fit: "
            ),
        )
    for heading, model in members(saved).items():
        window = result_of(model).model.attributes(result_of(model).schema)
        size = f"span is {window['span_']:.3g}" if window["span_"] else f"bandwidth is {window['bandwidth_']}"
        say("Note", f"The {size}{heading and f' for {heading}'}.")
