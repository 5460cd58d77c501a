"""The Gram matrix of a design with splines, at a cost for each row that is free of the number of knots."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from batten.arrays import Array, contiguous, spans
from batten.kernels.splines import locate, piece_moments
from batten.rows import Chunk
from batten.terms.design import Design
from batten.terms.inputs import Inputs
from batten.terms.spline import Spline

_LEAST_ROWS = 12_000
_MOST_PIECES = 450
_BLOCK_CELLS = 1 << 19


def suits(design: Design, rows: int) -> bool:
    """Whether summing by pieces beats summing the columns' products."""
    pieces = [len(term.knots) + 1 for term in design.terms if isinstance(term, Spline)]
    return rows >= _LEAST_ROWS and 0 < sum(pieces) <= _MOST_PIECES and design.size < 2 * sum(pieces) + 10


def spline_gram(design: Design, centre: Array, chunk: Chunk) -> Array:
    """What `Design.gram` gives. The products are summed within each piece, and then turned into the columns'."""
    pairs = [(t, at) for t, at in zip(design.terms, design.places, strict=True) if isinstance(t, Spline)]
    rest = replace(design, terms=[term for term in design.terms if not isinstance(term, Spline)])
    own = np.concatenate([np.arange(at.start, at.stop) for _, at in pairs])
    other = np.setdiff1d(np.arange(len(centre)), own)
    starts = np.cumsum([0, *(len(spline.knots) + 1 for spline, _ in pairs)])
    count, gram = starts[-1], np.empty((len(centre),) * 2)
    among, beside, plain = np.zeros((count, count, 16)), np.zeros((count, len(other), 4)), 0.0
    for part in spans(len(chunk), min(_BLOCK_CELLS // (len(other) + len(pairs)), 16_384 * len(pairs))):
        few = chunk.take(part)
        inputs, w, others = (
            Inputs(design.schema, few.X),
            contiguous(few.full_weights),
            rest.columns(few.X, 1).T,
        )
        others[-1] = few.y[:, 0]
        others -= centre[other, None]
        with np.errstate(all="ignore"):
            found, u = zip(*(locate(spline.knots, spline.place(inputs)) for spline, _ in pairs), strict=True)
            piece_moments(np.array(found) + starts[:-1, None], np.array(u), others, w, among, beside)
            plain += (others * w) @ others.T
    turns = [
        (s.pieces - np.outer([1, 0, 0, 0], centre[at]), at, slice(*ends))
        for (s, at), ends in zip(pairs, pairwise(starts), strict=True)
    ]
    gram[np.ix_(other, other)] = plain
    with np.errstate(all="ignore"):
        for a, (left, at, rows) in enumerate(turns):
            gram[at, other] = np.tensordot(left, beside[rows], ([0, 1], [0, 2]))
            gram[other, at] = gram[at, other].T
            for right, to, columns in turns[a:]:
                block = among[rows, columns].reshape(len(left), len(right), 4, 4)
                gram[at, to] = np.tensordot(np.tensordot(left, block, ([0, 1], [0, 2])), right, 2)
                gram[to, at] = gram[at, to].T
    return gram
