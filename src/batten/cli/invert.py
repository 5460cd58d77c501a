"""batten invert"""

from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Any

from typer import Option

from batten.cli import options
from batten.cli.console import say
from batten.errors import BattenWarning, InputError, require_choice, require_fraction, warn


def _ends(between: str | None) -> list[float] | None:
    try:
        low, high = (None, None) if between is None else map(float, between.split(","))
    except ValueError:
        raise InputError(f"--between must be two numbers, such as 0,10, not {between!r}.") from None
    return None if low is None or high is None else [low, high]


def _warn_of(flags: Counter[str]) -> None:
    if total := flags.total():
        causes = ", ".join(
            f"{count:,} {cause.replace('; ', ' and ')}" for cause, count in flags.most_common()
        )
        hint = (
            " Choose a stretch of the curve with --between LOW,HIGH."
            if any("solutions" in f for f in flags)
            else ""
        )
        warn(BattenWarning(f"{total:,} row{' is' if total == 1 else 's are'} flagged: {causes}.{hint}"))


def invert(
    model: options.ModelPath,
    file: options.File,
    reading: Annotated[
        str | None,
        Option(
            metavar="COL", help="The column of readings. By default the model's target, or the only column."
        ),
    ] = None,
    sample: Annotated[
        str | None,
        Option(metavar="COL", help="Rows with the same value here are replicates: their mean is read back."),
    ] = None,
    interval: Annotated[float, Option(metavar="LEVEL", help="The level of the limits.")] = 0.95,
    method: Annotated[
        str,
        Option(metavar="NAME", help="inversion of the prediction band, or wald for symmetric limits."),
    ] = "inversion",
    between: Annotated[
        str | None,
        Option(metavar="LOW,HIGH", help="Use only this stretch of the input, where the curve turns."),
    ] = None,
    weight: Annotated[
        str | None,
        Option(metavar="COL", help="The readings' weights. By default the fit's own column, or inferred."),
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
    """Turn readings into inputs through a saved calibration, with limits and flags."""
    from batten.answers.readings import METHODS
    from batten.cli.applying import first_result
    from batten.cli.files import open_model
    from batten.cli.inverting import Inverter
    from batten.data.files.output import beside, write_rows
    from batten.data.overwriting import require_replaceable

    saved, flags = open_model(model), Counter[str]()
    settings = (
        require_fraction("--interval", interval),
        require_choice("--method", method, METHODS),
        _ends(between),
    )
    inverter, result = Inverter(saved, reading, sample, weight, *settings), first_result(saved)
    expected = [reading or result.targets[0], sample, *inverter.labels]
    # An odd reading such as 99 is flagged. It is a gap only if the model learnt that code.
    codes = missing or (None if result.schema.spellings else "none")
    source = options.open_source(file, expected, sheet, separator, decimal, dates, header, codes, encoding)
    source = source.as_read_for(result.schema, {inverter.readings_in(source.first.first): result.targets[0]})
    require_replaceable(out, "table", [model, *source.paths])

    def frames() -> Iterator[tuple[Any, str]]:
        for batch, typer, added in inverter.results(source):
            for flag, count in added["flag"].drop_nulls().str.replace(":.*", "").value_counts().iter_rows():
                flags[flag] += count
            yield beside(batch.frame, added.to_dict()), typer.decimal

    write_rows(frames(), out, source.first.first.separator)
    for notice in source.options.notices:
        say("Note", notice)
    _warn_of(flags)
