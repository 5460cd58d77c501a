"""Read an expression from text, without `eval`. `Tokens` and `Reader` serve other grammars too."""

import math
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Literal

from batten.errors import InputError, suggestion
from batten.terms.expression import (
    COMPARISONS,
    OPERATIONS,
    PI,
    Expression,
    Number,
    Parameter,
    Variable,
    apply,
    total,
)
from batten.values import frozen

MAX_LENGTH = 10_000
MAX_NESTING = 50
FUNCTIONS = {name: name for name in OPERATIONS if name.isidentifier() and name != "pi"}
FUNCTIONS |= {f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")}
FUNCTIONS |= {"ln": "log", "pow": "^", "pmin": "min", "pmax": "max"}

_TOKEN = re.compile(
    r"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
      | (?P<name>[^\W\d][\w.]*)
      | (?P<quoted>`(?:[^`]|``)+`)
      | (?P<string>"[^"]*"|'[^']*')
      | (?P<symbol>\*\*|[<>=!]=|%in%|%/?%|[-+*/^()\[\]~:=,.<>!&|])""",
    re.VERBOSE,
)
_SPACE = re.compile(r"\s*")
_INSTEAD = {
    **dict.fromkeys(
        [*COMPARISONS, "!", "&"], " A comparison goes on a formula's right side, as in I(a > 5)."
    ),
    "|": " For repeated subjects, name their column as the group.",
}


@frozen
class Token:
    kind: Literal["number", "name", "quoted", "string", "symbol", "end"]
    """`quoted` is a name in backticks, and `string` is text in quotation marks."""
    text: str
    """Without the quotes. `**` reads as `^`."""
    start: int
    end: int


class Tokens:
    """A cursor over the tokens of `text`. `subject` is what messages call the text."""

    def __init__(self, text: str, subject: str = "expression") -> None:
        if len(text) > MAX_LENGTH:
            raise InputError(f"The {subject} has {len(text):,} characters, and the limit is {MAX_LENGTH:,}.")
        self.text, self.subject, self.position, self.depth = text, subject, 0, 0
        self.tokens = list(self._split())

    def _split(self) -> Iterator[Token]:
        text, at = self.text, 0
        while (space := _SPACE.match(text, at)) and (at := space.end()) < len(text):
            found = _TOKEN.match(text, at)
            if found is None:
                stray = f"{text[at]!r} has no meaning here. Put a name that holds it in backticks."
                problem = "This quote is empty or never closed." if text[at] in "`'\"" else stray
                raise self.error(problem, Token("symbol", text[at], at, at + 1))
            kind, word = found.lastgroup, "^" if found[0] == "**" else found[0]
            word = word[1:-1] if kind in ("quoted", "string") else word
            yield Token(kind, word.replace("``", "`") if kind == "quoted" else word, at, found.end())  # type: ignore[arg-type]
            at = found.end()
        yield Token("end", "", len(text), len(text))

    def peek(self, ahead: int = 0) -> Token:
        return self.tokens[min(self.position + ahead, len(self.tokens) - 1)]

    def take(self) -> Token:
        token = self.peek()
        self.position += token.kind != "end"
        return token

    def at(self, *symbols: str, ahead: int = 0) -> bool:
        return self.peek(ahead).kind == "symbol" and self.peek(ahead).text in symbols

    def accept(self, *symbols: str) -> Token | None:
        """Take the next token if it is one of these symbols."""
        return self.take() if self.at(*symbols) else None

    def expect(self, symbol: str) -> Token:
        if not self.at(symbol):
            raise self.unexpected(repr(symbol))
        return self.take()

    def finish(self) -> None:
        if self.peek().kind != "end":
            raise self.unexpected("an operator or the end")

    def since(self, token: Token) -> str:
        """The text as written, from this token to the last one taken."""
        return self.text[token.start : self.tokens[self.position - 1].end]

    def unexpected(self, wanted: str) -> InputError:
        token = self.peek()
        found = "the end" if token.kind == "end" else repr(self.text[token.start : token.end][:30])
        hint = _INSTEAD.get(token.text, "") if token.kind == "symbol" else ""
        return self.error(f"Expected {wanted}, but found {found}.{hint}")

    def error(self, problem: str, token: Token | None = None) -> InputError:
        """An error that shows the text with a mark under the token, by default the next one."""
        token = token or self.peek()
        first = max(token.start - 40, 0)
        shown = "".join(c if c.isprintable() else " " for c in self.text[first : token.start + 30])
        mark = " " * (token.start - first) + "^" * min(max(token.end - token.start, 1), 30)
        where = f"Cannot read the {self.subject} at character {token.start + 1}."
        return InputError(f"{where} {problem}\n    {shown}\n    {mark}")

    @contextmanager
    def nested(self) -> Iterator[None]:
        """Count one level of a recursive rule."""
        if self.depth >= MAX_NESTING:
            raise self.error(f"It is nested more than {MAX_NESTING} deep.")
        self.depth += 1
        try:
            yield
        finally:
            self.depth -= 1


class Reader:
    """Reads arithmetic, and stops at the first token that cannot continue it. `resolve` gives a name its meaning."""

    functions: Collection[str] = FUNCTIONS

    def __init__(self, tokens: Tokens, resolve: Callable[[Token], Expression]) -> None:
        self.tokens, self.resolve = tokens, resolve

    def whole(self) -> Expression:
        """What may stand in brackets, or as an argument."""
        return self.sum()

    def sum(self) -> Expression:
        terms = [self._product()]
        while sign := self.tokens.accept("+", "-"):
            term = self._product()
            terms.append(-term if sign.text == "-" else term)
        return total(terms)

    def _product(self) -> Expression:
        result = self.factor()
        while operator := self.tokens.accept("*", "/"):
            result = apply(operator.text, result, self.factor())
        return result

    def factor(self) -> Expression:
        return self.power()

    def power(self) -> Expression:
        """-a^b is -(a^b), and a^b^c is a^(b^c)."""
        with self.tokens.nested():
            if sign := self.tokens.accept("+", "-"):
                value = self.power()
                return -value if sign.text == "-" else value
            base = self.atom()
            return base ** self.power() if self.tokens.accept("^") else base

    def atom(self) -> Expression:
        """Read a number, a name, a function's call, or an expression in brackets."""
        tokens = self.tokens
        if tokens.accept("("):
            inner = self.whole()
            tokens.expect(")")
            return inner
        if tokens.peek().kind not in ("number", "name", "quoted"):
            raise tokens.unexpected("a number, a name or '('")
        token = tokens.take()
        if token.kind == "number":
            if math.isinf(float(token.text)):
                raise tokens.error("This number is too large for float64.", token)
            return Number(float(token.text))
        if token.kind == "quoted" or not tokens.accept("("):
            return self.resolve(token)
        if token.text not in self.functions:
            hint = suggestion(token.text, self.functions) or " To multiply, write * before the bracket."
            raise tokens.error(f"There is no function {token.text!r}.{hint}", token)
        arguments = [self.whole()]
        while tokens.accept(","):
            if (token.text, tokens.peek().text) == ("log", "base") and tokens.at("=", ahead=1):
                tokens.take()
                tokens.take()
            arguments.append(self.whole())
        tokens.expect(")")
        return self.call(token, arguments)

    def call(self, token: Token, arguments: list[Expression]) -> Expression:
        if token.text == "log" and len(arguments) == 2:  # the second is the base, as in R and Python
            return apply("log", arguments[0]) / apply("log", arguments[1])
        try:
            return apply(FUNCTIONS[token.text], *arguments)
        except InputError as error:
            raise self.tokens.error(str(error), token) from None


def parse(text: str, columns: Collection[str] | None = None, subject: str = "expression") -> Expression:
    """Read a whole text. Names outside `columns` are parameters; without `columns`, every name is an input."""

    def resolve(token: Token) -> Expression:
        if (token.kind, token.text) == ("name", "pi") and "pi" not in (columns or ()):
            return PI
        return Variable(token.text) if columns is None or token.text in columns else Parameter(token.text)

    tokens = Tokens(text, subject)
    expression = Reader(tokens, resolve).whole()
    tokens.finish()
    return expression
