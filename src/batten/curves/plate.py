"""A plate: one curve for many groups of equally many rows, fitted side by side.

Only the plainly sound fits are vouched for. Every other group is left to be fitted alone, with its warnings.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import special

from batten.arrays import Array, spans
from batten.curves.catalogue import Entry
from batten.curves.form import Form
from batten.curves.limits import Limits
from batten.curves.problem import CurveProblem
from batten.curves.profile import profile_limits
from batten.curves.projection import project_at_once
from batten.curves.scatter import Points, falling
from batten.curves.stacks import Parabolas, descend_all, is_inside, profile_ends, touching
from batten.values import frozen

FEWEST_SPARE = 3
_SECOND_OPINIONS = 4
_CELLS = 16_000
_ROUGH = 1e-4
"""The last step of a profile, as a share of its interval."""
_FIRM = 6.0
"""A shape parameter of so many standard errors is well determined, as in `named`."""


@frozen
class Wells:
    """The fits of the groups at `places`. `stack` has a row for each."""

    places: Array
    stack: CurveProblem
    values: Array

    def take(self, kept: Array) -> "Wells":
        return Wells(self.places[kept], self.stack.take(kept), self.values[kept])

    @property
    def df(self) -> int:
        return self.stack.n - int(self.stack.free.sum())

    @cached_property
    def parabolas(self) -> Parabolas:
        return Parabolas.at(self.stack, self.values)

    @cached_property
    def _inverse_root(self) -> Array:
        gram = self.parabolas.gram
        return np.linalg.inv(np.linalg.cholesky(gram + 1e-13 * np.eye(gram.shape[1])))

    @cached_property
    def root(self) -> Array:
        """Groups by parameters by directions: a root of each one's covariance, with zeros for a fixed parameter."""
        free, found = self.stack.free, self.parabolas
        units = found.scale * np.where(self.stack.positive, self.values, 1.0)[:, free]
        root = np.zeros((*self.values.shape, free.sum()))
        root[:, free] = self._inverse_root.transpose(0, 2, 1) * units[:, :, None]
        return np.asarray(root * np.sqrt(found.rss / self.df)[:, None, None])

    @cached_property
    def linearised(self) -> tuple[Array, Array]:
        """Orthonormal columns, as groups by rows by directions, and the weighted residuals."""
        rows = touching(self.stack, self.values)
        return (self._inverse_root @ (rows[:, :-1] * self.parabolas.scale[:, :, None])).transpose(
            0, 2, 1
        ), rows[:, -1]

    def completed(self, i: int, reach: Array, known: Array) -> Array:
        """One group's limits by the plain search, unless a shape is left open, which its own fit must warn of."""
        limits = profile_limits(self.stack.take(i), self.values[i], reach, known=known)  # type: ignore[arg-type]
        shapes = np.isin(np.arange(len(limits)), self.stack.form.shape) & self.stack.free
        is_open = np.isinf(limits) | (self.stack.positive[:, None] & (limits == 0))
        return known if is_open[shapes].any() else np.where(self.stack.free[:, None], limits, np.nan)

    def limits(self, reach: Array) -> Array:
        """Groups by parameters by (lower, upper), from the half-widths of the symmetric intervals.

        A fixed parameter has NaN, and so has a free one whose profile is not plain.
        """
        free, limits = self.stack.free, np.full((*self.values.shape, 2), np.nan)
        if self.stack.form.shape:
            t = reach[:, free] / np.linalg.norm(self.root[:, free], axis=2)
            rise = t * t * self.parabolas.rss[:, None] / self.df
            limits[:, free] = profile_ends(_pooled(self.stack), self.values, rise.ravel(), _ROUGH)
        else:
            limits[:] = self.values[:, :, None] + reach[:, :, None] * [-1, 1]
        return limits


def _pooled(stack: CurveProblem) -> CurveProblem:
    """With each set of replicates as one row, if all groups have the same sets. The RSS falls by a constant."""
    x = stack.inputs["x"]
    _, first, setting = np.unique(x[0], return_index=True, return_inverse=True)
    if len(first) == stack.n or len(first) <= stack.free.sum() or (x[:, first][:, setting] != x).any():
        return stack
    weights, marks = np.ones(x.shape) if stack.root is None else stack.root**2, np.eye(len(first))[setting]
    totals = weights @ marks
    return replace(
        stack, inputs={"x": x[:, first]}, y=(weights * stack.y) @ marks / totals, root=np.sqrt(totals)
    )


