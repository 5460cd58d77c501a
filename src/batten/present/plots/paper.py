"""Curves as a paper shows them: the rows with any known errors, the band, and the residuals underneath."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from batten.arrays import Array
from batten.data.atomic import replacing
from batten.models.result import KnownErrors
from batten.present.plots.canvas import COLOURS, GREY, MARKERS, along, colour, dots, legend
from batten.present.plots.regression import label_axes
from batten.present.plots.view import View
from batten.values import frozen

_POINTS, _MOST_BARS = 400, 300


@frozen
class Series:
    """One curve in one input. `number` picks its marker."""

    view: View
    name: str
    shade: str
    number: int = 0
    known: KnownErrors | None = None

    @property
    def style(self) -> dict[str, Any]:
        return {"color": self.shade, "marker": MARKERS[self.number % len(MARKERS)]}

    @property
    def bars(self) -> tuple[Array | None, Array] | None:
        """The known standard deviations of the input and of the target."""
        if self.known is None or not 0 < len(self.view.y) <= _MOST_BARS:
            return None
        if not self.known.of_inputs:
            return None, self.view.weights**-0.5
        own = self.known.bars
        return None if own is None or len(own) != len(self.view.y) else (own[:, :-1].max(axis=1), own[:, -1])


def is_one_curve(view: View) -> bool:
    return not view.classes and len(view.places) == 1 and not view.places[0][0].levels


def series_of(view: View, known: KnownErrors | None) -> tuple[list[Series], str] | None:
    """A curve, or one for each level of a category, and that category's name."""
    if is_one_curve(view):
        return [Series(view, "", COLOURS[0], 0, known)], ""
    numbers, categories = (
        [own for own in view.places if bool(own[0].levels) == kind] for kind in (False, True)
    )
    if (
        view.classes
        or len(numbers) != 1
        or len(categories) != 1
        or len(categories[0][0].levels) > len(COLOURS)
    ):
        return None
    found, codes = [], view.levels_of(*categories[0])
    for i, (name, base) in enumerate(
        zip(categories[0][0].levels, view.sweep(*categories[0], 0), strict=True)
    ):
        own, rows = replace(view, X=view.X[:0], middle=base).only(numbers), codes == i
        X = view.X[rows][:, numbers[0][1]]
        ends = {"low": X.min(axis=0), "high": X.max(axis=0)} if len(X) and np.ptp(X) else {}
        own = replace(own, X=X, y=view.y[rows], weights=view.weights[rows], total=len(X), **ends)
        mine = (
            replace(known, bars=known.bars[rows])
            if known and known.bars is not None and len(known.bars) == len(rows)
            else known
        )
        found.append(Series(own, name, colour(i), i, mine))
    return found, categories[0][0].name


def _drawn(line: Series, ax: Axes, banded: bool) -> tuple[Any, Any, Any]:
    view = line.view
    (column, place), X = view.places[0], view.X
    rows = view.sweep(column, place, max(_POINTS, min(4 * len(X), 2000)))
    at, x, band = (
        along(ax.xaxis, column, X[:, 0]),
        along(ax.xaxis, column, rows[:, 0]),
        view.band(rows) if banded else None,
    )
    area = None if band is None else ax.fill_between(x, *band.T, color=line.shade, alpha=0.2, linewidth=0)
    curve = ax.plot(x, view.values(rows)[:, 0], color=line.shade, linewidth=1.6)[0]
    if (bars := line.bars) is not None:
        ax.errorbar(
            at, view.y, bars[1], bars[0], fmt="none", ecolor=line.shade if line.name else GREY, elinewidth=0.9
        )
    return dots(ax, at, view.y, **(line.style if line.name else {})), curve, area


def _residuals(series: Sequence[Series], ax: Axes) -> None:
    """A strip under the axes, which takes over the labels of the input."""
    strip, first = ax.inset_axes((0, -0.32, 1, 0.26), sharex=ax), series[0]
    for line in series:
        view = line.view
        misses = (view.y - view.values(view.X)[:, 0]) * (np.sqrt(view.weights) if line.known else 1.0)
        dots(
            strip,
            along(ax.xaxis, view.places[0][0], view.X[:, 0]),
            misses,
            **(line.style if line.name else {}),
        )
    reach = 1.15 * np.abs(strip.get_ylim()).max()
    strip.axhline(0, color=GREY, linewidth=0.8)
    strip.set(
        xlabel=ax.get_xlabel(), ylabel="residual / σ" if first.known else "residual", ylim=(-reach, reach)
    )
    strip.yaxis.set_major_locator(MaxNLocator(3, symmetric=True))
    strip.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelbottom=False)
    ax.xaxis.label.set_visible(False)


def _are_dilutions(x: Array) -> bool:
    """Whether the values above 0 are a few that rise by about one factor."""
    steps = np.diff(np.log(np.unique(x[x > 0])))
    return bool(4 <= len(steps) <= 24 and steps.min() > 0.3 and steps.max() < 3 * steps.min())


def overlay(series: Sequence[Series], title: str, ax: Axes, bare: bool = False) -> None:
    """`title` heads the legend. A `bare` panel has neither that nor the residuals."""
    views = [line.view for line in series]
    logged = frozenset.union(*(view.logged - {view.target} for view in views)) | frozenset.intersection(
        *(view.logged for view in views)
    )
    X, y = np.vstack([view.X for view in views]), np.concatenate([view.y for view in views])
    whole = replace(
        views[0],
        X=X,
        y=y,
        low=np.min([view.low for view in views], axis=0),
        total=sum(view.total for view in views),
    )
    logged |= (
        {whole.places[0][0].name} if whole.places[0][0].kind == "number" and _are_dilutions(X) else set()
    )
    whole = replace(whole, logged=logged if whole.low[0] >= 0 else logged & {whole.target})
    marks = [
        _drawn(replace(line, view=replace(line.view, logged=whole.logged)), ax, len(series) <= len(COLOURS))
        for line in series
    ]
    label_axes(ax, whole, whole.places[0][0])
    if bare:
        return
    if series[0].name:
        legend(
            ax,
            [((points, curve), line.name) for line, (points, curve, _) in zip(series, marks, strict=True)],
            title,
        )
    else:
        names = "data ± σ" if series[0].bars else whole.points, "fit", whole.band_name
        legend(
            ax,
            [(mark, name) for mark, name in zip(marks[0], names, strict=True) if mark is not None][
                not len(y) :
            ],
        )
    if len(y) and np.isfinite(y).all():
        _residuals(series, ax)


def write_figure(axes: Any, path: str | os.PathLike[str]) -> None:
    """Save the figure and close it. Text stays text in SVG and PDF, so that it can be edited."""
    from matplotlib import pyplot, rc_context

    figure = np.ravel(axes)[0].figure
    try:
        with rc_context({"svg.fonttype": "none", "pdf.fonttype": 42}), replacing(Path(path)) as stream:
            figure.savefig(stream, format=Path(path).suffix[1:].lower(), dpi=200)
    finally:
        pyplot.close(figure)
