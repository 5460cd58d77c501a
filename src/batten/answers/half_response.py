"""The dose at which half respond, for a model of proportions or of two classes."""

from dataclasses import replace

import numpy as np

from batten.answers.answer import Answer
from batten.answers.readings import invert
from batten.answers.standard_curve import StandardCurve
from batten.models.result import Result
from batten.tables import Paragraphs, Section, number
from batten.values import frozen


@frozen
class HalfResponse(Answer):
    input: str
    estimate: float
    interval: tuple[float, float]
    level: float
    flag: str

    def sections(self) -> list[Section]:
        limits = f"{100 * self.level:g}% interval {' to '.join(map(number, self.interval))}"
        limits = limits if np.isfinite(self.interval).any() else "the rows set no limits to that"
        beyond = " That is outside the range tried." if self.flag else ""
        line = f"The chance is 50% at {self.input} = {number(self.estimate)} ({limits}).{beyond}"
        return [Paragraphs("Where half respond", [line])]


def half_response(result: Result, level: float) -> HalfResponse | None:
    if result.on_numbers.model.metric != "binomial_deviance":
        return None
    if result.widening > 1:  # that band is for a row, whose unused inputs may be extreme
        result = replace(result, wider=None)
    curve, one = StandardCurve.of(result, "The median dose"), np.ones(1)
    found = invert(curve, one / 2, one, one, level, "inversion")
    estimate, low, high = (float(column[0]) for column in (found.estimate, found.lower, found.upper))
    return (
        None if np.isnan(estimate) else HalfResponse(curve.name, estimate, (low, high), level, found.flag[0])
    )
