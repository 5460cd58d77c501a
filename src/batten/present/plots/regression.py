"""A regression over its data: a curve, a contour map, or partial effects."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from scipy.spatial import Delaunay, QhullError

from batten.arrays import Array
from batten.data.schema import Column
from batten.errors import InputError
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
    plain,
)
from batten.present.plots.view import View

_POINTS = 600


def label_axes(ax: Axes, view: View, across: Column, up: Column | None = None, title: str = "") -> None:
    """`up` is the input on the vertical axis, where that is not the target."""
    for side, name in ("x", across.name), ("y", view.target if up is None else up.name):
        if name in view.logged:
            logarithmic(ax, side, view.floor(name))
    if (
        up is None and view.target in view.logged and len(view.y)
    ):  # a band that nears 0 must not stretch the axis
        ax.set_ylim(bottom=max(ax.get_ylim()[0], view.y.min() / 5))
    elif up is None and len(view.y) and np.ptp(ax.get_ylim()) > 10 * (span := np.ptp(view.y)) > 0:
        ax.set_ylim(view.y.min() - span, view.y.max() + span)  # nor one that the data leave open
    label(ax, axis_name(across), view.target if up is None else axis_name(up), title or view.caption)


def _line_and_band(
    ax: Axes, view: View, column: Column, place: slice, rows: Array, shade: str
) -> tuple[Any, Any]:
    x, band = along(ax.xaxis, column, rows[:, place.start]), view.band(rows)
    area = None if band is None else ax.fill_between(x, *band.T, color=shade, alpha=0.22, linewidth=0)
    return ax.plot(x, view.values(rows)[:, 0], color=shade, linewidth=1.8)[0], area


def curve(view: View, ax: Axes) -> None:
    column, place = view.places[0]
    points = dots(ax, x := along(ax.xaxis, column, view.X[:, 0]), view.y)
    if not np.isfinite(view.y).any():  # a rug shows where the rows lie
        ax.plot(x, np.full(len(x), 0.02), "|", color=GREY, alpha=0.4, transform=ax.get_xaxis_transform())
    count = int(np.clip(4 * len(view.X), _POINTS, 2000))
    line, area = _line_and_band(ax, view, column, place, view.sweep(column, place, count), COLOURS[0])
    entries = ([(points, view.points)] if np.isfinite(view.y).any() else []) + [(line, "fit")]
    legend(ax, entries + ([(area, view.band_name)] if area is not None else []))
    label_axes(ax, view, column)


def _curves(view: View, number: tuple[Column, slice], category: tuple[Column, slice], ax: Axes) -> None:
    """One curve for each level, over that level's own range."""
    (column, place), levels, entries = number, view.levels_of(*category), []
    if len(category[0].levels) > len(COLOURS):  # so many bands would hide the curves
        view = replace(view, band=lambda X: None)
    for i, base in enumerate(view.sweep(*category, 0)):
        x, rows = view.X[levels == i, place.start], view.sweep(column, place, _POINTS, base)
        if len(x) or not len(view.X):
            rows[:, place.start] = (
                view.spaced(column, x.min(), x.max(), _POINTS) if len(x) else rows[:, place.start]
            )
            points = dots(
                ax,
                along(ax.xaxis, column, x),
                view.y[levels == i],
                color=colour(i),
                marker=MARKERS[i % len(MARKERS)],
            )
            entries.append(
                ((points, _line_and_band(ax, view, column, place, rows, colour(i))[0]), category[0].levels[i])
            )
    legend(ax, entries if len(entries) <= len(COLOURS) else [], category[0].name)
    label_axes(ax, view, column)


def _outside_hull(view: View, points: Array) -> Array:
    X, points, (low, high) = (
        np.stack([view.warped(column, rows[:, place.start]) for column, place in view.places], axis=1)
        for rows in (view.X, points, np.array([view.low, view.high]))
    )
    try:
        return Delaunay((X - low) / (high - low)).find_simplex((points - low) / (high - low), tol=0.02) < 0
    except (QhullError, ValueError):  # the rows lie on one line
        return np.zeros(len(points), bool)


def _surface(view: View, ax: Axes) -> None:
    """The map is blank beyond the rows, where it would be extrapolation."""
    (first, _), (second, _), (a, b, points) = *view.places, view.grid(120)
    inside, heights = ~_outside_hull(view, points), np.full(len(points), np.nan)
    heights[inside] = view.values(points[inside])[:, 0]
    both = np.r_[heights[inside], view.y]
    least, most = np.nanmin(both), np.nanmax(both)
    norm = Normalize(least, most if most > least else least + 1)
    levels: Any = 14
    if view.target in view.logged and least > 0:
        norm, levels = LogNorm(least, most), np.geomspace(least, most, 15)
    x, y = along(ax.xaxis, first, a), along(ax.yaxis, second, b)
    heights = np.ma.masked_invalid(heights.reshape(len(b), len(a)))
    ax.contourf(x, y, heights, levels, cmap="viridis", norm=norm)
    if np.ptp(heights) > 0:
        ax.contour(x, y, heights, levels, colors="white", linewidths=0.4, linestyles="solid")
    outline: dict[str, Any] = {} if len(view.X) > 400 else {"edgecolors": "black", "linewidths": 0.6, "s": 28}
    across, up = along(ax.xaxis, first, view.X[:, 0]), along(ax.yaxis, second, view.X[:, 1])
    shown = dots(ax, across, up, c=view.y, cmap="viridis", norm=norm, clip_on=False, alpha=1, **outline)
    ax.figure.colorbar(shown, ax=ax, label=plain(view.target))
    label_axes(ax, view, first, second)


