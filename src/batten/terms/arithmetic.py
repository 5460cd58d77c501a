"""R's expressions inside a formula: arithmetic, with comparisons, logic, `%in%`, `%%` and `%/%`."""

from batten.terms.conditions import Quoted
from batten.terms.expression import (
    COMPARISONS,
    ONE,
    PI,
    ZERO,
    Expression,
    Variable,
    apply,
    total,
)
from batten.terms.parser import FUNCTIONS, Reader, Token, Tokens

TRUTHS = {"TRUE": ONE, "True": ONE, "FALSE": ZERO, "False": ZERO}
_CONSTANTS = {"pi": PI, **TRUTHS}


def _resolve(token: Token) -> Expression:
    return (
        _CONSTANTS[token.text] if token.kind == "name" and token.text in _CONSTANTS else Variable(token.text)
    )


class Arithmetic(Reader):
    """From the loosest operator to the tightest: |, &, !, comparisons, + and -, * and /, the % operators, ^.

    A truth value is 1 or 0. R codes one as a category until it enters arithmetic, so `logical` holds the span of
    tokens of each part that is still one.
    """

    functions = (*FUNCTIONS, "as.numeric")

    def __init__(self, tokens: Tokens) -> None:
        super().__init__(tokens, _resolve)
        self.logical: set[tuple[int, int]] = set()

    def is_logical(self, start: int) -> bool:
        """Whether the tokens taken since `start` spell a truth value."""
        return (start, self.tokens.position) in self.logical

    def _noted(self, value: Expression, start: int) -> Expression:
        self.logical.add((start, self.tokens.position))
        return value

    def _truth(self, value: Expression, start: int) -> Expression:
        """Any number but 0 is true."""
        return value if self.is_logical(start) else apply("!=", value, ZERO)

    def whole(self) -> Expression:
        start, value = self.tokens.position, self._both()
        while self.tokens.at("|"):
            first, _, after = self._truth(value, start), self.tokens.take(), self.tokens.position
            value = self._noted(1 - (1 - first) * (1 - self._truth(self._both(), after)), start)
        return value

    def _both(self) -> Expression:
        start, value = self.tokens.position, self._negation()
        while self.tokens.at("&"):
            first, _, after = self._truth(value, start), self.tokens.take(), self.tokens.position
            value = self._noted(first * self._truth(self._negation(), after), start)
        return value

    def _negation(self) -> Expression:
        tokens, start = self.tokens, self.tokens.position
        if tokens.accept("!"):
            with tokens.nested():
                return self._noted(1 - self._truth(self._negation(), start + 1), start)
        left = self._side()
        if sign := tokens.accept(*COMPARISONS):
            left = self._noted(self._compared(sign, sign.text, left, self._side()), start)
            if tokens.at(*COMPARISONS):
                raise tokens.error("Comparisons cannot be chained. Join them with &, as in a > 1 & a < 5.")
        elif isinstance(left, Quoted):
            raise tokens.error(
                "Text can only be compared with a column. A column's name takes backticks, not quotes.",
                tokens.tokens[start],
            )
        return left

    def _side(self) -> Expression:
        return Quoted(self.tokens.take().text) if self.tokens.peek().kind == "string" else self.sum()

    def _compared(self, token: Token, sign: str, left: Expression, right: Expression) -> Expression:
        for one, other in ((left, right), (right, left)):
            if isinstance(one, Quoted) and not isinstance(other, Variable):
                raise self.tokens.error("Text can only be compared with a column's name.", token)
        return apply(sign, left, right)

    def factor(self) -> Expression:
        tokens, start, value = self.tokens, self.tokens.position, self.power()
        while sign := tokens.accept("%%", "%/%", "%in%"):
            if sign.text == "%in%":
                value = self._noted(total(self._compared(sign, "==", value, v) for v in self._set()), start)
            elif sign.text == "%%":
                value = apply("mod", value, self.power())
            else:
                divisor = self.power()  # as in R, a = b*(a %/% b) + a %% b, even where a/b rounds up
                value = apply("floor", (value - apply("mod", value, divisor)) / divisor + 0.5)
        return value

    def _set(self) -> list[Expression]:
        tokens = self.tokens
        if tokens.peek().text != "c" or not tokens.at("(", ahead=1):
            raise tokens.error('List the values, as in site %in% c("north", "south").')
        tokens.take()
        values: list[Expression] = []
        with tokens.nested():
            while tokens.accept("," if values else "("):
                values.append(self._side())
        tokens.expect(")")
        return list(dict.fromkeys(values))

    def atom(self) -> Expression:
        tokens, start, bracketed = self.tokens, self.tokens.position, self.tokens.at("(")
        value = super().atom()
        kept = bracketed and (start + 1, tokens.position - 1) in self.logical
        return self._noted(value, start) if kept else value

    def call(self, token: Token, arguments: list[Expression]) -> Expression:
        name = token.text
        if name in ("min", "max"):
            raise self.tokens.error(
                f"In R, {name}(a, b) is one number for the whole table, and p{name}(a, b) has a value for each row. "
                f"Write p{name}, or else the number itself.",
                token,
            )
        if name != "as.numeric":
            return super().call(token, arguments)
        if len(arguments) != 1:
            raise self.tokens.error("as.numeric takes one argument.", token)
        return arguments[0]
