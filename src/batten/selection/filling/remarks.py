"""What was filled, pooled and left out, in a few sentences."""

from batten.data.filling import EffectFill, Filling, LeftOut, LevelFill, NumberFill

_MOST_NAMED = 6


def _named(items: list[str]) -> str:
    more = len(items) - _MOST_NAMED
    return ", ".join(items[:_MOST_NAMED]) + f" and {more:,} more" * (more > 0)


def remarks_on(filling: Filling) -> list[str]:
    """Of the columns that the model does not use, only those that it was never offered are named."""
    pairs = [(column.name, fill) for column, fill in zip(filling.columns, filling.fills, strict=True)]
    used = sorted((pair for pair in pairs if pair[0] in filling.needed), key=lambda pair: -pair[1].gaps)
    filled = [f"{name} ({fill.gaps:,})" for name, fill in used if isinstance(fill, NumberFill) and fill.gaps]
    levelled = [
        f"{name} ({fill.gaps:,})" for name, fill in used if not isinstance(fill, NumberFill) and fill.gaps
    ]
    pooled = [
        f"{name} ({fill.pooled:,})" for name, fill in used if isinstance(fill, LevelFill) and fill.pooled
    ]
    shrunk = [f"{name} ({fill.seen.sum():,})" for name, fill in used if isinstance(fill, EffectFill)]
    weighed = " Those rows count for less, since they have more noise." * (filling.ratios is not None)
    gaps = [f"Gaps were filled in from the other inputs in {_named(filled)}.{weighed}"] * bool(filled)
    gaps += [f"A gap counts as a level in {_named(levelled)}."] * bool(levelled)
    levels = [f"Rare levels were pooled in {_named(pooled)}."] * bool(pooled)
    levels += [f"The many levels of {_named(shrunk)} were shrunk towards their mean."] * bool(shrunk)
    levels += [f"{name} was left out: {fill.reason}." for name, fill in pairs if isinstance(fill, LeftOut)]
    return [" ".join(sentences) for sentences in (gaps, levels) if sentences]
