"""Find the numbers that stand for a gap, such as -99.99: they look like a code, and lie far from their column."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import polars as pl

from batten.arrays import Array
from batten.data.files.batch import Options
from batten.values import frozen
from batten.wording import option

_CODE = re.compile(
    r"-9(\.9+)?|-?99+(\.9+)?|-?99+\.?9*e\+\d+|-?99+000*|9\.99+"  # nines
    r"|-(?P<a>[1-8])(?P=a){2,}(\.(?P=a)+)?|7{4,}|8{4,}|-999+\.25|-[67]999|-?3276[78]|65535|-?214748364[78]|4294967295"
    r"|-?[\d.]+e\+([2-9]\d|\d{3})"  # the fill values of floats, such as 1e+20 and 9.96921e+36
)
_LIMIT = re.compile(
    r"-[1-9]\d*|-273\.1?[256]|-?(3276\.[78]|327\.6[78])|6553\.[45]|655\.3[45]|255|1023|409[56]|65534"
)
"""What a sensor gives when it has no reading, such as -200, -127 or the most that its bits hold.

These are ordinary numbers too, so they count only where they recur as its readings do not.
"""
_COMPANION = re.compile(r"-?9+[678]|-?(77|88)")
"""A survey's other reasons for a gap, which count only beside a code."""
_ENDS = 6
_ROWS = 1000
_FEW_LEVELS = 8


def _is(pattern: re.Pattern[str], value: float) -> bool:
    return bool(pattern.fullmatch(f"{value:.7g}") or pattern.fullmatch(f"{value:.12g}"))


