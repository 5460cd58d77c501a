"""Read the parts of a formula that hold arithmetic: its left side, and each variable on its right."""

import math
from collections.abc import Callable

from batten.errors import InputError, listing, suggestion
from batten.terms.builders import BUILDERS
from batten.terms.calculus import evaluate
from batten.terms.call import Call, Option
from batten.terms.expression import PI, Expression, Variable, inputs_of, substitute, walk
from batten.terms.parser import FUNCTIONS, Resolver, Token, Tokens, read_atom, read_expression
from batten.terms.plain import MAX_OPERATIONS, Numeric
from batten.terms.scale import LOGIT, VALUE, Scale

_OWN = {"I": "", "C": "C", "factor": "C", "as.factor": "C", "offset": "offset"}
_INSTEAD = {
    **dict.fromkeys(("bs", "ns", "cr", "cc", "te", "ti", "lo"), " For a spline, write s(a) or s(a, b)."),
    **dict.fromkeys(("scale", "center", "standardize"), " The fit scales its columns itself."),
    "Q": " Put an odd name in backticks.",
}
_TRUTHS = {"TRUE": 1.0, "True": 1.0, "FALSE": 0.0, "False": 0.0}


def _resolve(token: Token) -> Expression:
    return PI if (token.kind, token.text) == ("name", "pi") else Variable(token.text)


def _tidied(tokens: Tokens, start: int, target: str | None = None) -> str:
    """The tokens taken since `start`, evenly spaced and without backticks. `target` is written as {}."""
    words, taken = [], tokens.tokens[start : tokens.position]
    for before, token, after in zip([None, *taken], taken, tokens.tokens[start + 1 :], strict=False):
        word = f'"{token.text}"' if token.kind == "string" else token.text
        if token.kind != "symbol":
            word = "{}" if token.kind != "number" and token.text == target and after.text != "(" else word
        elif word in "+-" and before is not None and (before.kind != "symbol" or before.text == ")"):
            word = f" {word} "
        words.append(", " if (token.kind, word) == ("symbol", ",") else word)
    return "".join(words)


def _numeric(tokens: Tokens, read: Callable[[Tokens, Resolver], Expression] = read_expression) -> Numeric:
    start, token = tokens.position, tokens.peek()
    value = read(tokens, _resolve)
    if len(nodes := walk(value)) > MAX_OPERATIONS:
        raise tokens.error(f"This has {len(nodes):,} parts, and the limit is {MAX_OPERATIONS}.", token)
    return Numeric(value, value.name if isinstance(value, Variable) else _tidied(tokens, start))


def _constant(item: Numeric, tokens: Tokens, token: Token) -> float:
    if inputs_of(item.value) or not math.isfinite(value := float(evaluate(item.value, {}))):
        raise tokens.error("Expected a finite number.", token)
    return value


def _option(tokens: Tokens) -> Option:
    token = tokens.peek()
    if token.kind == "string":
        return tokens.take().text
    if token.kind == "name" and token.text in _TRUTHS:
        return _TRUTHS[tokens.take().text]
    item = _numeric(tokens)
    return item.value if isinstance(item.value, Variable) else _constant(item, tokens, token)


def _is_call(tokens: Tokens) -> bool:
    return tokens.peek().kind == "name" and tokens.at("(", ahead=1)


def read_call(tokens: Tokens) -> Call:
    """A column, a function of columns, or a call that makes a term."""
    start, token = tokens.position, tokens.peek()
    if token.kind not in ("name", "quoted"):
        raise tokens.unexpected("a term")
    if not _is_call(tokens):
        return Call("", (Numeric.of(tokens.take().text),), (), (), token.text, tokens, token)
    items, options, function = list[Numeric](), list[tuple[str, Option]](), ""
    if token.text in FUNCTIONS:
        items.append(_numeric(tokens, read_atom))
    elif token.text in _OWN or token.text in BUILDERS:
        function = _OWN.get(token.text, token.text)
        tokens.take()
        while tokens.accept("," if items or options else "("):
            if tokens.peek().kind == "name" and tokens.at("=", ahead=1):
                name, _ = tokens.take().text, tokens.take()
                options.append((name, _option(tokens)))
            elif tokens.peek().kind == "string":
                raise tokens.error(
                    'Name this option, as in period="year". A column takes backticks, not quotes.'
                )
            else:
                items.append(_numeric(tokens))
        tokens.expect(")")
    else:
        known = [*BUILDERS, *_OWN, *FUNCTIONS]
        others = f" The functions include {listing(known, 10)}. Put a name that holds brackets in backticks."
        hint = _INSTEAD.get(token.text) or suggestion(token.text.removeprefix("np."), known) or others
        raise tokens.error(f"There is no function {token.text!r}.{hint}", token)
    arguments = tuple(item for item in items if inputs_of(item.value))
    constants = tuple(_constant(item, tokens, token) for item in items if not inputs_of(item.value))
    call = Call(function, arguments, constants, tuple(options), _tidied(tokens, start), tokens, token)
    if function not in BUILDERS and (len(arguments) != 1 or constants or options):
        raise call.error(f"{token.text} takes one argument, which must hold a column.")
    if function == "C" and not isinstance(arguments[0].value, Variable):
        raise call.error(f"{token.text} takes a column's name.")
    return call


def read_target(tokens: Tokens) -> tuple[str, Scale]:
    """Read up to and including the ~."""
    token = tokens.peek()
    if tokens.at("~"):
        raise tokens.error("Name the target before the ~.")
    wrapper = token.text if _is_call(tokens) and token.text in ("I", "logit") else None
    if wrapper:
        tokens.take()
        tokens.take()
    start, value = tokens.position, _numeric(tokens).value
    names = inputs_of(value)
    pattern = _tidied(tokens, start, names[0] if names else None)
    if wrapper:
        tokens.expect(")")
    if tokens.peek().kind in ("name", "number"):
        raise tokens.error("Expected '~'. Put a name that holds spaces in backticks.")
    tokens.expect("~")
    if len(names) != 1:
        remedy = " Move the others to the right side, in offset(...)." * bool(names)
        raise tokens.error(f"The left side must hold one column, not {len(names)}.{remedy}", token)
    forward = substitute(value, {Variable(names[0]): VALUE})
    if wrapper == "logit":
        forward, pattern = substitute(LOGIT.forward, {VALUE: forward}), f"logit({pattern})"
    try:
        return names[0], Scale.of(forward, pattern)
    except InputError as error:
        raise tokens.error(str(error), token) from None
