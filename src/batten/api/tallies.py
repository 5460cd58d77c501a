"""Tables of counts: by class, where a row stands for that many cases, or of successes beside failures."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from batten.api.roles import names_in
from batten.data.files.source import Source
from batten.data.files.stream import Roles
from batten.errors import BattenWarning, InputError, warn
from batten.models.result import Result
from batten.wording import option

if TYPE_CHECKING:
    from batten.terms.counts import Counts
    from batten.terms.formula import Formula

_MOST_CASES = 1_000_000


def _is_tally(frame: pl.DataFrame, roles: Roles, counts: pl.Series, keys: list[str]) -> bool:
    """Whether each cell has one row with a whole count, and most settings of the inputs have several classes."""
    if not ((counts == counts.round()) & (counts >= 0)).all() or (counts <= 1).all():
        return False
    return frame.n_unique([*keys, roles.target]) == frame.height >= 1.5 * frame.n_unique(keys)


def spelt_out(source: Source, frame: pl.DataFrame, roles: Roles, by: str | None) -> pl.DataFrame:
    """A fold that held out a whole cell would learn its setting from the other classes alone, and always be wrong."""
    keys = list(dict.fromkeys(filter(None, (*roles.features, roles.group, by))))
    if roles.weight is None or not _is_tally(frame, roles, counts := frame[roles.weight], keys):
        return frame
    if counts.sum() > _MOST_CASES:
        warn(
            BattenWarning(
                f"{roles.weight} counts over {_MOST_CASES:,} cases, so whole cells are held out, and the held-out "
                "errors are far too high. Name the model in a formula and rely on its coefficients, or divide the "
                "counts by a common factor and round them."
            )
        )
        return frame
    source.options.notice(
        f"{roles.weight} counts cases, so the table was read as {int(counts.sum()):,} single rows."
    )
    cases = frame[np.repeat(np.arange(frame.height), counts.to_numpy().astype(np.intp))]
    return cases.with_columns(pl.lit(1.0).alias(roles.weight))


def as_shares(
    counts: "Counts", target: str, weight: str, times: str | None, frame: pl.DataFrame
) -> pl.DataFrame:
    """With the successes' share as `target`, and the trials as `weight`. `times` names a further weight."""
    share, trials = counts.of({name: frame[name].to_numpy() for name in counts.columns})
    weights = trials * frame[times].to_numpy() if times else trials
    return frame.with_columns(pl.Series(target, share), pl.Series(weight, weights))


def counts_of(result: Result) -> "Counts | None":
    """The `cbind` that a model's target was made from, if it was."""
    settings = result.provenance.get("settings", {})
    if not str(text := settings.get("counts") or settings.get("formula")).lstrip().startswith("cbind"):
        return None
    from batten.terms.formula import Formula

    return Formula.read(text).counts


def with_counts(roles: Roles, counts: "Counts") -> Roles:
    """The roles for `cbind(successes, failures)`, whose first column stands in as the target."""
    for name in counts.columns:
        if name != roles.target and roles.kinds.get(name, "number") != "number":
            raise InputError(
                f"{name!r} is a count in cbind, and a category too. To use it both ways, copy it."
            )
    weight = f"{roles.weight}*{counts.trials}" if roles.weight else counts.trials
    return replace(
        roles,
        kinds=roles.kinds | dict.fromkeys(counts.columns, "number"),
        weight=weight,
        weight_rule=None if roles.weight else counts.successes.value + counts.failures.value,
        derive=partial(as_shares, counts, roles.target, weight, roles.weight),
    )


def counted_target(
    target: str, options: Mapping[str, Any]
) -> tuple[str, Mapping[str, Any], "Formula | None"]:
    """`cbind(dead, alive)` as the target of a search or a curve, and a formula that only names a curve's columns."""
    if "cbind(" not in target and None in (options.get("formula"), options.get("curve")):
        return target, options, None
    from batten.terms.formula import Formula

    if target.lstrip().startswith("cbind(") and options.get("formula") is None:
        formula = Formula.read(f"{target} ~ .")
    elif options.get("formula") is not None and options.get("curve") is not None:
        formula = Formula.read(options["formula"])
        if formula.scale.bends or not re.fullmatch(r"(`[^`]*`|[\w.+\s])*", formula.text.split("~")[-1]):
            raise InputError(
                f"Beside {option('curve')}, a formula can only name the target and the inputs, as in y ~ dose + drug. "
                "Write any transform in the curve's own expression."
            )
        options = {**options, "formula": None} | ({} if formula.has_dot else {"features": formula.columns})
    else:
        return target, options, None
    if formula.counts and options.get("loss") not in (None, "squared", "binomial"):
        raise InputError(
            f"cbind(successes, failures) is a binomial fit. Leave out {option('loss', options['loss'])}."
        )
    if not formula.counts:
        return formula.target, options, None
    others = [name for name in formula.left[1:] if name not in names_in(options.get("features"))]
    return (
        formula.left[0],
        {**options, "loss": "binomial", "exclude": [*names_in(options.get("exclude")), *others]},
        formula,
    )
