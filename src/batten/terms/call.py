"""One variable of a formula, as it was written. Builders turn it into terms."""

from collections.abc import Collection, Sequence
from dataclasses import field, replace
from functools import partial

import numpy as np

from batten.data.schema import SECONDS, Column, Schema
from batten.data.training import Data
from batten.errors import BattenWarning, InputError, listing, suggestion, warn
from batten.linalg.survey import Survey
from batten.rows import Chunk
from batten.terms.conditions import resolved
from batten.terms.design import Design
from batten.terms.expression import Variable, inputs_of, walk
from batten.terms.parser import Token, Tokens
from batten.terms.plain import Numeric
from batten.values import frozen

PERIODS = SECONDS | {"week": 7 * 86_400, "month": SECONDS["year"] / 12, "quarter": SECONDS["year"] / 4}
_NARROW = 20
"""Up to this width, the survey of the whole table has a sample of full length."""
_MEANT_IN_OTHER_UNITS = {"year": (7, 12, 24, 52, 365, 365.25), "day": (12, 24), "hour": (7, 365, 365.25)}

Option = float | str | Variable
"""A number, text in quotation marks, or a column."""


@frozen
class Call:
    """`function(arguments, options)`. The function is "" for a column or an expression on its own.

    `constants` are the arguments that hold no column, such as the 2 of poly(a, 2). `label` is the tidied text.
    As in R, two spellings such as a and I(a) are two variables.
    """

    function: str
    arguments: tuple[Numeric, ...]
    constants: tuple[float, ...]
    options: tuple[tuple[str, Option], ...]
    label: str
    tokens: Tokens = field(compare=False, repr=False)
    token: Token = field(compare=False, repr=False)

    @property
    def columns(self) -> list[str]:
        named = [value for _, value in self.options if isinstance(value, Variable)]
        return inputs_of(*(item.value for item in self.arguments), *named)

    @property
    def column(self) -> str | None:
        """The column that the call stands for as it is, as a, I(a) and C(a) do."""
        value = self.arguments[0].value if self.arguments else None
        if isinstance(value, Variable) and (
            self.function == "C" or self.label in (value.name, f"I({value.name})")
        ):
            return value.name
        return None

    def error(self, problem: str) -> InputError:
        """An error that points at the call."""
        return self.tokens.error(problem, self.token)

    def settings(self, most: int, names: Sequence[str] = ()) -> dict[str, Option]:
        """Check for 1 to `most` arguments and no options but `names`, which the constants fill in order."""
        if not 1 <= len(self.arguments) <= most or len(self.constants) > len(names):
            inputs = "one input" if most == 1 else f"1 to {most} inputs"
            raise self.error(f"{self.function} takes {inputs}{(f', and {listing(names)}' if names else '')}.")
        found: dict[str, Option] = dict(zip(names, self.constants, strict=False))
        for name, value in self.options:
            if name not in names:
                hint = suggestion(name, names) or f" It takes {listing(names) or 'none'}."
                raise self.error(f"{self.function} has no option {name!r}.{hint}")
            if name in found:
                raise self.error(f"{name} is given twice.")
            found[name] = value
        return found

    def count(self, name: str, value: Option, most: int, least: int = 1) -> int:
        if not isinstance(value, float) or not value.is_integer() or not least <= value <= most:
            raise self.error(f"{name} must be a whole number from {least} to {most}.")
        return int(value)

    def resolved(self, schema: Schema) -> "Call":
        """With its comparisons and truth values as numbers."""
        try:
            arguments = tuple(replace(item, value=resolved(item.value, schema)) for item in self.arguments)
        except InputError as error:
            raise self.error(str(error)) from None
        return replace(self, arguments=arguments)

    def numbers(self, schema: Schema) -> tuple[Numeric, ...]:
        """The arguments, none of which may hold a category."""
        for node in walk(*(item.value for item in self.arguments)):
            if isinstance(node, Variable) and schema.places[node.name][0].levels:
                raise self.error(
                    f"{self.label} needs numbers, but {node.name!r} is a category. A category can stand alone, "
                    "in a product with * or a colon, or in a comparison with one of its levels."
                )
        return self.arguments

    def period(self, value: Option, schema: Schema) -> float:
        """A period in the first argument's units, from a number or from a word in `PERIODS`."""
        item = self.arguments[0].value
        column = schema.places[item.name][0] if isinstance(item, Variable) else Column("")
        if isinstance(value, str) and value in PERIODS and column.unit:
            return PERIODS[value] / SECONDS[column.unit]
        if not isinstance(value, float) or value <= 0:
            raise self.error(
                f"period must be a number above 0 or, for dates, one of {listing(PERIODS)} in quotes."
            )
        if value in _MEANT_IN_OTHER_UNITS.get(column.unit, ()):
            warn(
                BattenWarning(
                    f"{column.name} is counted in {column.unit}s, so {self.label} repeats every {value:g} "
                    f'{column.unit}s. For another cycle, name it, as in period="week" or period="year".'
                )
            )
        return value

    def survey(self, data: Data) -> Survey:
        """The arguments' ranges and a sample of their values, in one pass at most."""
        values = [item.value for item in self.numbers(data.schema)]
        at = [data.schema.places[value.name][1].start for value in values if isinstance(value, Variable)]
        if len(at) == len(values) and data.rows.width <= _NARROW:
            whole = data.survey
            sample = np.c_[whole.rows.X[:, at], whole.sample[:, len(whole.low) :]]
            return replace(whole, low=whole.low[at], high=whole.high[at], sample=sample)
        return data.rows.reduce(partial(_survey, Design(data.schema, self.numbers(data.schema), False)))

    def require_columns(self, known: Collection[str]) -> None:
        for name in self.columns:
            require_column(name, known, self.tokens, self.token)


def _survey(design: Design, chunk: Chunk) -> Survey:
    return Survey.of(replace(chunk, X=design.lifted(chunk)))


def require_column(name: str, known: Collection[str], tokens: Tokens, start: Token) -> None:
    """Point at the first use of an unknown name, from `start` on."""
    if name not in known:
        uses = (t for t in tokens.tokens if t.start >= start.start and t.text == name and t.kind != "string")
        hint = suggestion(name, known) or f" The columns are {listing(known, 20)}."
        if odd := [item for item in known if item.startswith(name) and not item.isidentifier()]:
            hint = f" Put a name such as `{odd[0]}` in backticks."
        raise tokens.error(f"There is no column {name!r}.{hint}", next(uses, start))
