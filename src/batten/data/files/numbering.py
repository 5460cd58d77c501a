"""Where each row stands in its source, so that a remark about a row can name its line."""

from collections.abc import Sequence
from dataclasses import field

import numpy as np

from batten.arrays import Array
from batten.values import frozen

_MOST_NAMED = 12


@frozen
class Lines:
    """`batches` holds each batch's source, the word for its lines, and their numbers.

    Without any batch, rows count from 0.
    """

    batches: list[tuple[str, str, Array]] = field(default_factory=list)

    def _of(self, position: int) -> tuple[str, str, int]:
        if not self.batches:
            return "", "row", int(position)
        ends = np.cumsum([len(lines) for _, _, lines in self.batches])
        source, unit, lines = self.batches[at := int(np.searchsorted(ends, position, "right"))]
        return source, unit, int(lines[position - ends[at]])

    def numbers(self, positions: Sequence[int]) -> tuple[int, ...]:
        return tuple(self._of(position)[2] for position in positions)

    def named(self, positions: Sequence[int]) -> str:
        """To begin a sentence, as in "Lines 12, 40". Each gets its file's name where there are several."""
        found, several = list(map(self._of, positions)), len({source for source, _, _ in self.batches}) > 1
        names = ", ".join(f"{line}" + f" of {source}" * several for source, _, line in found[:_MOST_NAMED])
        more = f" and {len(found) - _MOST_NAMED:,} more" if len(found) > _MOST_NAMED else ""
        return f"{found[0][1].capitalize()}{('s' if len(found) > 1 else '')} {names}{more}"
