"""Turn a fitted polynomial into the expression that suits a format."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from batten.arrays import EPS
from batten.data.schema import Schema
from batten.errors import InputError, PrecisionWarning, warn
from batten.models.base import OVERFLOW, TEXT_ERROR, Written
from batten.models.forms import Factor, PowerForm
from batten.terms.expression import (
    ZERO,
    Expression,
    Indicator,
    Named,
    Number,
    Operation,
    Variable,
    substitute,
)

_CODE_ERROR = 1e-10

Terms = list[tuple[tuple[Factor, ...], float]]


def _terms(form: PowerForm, output: int) -> Terms:
    values = form.coefficients[:, output].tolist()
    return [(term, value) for term, value in zip(form.terms, values, strict=True) if value]


def _factor(factor: Factor, schema: Schema) -> Expression:
    item = schema.inputs[factor[0]]
    name = item.column.name
    return (Variable(name) if item.level is None else Indicator(name, item.level)) - factor[1]


def _sum(parts: list[Expression]) -> Expression:
    """Unsimplified, like the products below, so that a coefficient of 1 is still written."""
    return Operation("+", tuple(parts)) if len(parts) > 1 else parts[0] if parts else ZERO


def nested_polynomial(form: PowerForm, schema: Schema, output: int = 0) -> Expression:
    """Horner's rule in any number of inputs."""

    def nest(terms: Terms) -> Expression:
        by_factor = defaultdict[Factor, Terms](list)
        for factors, value in terms:
            if factors:
                by_factor[factors[0]].append((factors[1:], value))
        products = [Operation("*", (nest(rest), _factor(f, schema))) for f, rest in by_factor.items()]
        return _sum([*products, *(Number(value) for factors, value in terms if not factors)])

    return nest(_terms(form, output))


def expanded_polynomial(form: PowerForm, schema: Schema, output: int = 0) -> Expression:
    """One term after another, as people write it."""
    parts = []
    for factors, value in _terms(form, output):
        term: Expression = Number(value)
        for factor, power in Counter(factors).items():
            term = Operation("*", (term, _factor(factor, schema) ** power))
        parts.append(term)
    return _sum(parts)


def _computable(raw: PowerForm, centred: PowerForm, format: str) -> PowerForm:
    """Raw powers where they keep their digits, and otherwise the better form."""
    rounding = 5e-15 if format == "excel" else 4 * EPS  # Excel reads 15 digits of a number
    if raw.sensitivity * rounding <= _CODE_ERROR / 100:
        return raw
    form = min(centred, raw, key=lambda f: f.sensitivity)
    if form.sensitivity * rounding > 100 * _CODE_ERROR:  # the bound is some hundred times the usual error
        warn(
            PrecisionWarning(
                "This formula's terms cancel, so it may differ from predict by up to "
                f"{form.sensitivity * rounding:.0e} of the fit's spread. Lower the degree, or use the saved "
                "model instead."
            )
        )
    return form


def _readable(raw: PowerForm, centred: PowerForm) -> tuple[PowerForm, int]:
    """Pick a form and enough digits that rounding does not show in the curve."""

    def digits(form: PowerForm) -> int:
        return next((n for n in range(6, 17) if form.sensitivity * 5 * 10.0**-n <= TEXT_ERROR), 17)

    if digits(raw) <= 10:
        return raw, digits(raw)
    form = min(raw, centred, key=digits)
    how = "about the middle of the data" if form.centred else f"with {digits(form)} digits"
    warn(
        PrecisionWarning(
            f"Rounding matters in this equation: raw powers with rounded coefficients would give another curve, so "
            f"it is written {how}. To compute with it, take the python, excel, c or sql format."
        )
    )
    return form, digits(form)


def _for_float32(form: PowerForm, schema: Schema, output: int) -> Expression:
    """Where coefficients would leave float32's range, the inputs are scaled by powers of two, which is exact."""
    sizes = np.abs(form.coefficients[:, output])
    if ((sizes == 0) | ((sizes > 1e-30) & (sizes < 1e30))).all():
        return nested_polynomial(form, schema, output)
    units = np.where(schema.is_indicator, 1.0, np.ldexp(1.0, np.frexp(form.reach)[1]))
    growth = np.array([[np.prod([units[j] for j, _ in term])] for term in form.terms])
    terms = [tuple((j, origin / units[j]) for j, origin in term) for term in form.terms]
    scaled = nested_polynomial(
        replace(form, terms=terms, coefficients=form.coefficients * growth), schema, output
    )
    inputs = {
        Variable(name): unit for name, unit in zip(schema.names, units.tolist(), strict=True) if unit != 1
    }
    return substitute(scaled, {x: Named(f"{x.name}_scaled", x * (1 / unit)) for x, unit in inputs.items()})


def written(raw: PowerForm, centred: PowerForm, schema: Schema, format: str) -> Written:
    if not np.isfinite(centred.coefficients).all() or np.isinf(min(raw.sensitivity, centred.sensitivity)):
        raise InputError(OVERFLOW)
    if format == "c32":
        best = min(raw, centred, key=lambda form: form.sensitivity)
        return Written([_for_float32(best, schema, j) for j in range(best.coefficients.shape[1])])
    readable = format in ("text", "latex")
    form, digits = _readable(raw, centred) if readable else (_computable(raw, centred, format), 17)
    build = expanded_polynomial if readable else nested_polynomial
    single = form.sensitivity * 4 * float(np.finfo(np.float32).eps)
    return Written(
        [build(form, schema, j) for j in range(form.coefficients.shape[1])],
        digits,
        f"In 32 bits it may be off by {single:.0e} of the fit's standard deviation.",
    )
