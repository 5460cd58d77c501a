"""Columns that name subjects, blocks or batches, whether in words or by number."""

import re
from collections.abc import Sequence

import polars as pl

from batten.data.column_sample import MAX_LEVELS
from batten.data.files.selection import name_in_words
from batten.data.files.source import Source
from batten.wording import option

_PEOPLE = "subject|subj|patient|participant"
_THINGS = (
    "individual|animal|rat|mouse|chick|pig|cow|dog|tree|plant|seed|litter|plot|block|batch|plate|run|site|lab|"
    "operator|machine|specimen"
)
_SURE = re.compile(
    rf"{_PEOPLE}|(.*[ .])?id|({_PEOPLE}|{_THINGS}|lot|school|person)[ .]?(no\.?|nr\.?|number|#|code)"
)
_LIKELY = re.compile(_THINGS)
"""These may be measurements, so they count only where each value recurs."""


def _is_coded(column: pl.Series) -> bool:
    """With two values, a number and a category give the same fit."""
    return column.dtype == pl.Float64 and (column == column.round()).all() and column.n_unique() > 2


def settle_labels(
    source: Source, features: Sequence[str], categories: Sequence[str], change: bool
) -> tuple[list[str], list[str]]:
    """The features, and those among them whose whole numbers are labels.

    With `change`, such a column is treated as it would be if it held text. Without, it only gets a notice.
    """
    typer, kept, coded = source.first, list(features), []
    for name in features:
        plain = name_in_words(name)
        if name in categories or not (_SURE.fullmatch(plain) or _LIKELY.fullmatch(plain)):
            continue
        column = typer.read(typer.first, name, typer.kind(name)).drop_nulls()
        levels = column.n_unique()
        many = levels > MAX_LEVELS or levels > len(column) / 2
        if not _is_coded(column) or (many and not _SURE.fullmatch(plain)):
            continue
        if not change or (many and len(kept) == 1):
            notice = (
                f"looks like a label, but is used as a number. If it is one, name it in {option('categories')} "
                f"or {option('group')}."
            )
        elif many:
            kept.remove(name)
            notice = f"was left out: it looks like an identifier. Name it in {option('features')} to use it."
        else:
            coded.append(name)
            notice = (
                f"looks like a label, so it is used as a category, and the model is for these {levels:,} only. To "
                f"predict for new ones, name it in {option('group')}. To use it as a number, name it in "
                f"{option('features')}."
            )
        source.options.notice(f"{name} {notice}")
    return kept, coded
