"""The functions that make terms in a formula. A new kind of term is one line here."""

from collections.abc import Callable, Sequence

from batten.data.training import Data
from batten.terms.call import Call
from batten.terms.harmonic import harmonic
from batten.terms.poly import poly
from batten.terms.smooths import smooth
from batten.terms.term import Term

Builder = Callable[[Call, Data], Term | Sequence[Term]]
"""Checks a call, and learns what its terms need from the rows."""

BUILDERS: dict[str, Builder] = {
    "poly": poly,
    "harmonic": harmonic,
    "s": smooth,
}