def _without(Q: Array, e: Array, kept: Array) -> tuple[Array, Array]:
    """Each row's squared miss from the fit of the kept rows, and its leverage among them."""
    masked = Q.transpose(0, 2, 1) * kept[:, None]
    spread = Q @ np.linalg.inv(masked @ Q + 1e-10 * np.eye(Q.shape[2]))
    return np.square(e - (spread @ (masked @ e[:, :, None]))[:, :, 0]), np.einsum("gij,gij->gi", spread, Q)


def _has_wild_rows(Q: Array, e: Array) -> Array:
    """Flag the groups in which a few rows may decide the fit, for `dominance` to judge.

    From the closest fit of most rows, and from that of the central ones, let back each row that it accounts for.
    """
    _, n, size = Q.shape
    core, leverages = max(int(np.ceil(0.7 * n)), size + 4), np.einsum("gij,gij->gi", Q, Q)
    wild = (leverages.max(axis=1) > 0.95) & (size <= 3)
    limits = np.maximum(-special.stdtrit(np.arange(n + 1) - size, (0.005 if n > 30 else 0.0005) / n), 4.0)

    def least(values: Array) -> Array:
        return np.asarray(values <= np.partition(values, core - 1, axis=1)[:, core - 1, None])

    for order in (e * e, leverages + 1e-9 * np.arange(n)) if 2 * size <= n - 4 else ():
        live, kept = np.arange(len(e)), least(_without(Q, e, least(order))[0])
        while len(live):
            (misses, reach), count = _without(Q[live], e[live], kept), kept.sum(axis=1)
            allowed = limits[count] ** 2 * (misses * kept).sum(axis=1) / (count - size)
            kept = kept | (misses <= allowed[:, None] * (1 + reach))
            short, stuck = ~kept.all(axis=1), kept.sum(axis=1) == count
            wild[live[short & stuck]] = True
            live, kept = live[short & ~stuck], kept[short & ~stuck]
    return np.asarray(wild)


def _sound(wells: Wells) -> Wells:
    """Those inside their bounds, far from singular, neither exact nor pulled by a few rows."""
    stack = wells.stack
    sizes = np.abs(np.concatenate([stack.y, *stack.inputs.values()], axis=1)).max(axis=1)
    kept = is_inside(stack, wells.values) & (np.abs(np.log10(sizes)) < 60) & np.isfinite(wells.parabolas.rss)
    kept &= wells.parabolas.rss > 1e-18 * np.square(stack.weigh(stack.y)).sum(axis=1)
    kept &= np.linalg.eigvalsh(wells.parabolas.gram)[:, 0] > 1e-7
    wells = wells if kept.all() else wells.take(kept)
    return wells.take(~_has_wild_rows(*wells.linearised)) if len(wells.places) else wells


