"""A result's equation, in any format."""

from collections.abc import Sequence
from contextlib import suppress

from batten.data.schema import Column
from batten.errors import InputError, UnavailableError, require_choice
from batten.models.base import Model, Written
from batten.models.result import Result
from batten.present.export import FORMATS, digits_needed, export
from batten.present.filled import as_code, fill_lines
from batten.present.single import single_precision_remark
from batten.terms.expression import Expression, Number, is_operation, total
from batten.terms.inputs import Inputs
from batten.wording import option

_RESIDUE = 1e-14
_MOST_READ = 500
_OF_COMPLETE_ROWS = ("text", "latex", "sympy")


def class_rule(result: Result) -> list[str]:
    """How a classifier's scores give a class."""
    labels = [] if result.classes is None else result.classes.tolist()
    if len(labels) > 2:
        return ["The class is the one with the greatest score."]
    return [
        f"The boundary is score = 0, with {last!r} where the score is above 0 and {labels[0]!r} elsewhere."
        for last in labels[-1:]
    ]


def _digits(result: Result, written: Written) -> int:
    survey, outputs = result.model.survey, dict(zip(result.outputs, written.expressions, strict=True))
    if digits := (survey.outline and survey.outline.digits) or written.digits:
        return digits
    X = survey.points
    return digits_needed(outputs, Inputs(result.schema, X[:: len(X) // 200 + 1]))


def text_digits(result: Result) -> int | None:
    """How many digits the equation needs as text. None where there is none, or it is too long to be read."""
    with suppress(InputError):  # the coefficients overflow
        if result.model.size <= _MOST_READ and (written := result.model.written(result.schema, "text")):
            return _digits(result, written)
    return None


def _without_residue(expression: Expression, model: Model) -> Expression:
    """An exact fit's constant that is only rounding is left out."""
    if not (model.is_exact and is_operation(expression, "+")):
        return expression
    least = _RESIDUE * max(-model.survey.y_low[0], model.survey.y_high[0])
    return total(
        own for own in expression.children if not (isinstance(own, Number) and abs(own.value) < least)
    )


def equation(result: Result, format: str = "text") -> str:
    schema = result.schema
    written = result.model.written(schema, require_choice("format", format, FORMATS))
    if written is None:
        raise UnavailableError(
            f"A {result.model.kind} fit has no single equation. Use it to predict, "
            f"or refit with {option('model', 'smooth')}."
        )
    outputs, digits = dict(zip(result.outputs, written.expressions, strict=True)), written.digits
    if format in ("text", "latex"):
        digits = _digits(result, written)
        outputs = {name: _without_residue(own, result.model) for name, own in outputs.items()}
    remark = single_precision_remark(result, written.expressions) if format == "c32" else written.precision
    classes = [] if result.classes is None else result.classes.tolist()
    columns: Sequence[Column] = schema.all_columns
    if format not in _OF_COMPLETE_ROWS:
        expressions, columns = as_code(written.expressions, schema)
        outputs = dict(zip(outputs, expressions, strict=True))
    text = export(outputs, columns, format, digits=digits or 17, remark=remark, classes=classes)
    return (
        "\n".join([text, *fill_lines(written.expressions, schema), *class_rule(result)])
        if format == "text"
        else text
    )
