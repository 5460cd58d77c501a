"""Where each row stands in its source, so that a remark about a row can name its line."""

from dataclasses import dataclass, field

import numpy as np

from batten.arrays import Array


@dataclass(frozen=True)
class Lines:
    """`batches` holds each batch's source, the word for its lines, and their numbers.

    `picked` holds the places among those of the rows that were fitted, unless all were.
    """

    batches: list[tuple[str, str, Array]] = field(default_factory=list)
    picked: Array | None = None

    def of(self, position: int) -> tuple[int, str]:
        """A row's number, and its name, such as "line 12". Without batches, rows count from 0."""
        position = position if self.picked is None else int(self.picked[position])
        if not self.batches:
            return position, f"row {position:,}"
        ends = np.cumsum([len(lines) for _, _, lines in self.batches])
        source, unit, lines = self.batches[at := int(np.searchsorted(ends, position, "right"))]
        line, several = int(lines[position - ends[at]]), len({name for name, _, _ in self.batches}) > 1
        return line, f"{unit} {line:,}" + f" of {source}" * several
