"""A result's equation, in any format."""

from batten.errors import UnavailableError, require_choice
from batten.models.result import Result
from batten.present.export import FORMATS, digits_needed, export
from batten.present.single import single_precision_remark
from batten.terms.inputs import Inputs
from batten.wording import option


def class_rule(result: Result) -> list[str]:
    """How a classifier's scores give a class."""
    labels = [] if result.classes is None else result.classes.tolist()
    if len(labels) > 2:
        return ["The class is the one with the greatest score."]
    return [
        f"The boundary is score = 0, with {last!r} where the score is above 0 and {labels[0]!r} elsewhere."
        for last in labels[-1:]
    ]


def equation(result: Result, format: str = "text") -> str:
    schema, survey = result.schema, result.model.survey
    written = result.model.written(schema, require_choice("format", format, FORMATS))
    if written is None:
        raise UnavailableError(
            f"A {result.model.kind} fit has no single equation. Use it to predict, "
            f"or refit with {option('model', 'smooth')}."
        )
    outputs, digits = dict(zip(result.outputs, written.expressions, strict=True)), written.digits
    if digits is None and format in ("text", "latex"):
        rows = survey.rows.X[:: len(survey.sample) // 200 + 1] if len(survey.sample) else survey.any_row
        digits = digits_needed(outputs, Inputs(schema, rows))
    remark = single_precision_remark(result, written.expressions) if format == "c32" else written.precision
    classes = [] if result.classes is None else result.classes.tolist()
    text = export(outputs, schema.all_columns, format, digits=digits or 17, remark=remark, classes=classes)
    return "\n".join([text, *class_rule(result)]) if format == "text" else text
