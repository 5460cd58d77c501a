"""Write a fitted polynomial as text, LaTeX or code."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from batten.arrays import EPS
from batten.data.schema import Input, Schema
from batten.errors import InputError, PrecisionWarning, require_choice, warn
from batten.present.dialects import DIALECTS, latex_name
from batten.present.forms import Factor, Form

FORMATS = ("text", "latex", *DIALECTS)
_CODE_ERROR = 1e-10
_TEXT_ERROR = 1e-5
_LONGEST_SUM = 100  # parsers limit the depth of an expression's tree

Terms = list[tuple[tuple[Factor, ...], float]]


def _sum(parts: list[str]) -> str:
    if len(parts) > _LONGEST_SUM:
        return _sum([f"({_sum(parts[i : i + _LONGEST_SUM])})" for i in range(0, len(parts), _LONGEST_SUM)])
    return "".join(parts[:1] + [f" - {p[1:]}" if p[0] == "-" else f" + {p}" for p in parts[1:]]) or "0.0"


def _shifted(name: str, origin: float) -> str:
    return f"({name} {'-' if origin > 0 else '+'} {abs(origin):.15g})" if origin else name


def _nested(terms: Terms, spell: Callable[[Factor], str]) -> list[str]:
    """Horner's rule in any number of inputs, as a list of summands. Every product starts from a float."""
    parts, by_factor = [], defaultdict[Factor, Terms](list)
    for factors, value in terms:
        if factors:
            by_factor[factors[0]].append((factors[1:], value))
        else:
            parts.append(repr(value))
    products = []
    for factor, rest in by_factor.items():
        inner = _nested(rest, spell)
        products.append(f"{inner[0] if len(inner) == 1 else f'({_sum(inner)})'}*{spell(factor)}")
    return products + parts


def _terms(form: Form, output: int) -> Terms:
    return [
        (term, value)
        for term, value in zip(form.terms, form.coefficients[:, output].tolist(), strict=True)
        if value
    ]


def _code(raw: Form, centred: Form, schema: Schema, language: str) -> str:
    rounding = 5e-15 if language == "excel" else 4 * EPS  # Excel reads 15 digits of a number
    form = (
        raw
        if raw.sensitivity * rounding <= _CODE_ERROR / 100
        else min(centred, raw, key=lambda f: f.sensitivity)
    )
    if form.sensitivity * rounding > 100 * _CODE_ERROR:  # the bound is some hundred times the usual error
        warn(
            PrecisionWarning(
                "This formula's terms cancel, so it may differ from predict by up to "
                f"{form.sensitivity * rounding:.0e} "
                "of the fit's spread. Lower the degree, or use the saved model instead."
            )
        )
    dialect: Any = DIALECTS[language](schema.all_columns)

    def spell(factor: Factor) -> str:
        name, origin = dialect.spell(schema.inputs[factor[0]]), factor[1]
        return f"({name} {'-' if origin > 0 else '+'} {abs(origin)!r})" if origin else name

    return dialect.finish([_sum(_nested(_terms(form, j), spell)) for j in range(form.coefficients.shape[1])])


def _readable(raw: Form, centred: Form) -> tuple[Form, int]:
    """Pick a form and enough digits that rounding does not show in the curve."""

    def digits(form: Form) -> int:
        return next((n for n in range(6, 17) if form.sensitivity * 5 * 10.0**-n <= 10 * _TEXT_ERROR), 17)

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


def text_name(name: str) -> str:
    return name if re.fullmatch(r"[^\W\d][\w.]*", name) else f"`{name}`"


def _text_input(item: Input) -> str:
    return text_name(item.column.name) + ("" if item.level is None else f"[{item.level}]")


def _written(form: Form, output: int, digits: int, schema: Schema, latex: bool) -> str:
    parts = []
    for factors, value in _terms(form, output):
        words = [
            re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", f"{value:.{digits}g}")
            if latex
            else f"{value:.{digits}g}"
        ]
        for (j, origin), power in Counter(factors).items():
            name = _shifted(
                latex_name(schema.inputs[j].name) if latex else _text_input(schema.inputs[j]), origin
            )
            words.append(name if power == 1 else f"{name}^{{{power}}}" if latex else f"{name}^{power}")
        parts.append((r"\," if latex else "*").join(words))
    return _sum(parts)


def equation(raw: Form, centred: Form, schema: Schema, outputs: Sequence[str], format: str) -> str:
    """Write one formula for each output. `outputs` names the left-hand sides of text and LaTeX."""
    require_choice("format", format, FORMATS)
    if not np.isfinite(centred.coefficients).all() or np.isinf(min(raw.sensitivity, centred.sensitivity)):
        raise InputError(
            "The coefficients overflow float64 in these units. Express the inputs in other units."
        )
    if format in DIALECTS:
        return _code(raw, centred, schema, format)
    latex = format == "latex"
    form, digits = _readable(raw, centred)
    lines = [
        f"{latex_name(name) if latex else text_name(name)} = {_written(form, j, digits, schema, latex)}"
        for j, name in enumerate(outputs)
    ]
    if latex:
        lines += [latex_name(f"{name} in {measure}") for name, measure in schema.units().items()]
        return " \\\\\n".join(lines)
    return "\n".join(
        lines + [f"with {text_name(name)} in {measure}" for name, measure in schema.units().items()]
    )
