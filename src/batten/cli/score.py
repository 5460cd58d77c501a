"""batten score"""

from glob import glob
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from batten.cli import options
from batten.cli.console import print_json, progress_bar, say
from batten.errors import InputError, SelectionWarning, warn

if TYPE_CHECKING:
    from batten.data.files.source import Source


def _rows(saved: Any, source: "Source", truths: list[str], weight: str | None) -> tuple[Any, Any]:
    """The rows that a model can be scored on, with their places in the file, and those that it cannot.

    `truths` names the target, or the counts that it is made from.
    """
    import polars as pl

    from batten.cli.applying import first_result, usable_parts
    from batten.data.files.selection import Dropped

    classes = first_result(saved).classes
    kinds = dict.fromkeys(truths, "number" if classes is None or classes.dtype.kind in "fiu" else "category")
    dropped, frames, start = Dropped(), [], 0
    for batch, typer in source.batches():
        for _, rows, part in usable_parts(
            saved, batch, typer, dropped, kinds | ({weight: "number"} if weight else {})
        ):
            frames.append(part.with_columns(pl.Series(_PLACE, start + rows)))
        start += batch.frame.height
    dropped.require_others(bool(frames))
    return pl.concat(frames, how="vertical_relaxed").sort(_PLACE), dropped


_PLACE, _TRIALS = "\0place", "\0trials"


def score(
    paths: Annotated[
        list[str],
        Argument(
            metavar="MODEL... FILE", help="Saved models, then a file of rows that none of them was fitted on."
        ),
    ],
    target: Annotated[
        str | None,
        Option(metavar="COL", help="The column of true values, if its name differs from the fit's."),
    ] = None,
    weight: options.Weight = None,
    json: options.Json = False,
    sheet: options.Sheet = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    dates: options.Dates = None,
    header: options.Header = None,
    missing: options.Missing = None,
    encoding: options.Encoding = None,
) -> None:
    """Test saved models on fresh rows, with intervals that allow for picking the best."""
    from dataclasses import asdict
    from functools import reduce

    import numpy as np
    import polars as pl

    from batten.api.holdout import Holdout, score_together
    from batten.api.tallies import as_shares, counts_of
    from batten.api.training import as_labels
    from batten.cli.applying import first_result, needed
    from batten.cli.files import open_model
    from batten.data.files.stream import with_categories
    from batten.data.memory import require_memory
    from batten.models.base import METRICS
    from batten.tables import Paragraphs, Table, number

    if len(paths) < 2:
        raise InputError("Give at least one model and then a file: batten score MODEL... FILE")
    matches = ([path] if Path(path).exists() else sorted(glob(path)) or [path] for path in paths[:-1])
    models = {path: open_model(path) for found in matches for path in found}
    records = [first_result(saved) for saved in models.values()]
    if (
        len({(None if target else r.targets, r.classes is None) for r in records}) > 1
        or len(records[0].targets) > 1
    ):
        raise InputError(
            "The models must predict one and the same target, all as numbers or all as classes. Score the others apart."
        )
    counts = None if target else counts_of(records[0])
    target = target or records[0].targets[0]
    truths = counts.columns if counts else [target]
    names = dict.fromkeys([*truths, *(name for saved in models.values() for name in needed(saved))])
    source = options.open_source(
        paths[-1], names, sheet, separator, decimal, dates, header, missing, encoding
    )
    require_memory(32 * source.rows_estimate * len(names) * len(models), "Scoring", source.rows_estimate)
    with progress_bar("Scoring"):
        found = [
            _rows(saved, source.as_read_for(own.schema, {target: own.targets[0]}), truths, weight)
            for saved, own in zip(models.values(), records, strict=True)
        ]
        shared = reduce(np.intersect1d, [frame[_PLACE].to_numpy() for frame, _ in found])
        frames = [frame.filter(pl.Series(np.isin(frame[_PLACE].to_numpy(), shared))) for frame, _ in found]
        table = frames[0]
        if counts:
            table, weight = as_shares(counts, target, _TRIALS, weight, table), _TRIALS
        y = table[target] if records[0].classes is None else as_labels(table[target])
        holdout = Holdout(table, y, table[weight] if weight else None)
        pairs = zip(models.items(), frames, strict=True)
        errors = score_together(holdout, {path: (m, with_categories(frame)) for (path, m), frame in pairs})
    if len({error.metric for error in errors.values()}) > 1:
        raise InputError(
            "These models minimise different losses, so they have no error in common. Score each alone."
        )
    best = min(errors, key=lambda path: errors[path].estimate)
    if errors[best].estimate >= errors[best].baseline > 0:
        warn(SelectionWarning("On these rows no model is better than a constant."))
    for notice in dict.fromkeys(
        [*source.options.notices, *(line for _, dropped in found for line in dropped.sentence("dropped"))]
    ):
        say("Note", notice)
    if json:
        rows_dropped = found[0][0].height + found[0][1].rows - len(shared)
        scores = [{"model": path, "error": asdict(error)} for path, error in errors.items()]
        print_json({"rows_used": len(shared), "rows_dropped": rows_dropped, "best": best, "scores": scores})
        return
    rows = [
        [path, number(e.estimate, 5), f"{number(e.low, 4)} to {number(e.high, 4)}"]
        for path, e in errors.items()
    ]
    print(
        Table(
            f"Errors on {errors[best].method}", ["model", METRICS[errors[best].metric], "95% interval"], rows
        ).text()
    )
    notes = [f"A constant gives {errors[best].baseline:.5g}."]
    notes += (
        [f"{best} has the lowest error. The intervals are widened to hold for all the models at once."]
        if holdout.n_models > 1
        else []
    )
    print("\n" + Paragraphs("Notes", notes).text())
