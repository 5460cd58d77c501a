"""The fits of `by`: a grid with a panel for each group, or one panel for all."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from batten.errors import InputError
from batten.models.result import Result
from batten.present.plots.canvas import COLOURS, colour, draw, plain
from batten.present.plots.panels import panels, views
from batten.present.plots.paper import Series, is_one_curve, overlay

MOST_PANELS = 96
_STRONG = 7
"""The palette's last colour, a yellow, is too faint for a small panel."""
_PANEL_SIZE = (2.5, 2.0)


def _grid(count: int, ax: Any, alike: bool) -> list[Axes]:
    if ax is not None:
        if len(axes := np.ravel(ax).tolist()) < count or not all(isinstance(own, Axes) for own in axes):
            raise InputError(
                f"ax must hold {count} matplotlib Axes, one for each group. For one, add together=True."
            )
        return axes
    from matplotlib import pyplot

    columns = count if count <= 3 else min(int(np.ceil(np.sqrt(count * 1.3))), 12)
    rows, scale = -(-count // columns), 1.5 if count <= 6 or not alike else 1.0
    size = scale * _PANEL_SIZE[0] * columns + 0.5, scale * _PANEL_SIZE[1] * rows + 0.5
    figure = pyplot.figure(figsize=size, layout="constrained" if count <= 24 else None)
    figure.get_layout_engine() or figure.subplots_adjust(0.04, 0.05, 0.99, 0.97, 0.28, 0.42)
    return [figure.add_subplot(rows, columns, i + 1) for i in range(count)]


def draw_groups(
    by: str, levels: Sequence[str], result_of: Callable[[str], Result], ax: Any, together: bool
) -> Any:
    """Beyond `MOST_PANELS` groups, the first so many are drawn, and the figure says so."""
    results = {level: result_of(level) for level in levels[:MOST_PANELS]}
    each = {level: views(result)[0].narrowed() for level, result in results.items()}
    alike = all(map(is_one_curve, each.values())) and len({view.schema.names for view in each.values()}) == 1
    series = [
        Series(view, level, colour(i), i, results[level].known)
        for i, (level, view) in enumerate(each.items())
    ]
    if together:
        if not alike or len(levels) > 2 * len(COLOURS):
            raise InputError(
                f"One panel holds up to {2 * len(COLOURS)} curves of one numeric input. Leave together out for a grid."
            )
        return draw([partial(overlay, series, by)], ax)
    axes = _grid(len(results), ax, alike)
    for own, line in zip(axes, series, strict=False):
        if alike:
            overlay([replace(line, shade=colour(line.number % _STRONG), number=0)], "", own, bare=True)
        else:
            panels(results[line.name], "fit" if len(line.view.places) < 3 else "effects")[0](own)
        own.set_title(
            plain(line.name + " *" * bool(results[line.name].warnings)), loc="left", fontsize="medium"
        )
    figure, drawn = axes[0].figure, axes[: len(series)]
    if alike and ax is None:
        spans = np.array([own.get_ylim() for own in drawn])
        common = (
            np.ptp(spans) < 3 * np.median(np.ptp(spans, axis=1))
            and len({own.get_yscale() for own in drawn}) == 1
        )
        figure.supxlabel(drawn[0].get_xlabel(), fontsize="medium")
        figure.supylabel(drawn[0].get_ylabel(), fontsize="medium")
        for own in drawn:
            own.set(xlabel="", ylabel="", **({"ylim": (spans.min(), spans.max())} if common else {}))
    if len(levels) > len(results):
        figure.suptitle(f"The first {len(results)} of {len(levels):,} groups")
    return np.array(drawn)
