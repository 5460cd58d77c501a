"""`by` for many small groups. They are solved side by side, and each becomes a `Fit` only when it is asked for."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from scipy import special

from batten.answers.derive import named_expressions, with_limits
from batten.api.fit import Fit
from batten.api.recipe import Recipe
from batten.arrays import Array
from batten.data.files.stream import Roles
from batten.errors import BattenError
from batten.linalg.survey import Survey
from batten.linear.assumptions import drivers_of, uneven_scatter
from batten.linear.robust import Fitting
from batten.linear.series import autocorrelation
from batten.linear.tested import covariance_of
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


def _keeps_classical_errors(wells: "Wells", i: int) -> bool:
    """What the group's own fit would decide. The two tests in front spare most groups the rest."""
    (Q, e), stack = (part[i] for part in wells.linearised), wells.stack
    X, root = (
        np.column_stack([x[i] for x in stack.inputs.values()]),
        None if stack.root is None else stack.root[i],
    )
    simple = X.shape[1] == 1 and root is None and not autocorrelation(e)
    if simple and uneven_scatter(e, np.einsum("ij,ij->i", Q, Q), drivers_of(X))[0] > 0.05:
        return True
    root = np.ones(len(e)) if root is None else root
    rows = Chunk(X, stack.y[i][:, None], None if stack.root is None else root**2)

    def lift(some: Chunk) -> tuple[Array, Array]:
        return (Q / root[:, None])[some.positions], (e / root)[some.positions, None]

    survey = Survey.of(rows)
    fitting = Fitting(rows, lift, Q.shape[1], survey, np.array([e @ e]), wells.df, False, None, survey, rows)
    return covariance_of("auto", fitting) is None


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
            names, t = wells.stack.form.names, -special.stdtrit(wells.df, (1 - level) / 2)
            with np.errstate(all="ignore"):
                table = [np.concatenate([wells.values[:, :, None], wells.limits(level)], axis=2)]
                fits = wells.stack.positive, wells.values, wells.root
                table += [with_limits(text, names, *fits, t)[:, None] for text in derived.values()]
                numbers, columns = np.concatenate(table, axis=1), (*names, *derived)
                plain = np.isfinite(numbers[:, np.r_[wells.stack.free, [True] * len(derived)] > 0]).all(
                    axis=(1, 2)
                )
                for i in np.flatnonzero(plain).tolist():
                    if "covariance" in settings or _keeps_classical_errors(wells, i):
                        found[levels[i]] = Figures(wells.stack.n, "ok", columns, numbers[i])
        return found
