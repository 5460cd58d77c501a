"""Which of a table's columns a curve reads."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from batten.api.recipe import Recipe
from batten.api.roles import listed
from batten.curves.catalogue import find_entry
from batten.curves.limits import Limits
from batten.curves.reading import TypedCurve
from batten.data.files.batch import find_column
from batten.data.files.source import Source
from batten.errors import InputError


def curve_columns(
    source: Source, recipe: Recipe, target: str, options: Mapping[str, Any]
) -> tuple[Recipe, Mapping[str, Any]]:
    """An expression's inputs are the columns that it names, among the features if there are any.

    A category that was asked for stays, so that its levels get parameters of their own.
    """
    if find_entry(recipe.settings["curve"]):
        return recipe, options
    batch, limits = (
        source.first.first,
        Limits.of(*map(recipe.settings.get, ("start", "bounds", "fixed", "shared"))),
    )
    curve = replace(TypedCurve.read(recipe.settings["curve"]), columns=tuple(batch.frame.columns))
    target = find_column(target, batch)
    if curve.target not in ("", target) and (curve.target != "y" or "y" in curve.columns):
        raise InputError(f"The curve's left side holds {curve.target!r}, but the target is {target!r}.")
    offered = listed(options.get("features"), batch) or curve.columns
    used = curve.uses([name for name in offered if name != target and name not in limits.names])
    declared, features = listed(options.get("categories"), batch), listed(options.get("features"), batch)
    taken = {
        target,
        *(find_column(options[part], batch) for part in ("weight", "group", "by") if options.get(part)),
    }
    asked = features or declared or (curve.columns if limits.needs_levels else [])
    levelled = [
        name
        for name in asked
        if name not in taken and (name in declared or source.first.kind(name) == "category")
    ]
    inputs = list(dict.fromkeys([*used, *levelled])) if used else options.get("features")
    return replace(recipe, settings=recipe.settings | {"curve": curve}), {**options, "features": inputs}
