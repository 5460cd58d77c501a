"""What the user says about a curve's parameters: starts, bounds, fixed values, and which the levels share."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import field, replace
from numbers import Real
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.curves.form import Form
from batten.curves.problem import CurveProblem
from batten.errors import InputError, listing, suggestion
from batten.values import frozen


@frozen
class Limits:
    """A name such as `km[treated]` is for one level, and `km` for all."""

    start: dict[str, float] = field(default_factory=dict)
    bounds: dict[str, tuple[float, float]] = field(default_factory=dict)
    """A fixed value is a pair of equal bounds."""
    shared: tuple[str, ...] | None = None

    @classmethod
    def of(cls, start: Any = None, bounds: Any = None, fixed: Any = None, shared: Any = None) -> "Limits":
        """Check the keywords as the user gave them."""
        starts = {name: _number(f"The start of {name!r}", v) for name, v in _mapping("start", start).items()}
        pairs = {name: _pair(name, pair) for name, pair in _mapping("bounds", bounds).items()}
        values = {name: _number(f"The fixed {name!r}", v) for name, v in _mapping("fixed", fixed).items()}
        for name, value in (starts | values).items():
            low, high = pairs.get(name, (value, value))
            if not low <= value <= high:
                raise InputError(f"{name}={value:g} lies outside its bounds, {low:g} to {high:g}.")
        return cls(starts, pairs | {name: (value, value) for name, value in values.items()}, _names(shared))

    @property
    def held(self) -> tuple[str, ...]:
        return tuple(name for name, (low, high) in self.bounds.items() if low == high)

    @property
    def names(self) -> set[str]:
        """Without their levels."""
        return {name.partition("[")[0] for name in (*self.start, *self.bounds, *(self.shared or ()))}

    @property
    def by_level(self) -> list[str]:
        return [name for name in (*self.start, *self.bounds) if "[" in name]

    @property
    def needs_levels(self) -> bool:
        return self.shared is not None or bool(self.by_level)

    def at(self, level: str | None) -> "Limits":
        """Those of one level, or of none, under the plain names."""

        def own(given: dict[str, Any]) -> dict[str, Any]:
            plain = {name: value for name, value in given.items() if "[" not in name}
            return plain | {name: given[key] for name in self.names if (key := f"{name}[{level}]") in given}

        return Limits(own(self.start), own(self.bounds))

    def fixing(self, values: Mapping[str, float]) -> "Limits":
        return replace(self, bounds=self.bounds | {name: (value, value) for name, value in values.items()})

    def is_negative(self, name: str) -> bool:
        return self.start.get(name, 1.0) < 0 or self.bounds.get(name, (0.0, 1.0))[1] <= 0

    def negated(self, name: str) -> "Limits":
        """For the slope of a falling curve. A limit that was given without a sign is on its size."""
        start, bounds = dict(self.start), dict(self.bounds)
        if name in start:
            start[name] = -abs(start[name])
        low, high = bounds.get(name, (-math.inf, math.inf))
        if low >= 0 or (low == -math.inf and 0 < high < math.inf):
            bounds[name] = (-high, -low)
        return replace(self, start=start, bounds=bounds)

    def require_known(self, names: Collection[str]) -> None:
        for name in sorted(self.names):
            if name not in names:
                known = f"Its parameters are {listing(names, 20)}.{suggestion(name, names)}"
                raise InputError(f"The curve has no parameter {name!r}. {known}")

    def pose(
        self,
        form: Form,
        inputs: Mapping[str, Array],
        y: Array,
        root: Array | None,
        positive: Collection[str] = (),
        slope: str = "",
    ) -> CurveProblem:
        """The `slope` is among the `positive` parameters, but may be negative."""
        self.require_known(form.names)
        for name in positive:
            given = min(self.start.get(name, 1.0), self.bounds.get(name, (0.0, 1.0))[1])
            if name == slope and (self.start.get(name) == 0 or self.bounds.get(name) == (0, 0)):
                raise InputError(f"This curve is flat where its {name!r} is 0. Give another value.")
            if name != slope and given <= 0:
                raise InputError(
                    f"This curve's {name!r} is positive, so it cannot be {given:g}. For another form, name "
                    "another curve or write out the expression."
                )
        lower, upper = np.array([self.bounds.get(name, (-np.inf, np.inf)) for name in form.names]).T
        return CurveProblem(
            form, inputs, y, root, lower, upper, np.array([name in positive for name in form.names])
        )


def _names(given: Any) -> tuple[str, ...] | None:
    if given is None:
        return None
    names = given.split(",") if isinstance(given, str) else given
    names = list(names) if isinstance(names, Iterable) and not isinstance(names, Mapping) else [None]
    if not all(isinstance(name, str) and "[" not in name for name in names):
        raise InputError(
            f"shared must list the names of parameters, such as ['top', 'bottom'], not {given!r}."
        )
    return tuple(name.strip() for name in names if name.strip())


def _mapping(keyword: str, given: Any) -> Mapping[str, Any]:
    if given is not None and not (isinstance(given, Mapping) and all(isinstance(key, str) for key in given)):
        raise InputError(f"{keyword} must be a dict whose keys are the names of parameters, not {given!r}.")
    return given or {}


def _number(subject: str, value: Any, endless: bool = False) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not (endless or math.isfinite(value)):
        raise InputError(f"{subject} must be a finite number, not {value!r}.")
    return float(value)


def _pair(name: str, pair: Any) -> tuple[float, float]:
    if isinstance(pair, tuple | list | np.ndarray) and len(pair) == 2:
        low, high = (
            none if end is None else _number(f"A bound of {name!r}", end, endless=True)
            for end, none in zip(pair, (-math.inf, math.inf), strict=True)
        )
        if low < high or (low == high and math.isfinite(low)):
            return low, high
    raise InputError(f"The bounds of {name!r} must be (low, high), with None for an open end, not {pair!r}.")
