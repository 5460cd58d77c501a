"""The scale on which a model is linear: a transform of the target, or a link."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from batten.arrays import Array
from batten.errors import InputError, OutsideDomain
from batten.records import stored
from batten.rows import Chunk
from batten.terms.calculus import Evaluator, derivative, evaluate, evaluator
from batten.terms.domain import undefined
from batten.terms.expression import Expression, Number, Operation, Variable, apply, inputs_of, substitute
from batten.values import frozen

VALUE = Variable("value")
"""Stands for the argument in a scale's two expressions."""


@lru_cache(64)
def _slope(expression: Expression) -> Expression:
    return derivative(expression, VALUE)


@lru_cache(64)
def _planned(expression: Expression) -> Evaluator:
    return evaluator([expression])


def _values(expression: Expression, x: Array) -> Array:
    """A search applies the same few scales thousands of times, so each is planned once."""
    return np.full(np.shape(x), _planned(expression)({VALUE.name: x}, {})[0], np.float64)


@stored("scale", "forward inverse pattern target factor shift")
@frozen
class Scale:
    """η = forward(y), and a prediction is factor·inverse(η) + shift.

    `pattern` writes the scale around a name, as "log({})". `factor` and `shift` correct a median to a mean.
    `target` names the column in messages. The target's own scale may have an `inverse` that sets a floor.
    """

    forward: Expression
    inverse: Expression
    pattern: str
    target: str = "y"
    factor: float = 1.0
    shift: float = 0.0

    @staticmethod
    def of(forward: Expression, pattern: str, target: str = "y") -> "Scale":
        """The scale of an expression that holds `VALUE` once."""
        return Scale(forward, _inverted(forward), pattern, target)

    def named(self, target: str) -> "Scale":
        return replace(self, target=target) if self.bends else self

    def corrected(self, factor: float = 1.0, shift: float = 0.0) -> "Scale":
        """To the mean: a logarithm takes the mean of exp(residual) as `factor`, a root their variance as `shift`."""
        return replace(self, factor=float(factor), shift=float(shift))

    @property
    def untamed(self) -> "Scale":
        """With the exact inverse, and no correction."""
        return Scale.of(self.forward, self.pattern, self.target)

    def biases(self, residuals: Array) -> Array:
        """For a logarithm or a root, the values whose mean `to_mean` takes: Duan's smearing estimate.

        A logarithm's residuals have no units, so they can be capped against overflow.
        """
        return np.exp(np.minimum(residuals, 30)) if self.forward == LOG.forward else residuals**2

    def to_mean(self, bias: float) -> "Scale":
        return self.corrected(factor=bias) if self.forward == LOG.forward else self.corrected(shift=bias)

    @property
    def bends(self) -> bool:
        return self.forward != VALUE

    @property
    def is_curved(self) -> bool:
        """False for a mere change of units, under which a mean stays a mean."""
        return bool(inputs_of(derivative(self.forward, VALUE)))

    @property
    def is_corrected(self) -> bool:
        return (self.factor, self.shift) != (1.0, 0.0)

    def label(self, target: str) -> str:
        return self.pattern.replace("{}", target)

    def expression(self, eta: Expression) -> Expression:
        """The prediction, given η."""
        return self.factor * substitute(self.inverse, {VALUE: eta}) + self.shift

    def to(self, y: Array) -> Array:
        return _values(self.forward, y) if self.bends else y

    def back(self, eta: Array) -> Array:
        return self.factor * (eta if self.inverse == VALUE else _values(self.inverse, eta)) + self.shift

    def slope(self, eta: Array) -> Array:
        """The derivative of `back`."""
        return self.factor * _values(_slope(self.inverse), eta)

    def limits(self, eta: Array, reach: Array) -> Array:
        """The image of η ± reach, rows by (lower, upper). An end that passes a pole is infinite."""
        if not self.bends:
            return self.back(np.stack([eta - reach, eta + reach], axis=1))
        middle, step = self.back(eta), np.where(self.slope(eta) < 0, -reach, reach)
        low, high, known = self.back(eta - step), self.back(eta + step), ~np.isnan(reach)
        low[known & ~(low <= middle)], high[known & ~(high >= middle)] = -np.inf, np.inf
        return np.stack([low, high], axis=1)

    def of_rows(self, chunk: Chunk) -> Array:
        """The training targets on this scale. Each must come back from it."""
        eta = self.to(chunk.y)
        if self.bends:
            returned = _values(self.inverse, eta)
            with np.errstate(invalid="ignore"):
                lost = np.abs(returned - chunk.y) > 1e-6 * (1 + np.abs(chunk.y))
            if (bad := (lost | ~np.isfinite(eta))[:, 0]).any():
                at, label = int(bad.argmax()), self.label(self.target)
                row, value = int(chunk.positions[at]), chunk.y[at, 0]
                if np.isfinite(eta[at, 0]):
                    raise OutsideDomain.at(
                        f"row {row:,}",
                        {self.target: float(value)},
                        f"{label} cannot be undone at row {row:,}, where column {self.target!r} is {value:g}. "
                        "Use a transform that keeps the target's values apart.",
                    )
                forward = substitute(self.forward, {VALUE: Variable(self.target)})
                raise undefined(label, forward, {self.target: value}, row)
        return eta


_PAIRS = {"exp": "log", "expm1": "log1p", "asinh": "sinh", "atanh": "tanh", "atan": "tan", "-": "-"}
_UNDO: dict[str, Callable[[Expression], Expression]] = {
    **{a: partial(apply, b) for pair in _PAIRS.items() for a, b in (pair, pair[::-1])},
    "log10": lambda y: 10**y,
    "log2": lambda y: 2**y,
    "sqrt": lambda y: apply("max", y, 0) ** 2,
    "asin": lambda y: apply("sin", apply("max", apply("min", y, math.pi / 2), -math.pi / 2)),
}


def _inverted(node: Expression) -> Expression:
    """Peel the operations off `VALUE`, from the outside in."""
    result: Expression = VALUE
    while node != VALUE:
        match node:
            case Operation("log", [Operation("/", [share, rest])]) if rest == 1 - share:
                node, result = share, 1 / (1 + apply("exp", -result))
                continue
        inner = [child for child in node.children if inputs_of(child)]
        if not isinstance(node, Operation) or len(inner) != 1:
            raise InputError("It must hold the target once, so that it can be undone.")
        others = [Number(float(evaluate(child, {}))) for child in node.children if child is not inner[0]]
        first = node.children[0] is inner[0]
        match node.name, others:
            case "+", _:
                result = result - sum(other.value for other in others)
            case "*", [other]:
                result = result / other
            case "/", [other]:
                result = result * other if first else other / result
            case "^", [Number(power)] if first and power:
                result = (result if power == -1 else apply("max", result, 0)) ** (1 / power)
            case "^", [Number(base)] if base > 0 and base != 1:
                result = apply("log", result) / math.log(base)
            case name, [] if name in _UNDO:
                result = _UNDO[name](result)
            case name, _:
                raise InputError(f"{name} cannot be undone, so predictions would have no units.")
        node = inner[0]
    return result


IDENTITY = Scale.of(VALUE, "{}")
LOG = Scale.of(apply("log", VALUE), "log({})")
SQRT = Scale.of(apply("sqrt", VALUE), "sqrt({})")
LOGIT = Scale.of(apply("log", VALUE / (1 - VALUE)), "logit({})")
