"""Read a curve that the user typed, and catch a column's name that went astray."""

import re
from collections.abc import Collection
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

from batten.curves.catalogue import CATALOGUE
from batten.errors import BattenWarning, InputError, listing, suggestion, warn
from batten.terms.expression import Expression, Parameter, Variable, inputs_of, parameters_of, substitute
from batten.terms.formula_parts import read_target
from batten.terms.parser import Tokens, parse
from batten.terms.scale import IDENTITY, Scale
from batten.values import frozen
from batten.wording import option


def written_for(text: str, column: str) -> str:
    """With a column's name for `x`."""
    name = column if re.fullmatch(r"[^\W\d][\w.]*", column) else f"`{column.replace('`', '``')}`"
    return re.sub(r"(?<![\w.`])x(?![\w.`])", lambda _: name, text)


@frozen
class TypedCurve:
    """`scale(target) ~ right`, where the left side may be missing. `columns` are all of the table's."""

    text: str
    right: str
    target: str = ""
    scale: Scale = IDENTITY
    columns: tuple[str, ...] = ()

    def __str__(self) -> str:
        return self.text

    @staticmethod
    def read(text: Any) -> "TypedCurve":
        if isinstance(text, TypedCurve):
            return text
        if not isinstance(text, str):
            raise InputError(
                f"{option('curve')} must be text: a curve's name, or an expression such as 'a*exp(-b*x)'."
            )
        if re.fullmatch(r"[\w\s–-]*", text) and " - " not in text:
            known = [name for entry in CATALOGUE.values() for name in (entry.name, *entry.aliases)]
            raise InputError(
                f"There is no curve called {text[:80]!r}.{suggestion(text[:80], known)} The named curves are "
                f"{listing(CATALOGUE, 40)}. Or write an expression, such as 'a*exp(-b*x)'."
            )
        sign = next((t for t in Tokens(text, "curve").tokens if t.kind == "symbol" and t.text in "~="), None)
        curve = TypedCurve(text, text[sign.end if sign else 0 :].strip())
        parse(curve.right, subject="curve")
        if sign is None:
            return curve
        target, scale = read_target(Tokens(f"{text[: sign.start]}~", "curve"))
        return replace(curve, target=target, scale=scale)

    def uses(self, columns: Collection[str]) -> list[str]:
        return inputs_of(parse(self.right, columns, "curve"))

    def over(self, inputs: Collection[str]) -> tuple[Expression, str]:
        """The right side and its text. Where it names no input, `x` stands for the only one."""
        curve = parse(self.right, inputs, "curve")
        if inputs_of(curve):
            return curve, self.right
        names = parameters_of(curve)
        if "x" in names and len(inputs) == 1:
            (only,) = inputs
            return substitute(curve, {Parameter("x"): Variable(only)}), written_for(self.right, only)
        hint = next(filter(None, (suggestion(name, inputs) for name in names if len(name) > 1)), "")
        raise InputError(
            f"The curve uses none of the inputs, which are {listing(inputs)}, so {listing(names) or 'no name'} "
            f"would be fitted and no column read.{hint} Write it in the columns' names."
        )

    def check_spelling(
        self, curve: Expression, inputs: Collection[str], target: str, meant: Collection[str]
    ) -> None:
        """A parameter in `meant` raises no doubt, and nor does `t0` or `t_half` beside a column `t`."""
        folded = {column.casefold(): column for column in (*self.columns, *inputs) if column != target}
        names = parameters_of(curve)
        for name in (name for name in names if name not in meant):
            close = [folded[match] for match in get_close_matches(name.casefold(), folded, n=1, cutoff=0.74)]
            if name == target:
                likeness = "is the target's name too"
            elif close and not re.fullmatch(rf"{re.escape(close[0])}(\d+|_\w+)", name):
                likeness = f"looks like the column {close[0]!r}"
            else:
                continue
            warn(
                BattenWarning(
                    f"{name!r} was fitted as a parameter, but it {likeness}. The parameters are "
                    f"{listing(names, 20)}. Correct the name, or give it a start if it is meant."
                )
            )
