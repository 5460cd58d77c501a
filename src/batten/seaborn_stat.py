"""`batten.Smooth`, a stat for `seaborn.objects`. Only this module imports seaborn."""

from typing import Any

import numpy as np

from batten.api.entry import fit, recipe_of
from batten.api.using import result_of
from batten.errors import BattenError, BattenWarning, InputError, require_count, require_fraction, warn

try:
    from seaborn.objects import Stat
except ImportError:
    Stat = object

_POINTS_A_BEND = 8
_NAMING_A_MODEL = {"model", "formula", "curve", "degree", "span", "bandwidth", "tolerance"}


class Smooth(Stat):
    """A fitted curve and its confidence band for each group: `y`, `ymin` and `ymax` on a grid of `x`.

    Add it with `so.Line()` for the curve, and with `so.Band()` for the band. `keywords` go to `batten.fit`, with
    the columns called x and y, as in `curve="hill"` or `formula="y ~ log(x)"`. The default is a smooth model.
    A y of two values gets the binomial loss. The fit is made on the plot's scales.
    """

    def __init__(self, *, level: float = 0.95, gridsize: int = 200, **keywords: Any) -> None:
        if Stat is object:
            raise InputError("batten.Smooth needs seaborn 0.13 or later. Install it: pip install seaborn.")
        self.level, self.gridsize = require_fraction("level", level), require_count("gridsize", gridsize, 2)
        self.keywords = keywords if keywords.keys() & _NAMING_A_MODEL else {"model": "smooth", **keywords}
        recipe_of(self.keywords)

    def __repr__(self) -> str:
        settings = {"level": self.level, "gridsize": self.gridsize, **self.keywords}
        return f"Smooth({', '.join(f'{name}={value!r}' for name, value in settings.items())})"

    def _curve(self, x: Any, y: Any) -> tuple[Any, ...]:
        low, span, keywords = 0.0, 1.0, self.keywords
        if len(np.unique(y)) == 2 and recipe_of(keywords).may_classify:
            low, span, keywords = y.min(), np.ptp(y), {**keywords, "loss": "binomial"}
        result = result_of(fit({"x": x, "y": (y - low) / span}, "y", **keywords)).on_numbers
        grid = np.linspace(x.min(), x.max(), max(self.gridsize, round(_POINTS_A_BEND * result.model.size)))[
            :, None
        ]
        limits = result.interval(grid, self.level, "confidence", np.ones(len(grid)))
        return grid[:, 0], *(low + span * np.c_[result.model.predict(grid), limits[:, :, 0]].T)

    def __call__(self, data: Any, groupby: Any, orient: str, scales: Any) -> Any:
        other, failures = "y" if orient == "x" else "x", list[BattenError]()
        names = [orient, other, f"{other}min", f"{other}max"]

        def each(part: Any) -> Any:
            try:
                columns = self._curve(part[orient].to_numpy(float), part[other].to_numpy(float))
            except BattenError as error:
                failures.append(error)
                columns = (np.empty(0),) * 4
            return type(part)(dict(zip(names, columns, strict=True)))

        curves = groupby.apply(data[np.isfinite(data[["x", "y"]].astype(float)).all(axis=1)], each)
        if failures and not len(curves):
            raise failures[0]
        if failures:
            warn(BattenWarning(f"{len(failures):,} of the groups got no curve. {failures[0]}"))
        return curves