def _projected(stack: CurveProblem, grids: Array, designs: Array) -> tuple[Array, Array]:
    """Starts by groups by parameters, and their RSS. Group i has the starts `grids[designs[i]]`."""
    (count, n), alike = stack.y.shape, len(grids) == 1 and stack.root is None
    values, rss = np.empty((grids.shape[1], count, grids.shape[2])), np.empty((grids.shape[1], count))
    for part in spans(count, max(_CELLS // n, 1)):
        some = stack.take(part)
        for i in range(grids.shape[1]):
            starts = grids[designs[part], i]
            values[i, part], rss[i, part] = project_at_once(some, starts, alike)[:2]
    return values, rss


def _is_firm(wells: Wells, entry: Entry) -> Array:
    form, sizes = wells.stack.form, np.abs(wells.values)
    if entry.place:
        sizes[:, form.names.index(entry.place)] = np.ptp(wells.stack.inputs["x"], axis=1)
    return np.asarray((_FIRM * np.linalg.norm(wells.root, axis=2) <= sizes)[:, form.shape].all(axis=1))


def _is_tidy(wells: Wells, entry: Entry) -> Array:
    names = wells.stack.form.names
    if entry.slope:
        return np.asarray(wells.values[:, names.index("top")] > wells.values[:, names.index("bottom")])
    each = (dict(zip(names, row, strict=True)) for row in wells.values.tolist())
    return np.array([entry.tidy is None or entry.tidy(own) == own for own in each], bool)


def _fitted(
    entry: Entry, places: Array, stack: CurveProblem, grids: Array, designs: Array
) -> Iterator[Wells]:
    """A weak fit counts if other starts do no better, and each of its intervals has two ends."""
    starts, rss = _projected(stack, grids, designs)
    order, everyone = np.argsort(rss, axis=0), np.arange(len(places))
    values, done = descend_all(_pooled(stack), starts[order[0], everyone])
    if not done.any() or not len((wells := _sound(Wells(everyone, stack, values).take(done))).places):
        return
    tidy, firm = _is_tidy(wells, entry), _is_firm(wells, entry)
    kept = tidy & firm
    if len((weak := wells.take(tidy & ~firm)).places):
        others = order[1 : 3 * _SECOND_OPINIONS : 3, weak.places]
        again = weak.stack.take(np.tile(np.arange(len(weak.places)), len(others)))
        reached = Parabolas.at(
            again, descend_all(again, starts[others, weak.places].reshape(-1, values.shape[1]))[0]
        ).rss
        best = (reached.reshape(others.shape) >= weak.parabolas.rss * (1 - 1e-7)).all(axis=0)
        ends = weak.limits(special.stdtrit(weak.df, 0.975) * np.linalg.norm(weak.root, axis=2))
        kept[tidy & ~firm] = best & np.isfinite(ends[:, stack.free]).all(axis=(1, 2))
    wells = wells.take(kept)
    yield Wells(places[wells.places], wells.stack, wells.values)


def suits(entry: Entry) -> bool:
    """Whether its starts follow from the input alone, and the best of them is as a rule enough."""
    return not (entry.hunts or entry.cornered or entry.mirror)


def fit_curves(entry: Entry, limits: Limits, x: Array, y: Array, weights: Array | None) -> Iterator[Wells]:
    """The arrays are groups by rows. Groups that need the same spelling of the formula go into one stack."""
    _, first, designs = np.unique(
        x.view(f"V{x.itemsize * x.shape[1]}")[:, 0], return_index=True, return_inverse=True
    )
    layouts = [Points(x[i], y[i]) for i in first]
    size = len(layouts[0].pose(entry, entry.formula, limits).form.names) - len(limits.held)
    if not 0 < size <= x.shape[1] - FEWEST_SPARE:
        return
    apt = np.array([not own.objection(entry) and own.distinct >= max(size, 3) for own in layouts])
    origins = np.array([own.origin(entry) for own in layouts])
    falls = (falling(x, y) | limits.is_negative(entry.slope)) & bool(entry.slope)
    for origin, down in {
        *zip(origins[designs][apt[designs]].tolist(), falls[apt[designs]].tolist(), strict=True)
    }:
        places = np.flatnonzero(apt[designs] & (origins[designs] == origin) & (falls == down))
        used, own = np.unique(designs[places], return_inverse=True)
        points = [layouts[i] if layouts[i].falls == down else layouts[i].turned() for i in used]
        posed = [each.pose(entry, entry.formula, limits) for each in points]
        grids = np.array([each.starts(entry, problem) for each, problem in zip(points, posed, strict=True)])
        root, like = None if weights is None else np.sqrt(weights[places]), posed[0]
        stack = CurveProblem(
            like.form, {"x": x[places]}, y[places], root, like.lower, like.upper, like.positive
        )
        yield from _fitted(entry, places, stack, grids, own)


def fit_lines(form: Form, inputs: dict[str, Array], y: Array, weights: Array | None) -> Iterator[Wells]:
    """For a form that is linear in every parameter."""
    if len(form.names) <= y.shape[1] - FEWEST_SPARE:
        stack = Limits().pose(form, inputs, y, None if weights is None else np.sqrt(weights))
        values = project_at_once(stack, np.zeros((len(y), len(form.names))))[0]
        yield _sound(Wells(np.arange(len(y)), stack, values))
