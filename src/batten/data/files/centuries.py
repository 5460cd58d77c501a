"""Place two-digit years. A century here is the first of the hundred years in which they count."""

import re
from datetime import date
from itertools import pairwise

_BIRTH_NAME = re.compile(
    r"(?i)birth|born|(?<![a-z])d\.?o\.?b(?![a-z])|geb(urt|oren)|naissance|nacimiento|nascita"
)
USUAL_CENTURY = 1950
"""Where two-digit years start for a model that learnt nothing about them."""


def century_for(years: list[int], name: str) -> int:
    """The first of the hundred years in which some two-digit years lie.

    They are the last hundred, unless a run of years passes the present one. That run stays whole: it goes on
    into the near future, or else lies a century earlier, as births do.
    """
    now = date.today().year
    start = now - 99
    past = sorted({start + (year - start) % 100 for year in years})
    if not past:
        return start
    step, last, first = max((b - a, a + 100, b) for a, b in pairwise([past[-1] - 100, *past]))
    if past[0] == start and past[-1] < start + 25 and not _BIRTH_NAME.search(name):  # from next year on
        return now
    if first == past[0] or step < 10 or past[0] + 100 - past[-1] > 5:
        return start
    if last < now + 25 and not _BIRTH_NAME.search(name):
        return first
    return first - 100 if first >= 2000 else start


def century_around(first: int, last: int) -> int:
    """The same for dates that will be written later, in a column that has run from the year `first` to `last`."""
    if last - first > 99:
        return last - 75
    return min(first, max((first + last) // 2 - 50, date.today().year - 99))


def latest_century(name: str, century: int) -> int:
    """Nobody was born in the future."""
    return min(century, date.today().year - 99) if _BIRTH_NAME.search(name) else century
