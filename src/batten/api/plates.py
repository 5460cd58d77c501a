"""`by` for many small groups. They are solved side by side, and each becomes a `Fit` only when it is asked for."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from batten.answers.derive import linearised, named_expressions, with_limits
from batten.api.fit import Fit
from batten.api.recipe import Recipe
from batten.arrays import Array
from batten.data.files.stream import Roles
from batten.errors import BattenError, collect_warnings
from batten.linear.cluster import Freedom
from batten.linear.fit import matrix_root
from batten.linear.robust import Fitting, RobustCovariance
from batten.linear.statistics import t_quantile
from batten.linear.tested import covariance_of, may_be_robust
from batten.present.groups import Figures
from batten.rows import Chunk
from batten.terms.expression import Parameter, Variable, total

if TYPE_CHECKING:
    from batten.curves.plate import Wells

_FEWEST_GROUPS, _MOST_ROWS, _MOST_INPUTS = 12, 2000, 8
_UNDERSTOOD = {"curve", "fixed", "bounds", "derive", "covariance", "degree", "formula"}
Solver = Callable[[dict[str, Array], Array, Array | None], Iterator["Wells"]]


def _solver(roles: Roles, recipe: Recipe) -> Solver | None:
    """For a named curve, or a plane, in plain numbers and by least squares."""
    from batten.curves.catalogue import find_entry
    from batten.curves.form import Form
    from batten.curves.limits import Limits
    from batten.curves.plate import fit_curves, fit_lines, suits

    settings, names = recipe.settings, roles.features
    plain = not (recipe.classify or roles.group or roles.coded) and settings.keys() <= _UNDERSTOOD
    if not plain or {roles.kinds[name] for name in names} != {"number"} or len(names) > _MOST_INPUTS:
        return None
    if settings.get("covariance", "classical") != "classical" or "intercept" in names:
        return None
    if entry := find_entry(settings.get("curve")):
        limits = Limits.of(None, settings.get("bounds"), settings.get("fixed"))
        if len(names) > 1 or not suits(entry):
            return None
        return lambda inputs, y, weights: fit_curves(entry, limits, inputs[names[0]], y, weights)
    spelt = "".join(str(getattr(settings.get("formula"), "text", "")).split())
    if (
        recipe.kind == "linear"
        or (settings.get("degree") == 1 and recipe.kind == "polynomial")
        or spelt == f"{roles.target}~{'+'.join(names)}"
    ):
        return partial(
            fit_lines, Form(total([Parameter("intercept"), *(Parameter(n) * Variable(n) for n in names)]))
        )
    return None


def solved_together(
    frame: pl.DataFrame, by: str, roles: Roles, recipe: Recipe
) -> list[tuple[list[str], "Wells"]]:
    """The stacks of sound fits, each with its groups' levels."""
    if frame[by].n_unique() < _FEWEST_GROUPS or not (solver := _solver(roles, recipe)):
        return []
    groups = frame.select(by, *dict.fromkeys(filter(None, (*roles.features, roles.target, roles.weight))))
    groups = groups.group_by(by, maintain_order=True).all()
    if roles.weight:
        groups = groups.filter(pl.col(roles.weight).list.min() > 0)
    found = []
    for (n,), alike in groups.group_by(pl.col(roles.target).list.len().alias("\0size"), maintain_order=True):
        if n > _MOST_ROWS or alike.height < 3:
            continue
        arrays = {
            name: np.array(alike[name].list.to_array(n).to_numpy(), float, order="C")
            for name in alike.columns[1:]
        }
        inputs, levels = {name: arrays[name] for name in roles.features}, alike[by].to_numpy()
        try:
            with np.errstate(all="ignore"):
                each = list(solver(inputs, arrays[roles.target], arrays.get(roles.weight or "")))
        except (BattenError, np.linalg.LinAlgError):  # each group's own fit will say what is wrong
            continue
        found += [(list(map(str, levels[wells.places])), wells) for wells in each if len(wells.places)]
    return found


