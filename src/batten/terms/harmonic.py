"""harmonic(t, period=12, order=2): a season, as sines and cosines."""

from dataclasses import replace

import numpy as np

from batten.arrays import Array
from batten.data.training import Data
from batten.errors import RankWarning, listing, warn
from batten.records import stored
from batten.terms.call import Call
from batten.terms.expression import PI, Expression, Variable, apply, total
from batten.terms.inputs import Inputs
from batten.terms.plain import Numeric
from batten.terms.term import Term
from batten.values import frozen

MAX_ORDER = 200
_MOST_CYCLES = 1e12
_WAVES = {"sin": np.sin, "cos": np.cos}
_ROUNDING = 1e-7


@stored("harmonic_term", "argument period waves")
@frozen
class Harmonic(Term):
    """Each of `waves` is ("sin" or "cos", k), for that function of 2πk·argument/period."""

    argument: Numeric
    period: float
    waves: tuple[tuple[str, int], ...]

    def __post_init__(self) -> None:
        if not self.waves or not self.period > 0 or any(wave not in _WAVES for wave, _ in self.waves):
            raise ValueError("a season needs a period, and sines or cosines")

    @property
    def label(self) -> str:
        return f"harmonic({self.argument.name}, period={self.period:g}, order={self.waves[-1][1]})"

    @property
    def names(self) -> tuple[str, ...]:
        turns = self.argument.factor_names[0] + (f"/{self.period:.10g}" if self.period != 1 else "")
        return tuple(f"{wave}({2 * k}*pi*{turns})" for wave, k in self.waves)

    @property
    def cycle(self) -> float | None:
        return self.period if isinstance(self.argument.value, Variable) else None

    def at(self, t: Array) -> Array:
        return np.array([_WAVES[wave](2 * k * np.pi * t / self.period) for wave, k in self.waves]).T

    def columns(self, inputs: Inputs) -> Array:
        return self.at(self.argument.columns(inputs)[:, 0])

    def expression(self, coefficients: Array) -> Expression:
        pairs = zip(coefficients.tolist(), self.waves, strict=True)
        return total(
            c * apply(wave, 2 * k * PI * self.argument.value / self.period) for c, (wave, k) in pairs
        )


def _distinct(columns: Array) -> Array:
    """Flag the columns that more than rounding keeps apart from the constant and the earlier ones."""
    basis, flags = np.full((len(columns), 1), len(columns) ** -0.5), []
    for column in columns.T:
        for _ in range(2):
            column = column - basis @ (basis.T @ column)
        flags.append(column.std() > _ROUNDING)
        basis = np.column_stack([basis, column / np.linalg.norm(column)]) if flags[-1] else basis
    return np.array(flags)


def harmonic(call: Call, data: Data) -> Term:
    """Waves that the data's spacing hides are left out: as rounding errors they would get huge coefficients."""
    settings = call.settings(1, ("period", "order"))
    if "period" not in settings:
        raise call.error('harmonic needs a period, as in period=12, or period="year" for dates.')
    (argument,) = call.numbers(data.schema)
    order = call.count("order", settings.get("order", 1.0), MAX_ORDER)
    waves = tuple((wave, k) for k in range(1, order + 1) for wave in _WAVES)
    term = Harmonic(argument, call.period(settings["period"], data.schema), waves)
    survey = call.survey(data)
    if max(-survey.low[0], survey.high[0]) > _MOST_CYCLES * term.period:
        raise call.error(f"The period is too short for float64 to place {argument.name} within a cycle.")
    columns = term.at(survey.rows.X[:, 0])
    kept = _distinct(columns)
    if not kept.any():
        measure = data.schema.units().get(argument.name)
        raise call.error(
            f"Every row falls at the same point of a cycle of {term.period:g}. "
            + (
                f'{argument.name} is in {measure}: name the cycle, as in period="year".'
                if measure
                else "Check the period."
            )
        )
    if (hidden := ~kept & (np.abs(columns).max(axis=0) > _ROUNDING)).any():
        names = listing(np.array(term.names)[hidden].tolist())
        warn(
            RankWarning(
                f"The rows cannot tell {names} from slower waves, so {call.label} leaves them out. Lower the order."
            )
        )
    return replace(term, waves=tuple(wave for wave, keep in zip(waves, kept, strict=True) if keep))