def _some(flags: Array) -> Array:
    """An even sample of the flagged rows."""
    rows = np.flatnonzero(flags)
    return rows[:: len(rows) // _ROWS + 1]


@frozen
class Evidence:
    """A batch's `own` values of a column, a sample of its `usual` ones, and its other columns by row."""

    own: Array
    usual: Array
    neighbours: Callable[[Array], Array]

    @cached_property
    def _counts(self) -> tuple[Array, Array]:
        return np.unique(self.own[np.isfinite(self.own)], return_counts=True)

    def copies(self, value: float) -> int:
        return int(np.count_nonzero(self.own == value))

    def copies_beside(self, value: float) -> int:
        return int(np.count_nonzero(self.neighbours(_some(np.ones(len(self.own), bool))) == value))

    def replicates(self, others: Array) -> Array:
        """How often each of some values occurs."""
        values, counts = self._counts
        return counts[np.isin(values, others)] if np.isin(values, others).any() else np.ones(1, int)

    def is_followed(self, value: float, others: Array) -> bool:
        """Whether a column that rises or falls with this one goes on doing so in the rows that hold a value."""
        rest = _some((self.own >= others[0]) & (self.own <= others[-1]))
        beside = self.neighbours(np.r_[rest, _some(self.own == value)])
        for near, far in zip(beside[: len(rest)].T, beside[len(rest) :].T, strict=True):
            x, y, far = self.own[rest][np.isfinite(near)], near[np.isfinite(near)], far[np.isfinite(far)]
            if len(x) < 3 or not len(far) or not np.ptp(x) or not np.ptp(y):
                continue
            slope, middle = np.corrcoef(x, y)[0, 1], float(np.median(far))
            way = np.sign(slope) * np.sign(value - others[0])
            beyond = np.min(way * far) - np.max(way * y)
            step = np.median(np.diff(np.unique(y)))
            coded = np.ptp(far) == 0 and (_is(_CODE, middle) or middle in (value, 0))
            if abs(slope) > 0.8 and beyond > max(0.1 * np.ptp(y), 1.5 * step) and not coded:
                return True
        return False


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


def _is_level(value: float, others: Array, evidence: Evidence) -> bool:
    """Whether a value such as 99 is set as often as the few others, like a level of a design."""
    counts, copies = evidence.replicates(others), evidence.copies(value)
    if not 0 < value < 9999 or not len(others) or (len(others) >= _FEW_LEVELS and np.median(counts) < 2):
        return False
    even = counts.min() == counts.max() == copies
    return bool(even or (value < 100 and value < 5 * others[-1] and copies <= 2 * counts.max()))


def _limit_verdict(value: float, others: Array, evidence: Evidence) -> bool | None:
    """The same for a sensor's limit, or for a negative number in a column that has no other."""
    if len(others) < 5 or others[0] <= value <= others[-1] or others[-1] < value < 0:
        return False
    gap, spread = max(others[0] - value, value - others[-1]), others[-1] - others[0]
    impossible, far = value < 0 <= others[0], abs(value) >= 50 and gap > 1.5 * spread
    if not (impossible or far) or gap <= 1.5 * np.median(np.diff(others)):
        return False
    copies = evidence.copies(value)
    usual = np.median(evidence.replicates(others)) if len(others) < 2 * _FEW_LEVELS else 1
    if copies <= 1.5 * usual and not (far and evidence.copies_beside(value) > 1):
        return None if far and impossible else False
    apart = gap > 3 * np.median(np.diff(others))
    return True if far or (apart and copies > 2) else None


def _judge(value: float, others: Array, evidence: Evidence) -> bool | None:
    if _is(_CODE, value) or _is(_COMPANION, value):
        verdict = _verdict(value, others, evidence.copies(value))
        verdict = None if verdict and _is_level(value, others, evidence) else verdict
    else:
        verdict = False
    if not verdict and _is(_LIMIT, value):
        limit = _limit_verdict(value, others, evidence)
        verdict = verdict if limit is False else limit
    followed = (
        verdict is not False and abs(value) < 1e20 and len(others) and evidence.is_followed(value, others)
    )
    return False if followed else verdict


def _ends(values: Array) -> tuple[int, int]:
    """The stretch of some sorted, distinct values that is left between those that look like codes."""

    def coded(value: float) -> bool:
        return _is(_CODE, value) or _is(_COMPANION, value)

    low, high = 0, len(values)
    while low < min(high, _ENDS) and values[low] < 0 and coded(values[low]):
        low += 1
    while high > max(low, len(values) - _ENDS) and coded(values[high - 1]):
        high -= 1
    if high - low > 5:
        low += values[low] < 0 and _is(_LIMIT, values[low])
        high -= values[high - 1] > 0 and _is(_LIMIT, values[high - 1])
    return int(low), int(high)


def _is_lone_limit(end: float, values: Array) -> bool:
    """A quick test that spares most columns of whole numbers a sort."""
    return _is(_LIMIT, end) and not ((values != end) & (values / end > 0.9)).any()


def _find_codes(evidence: Evidence) -> tuple[list[float], list[float]]:
    """The codes in a column, and the values that may be."""
    own = evidence.own
    ends = np.fmin.reduce(own, initial=np.nan), np.fmax.reduce(own, initial=np.nan)
    if not any(np.isinf(value) or _is(_CODE, value) or _is_lone_limit(value, own) for value in ends):
        return [], []
    values = np.unique(np.concatenate([own, evidence.usual]))
    values = values[np.isfinite(values)]
    low, high = _ends(values)
    found, doubtful = list[float](), list[float]()
    for side in (values[:low][::-1], values[high:]):
        others, verdicts = values[low:high], {}
        for value in side.tolist():  # outwards, so that a true reading joins the others
            verdicts[value] = _judge(value, others, evidence)
            if verdicts[value] is False:
                others = np.sort(np.append(others, value))
        leading = [verdict for value, verdict in verdicts.items() if not _is(_COMPANION, value)]
        if any(verdict is not False for verdict in leading):
            found += [value for value, verdict in verdicts.items() if verdict and any(leading)]
            doubtful += [
                value for value, verdict in verdicts.items() if verdict is not False and value not in found
            ]
    return [value for value in found if value in own], [value for value in doubtful if value in own]


def is_plain(code: float) -> bool:
    """Whether a code is hardly ever a true value, as 99 and 999 often are."""
    return code <= -99 or code >= 9999


def would_be_code(code: float, usual: Array) -> bool:
    """Whether another column's code would be one among these values."""
    others = np.unique(usual[np.isfinite(usual)])
    outside = len(others) and not others[0] <= code <= others[-1]
    return bool(outside and is_plain(code) and _verdict(code, others, 2))


def as_text(code: float) -> str:
    """The shortest spelling. A code that was stored in 32 bits gets the digits that were meant."""
    with np.errstate(over="ignore"):
        narrow = float(np.float32(code)) == code and (code != round(code) or abs(code) > 1e15)
    return (str(np.float32(code)) if narrow else repr(code)).removesuffix(".0")


def without_named(column: pl.Series, names: Sequence[str] | None) -> pl.Series:
    """Turn the cells that are named as codes into gaps."""
    if not names or not (column.dtype.is_numeric() or column.dtype in (pl.String, pl.Categorical)):
        return column
    named = pl.Series(names)
    if column.dtype.is_numeric():
        codes = named.cast(pl.Float64, strict=False).cast(
            column.dtype if column.dtype.is_float() else pl.Float64
        )
        coded = column.cast(codes.dtype).is_in(codes.drop_nulls().implode())
    else:
        column = column.cast(pl.String)
        coded = column.str.strip_chars().is_in(named.implode())
    return column.set(coded.fill_null(False), None)


def as_numbers(names: Sequence[str]) -> list[float]:
    """The codes that are numbers, which count however they are spelt."""
    named = pl.Series(names, dtype=pl.String).str.replace(",", ".", literal=True)
    return named.cast(pl.Float64, strict=False).drop_nulls().to_list()


def codes_in(evidence: Evidence, name: str, options: Options, learnt: bool) -> list[float]:
    """Look for a column's codes, and report them. Where a model has `learnt` them, no others count.

    Rows for a model are too few to judge by. If it learnt nothing, they lose only the plainest codes.
    """
    found, doubtful = _find_codes(evidence)
    if options.fitted is not None:
        found, doubtful = list(filter(is_plain, found)), []
    if learnt or not options.as_shown:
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
    return found
