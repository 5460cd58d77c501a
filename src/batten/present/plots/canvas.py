"""What every plot shares: colours, plain-text labels, and the layout of panels."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter

from batten.arrays import Array
from batten.data.schema import Column
from batten.errors import InputError
from batten.tables import printable

Panel = Callable[[Axes], None]

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442")
"""Okabe and Ito's palette, which stays distinct with colour blindness."""

MARKERS = "os^Dv<>Ph*X"
GREY = "#555555"
PANEL_SIZE = (5.2, 3.8)
_LONGEST_LABEL = 60


def colour(i: int) -> str:
    return COLOURS[i % len(COLOURS)]


def plain(text: str) -> str:
    """Users' text, short enough to fit, with nothing that matplotlib would read as mathematics."""
    text = printable(text)
    return (text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…").replace("$", r"\$")


def label(ax: Axes, x: str, y: str, title: str = "") -> None:
    ax.set_xlabel(plain(x))
    ax.set_ylabel(plain(y))
    ax.set_title(plain(title), loc="left", fontsize="medium")
    ax.spines[["top", "right"]].set_visible(False)


def legend(
    ax: Axes, entries: Sequence[tuple[Any, str]], title: str | None = None, below: bool = False
) -> None:
    """A legend goes `below` the axes where its marks could be taken for points."""
    place: dict[str, Any] = (
        {"loc": "upper center", "bbox_to_anchor": (0.5, -0.2), "ncols": 2} if below else {}
    )
    if 0 < len(entries) <= 12:
        handles, names = zip(*entries, strict=True)
        box = ax.legend(
            handles,
            ["-"] * len(names),
            fontsize="small",
            title=title and plain(title),
            framealpha=0.85,
            **place,
        )
        for text, name in zip(box.get_texts(), names, strict=True):  # `legend` hides names that start with _
            text.set_text(plain(name))


def dots(ax: Axes, x: Array, y: Array, **style: Any) -> Any:
    """Scatter points that shrink and fade as they grow in number. Of no points, a legend shows only the colour."""
    if not len(x) and "c" not in style:
        return Line2D([], [], color=style.get("color", GREY))
    many = len(x) > 400
    defaults: dict[str, Any] = {
        "s": 6 if many else 18,
        "alpha": 0.4 if many else 0.75,
        "linewidths": 0,
        "rasterized": many,
    }
    defaults.update({} if "c" in style else {"color": GREY}, **style)
    return ax.scatter(x, y, **defaults)


def along(axis: Any, column: Column, values: Array) -> Array:
    """Positions on an axis: dates for a dated column, else the numbers themselves."""
    if column.kind != "time":
        return values
    locator = AutoDateLocator(minticks=3, maxticks=7)
    axis.set_major_locator(locator)
    axis.set_major_formatter(ConciseDateFormatter(locator))
    return column.times(values)


def logarithmic(ax: Axes, side: str, floor: float = 0.0) -> None:
    """`side` is "x" or "y". With a `floor`, the axis is plain below it, so that it has a place for 0."""
    scale, axis = (ax.set_xscale, ax.xaxis) if side == "x" else (ax.set_yscale, ax.yaxis)
    if floor:
        scale("symlog", linthresh=10 ** np.floor(np.log10(floor)), linscale=0.7)
    else:
        scale("log")
        ax.autoscale_view()
        low, high = axis.get_view_interval()
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 200 * low else (1,)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())


def axis_name(column: Column) -> str:
    unit = f"{column.unit}s" if column.kind == "duration" else "UTC" if column.zone else ""
    return f"{column.name} ({unit})" if unit else column.name


def draw(panels: Sequence[Panel], ax: Any) -> Any:
    """Return the Axes drawn on: one, or an array of them where new ones are made for several panels."""
    columns = min(len(panels), 2 if len(panels) == 4 else 3)
    rows = -(-len(panels) // columns)
    if ax is None:
        from matplotlib import pyplot

        scale = 1.25 if len(panels) == 1 else 0.85
        size = (scale * PANEL_SIZE[0] * columns, scale * PANEL_SIZE[1] * rows)
        figure = pyplot.figure(figsize=size, layout="constrained")
        axes = [figure.add_subplot(rows, columns, i + 1) for i in range(len(panels))]
        ax = axes[0] if len(axes) == 1 else np.array(axes)
    elif isinstance(ax, Axes) and len(panels) > 1:
        ax.set_axis_off()
        places = (divmod(i, columns) for i in range(len(panels)))
        axes = [
            ax.inset_axes(((c + 0.12) / columns, 1 - (r + 0.85) / rows, 0.75 / columns, 0.75 / rows))
            for r, c in places
        ]
    else:
        axes = np.ravel(ax).tolist()
        if len(axes) < len(panels) or not all(isinstance(item, Axes) for item in axes):
            raise InputError(
                f"ax must be one matplotlib Axes, or {len(panels)} of them. Pass data as X= and y=."
            )
    for panel, own in zip(panels, axes, strict=False):
        panel(own)
    return ax
