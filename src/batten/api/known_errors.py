"""Which columns hold known standard deviations, and the weights that follow from them."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import polars as pl

from batten.api.recipe import Recipe
from batten.api.roles import listed
from batten.curves.catalogue import find_entry
from batten.curves.reading import TypedCurve
from batten.data.files.batch import Batch, find_column
from batten.data.files.labels import DEVIATION, words_of
from batten.data.files.source import Source
from batten.data.files.stream import Roles
from batten.errors import InputError, listing
from batten.terms.calculus import derivative, evaluate
from batten.terms.expression import Expression, Number, Variable, inputs_of, substitute
from batten.terms.scale import IDENTITY, VALUE, Scale
from batten.wording import option

_INVERTED = re.compile(r"\b(inv\w*|recip\w*|over|w|wt|weights?|precision)\b|1 */|\^ *\(?-")


def refuse_deviations_as_weights(weight: str | None) -> None:
    if DEVIATION.search(words := words_of(weight or "")) and not _INVERTED.search(words):
        raise InputError(
            f"{weight!r} is named like a standard deviation, and as a weight it would make the least certain rows "
            f"count the most. Use {option('sigma', weight)}. If it does hold weights, rename it."
        )


def _column_or_number(keyword: str, given: Any, batch: Batch) -> str | float:
    if isinstance(given, str):
        if given in batch.frame.columns or not re.fullmatch(r"[-+]?[\d.]+([eE][-+]?\d+)?", given.strip()):
            return find_column(given, batch)
        given = float(given) if given.count(".") < 2 and given.strip("+-. ") else math.nan
    if isinstance(given, bool) or not isinstance(given, Real) or not 0 < float(given) < math.inf:
        raise InputError(
            f"{option(keyword)} takes a column's name or one number above 0. Add several values to the data as a "
            "column, and name it."
        )
    return float(given)


def sigma_columns(
    source: Source, options: Mapping[str, Any]
) -> tuple[dict[str, str | float], Mapping[str, Any]]:
    """The standard deviations by input, with the target's under "", and options that keep them out of the inputs."""
    batch, x_sigma = source.first.first, options.get("x_sigma") or {}
    if not isinstance(x_sigma, Mapping):
        raise InputError(
            'x_sigma must be a dict from inputs to their standard deviations, as in {"x": "x_sd"}.'
        )
    if options.get("sigma") is None:
        raise InputError(
            f"{option('x_sigma')} is weighed against the target's own errors. Give those with {option('sigma')}."
        )
    if options.get("weight") is not None:
        raise InputError(f"{option('sigma')} sets the weights, as 1/sigma². Leave out {option('weight')}.")
    sigmas = {
        find_column(name, batch): _column_or_number("x_sigma", own, batch) for name, own in x_sigma.items()
    }
    sigmas[""] = _column_or_number("sigma", options["sigma"], batch)
    features = listed(options.get("features"), batch)
    held = [own for own in sigmas.values() if isinstance(own, str) and own not in (*features, *sigmas)]
    return sigmas, {**options, "exclude": [*listed(options.get("exclude"), batch), *held]}


def _scale(recipe: Recipe) -> Scale:
    formula, curve = map(recipe.settings.get, ("formula", "curve"))
    return (
        formula.scale
        if formula
        else TypedCurve.read(curve).scale
        if curve and not find_entry(curve)
        else IDENTITY
    )


def _weighed(rule: Expression, name: str, frame: pl.DataFrame) -> pl.DataFrame:
    columns = {key: frame[key].to_numpy() for key in inputs_of(rule)}
    return frame.with_columns(
        pl.Series(name, evaluate(rule, columns)) if columns else pl.lit(float(evaluate(rule, {}))).alias(name)
    )


def with_sigmas(roles: Roles, sigmas: Mapping[str, str | float], recipe: Recipe) -> Roles:
    """A row weighs 1/σ². Where the target is transformed, its σ is carried over by the transform's slope."""
    for name in sigmas.keys() - {""}:
        if name not in roles.features or roles.kinds[name] != "number":
            numbers = [name for name in roles.features if roles.kinds[name] == "number"]
            raise InputError(
                f"{option('x_sigma')} names {name!r}, which is not among the numeric inputs: {listing(numbers)}."
            )
    columns = [own for own in sigmas.values() if isinstance(own, str)]
    for name in columns:
        if roles.kinds.get(name, "number") != "number":
            raise InputError(f"{name!r} holds standard deviations, so it cannot be a category too. Copy it.")
    own, slope = sigmas[""], derivative(_scale(recipe).forward, VALUE)
    sigma = (Variable(own) if isinstance(own, str) else Number(own)) * substitute(
        slope, {VALUE: Variable(roles.target)}
    )
    rule, weight = 1 / (sigma * sigma), f"1/{own}²"
    return replace(
        roles,
        kinds=roles.kinds | dict.fromkeys(columns, "number"),
        weight=weight,
        derive=partial(_weighed, rule, weight),
        sigmas={name or roles.target: given for name, given in sigmas.items()},
        weight_rule=rule,
        coded=roles.coded and len(sigmas) == 1,
    )
