"""The sizes of data past which the search narrows itself."""

from batten.data.training import Data
from batten.wording import option

_MANY_INPUTS, _ROWS_AN_INPUT = 200, 4

MANY_COEFFICIENTS = 150
"""Past so many in a straight boundary, a classifier's search is narrowed."""


def is_short_of_rows(data: Data) -> bool:
    return data.rows.width > _MANY_INPUTS and data.survey.n < _ROWS_AN_INPUT * data.rows.width


def is_wide(data: Data) -> bool:
    return data.classes is None and (len(data.schema.all_columns) > _MANY_INPUTS or is_short_of_rows(data))


def is_large(data: Data) -> bool:
    """Whether even a straight boundary has very many coefficients."""
    return data.classes is not None and data.rows.width * (len(data.classes) - 1) > MANY_COEFFICIENTS


def narrowing_of(data: Data) -> list[str]:
    """A sentence for the summary, if the search was narrowed."""
    if is_large(data):
        return [
            f"The search was narrowed, since a straight boundary alone has over {MANY_COEFFICIENTS} coefficients: "
            f"no polynomial boundary was tried. {option('model', 'classifier')} tries them."
        ]
    remark = (
        f"The search was narrowed, since there are over {_MANY_INPUTS} inputs: the smooth model takes only those "
        "that stand out."
    )
    if is_short_of_rows(data):
        remark += f" With under {_ROWS_AN_INPUT} rows for each input, the line has a ridge penalty."
    return [remark] if is_wide(data) else []