def _set_on(view: View, there: Array) -> Array:
    """Each row's height if its residual is set on the fit `there`."""
    here = view.values(view.X)[:, 0]
    return np.asarray(view.y * there / here if view.target in view.logged else view.y + (there - here))


def surface_panels(view: View) -> list[Panel]:
    """The two numeric inputs that move the fit most."""
    numbers = [
        (c, at) for c, at in view.strongest() if not c.levels and view.low[at.start] < view.high[at.start]
    ]
    if len(numbers) < 2:
        raise InputError('A surface needs two numeric inputs. Use kind="fit".')
    part = view.only(sorted(view.by_reach(numbers)[:2], key=lambda place: place[1].start))
    title = "; ".join([*view.pinned.values(), "other inputs held typical"]) if len(view.places) > 2 else ""
    return [partial(_surface, replace(part, y=_set_on(view, part.values(part.X)[:, 0]), title=title))]


def _effect(view: View, column: Column, place: slice, ax: Axes) -> None:
    """The fit along one column with the others held typical, and each row's residual set on it."""
    heights = _set_on(view, view.values(view.along(place, view.X[:, place]))[:, 0])
    rows, blank, title = view.effect(column, place, 200)
    if column.levels:
        jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(heights))
        dots(ax, view.levels_of(column, place) + jitter, heights)
        for at, face in (np.flatnonzero(~blank), COLOURS[0]), (np.flatnonzero(blank), "white"):
            if len(at):
                middle, band = view.values(rows[at])[:, 0], view.band(rows[at])
                reach = None if band is None else np.abs(band.T - middle)
                ax.errorbar(at, middle, reach, fmt="D", color=COLOURS[0], markerfacecolor=face, capsize=4)
        title += "; hollow: extrapolated" * bool(blank.any())
        name_levels(ax, column)
        ax.set_xlim(-0.5, len(rows) - 0.5)
    else:
        heights[view.outside(view.along(place, view.X[:, place])) & blank.any()] = np.nan
        dots(ax, along(ax.xaxis, column, view.X[:, place.start]), heights)
        for stretch in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(blank)) + 1):
            if not blank[stretch[0]]:
                _line_and_band(ax, view, column, place, rows[stretch], COLOURS[0])
    label_axes(ax, view, column, title=title if len(view.places) > 1 else view.title)


def _cells(view: View, across: tuple[Column, slice], within: tuple[Column, slice], ax: Axes) -> None:
    """Two categories: the second one's levels stand side by side within the first one's."""
    bases, entries = view.sweep(*within, 0), []
    for i, base in enumerate(bases):
        rows, own, width = view.sweep(*across, 0, base), view.levels_of(*within) == i, 0.7 / len(bases)
        shift, middle, band = (i + 0.5) * width - 0.35, view.values(rows)[:, 0], view.band(rows)
        jitter = np.random.default_rng(i).uniform(-0.3, 0.3, own.sum()) * width
        dots(ax, view.levels_of(*across)[own] + shift + jitter, view.y[own], color=colour(i), alpha=0.35)
        reach = None if band is None else np.abs(band.T - middle)
        mark = ax.errorbar(
            np.arange(len(rows)) + shift, middle, reach, fmt=MARKERS[i], color=colour(i), capsize=4
        )
        entries.append((mark, within[0].levels[i]))
    name_levels(ax, across[0])
    legend(ax, entries, within[0].name)
    label_axes(ax, view, across[0])


def name_levels(ax: Axes, column: Column) -> None:
    at = range(0, len(column.levels), -(-len(column.levels) // 20))
    crowded = len(at) * max(len(column.levels[i]) for i in at) > 36
    ax.set_xticks(
        at, [plain(column.levels[i]) for i in at], rotation=45 * crowded, ha="right" if crowded else "center"
    )


def predicted(view: View, ax: Axes) -> None:
    """Each row against its fitted value: one picture of a fit in any number of inputs."""
    fitted = view.values(view.X)[:, 0]
    ends = np.nanmin([fitted, view.y]), np.nanmax([fitted, view.y])
    dots(ax, fitted, view.y)
    ax.plot(ends, ends, color=COLOURS[0])
    for side in "xy" if view.target in view.logged else "":
        logarithmic(ax, side)
    label(ax, f"fitted {view.target}", view.target, view.caption or "a perfect fit follows the line")


def effect_panels(view: View) -> list[Panel]:
    return [partial(_effect, view, *place) for place in view.strongest()]


def fit_panels(view: View) -> list[Panel]:
    numbers = [place for place in view.places if not place[0].levels]
    categories = [place for place in view.places if place[0].levels]
    if len(numbers) == 1 and not categories:
        return [partial(curve, view)]
    if len(numbers) == len(categories) == 1 and (view.title or len(categories[0][0].levels) <= len(COLOURS)):
        return [partial(_curves, view, numbers[0], categories[0])]
    categories.sort(key=lambda place: -len(place[0].levels))
    if not numbers and len(categories) == 2 and len(categories[1][0].levels) <= len(COLOURS):
        return [partial(_cells, view, categories[0], categories[1])]
    if view.is_plane:
        return [partial(_surface, view)]
    return effect_panels(view)
