"""Point out inputs that never vary within a category's levels, as a patient's sex does not."""

from collections.abc import Iterator

import numpy as np

from batten.errors import BattenWarning, listing, warn
from batten.selection.sample import Sample
from batten.wording import option

_MOST_INPUTS, _FEWEST_LEVELS = 50, 4


def _nested(sample: Sample) -> Iterator[tuple[str, list[str]]]:
    """Each category with the inputs that it fixes. Another name for the same levels does not count."""
    X, places = sample.rows.X, {name: sample.schema.places[name] for name in sample.names}
    for name, (column, _) in places.items():
        if _FEWEST_LEVELS <= len(column.levels) <= len(X) / 2:
            _, first, level = np.unique(sample.inputs.codes(name), return_index=True, return_inverse=True)
            fixed = [
                other
                for other, (own, at) in places.items()
                if len(own.levels) != len(column.levels) and (X[:, at] == X[first, at][level]).all()
            ]
            if fixed:
                yield name, fixed


def warn_of_nesting(sample: Sample) -> None:
    for name, fixed in _nested(sample) if len(sample.names) <= _MOST_INPUTS else ():
        one = len(fixed) == 1
        warn(
            BattenWarning(
                f"{listing(fixed)} never {'varies' if one else 'vary'} within a level of {name!r}, so "
                f"{'its effect' if one else 'their effects'} cannot be told from that of {name!r}, and may look "
                f"like nothing. To measure {'it' if one else 'them'}, make {name!r} the group, with {option('group')}."
            )
        )
