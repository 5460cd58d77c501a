"""The Gram matrix of a design with splines, at a cost for each row that is free of the number of knots."""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from batten.arrays import Array, contiguous, spans
from batten.kernels.splines import locate, piece_moments
from batten.rows import Chunk
from batten.terms.design import Design
from batten.terms.inputs import Inputs
from batten.terms.spline import Spline

_LEAST_ROWS = 12_000
_MOST_PIECES = 450
_BLOCK_ROWS = 16_384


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
    for part in spans(len(chunk), _BLOCK_ROWS):
        rows = chunk.take(part)
        inputs, w, others = Inputs(design.schema, rows.X), contiguous(rows.full_weights), rest.columns(rows.X, 1).T
        others[-1] = rows.y[:, 0]
        others -= centre[other, None]
        with np.errstate(all="ignore"):
            at, u = zip(*(locate(spline.knots, spline.place(inputs)) for spline, _ in pairs), strict=True)
            piece_moments(np.array(at) + starts[:-1, None], np.array(u), others, w, among, beside)
            plain += (others * w) @ others.T
    shifts = (np.outer([1, 0, 0, 0], centre[at]) for _, at in pairs)
    turn = block_diag(*((s.pieces - shift).reshape(-1, s.size) for (s, _), shift in zip(pairs, shifts, strict=True)))
    among[np.diag_indices(count)] /= 2
    with np.errstate(all="ignore"):
        half = turn.T @ among.reshape(count, count, 4, 4).swapaxes(1, 2).reshape(4 * count, -1) @ turn
        cross = turn.T @ beside.swapaxes(1, 2).reshape(4 * count, -1)
    gram[np.ix_(own, own)], gram[np.ix_(other, other)] = half + half.T, plain
    gram[np.ix_(own, other)], gram[np.ix_(other, own)] = cross, cross.T
    return gram