def _robust(wells: "Wells") -> dict[int, RobustCovariance | None]:
    """The groups whose own fits would give up the classical covariance, with None where that draws a warning."""
    (Q, e), stack, found = wells.linearised, wells.stack, {}
    X, roots = np.dstack(list(stack.inputs.values())), np.ones(e.shape) if stack.root is None else stack.root
    weights = None if stack.root is None else roots**2
    for i in np.flatnonzero(may_be_robust(Q, e, X, stack.y - e / roots, weights)).tolist():
        rows = Chunk(X[i], stack.y[i][:, None], None if weights is None else weights[i])
        root, rss = roots[i, :, None], np.array([e[i] @ e[i]])
        fitting = Fitting.of_arrays(rows, Q[i] / root, e[i, :, None] / root, rss, wells.df)
        with collect_warnings() as raised:
            own = covariance_of("auto", fitting)
        if own is not None:
            found[i] = None if raised else own
    return found


def _numbers(wells: "Wells", derived: Iterable[str], level: float, tested: bool) -> Array:
    """Groups by (parameters, then derived quantities) by (estimate, low, high). NaN calls for a group's own fit."""
    names, values, root = wells.stack.form.names, wells.values, wells.root.copy()
    slopes = np.dstack(
        [
            np.tile(np.eye(len(names)), (len(values), 1, 1)),
            *(linearised(text, names, values)[1] for text in derived),
        ]
    )
    whitened = slopes.transpose(0, 2, 1) @ root
    df = np.full(whitened.shape[:2], float(wells.df))
    for i, own in _robust(wells).items() if tested else ():
        if own is None:
            root[i] = np.nan
            continue
        root[i] = root[i] @ matrix_root(own.covariance[0] * wells.df / wells.parabolas.rss[i])
        if own.freedom is not None:
            df[i] = own.freedom.of(whitened[i]) if isinstance(own.freedom, Freedom) else own.freedom
    t = np.full(df.shape, t_quantile(wells.df, level))
    t[df != wells.df] = t_quantile(df[df != wells.df], level)
    limits = wells.limits(reach := t[:, : len(names)] * np.linalg.norm(root, axis=2))
    unfinished = np.isnan(limits[:, wells.stack.free]).any(axis=(1, 2)) & ~np.isnan(reach[:, 0])
    for i in np.flatnonzero(unfinished).tolist():
        limits[i] = wells.completed(i, reach[i], limits[i])
    each = zip(derived, t[:, len(names) :].T, strict=True)
    rest = (with_limits(text, names, wells.stack.positive, values, root, own)[:, None] for text, own in each)
    return np.concatenate([np.dstack([values, limits]), *rest], axis=1)


class Plate(Mapping[str, Fit]):
    """`ready` holds the groups that have been fitted alone, and `fit` fits one more."""

    def __init__(
        self,
        sizes: Mapping[str, int],
        ready: dict[str, Fit],
        stacks: Sequence[tuple[list[str], "Wells"]],
        fit: Callable[[str], Fit],
        recipe: Recipe,
    ) -> None:
        self._sizes, self._ready, self._stacks, self._fit, self._recipe = sizes, ready, stacks, fit, recipe

    def __getitem__(self, level: str) -> Fit:
        if level not in self._ready and level in self._sizes:
            self._ready[level] = self._fit(level)
        return self._ready[level]

    def __contains__(self, level: object) -> bool:
        return level in self._sizes

    def __iter__(self) -> Iterator[str]:
        return iter(self._sizes)

    def __len__(self) -> int:
        return len(self._sizes)

    def __repr__(self) -> str:
        return f"<{len(self):,} fits>"

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def __deepcopy__(self, memo: dict[int, Any]) -> dict[str, Fit]:
        return deepcopy(dict(self), memo)

    def figures(self, level: float) -> dict[str, Figures]:
        """Those of the groups for which the stacks can answer."""
        settings, found = self._recipe.settings, {}
        derived = named_expressions(settings["derive"]) if "derive" in settings else {}
        for levels, wells in self._stacks:
            with np.errstate(all="ignore"):
                numbers = _numbers(wells, derived.values(), level, "covariance" not in settings)
            fitted, columns = (
                np.r_[wells.stack.free, [True] * len(derived)] > 0,
                (*wells.stack.form.names, *derived),
            )
            for i in np.flatnonzero(~np.isnan(numbers[:, fitted]).any(axis=(1, 2))).tolist():
                found[levels[i]] = Figures(wells.stack.n, "ok", columns, numbers[i])
        return found
