"""A classifier over its data, and the same boundary in the lifted space."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from batten.arrays import Array
from batten.data.schema import Column
from batten.models.held_classes import Reliability
from batten.present.plots.canvas import GREY, MARKERS, Panel, along, colour, dots, label, legend
from batten.present.plots.regression import label_axes, name_levels
from batten.present.plots.view import View

_MOST_RINGED, _MOST_COMPARED = 30, 2000


def _rows_by_class(view: View, ax: Axes, x: Array, y: Array) -> None:
    entries = []
    for i, name in enumerate(view.classes):
        own, few = view.y == i, {"s": 7, "alpha": 0.6} if len(x) > 400 else {}
        entries.append(
            (dots(ax, x[own], y[own], color=colour(i), marker=MARKERS[i % len(MARKERS)], **few), name)
        )
    legend(ax, entries, view.target)


def _regions(view: View, ax: Axes) -> None:
    (first, _), (second, _), (a, b, points) = *view.places, view.grid(300, 0.04)
    values, count = view.values(points).reshape(len(b), len(a), -1), len(view.classes)
    x, y = along(ax.xaxis, first, a), along(ax.yaxis, second, b)
    shades = ListedColormap([colour(i) for i in range(count)])
    winners = np.ma.masked_where(np.isnan(values[..., 0]), values.argmax(axis=2))
    ax.contourf(x, y, winners, np.arange(count + 1) - 0.5, cmap=shades, alpha=0.16)
    present = np.unique(winners.compressed())
    for i in present[1:]:
        lead = values[..., i] - np.delete(values, i, axis=2).max(axis=2)
        ax.contour(x, y, lead, [0], colors="black", linewidths=1.2)
    _rows_by_class(view, ax, along(ax.xaxis, first, view.X[:, 0]), along(ax.yaxis, second, view.X[:, 1]))
    label_axes(ax, view, first, second)


def _effect(view: View, column: Column, place: slice, ax: Axes) -> None:
    """Each class's probability or score along one column, above a strip of each class's rows."""
    (rows, blank, title), count, entries = view.effect(column, place, 300), len(view.classes), []
    values = view.values(rows)
    x = np.arange(len(rows)) if column.levels else along(ax.xaxis, column, rows[:, place.start])
    floor, height = (0, 1) if view.quantity == "probability" else (values.min(), np.ptp(values) or 1)
    for i, name in enumerate(view.classes):
        style: dict[str, Any] = (
            {"marker": MARKERS[i % len(MARKERS)], "linestyle": ""}
            if column.levels
            else {"linestyle": ("-", "--", "-.", ":")[i % 4]}
        )
        entries.append(
            (
                ax.plot(
                    x, np.where(blank & (not column.levels), np.nan, values[:, i]), color=colour(i), **style
                )[0],
                name,
            )
        )
        if not column.levels:
            own = along(ax.xaxis, column, view.X[view.y == i, place.start])
            strip = np.full(len(own), floor - height * (0.04 + 0.04 * i * min(1, 6 / count)))
            dots(ax, own, strip, color=colour(i), marker="|", linewidths=1, s=30)
    ax.update_datalim([(0, floor + height)], updatex=False)
    ax.autoscale_view()
    if column.levels:
        name_levels(ax, column)
    legend(ax, entries, view.target)
    label_axes(ax, replace(view, target=view.quantity), column, title=title)


def _rows(view: View, across: tuple[Column, slice], up: tuple[Column, slice], ax: Axes) -> None:
    x, y = (along(axis, c, view.X[:, at.start]) for axis, (c, at) in ((ax.xaxis, across), (ax.yaxis, up)))
    wrong = view.values(view.X).argmax(axis=1) != view.y
    ringed = 0 < wrong.sum() <= _MOST_RINGED
    _rows_by_class(view, ax, x, y)
    if ringed:
        ax.scatter(x[wrong], y[wrong], s=90, facecolors="none", edgecolors="black", linewidths=0.8)
    label_axes(ax, view, across[0], up[0], "the model gets the ringed rows wrong" * bool(ringed))


def row_panels(view: View) -> list[Panel]:
    """The rows, along the two numeric inputs that move the fit most."""
    numbers = view.by_reach([own for own in view.moving[:_MOST_COMPARED] if not own[0].levels])
    return [partial(_rows, view, numbers[0], numbers[1])] if len(numbers) > 1 and len(view.X) else []


def effect_panels(view: View) -> list[Panel]:
    return [partial(_effect, view, *place) for place in view.strongest()]


def fit_panels(view: View) -> list[Panel]:
    return [partial(_regions, view)] if view.is_plane else effect_panels(view)


def calibration(bins: Reliability, labels: Sequence[Any], ax: Axes) -> None:
    """Honest probabilities follow the diagonal."""
    reach = np.abs([bins.low, bins.high] - bins.observed)
    diagonal = ax.plot([0, 1], [0, 1], "--", color=GREY, linewidth=1)[0]
    points = ax.errorbar(bins.predicted, bins.observed, reach, fmt="o", color=colour(0), capsize=3)
    legend(ax, [(points, "held-out rows, with 95% limits"), (diagonal, "calibrated")])
    if len(labels) == 2:
        label(ax, f"predicted probability of {labels[1]}", f"share that were {labels[1]}")
    else:
        label(ax, "probability of the predicted class", "share that were right")


def lift_panels(
    view: View, lift: Callable[[Array], Array], names: tuple[str, str], line: Array
) -> list[Panel]:
    """X-space beside two features, in which the boundary is line·(1, z₁, z₂) = 0."""

    def x_space(ax: Axes) -> None:
        _regions(view, ax)
        ax.set_title("X-space: the boundary is a curve", loc="left", fontsize="medium")

    def z_space(ax: Axes) -> None:
        Z = lift(view.X)
        pad = 0.04 * np.ptp(Z, axis=0) + (np.ptp(Z, axis=0) == 0)
        a, b = np.linspace(Z.min(axis=0) - pad, Z.max(axis=0) + pad, 2).T
        scores = line[0] + line[1] * a + line[2] * b[:, None]
        reach = np.abs(scores).max() + 1
        ax.contourf(a, b, scores, [-reach, 0, reach], colors=[colour(0), colour(1)], alpha=0.16)
        if scores.min() < 0 < scores.max():
            ax.contour(a, b, scores, [0], colors="black", linewidths=1.2)
        _rows_by_class(view, ax, *Z.T)
        label(ax, *names, "Z-space: the boundary is a line")

    return [x_space, z_space]
