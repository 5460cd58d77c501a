"""Which column plays which part, and whether the target holds classes."""

import csv
from itertools import accumulate

from batten.api.options import Names
from batten.api.recipe import Recipe
from batten.data.files.batch import Batch, find_column
from batten.data.files.labels import default_features, labels_among, tally_of
from batten.data.files.selection import (
    Dropped,
    complete_rows,
    first_values,
    note_lookalikes,
    note_serial_dates,
)
from batten.data.files.source import Source
from batten.data.files.stream import Roles
from batten.errors import InputError, listing
from batten.wording import option

_MOST_CODES = 10


def names_in(names: Names) -> list[str]:
    """Text is split at commas. A name that holds one is quoted, as in a CSV file."""
    if not isinstance(names, str):
        return [] if names is None else list(map(str, names))
    cells = next(csv.reader([" ".join(names.splitlines())], skipinitialspace=True), [])
    return [cell.strip() for cell in cells if cell.strip()]


def listed(names: Names, batch: Batch) -> list[str]:
    """The columns that some typed names stand for."""
    if isinstance(names, str) and names in batch.frame.columns:
        return [names]
    return list(dict.fromkeys(find_column(name, batch) for name in names_in(names)))


def find_roles(
    source: Source,
    target: str,
    features: Names,
    categories: Names,
    weight: str | None,
    group: str | None,
    by: str | None,
    searched: bool = False,
    exclude: Names = None,
) -> tuple[Roles, str | None]:
    """Match the names that the user typed to the file's, and settle each column's kind.

    Where the model is `searched` for and no features are named, numbered labels count as text would.
    """
    typer, batch = source.first, source.first.first

    target, levelled = find_column(target, batch), listed(categories, batch)
    weight, group, by = (name and find_column(name, batch) for name in (weight, group, by))
    excluded = listed(exclude, batch)
    if inputs := listed(features, batch):
        if both := [name for name in inputs if name in excluded]:
            raise InputError(
                f"{listing(both)} is named as an input, and in {option('exclude')} too. Drop one."
            )
    else:
        taken = list(filter(None, (target, weight, group, by, *excluded)))
        inputs = default_features(source, taken, levelled, searched)
        if searched and not weight and (weight := tally_of(source, target, inputs)):
            inputs.remove(weight)
        levelled += labels_among(source, target, inputs, levelled, searched)
    if target in (*inputs, weight, by) or by in (*inputs, weight or ""):
        raise InputError(
            f"{target if target in (*inputs, weight, by) else by!r} is given two parts in the fit. "
            "Give each column one."
        )
    kinds = {name: "category" if name in levelled else typer.kind(name) for name in (*inputs, target)}
    kinds = (
        {name: "category" for name in (group, by) if name} | kinds | ({weight: "number"} if weight else {})
    )
    if kinds[target] in ("time", "duration"):
        raise InputError(
            f"The target {target!r} holds times. Convert it to a number, such as days or seconds."
        )
    for name in kinds:
        if kinds[name] == "category" and name != group:
            note_lookalikes(source, typer.read(batch, name, "category").drop_nulls().alias(name))
        elif kinds[name] == "number" and name in inputs:
            note_serial_dates(source, typer.read(batch, name, "number").head(1000).drop_nulls().alias(name))
    return Roles(tuple(inputs), target, kinds, weight, group, coded=searched), by


def _could_be_codes(values: list[float], rows: int) -> bool:
    """Whether a few recurring values count up from 0 or 1."""
    few = 2 < len(values) <= _MOST_CODES < rows / 3
    return few and values[0] in (0, 1) and values == [values[0] + step for step in range(len(values))]


def _has_three_rows(source: Source, roles: Roles) -> bool:
    """Any two rows have two values at most, which says nothing of classes."""
    counts = accumulate(frame.height for frame in complete_rows(source, roles.kinds, Dropped()))
    return any(count > 2 for count in counts)


def settle(source: Source, roles: Roles, recipe: Recipe) -> Recipe:
    """A text, boolean or two-valued target makes a classifier."""
    target, worded = roles.target, roles.kinds[roles.target] == "category"
    if recipe.classify or (worded and recipe.settings.get("loss") == "binomial"):
        return recipe.settled(True)
    if worded and not recipe.takes_classes:
        values = listing(first_values(source, target, "category", 4).sort().head(4))
        raise InputError(
            f"The target {target!r} holds text ({values}), which a regression cannot fit. Use "
            f"{option('model', 'classifier')}."
        )
    undecided, most = recipe.may_classify and not worded, _MOST_CODES + 1 if recipe.kind == "auto" else 3
    numbers = first_values(source, target, "number", most).sort().to_list() if undecided else []
    classify = worded or (len(numbers) == 2 and _has_three_rows(source, roles))
    if recipe.kind == "auto" and _could_be_codes(numbers, source.rows_estimate):
        source.options.notice(
            f"{target} holds only the whole numbers {numbers[0]:g} to {numbers[-1]:g}, and is fitted as a number. "
            f"If they stand for classes, add {option('model', 'classifier')}."
        )
    if classify:
        instead = "linear" if recipe.kind == "formula" else "polynomial"
        reason = (
            "holds classes"
            if worded
            else f"has two values ({option('model', instead)} would fit it as a number)"
        )
        source.options.notice(f"{target} {reason}, so the model is a classifier.")
    return recipe.settled(classify)
