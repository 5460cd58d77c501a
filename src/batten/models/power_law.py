"""Write a model of a logarithm as a product of powers."""

import math

import numpy as np

from batten.arrays import Array
from batten.terms.design import Design
from batten.terms.expression import ONE, ZERO, Expression, Number, Operation, apply, is_operation, total
from batten.terms.scale import VALUE, Scale

_LOG_BASES = {"log": 1.0, "log10": math.log(10), "log2": math.log(2)}


def power_law(design: Design, theta: Array, scale: Scale) -> Expression | None:
    """c·a^p·b^q·exp(the rest), or None unless the scale is a logarithm."""
    forward = scale.forward
    if not isinstance(forward, Operation) or forward.name not in _LOG_BASES or forward.arguments != (VALUE,):
        return None
    unit, eta = _LOG_BASES[forward.name], design.expression(theta)
    constant, powers, rest = 0.0, [], []
    for part in eta.children if is_operation(eta, "+") else [eta]:
        match part:
            case Number(value):
                constant += value * unit
            case Operation("*", [Number(power), Operation(name, [base])]) if name in _LOG_BASES:
                powers.append(base ** (power * unit / _LOG_BASES[name]))
            case Operation(name, [base]) if name in _LOG_BASES:
                powers.append(base ** (unit / _LOG_BASES[name]))
            case Operation("-", [Operation(name, [base])]) if name in _LOG_BASES:
                powers.append(base ** (-unit / _LOG_BASES[name]))
            case _:
                rest.append(part)
    if abs(constant) > 50:  # the factors would be huge and tiny
        return None
    others = total(rest)
    growth = ONE if others == ZERO else apply("exp", others) if unit == 1 else round(np.exp(unit)) ** others
    result: Expression = Number(scale.factor * math.exp(constant))
    for factor in [*powers, growth]:
        result = result * factor
    return result + scale.shift
