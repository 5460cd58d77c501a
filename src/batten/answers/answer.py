"""What every answer gives, and what several of them need."""

from collections.abc import Sequence
from copy import copy
from dataclasses import FrozenInstanceError, asdict
from typing import Any, ClassVar, Self

import polars as pl

from batten.arrays import Array
from batten.data.libraries import in_library, library_for
from batten.errors import InputError, UnavailableError
from batten.models.result import Result
from batten.records import stored
from batten.rows import Chunk
from batten.tables import Section, Table, number, probability
from batten.values import frozen, frozen_object
from batten.wording import option


class Answer:
    """A `frozen` class that prints as text, and displays as HTML in a notebook."""

    _library: ClassVar[str | None] = None

    def sections(self) -> Sequence[Section]:
        raise NotImplementedError

    def brief(self) -> Sequence[Section]:
        """What a summary without its details shows."""
        return self.sections()

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)  # type: ignore[call-overload]

    def frame(self) -> pl.DataFrame:
        """A row for each record of `to_dict`, or one for all of it."""
        fields = self.to_dict()
        return pl.json_normalize(fields if isinstance(fields, list) else [fields], infer_schema_length=None)

    def to_frame(self, library: str | None = None) -> Any:
        """A frame of "pandas" or "polars". The default is the library of the data that were fitted, or polars."""
        return in_library(self.frame(), library_for(None, library, self._library))

    def fitted_with(self, library: str | None) -> Self:
        vars(twin := copy(self))["_library"] = library
        return twin

    def _refuse_a_field(self, name: str) -> None:
        if name in getattr(self, "__dataclass_fields__", ()):
            raise FrozenInstanceError(
                f"An answer cannot be changed. Keep {name!r} in a variable of your own."
            )

    def __setattr__(self, name: str, value: Any) -> None:
        self._refuse_a_field(name)
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        self._refuse_a_field(name)
        super().__delattr__(name)

    def __repr__(self) -> str:
        return "\n\n".join(section.text() for section in self.sections())

    def _repr_html_(self) -> str:
        return "".join(section.html() for section in self.sections())


_MOST_ROWS, _FIRST_ROWS = 70, 20


@frozen_object
class Tabular(Answer):
    """Named columns, each of which is an item and an attribute. `low` and `high` are limits at `confidence`."""

    title: str
    columns: dict[str, Array]
    confidence: float | None
    notes: Sequence[str] = ()

    def __getitem__(self, column: str) -> Array:
        return self.columns[column]

    def __getattr__(self, column: str) -> Array:
        if column not in vars(self).get("columns", ()):
            raise AttributeError(f"{type(self).__name__} has no column {column!r}.")
        return self.columns[column]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def to_dict(self) -> dict[str, Any]:
        return {name: values.tolist() for name, values in self.columns.items()}

    def frame(self) -> pl.DataFrame:
        return pl.DataFrame(
            {name: v.tolist() if v.dtype == object else v for name, v in self.columns.items()}
        )

    def sections(self) -> Sequence[Section]:
        share, count = (
            f"{100 * (self.confidence or 0):g}%",
            len(self) if len(self) <= _MOST_ROWS else _FIRST_ROWS,
        )
        headers = {"std_error": "std. error", "low": f"{share} low", "high": f"{share} high", "p_value": "p"}
        headers = headers if self.confidence else {}
        cells = [
            map(
                str if values.dtype.kind != "f" else probability if headers.get(name) == "p" else number,
                values[:count],
            )
            for name, values in self.columns.items()
        ]
        labels = sum(values.dtype.kind != "f" for values in self.columns.values())
        rows = [list(row) for row in zip(*cells, strict=True)]
        more = [f"And {len(self) - count:,} more rows, which to_frame() and the JSON have."] * (
            count < len(self)
        )
        notes = [*more, *filter(None, self.notes)]
        return [
            Table(self.title, [headers.get(name, name) for name in self.columns], rows, labels, notes=notes)
        ]


@stored("kept_answer", "shown fields level short")
@frozen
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
