"""How a fit comes about: the path of a descent, and the window of a local fit."""

from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.axes import Axes
from numpy.polynomial import Polynomial

from batten.arrays import Array, positive
from batten.present.plots.canvas import COLOURS, GREY, along, axis_name, dots, label, legend
from batten.present.plots.view import View
from batten.solvers.history import Descent


def loss(descent: Descent, ax: Axes) -> None:
    ax.plot(descent.steps, descent.loss, color=COLOURS[0], marker=("." if len(descent.steps) < 60 else ""))
    if descent.loss.min() > 0 and descent.loss.max() > 20 * descent.loss.min():
        ax.set_yscale("log")
    label(ax, "step", "loss")


def descent_path(
    path: Array, Z: Array, losses: Callable[[Array], Array], names: Sequence[str], ax: Axes
) -> None:
    """The first two coefficients' path. `losses` turns scores (rows by candidates) into each one's loss."""
    low, high = path[:, :2].min(axis=0), path[:, :2].max(axis=0)
    pad = 0.35 * np.where(high > low, high - low, positive(np.abs(high)))
    a, b = np.linspace(low - pad, high + pad, 90).T
    rest = (Z[:, 2:] @ path[-1, 2:])[:, None] + Z[:, :1] * a
    heights = np.array([losses(rest + Z[:, 1:2] * value) for value in b])
    levels = np.unique(np.quantile(heights, np.linspace(0.08, 0.98, 12) ** 2))
    ax.contour(a, b, heights, levels, colors=GREY, linewidths=0.6)
    entries = [
        (ax.plot(*path[:, :2].T, ".-", color=COLOURS[0], markersize=4, linewidth=1)[0], "path"),
        (ax.plot(*path[0, :2], "o", color=COLOURS[0], markerfacecolor="white")[0], "start"),
        (ax.plot(*path[-1, :2], "*", color=COLOURS[1], markersize=13)[0], "end"),
    ]
    legend(ax, entries)
    x, y = (name if name == "intercept" else f"coefficient of {name}" for name in names[:2])
    label(ax, x, y, "loss contours" + (", other terms at their end" if len(names) > 2 else ""))


def window(view: View, query: Array, weights: Array, polynomial: Polynomial | None, ax: Axes) -> None:
    """Rows shaded by their weight at one query; for one predictor, the local polynomial too."""
    (first, across), *others = [place for place in view.places if not place[0].levels]
    x, shares = along(ax.xaxis, first, view.X[:, across.start]), weights / positive(weights.max(initial=0))
    y = along(ax.yaxis, others[0][0], view.X[:, others[0][1].start]) if others else view.y
    dots(ax, x[shares == 0], y[shares == 0], color="#BBBBBB")
    shown = dots(
        ax, x[shares > 0], y[shares > 0], c=shares[shares > 0], cmap="viridis_r", vmin=0, vmax=1, alpha=1
    )
    ax.figure.colorbar(shown, ax=ax, label="weight")
    entries, height = [], view.values(query[None])[0]
    if others:
        height = along(ax.yaxis, others[0][0], query[others[0][1]])
    elif polynomial is not None:
        rows = view.sweep(first, across, 600, query)
        near = np.r_[view.X[shares > 0.002, across.start], query[across]]
        stretch = np.linspace(near.min(), near.max(), 100)
        fit = ax.plot(
            along(ax.xaxis, first, rows[:, across.start]),
            view.values(rows)[:, 0],
            color=COLOURS[0],
            linewidth=1,
        )
        local = ax.plot(along(ax.xaxis, first, stretch), polynomial(stretch), color=COLOURS[1], linewidth=2.2)
        entries = [
            (fit[0], "fit"),
            (local[0], "local line" if polynomial.degree() == 1 else "local polynomial"),
        ]
    star = ax.plot(
        along(ax.xaxis, first, query[across]),
        height,
        "*",
        color=COLOURS[1],
        markersize=14,
        markeredgecolor="black",
    )
    legend(ax, [*entries, (star[0], "query")])
    label(ax, axis_name(first), axis_name(others[0][0]) if others else view.target, view.caption)
