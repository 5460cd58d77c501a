"""Find the numbers that stand for a gap, such as -99.99: they look like a code, and lie far from their column."""

import re

import numpy as np
import polars as pl

from batten.arrays import Array
from batten.data.files.batch import Options
from batten.wording import option

_CODE = re.compile(
    r"-9(\.9+)?|-?99+(\.9+)?|-?99+\.?9*e\+\d+|-?99+000*|9\.99+"  # nines
    r"|-(?P<a>[1-8])(?P=a){2,}(\.(?P=a)+)?|7{4,}|8{4,}|-999+\.25|-[67]999|-?3276[78]|65535|-?214748364[78]|4294967295"
    r"|-?[\d.]+e\+([2-9]\d|\d{3})"  # the fill values of floats, such as 1e+20 and 9.96921e+36
)
_COMPANION = re.compile(r"-?9+[678]|-?(77|88)")
"""A survey's other reasons for a gap, which count only beside a code."""
_ENDS = 6


def _is(pattern: re.Pattern[str], value: float) -> bool:
    return bool(pattern.fullmatch(f"{value:.7g}") or pattern.fullmatch(f"{value:.12g}"))


def _verdict(code: float, others: Array, copies: int) -> bool | None:
    """Whether a value beyond the sorted, distinct `others` is a code. None means that it may be."""
    if not len(others):
        return code <= -999 or (None if abs(code) < 1e20 else False)
    if code < others[0]:
        code, others, negative = -code, -others[::-1], code < 0
    else:
        negative = False
        if code < 0:
            return False
    gap, spread, steps = code - others[-1], others[-1] - others[0], np.diff(others)
    if gap < 0.25 * abs(code):  # a true reading among similar ones
        return False
    if code >= 1e20:
        return bool(code > 1e8 * np.abs(others).max())
    if negative and code >= 99 and others[-1] <= 0:  # in a column that is otherwise never negative
        return True
    ratios = (
        others[1:] / others[:-1]
        if others[0] > 0
        else others[2:] / others[1:-1]
        if others[0] == 0 and len(others) > 2
        else steps[:0]
    )
    if len(others) > 2 and len(ratios) and 0 < code / others[-1] < 1.2 * np.median(ratios[-3:]):
        return False  # the next step of a series such as 1, 10, 100
    if np.mean([f"{value:.12g}".endswith("9") for value in others[-20:]]) > 0.6:
        return False  # prices
    short = (abs(code) < 100 and code == round(code) and copies == 1) or abs(code) < 10
    apart = gap > 3 * steps.max(initial=0) or len(others) < 4
    if apart and gap > (3 if short else 1 if negative or copies > 1 else 1.5) * spread:
        return True
    return None if apart and gap > 0.3 * spread else False


def _find_codes(numbers: pl.Series, usual: Array) -> tuple[list[float], list[float]]:
    """The codes in a column, and the values that may be. `usual` holds more values of the same column."""
    own = numbers.to_numpy()
    ends = np.fmin.reduce(own, initial=np.nan), np.fmax.reduce(own, initial=np.nan)
    if not any(np.isinf(value) or _is(_CODE, value) for value in ends):
        return [], []
    values = np.unique(np.concatenate([own, usual]))
    values = values[np.isfinite(values)]
    low, high = 0, len(values)
    while (
        low < min(high, _ENDS)
        and values[low] < 0
        and (_is(_CODE, values[low]) or _is(_COMPANION, values[low]))
    ):
        low += 1
    while high > max(low, len(values) - _ENDS) and (
        _is(_CODE, values[high - 1]) or _is(_COMPANION, values[high - 1])
    ):
        high -= 1
    found, doubtful = list[float](), list[float]()
    for side in (values[:low][::-1], values[high:]):
        others, verdicts = values[low:high], {}
        for value in side.tolist():  # outwards, so that a true reading joins the others
            verdicts[value] = _verdict(value, others, int(np.count_nonzero(own == value)))
            if verdicts[value] is False:
                others = np.sort(np.append(others, value))
        if any(verdict is not False and _is(_CODE, value) for value, verdict in verdicts.items()):
            sure = any(verdict and _is(_CODE, value) for value, verdict in verdicts.items())
            found += [value for value, verdict in verdicts.items() if verdict and sure]
            doubtful += [
                value for value, verdict in verdicts.items() if verdict is not False and value not in found
            ]
    return [value for value in found if value in own], [value for value in doubtful if value in own]


def without_named(column: pl.Series, options: Options) -> pl.Series:
    """Turn the cells that the options name as codes into gaps."""
    if not options.missing or not (column.dtype.is_numeric() or column.dtype in (pl.String, pl.Categorical)):
        return column
    named = pl.Series(options.missing)
    if column.dtype.is_numeric():
        codes = named.cast(pl.Float64, strict=False).cast(
            column.dtype if column.dtype.is_float() else pl.Float64
        )
        coded = column.cast(codes.dtype).is_in(codes.drop_nulls().implode())
    else:
        column = column.cast(pl.String)
        coded = column.str.strip_chars().is_in(named.implode())
    return column.set(coded.fill_null(False), None)


def without_codes(numbers: pl.Series, name: str, usual: Array, options: Options) -> pl.Series:
    """Turn missing-value codes into gaps, however they are spelt."""
    if options.missing == ():
        return numbers
    if options.missing is not None:
        named = pl.Series(options.missing, dtype=pl.String).str.replace(",", ".", literal=True)
        found = named.cast(pl.Float64, strict=False).drop_nulls().to_list()
    else:
        found, doubtful = _find_codes(numbers, usual)
        if not options.as_shown:
            found, doubtful = [], found + doubtful
        for code in found:
            options.notice(
                f"{name} holds {code:g}, far from its other values, which was taken for a missing-value code. "
                f"Name the codes with {option('missing')}, or keep it with {option('missing', 'none')}."
            )
        for code in doubtful:
            options.notice(
                f"{name} holds {code:g}, which was used as a number but may be a missing-value code. "
                f"If it is one, add {option('missing', format(code, 'g'))}."
            )
    return numbers.set(numbers.is_in(found).fill_null(False), None) if found else numbers
