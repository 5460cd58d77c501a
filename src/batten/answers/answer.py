"""What every answer gives, and what several of them need."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from batten.errors import InputError, UnavailableError
from batten.models.result import Result
from batten.records import stored
from batten.rows import Chunk
from batten.tables import Section
from batten.wording import option


class Answer:
    """A frozen dataclass, declared with `repr=False`. It prints as text, and displays as HTML in a notebook."""

    def sections(self) -> Sequence[Section]:
        raise NotImplementedError

    def brief(self) -> Sequence[Section]:
        """What a summary without its details shows."""
        return self.sections()

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)  # type: ignore[call-overload]

    def __repr__(self) -> str:
        return "\n\n".join(section.text() for section in self.sections())

    def _repr_html_(self) -> str:
        return "".join(section.html() for section in self.sections())


@stored("kept_answer", "shown fields level short")
@dataclass(frozen=True, repr=False)
class KeptAnswer(Answer):
    """An answer as it was given while the rows were at hand. `level` is None if it has no interval."""

    shown: Sequence[Section]
    fields: Any
    level: float | None
    short: Sequence[Section] | None = None

    def sections(self) -> Sequence[Section]:
        return self.shown

    def brief(self) -> Sequence[Section]:
        return self.shown if self.short is None else self.short

    def to_dict(self) -> Any:
        return self.fields


def require_numbers(result: Result, question: str) -> str:
    """The name of the one target."""
    if result.classes is not None or len(result.targets) != 1:
        raise UnavailableError(f"{question} needs a model of one numeric target.")
    return result.targets[0]


def kept_rows(result: Result, question: str) -> Chunk:
    """The training rows, or an even sample of them."""
    if not len(rows := result.model.survey.rows):
        raise InputError(
            f"{question} needs the training rows, and this model was saved without them. Fit it again and "
            f"ask that fit, or save it with {option('rows', True)}."
        )
    return rows
