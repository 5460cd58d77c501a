"""The cluster-robust covariance CR2 (Bell and McCaffrey) and its degrees of freedom (Pustejovsky and Tipton).

The design Q is whitened, so QᵀWQ = I and the hat matrix is H = QQᵀW. Each group's residuals are multiplied by
B^(−1/2), where B is its block of (I − H)(I − H)ᵀ. With U = [Q, WQ] that block is I + U·C·Uᵀ for one small matrix C.
Nothing changes when a group's rows of [U, e] are rotated, so a QR factor stands for a group of any size.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from batten.arrays import Array, positive, spans
from batten.linalg.eigen import symmetric_eigen
from batten.records import stored
from batten.rows import Chunk, Rows, merge
from batten.values import frozen

Lift = Callable[[Chunk], tuple[Array, Array]]
"""Gives a chunk's whitened design (rows by terms) and its residuals (rows by targets), both unweighted."""

_FULL_LEVERAGE_GAP = 1e-7
_BLOCK_CELLS = 1 << 21
_PASS_CELLS = 1 << 25
_KEPT_GROUPS = 512
_JOINT_FLOPS = 1e10
_SUMMED_TERMS, _FEW_TERMS = 32, 10


@stored("freedom", "rows slack=one_less_leverage starts counts coupling expected pooled pooled_df moments")
@frozen
class Freedom:
    """What the degrees of freedom of any contrast follow from.

    `rows` holds each group's U along the eigenvectors of its B, from `starts` on, and `one_less_leverage` the
    eigenvalues.
    Of very many groups only some are kept, and each stands for `counts` of them. `expected` is the estimate's mean
    under independent noise. `pooled` projects on the directions that a single group determines.

    The covariance of two groups' scores is cᵀMc. In a saved model, `moments` stands for the rows: Σ M ⊗ M over
    all pairs of groups.
    """

    rows: Array
    one_less_leverage: Array
    starts: Array
    counts: Array
    coupling: Array
    expected: Array
    pooled: Array
    pooled_df: float
    moments: Array | None = None

    def of(self, contrasts: Array) -> Array:
        """Satterthwaite's degrees of freedom for each row of `contrasts`."""
        unit = contrasts / positive(np.abs(contrasts).max(axis=1, initial=0.0))[:, None]
        pooled = np.einsum("ij,ij->i", unit @ self.pooled, unit)
        mean = np.einsum("ij,ij->i", unit @ self.expected, unit) + pooled
        spread = pooled**2 / self.pooled_df
        cells = len(self.rows) + len(self.starts) * max(self.rows.shape[1], 16)
        cells += 0 if self.moments is None else self.expected.size
        for part in spans(len(unit), max(_BLOCK_CELLS // cells, 1)):
            spread[part] += self._spread(unit[part])
        return np.where(spread > 0, np.clip(mean**2 / positive(spread), 1, self.pooled_df), self.pooled_df)

    def without_rows(self) -> "Freedom | Array":
        """`rows` give the training rows away. Of many terms, the least degrees of freedom of any stand for all."""
        if self.moments is not None:
            return self
        if len(self.expected) > _SUMMED_TERMS:
            return self.of(np.eye(len(self.expected))).min(keepdims=True)
        empty = {
            "rows": self.rows[:0].copy(),
            "one_less_leverage": np.empty(0),
            "starts": np.zeros_like(self.starts),
        }
        return replace(self, **empty, moments=self._moments())  # type: ignore[arg-type]

    def _moments(self) -> Array:
        terms, counts = len(self.expected), self.counts
        loads, reach = self._loads(np.eye(terms))
        coupled = self.coupling @ reach

        def summed(blocks: Array, weights: Array) -> Array:
            return np.tensordot(blocks * weights[:, None, None], blocks, (0, 0))

        total = summed(np.stack([own.T @ own for own in np.split(loads, self.starts[1:])]), counts)
        if len(counts) <= max(len(self.coupling), 16):
            for g, pairs in enumerate(np.outer(counts, counts) - np.diag(counts)):
                total += summed(coupled[g].T @ reach, pairs)
            return total
        every = np.tensordot(summed(coupled, counts), summed(reach, counts), ([0, 2], [0, 2]))
        return np.asarray(total + every.transpose(0, 2, 1, 3) - summed(coupled.mT @ reach, counts))

    def joint(self, contrasts: Array) -> float:
        """The degrees of freedom of the Wishart matrix that best mimics the covariance of several contrasts."""
        q, mean = len(contrasts), contrasts @ (self.expected + self.pooled) @ contrasts.T
        values, vectors = symmetric_eigen(mean)
        unit = (vectors / np.sqrt(np.maximum(values, 1e-300))).T @ contrasts
        if q == 1 or (len(self.starts) * q) ** 2 * len(self.coupling) > _JOINT_FLOPS:
            return float(1 / np.mean(1 / self.of(unit)))
        pooled = unit @ self.pooled @ unit.T
        spread = (np.square(pooled).sum() + np.trace(pooled) ** 2) / self.pooled_df
        if self.moments is not None:
            span = unit.T @ unit
            spread += sum(np.einsum(f"ijkl,{s}", self.moments, span, span) for s in ("ij,kl", "jk,li"))
            return float(q * (q + 1) / spread)
        loads, reach = self._loads(unit)
        for g, own in enumerate(np.split(loads, self.starts[1:])):
            blocks = (reach[g].T @ self.coupling) @ reach
            pairs = self.counts[g] * (self.counts - (np.arange(len(blocks)) == g))
            blocks, pairs = np.concatenate([blocks, [own.T @ own]]), np.append(pairs, self.counts[g])
            spread += pairs @ (np.einsum("hst,hts->h", blocks, blocks) + np.einsum("hss->h", blocks) ** 2)
        return float(q * (q + 1) / spread)

    def _loads(self, contrasts: Array) -> tuple[Array, Array]:
        """Each row's part in each contrast, and each group's Uᵀ·B^(−1/2)·WQc."""
        loads = self.rows[:, -len(self.expected) :] @ contrasts.T
        scaled = self.rows / np.sqrt(self.one_less_leverage)[:, None]
        ends = [*self.starts[1:], len(loads)]
        return loads, np.stack([scaled[a:b].T @ loads[a:b] for a, b in zip(self.starts, ends, strict=True)])

    def _spread(self, contrasts: Array) -> Array:
        """The sum of the squared covariances of all pairs of groups' scores."""
        if self.moments is not None:
            squares = (contrasts[:, :, None] * contrasts[:, None]).reshape(len(contrasts), -1)
            return np.einsum("ij,ij->i", squares @ self.moments.reshape(squares.shape[1], -1), squares)
        loads, reach = self._loads(contrasts)
        own = self.counts @ np.add.reduceat(loads**2, self.starts) ** 2
        reach = np.ascontiguousarray(reach.transpose(2, 0, 1))
        coupled = reach @ self.coupling
        if len(self.starts) <= max(len(self.coupling), 16):
            pairs = np.outer(self.counts, self.counts) - np.diag(self.counts)
            return own + np.einsum("qgh,gh->q", np.square(coupled @ reach.mT), pairs)
        total = coupled.mT @ (reach * self.counts[:, None])
        selves = np.einsum("qgk,qgk->qg", coupled, reach) ** 2 @ self.counts
        return own + np.maximum(np.einsum("qij,qji->q", total, total) - selves, 0.0)


def row_freedom(Q: Array, sizes: Array, residual_df: float) -> Freedom | Array:
    """Bell and McCaffrey's degrees of freedom where each row is a group, and its noise has the given size.

    `Q` is the weighted, whitened design. What one row's residual shares with the others is counted through its
    leverage, which is exact for a comparison of means. Many terms share the median over the fitted values.
    """
    terms, rest = Q.shape[1], np.maximum(1 - np.einsum("ij,ij->i", Q, Q), 0.25)
    loads, most = Q * sizes[:, None], max(residual_df, 1.0)
    if terms > _FEW_TERMS:
        squares = np.square(Q[np.argsort(np.square(Q).sum(axis=1))[:: len(Q) // 100 + 1]] @ loads.T)
        spreads = np.square(squares) @ (1 / rest) / positive(np.square(squares.sum(axis=1)))
        return np.array([min(np.median(1 / positive(spreads)), most)])
    pairs = (loads[:, :, None] * loads[:, None]).reshape(len(Q), -1)
    moments, none = ((pairs.T / rest) @ pairs).reshape((terms,) * 4), np.empty(0)
    nothing, starts = np.zeros((terms, terms)), np.empty(0, np.intp)
    return Freedom(Q[:0].copy(), none, starts, none, nothing, loads.T @ loads, nothing, most, moments)


@frozen
class ClusterCovariance:
    """`covariance` is that of the whitened coefficients, for each target.

    `lone` counts the groups that some combination of terms fits exactly. No residual measures such a direction, so
    it has the variance that independent rows would give it.
    """

    covariance: Array
    freedom: Freedom
    groups: int
    lone: int


def _by_size(keys: Array, rows: Array) -> Iterator[tuple[Array, Array]]:
    """The keys and the stacked rows of all groups of each size."""
    order = np.argsort(keys, kind="stable")
    distinct, starts, sizes = np.unique(keys[order], return_index=True, return_counts=True)
    for size in np.unique(sizes):
        alike = sizes == size
        yield distinct[alike], rows[order[starts[alike, None] + np.arange(size)]]


@frozen
class _Factors:
    """Pieces of (keys, rows) that have each group's Gram matrix of [U, e]."""

    pieces: tuple[tuple[Array, Array], ...]

    def __add__(self, other: "_Factors") -> "_Factors":
        both = _Factors(self.pieces + other.pieces)
        sizes = [len(keys) for keys, _ in both.pieces]
        return both.shrunk() if sum(sizes) >= 2 * max(sizes) else both

    def stacks(self) -> Iterator[tuple[Array, Array]]:
        for keys, stack in _by_size(*map(np.concatenate, zip(*self.pieces, strict=True))):
            yield (
                keys,
                np.asarray(np.linalg.qr(stack, mode="r")) if stack.shape[1] > stack.shape[2] else stack,
            )

    def shrunk(self) -> "_Factors":
        flat = [(keys.repeat(s.shape[1]), s.reshape(-1, s.shape[2])) for keys, s in self.stacks()]
        keys, rows = map(np.concatenate, zip(*flat, strict=True))
        return _Factors(((keys, rows),))


@frozen
class _Keys:
    distinct: Array

    def __add__(self, other: "_Keys") -> "_Keys":
        both = np.sort(np.concatenate([self.distinct, other.distinct]), kind="stable")
        return _Keys(both[np.append(True, both[1:] != both[:-1])])


def _blocks(chunk: Chunk, terms: int) -> Iterator[Chunk]:
    return (chunk.take(part) for part in spans(len(chunk), max(_BLOCK_CELLS // terms, 1)))


def _look(lift: Lift, terms: int, chunk: Chunk) -> tuple[int, float, int, Array, _Keys]:
    assert chunk.groups is not None
    loaded = (lift(block)[0] * block.full_weights[:, None] for block in _blocks(chunk, terms))
    gram = sum((part.T @ part for part in loaded), np.zeros((terms, terms)))
    weights = chunk.full_weights
    return len(chunk), weights.sum(), int((weights != 1).any()), gram, _Keys(np.unique(chunk.groups))


def _gather(lift: Lift, terms: int, typical: float | None, keys: Array, chunk: Chunk) -> _Factors | None:
    """Factor the groups from keys[0] to keys[1]. Weights are put on a scale where they average 1."""
    assert chunk.groups is not None

    def factors(block: Chunk) -> _Factors:
        assert block.groups is not None
        design, residuals = lift(block)
        columns = [design, residuals]
        if typical is not None:
            loaded = design * (block.full_weights / typical)[:, None]
            columns = [part * np.sqrt(typical) for part in (design, loaded, residuals)]
        return _Factors(((block.groups, np.hstack(columns)),)).shrunk()

    wanted = chunk.take((keys[0] <= chunk.groups) & (chunk.groups <= keys[1]))
    return reduce(merge, map(factors, _blocks(wanted, terms)), None)


def _kept(leverages: Array, most: int) -> Array:
    """How many groups each stands for: the most influential for themselves, and an even sample for the rest."""
    if len(leverages) <= most:
        return np.ones(len(leverages))
    order, counts = np.argsort(-leverages, kind="stable"), np.zeros(len(leverages))
    for run in [*order[: most // 2, None], *np.array_split(order[most // 2 :], most - most // 2)]:
        counts[run[len(run) // 2]] = len(run)
    return counts


def cluster_covariance(
    rows: Rows, lift: Lift, terms: int, variance: Array, residual_df: float
) -> ClusterCovariance:
    """CR2 for the groups of `rows`, as R's clubSandwich gives it for `lm`. `variance` is each target's σ²."""
    n, weight, weighted, gram, keys = rows.reduce(partial(_look, lift, terms))
    typical, eye = weight / n if weighted else None, np.eye(terms)
    coupling = np.block([[gram / typical, -eye], [-eye, 0 * eye]]) if typical else gram - 2 * eye
    k, groups = len(coupling), len(keys.distinct)
    width = k + len(variance)
    passes = min(-(-min(n, groups * width) * width // _PASS_CELLS), groups)
    most = max((_KEPT_GROUPS if k <= 100 else _KEPT_GROUPS // 4) // passes, 2)
    meat, expected = np.zeros((len(variance), terms, terms)), np.zeros((terms, terms))
    exact, kept, lone = [], [], 0
    for batch in np.array_split(keys.distinct, passes):
        turned = []
        gathered = rows.reduce(partial(_gather, lift, terms, typical, batch[[0, -1]]))
        assert gathered is not None
        for _, stack in gathered.stacks():
            U = stack[:, :, :k]
            one_less_leverage, vectors = np.linalg.eigh(np.eye(U.shape[1]) + U @ coupling @ U.mT)
            stack, seen = vectors.mT @ stack, one_less_leverage > _FULL_LEVERAGE_GAP
            exact.append(stack[~seen][:, :terms])
            lone += int((~seen).any(axis=1).sum())
            stack[~seen], one_less_leverage[~seen] = 0.0, 1.0
            loads = stack[:, :, k - terms : k]
            scores = ((stack[:, :, k:] / np.sqrt(one_less_leverage)[:, :, None]).mT @ loads).transpose(
                1, 0, 2
            )
            meat += scores.mT @ scores
            expected += np.tensordot(loads, loads, ([0, 1], [0, 1]))
            turned.append((stack[:, :, :k], one_less_leverage))
        leverages = [np.square(U[:, :, -terms:]).sum(axis=2).max(axis=1) for U, _ in turned]
        counts = np.split(_kept(np.concatenate(leverages), most), np.cumsum(list(map(len, leverages)))[:-1])
        for (U, one_less_leverage), own in zip(turned, counts, strict=True):
            kept += [(U[g].copy(), one_less_leverage[g].copy(), own[g]) for g in np.flatnonzero(own)]
    directions = np.linalg.qr(np.concatenate(exact).T)[0]
    pooled = directions @ directions.T
    factors, eigenvalues, multiples = zip(*kept, strict=True)
    starts = np.cumsum([0, *map(len, eigenvalues[:-1])])
    freedom = Freedom(
        np.concatenate(factors),
        np.concatenate(eigenvalues),
        starts,
        np.array(multiples),
        coupling,
        expected,
        pooled,
        max(residual_df, 1.0),
    )
    return ClusterCovariance(meat + variance[:, None, None] * pooled, freedom, groups, lone)
