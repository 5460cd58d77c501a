"""The ladder of complexity, and residuals."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogFormatter, MaxNLocator
from scipy import special

from batten.arrays import Array
from batten.models.result import CandidateRow
from batten.present.choices import best_of_each_degree
from batten.present.plots.canvas import (
    COLOURS,
    GREY,
    MARKERS,
    Panel,
    along,
    axis_name,
    colour,
    dots,
    label,
    legend,
    logarithmic,
)
from batten.present.plots.view import View


def ladder(rungs: Array, metric: str, ax: Axes) -> None:
    rungs, names = best_of_each_degree(rungs), rungs.dtype.names or ()
    if "df" in names:
        x, name = rungs["df"], "effective degrees of freedom"
        ax.set_xscale("log")
    elif len(set(rungs["degree"])) == len(rungs):
        x, name = rungs["degree"], "degree"
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    else:
        x, name = rungs["alpha"], "alpha (lighter to the right)"
        ax.set_xscale("symlog", linthresh=x[x > 0].min())
        ax.invert_xaxis()
    train, error, chosen = rungs["train_error"], rungs["cv_error"], rungs["chosen"]
    entries = [
        (ax.plot(x, train, "s--", color=COLOURS[1], markersize=4)[0], "training"),
        (
            ax.errorbar(x, error, rungs["cv_se"], fmt="o-", color=COLOURS[0], markersize=4, capsize=2),
            "cross-validated ± 1 SE",
        ),
        (ax.plot(x[chosen], error[chosen], "o", markersize=13, fillstyle="none", color="black")[0], "chosen"),
    ]
    top = 3 * max(train.max(), error[chosen].max())  # a wild rung must not flatten the others
    if train.min() > 0 and min(np.nanmax(error), top) > 20 * train.min():
        ax.set_ylim(train.min() / 1.5, min(1.5 * np.nanmax(error), top))
        logarithmic(ax, "y")
    elif np.nanmax(error) > top > 0:
        ax.set_ylim(0, top)
    if ax.get_xscale() == "log":
        ax.xaxis.set_major_formatter(LogFormatter())
        ax.xaxis.set_minor_formatter(LogFormatter(minor_thresholds=(2, 0.5)))
    legend(ax, entries)
    label(ax, name, metric)


def candidates(tried: Sequence[CandidateRow], metric: str, ax: Axes) -> None:
    """Error against size."""
    shown, entries = [item for item in tried if np.isfinite(item.error)], list[Any]()
    for i, item in enumerate(shown):
        style: dict[str, Any] = {"color": colour(i), "marker": MARKERS[i % len(MARKERS)], "linestyle": ""}
        entries.append(
            (ax.errorbar(item.size, item.error, item.standard_error, capsize=2, **style), item.description)
        )
        if item.chosen:
            ring = ax.plot(item.size, item.error, "o", markersize=13, fillstyle="none", color="black")[0]
            entries.append((ring, "chosen"))
    errors = [item.error for item in shown]
    if min(item.size for item in shown) > 0:
        logarithmic(ax, "x")
    if max(errors) > 8 * min(errors) > 0:
        logarithmic(ax, "y")
    legend(ax, entries, below=True)
    label(ax, "size (coefficients, or effective degrees of freedom)", metric)


def _against(view: View, residuals: Array, x: Array | None, name: str, ax: Axes) -> None:
    column = view.places[0][0]
    dots(ax, along(ax.xaxis, column, view.X[:, 0]) if x is None else x, residuals)
    ax.axhline(0, color=COLOURS[0])
    if x is None and column.name in view.logged:
        logarithmic(ax, "x", view.floor(column.name))
    elif name == f"fitted {view.target}" and view.target in view.logged:
        logarithmic(ax, "x")
    label(ax, name, "residual" if (view.weights == 1).all() else "weighted residual", view.caption)


def _quantiles(residuals: Array, ax: Axes) -> None:
    normal = special.ndtri((np.arange(len(residuals)) + 0.5) / len(residuals))
    low, high = np.quantile(residuals, [0.25, 0.75])
    dots(ax, normal, np.sort(residuals))
    ax.plot(normal[[0, -1]], (low + high) / 2 + normal[[0, -1]] * (high - low) / 1.349, color=COLOURS[0])
    label(ax, "normal quantile", "residual, sorted", "normal noise follows the line")


def _margins(view: View, ax: Axes) -> None:
    values, own = view.values(view.X), view.y[:, None] == np.arange(len(view.classes))
    lead = values[own] - np.where(own, -np.inf, values).max(axis=1, initial=values.min())
    edges = np.linspace(-1, 1, 41) * (np.abs(lead).max() or 1)
    wrong = ax.hist(lead[lead < 0], edges.tolist(), color=COLOURS[1], hatch="//")[2]
    right = ax.hist(lead[lead >= 0], edges.tolist(), color=COLOURS[0])[2]
    ax.axvline(0, color=GREY)
    legend(ax, [(wrong, "misclassified"), (right, "correct")])
    label(ax, f"true class's lead in {view.quantity}", "rows", view.caption)


def residual_panels(view: View) -> list[Panel]:
    if view.classes:
        return [partial(_margins, view)]
    fitted = view.values(view.X)[:, 0]
    residuals = (view.y - fitted) * np.sqrt(view.weights)
    column = view.places[0][0]
    single = len(view.places) == 1 and not column.levels
    order = np.linspace(1, view.total, len(fitted))
    return [
        partial(_against, view, residuals, fitted, f"fitted {view.target}"),
        partial(_against, view, residuals, *((None, axis_name(column)) if single else (order, "row"))),
        partial(_quantiles, residuals),
    ]
