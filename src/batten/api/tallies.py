"""Tables of counts: by class, where a row stands for that many cases, or of successes beside failures."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from batten.data.files.source import Source
from batten.data.files.stream import Roles
from batten.errors import BattenWarning, InputError, warn
from batten.models.result import Result

if TYPE_CHECKING:
    from batten.terms.counts import Counts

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
    if not str(text := result.provenance.get("settings", {}).get("formula")).lstrip().startswith("cbind"):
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
        derive=partial(as_shares, counts, roles.target, weight, roles.weight),
    )
