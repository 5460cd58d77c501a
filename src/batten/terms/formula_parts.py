"""Read the parts of a formula that hold arithmetic: its left side, and each variable on its right."""

import math
from collections.abc import Callable

from batten.errors import InputError, listing, suggestion
from batten.terms.arithmetic import Arithmetic
from batten.terms.builders import BUILDERS
from batten.terms.calculus import evaluate
from batten.terms.call import Call, Option
from batten.terms.counts import Counts
from batten.terms.expression import (
    COMPARISONS,
    Expression,
    Variable,
    inputs_of,
    is_operation,
    substitute,
    walk,
)
from batten.terms.parser import Token, Tokens
from batten.terms.plain import MAX_OPERATIONS, Numeric
from batten.terms.scale import LOGIT, VALUE, Scale

_OWN = {"I": "", "C": "C", "factor": "C", "as.factor": "C", "offset": "offset"}
_INSTEAD = {
    **dict.fromkeys(("bs", "ns", "cr", "cc", "te", "ti", "lo"), " For a spline, write s(a) or s(a, b)."),
    **dict.fromkeys(("scale", "center", "standardize"), " The fit scales its columns itself."),
    "ifelse": " Multiply by a comparison, as in I((a > 5)*b).",
    "Q": " Put an odd name in backticks.",
    "relevel": ' For another baseline, write C(site, ref="north").',
}
_SPACED = {*COMPARISONS, "&", "|", "%in%", "%%", "%/%"}


def _tidied(tokens: Tokens, start: int, target: str | None = None) -> str:
    """The tokens taken since `start`, evenly spaced and without backticks. `target` is written as {}."""
    words, taken = [], tokens.tokens[start : tokens.position]
    for before, token, after in zip([None, *taken], taken, tokens.tokens[start + 1 :], strict=False):
        word = f'"{token.text}"' if token.kind == "string" else token.text
        if token.kind != "symbol":
            word = "{}" if token.kind != "number" and token.text == target and after.text != "(" else word
        elif word in _SPACED or (word in "+-" and before and (before.kind != "symbol" or before.text == ")")):
            word = f" {word} "
        words.append(", " if (token.kind, word) == ("symbol", ",") else word)
    return "".join(words)


def _numeric(tokens: Tokens, read: Callable[[Arithmetic], Expression] = Arithmetic.whole) -> Numeric:
    start, token, reader = tokens.position, tokens.peek(), Arithmetic(tokens)
    value = read(reader)
    if len(nodes := walk(value)) > MAX_OPERATIONS:
        raise tokens.error(f"This has {len(nodes):,} parts, and the limit is {MAX_OPERATIONS}.", token)
    name = value.name if isinstance(value, Variable) else _tidied(tokens, start)
    return Numeric(value, name, logical=reader.is_logical(start))


def _constant(item: Numeric, tokens: Tokens, token: Token) -> float:
    if inputs_of(item.value) or not math.isfinite(value := float(evaluate(item.value, {}))):
        raise tokens.error("Expected a finite number.", token)
    return value


def _option(tokens: Tokens, name: str) -> Option:
    token = tokens.peek()
    if token.kind == "string":
        return tokens.take().text
    if name == "raw" and token.text in ("T", "F"):  # elsewhere these are columns
        return float(tokens.take().text == "T")
    item = _numeric(tokens)
    return item.value if isinstance(item.value, Variable) else _constant(item, tokens, token)


def _is_call(tokens: Tokens) -> bool:
    return tokens.peek().kind == "name" and tokens.at("(", ahead=1)


def at_comparison(tokens: Tokens) -> bool:
    """Whether the next token opens brackets around a comparison, which R takes as it takes I(a > 5)."""
    depth = 0
    for token in tokens.tokens[tokens.position :]:
        depth += (token.kind == "symbol") * {"(": 1, ")": -1}.get(token.text, 0)
        if not depth or (depth == 1 and token.kind == "symbol" and token.text in COMPARISONS):
            break
    return depth > 0 and token.kind != "end"


def _arguments(tokens: Tokens) -> tuple[list[Numeric], list[tuple[str, Option]]]:
    """Read from a call's opening bracket to its closing one."""
    items, options = list[Numeric](), list[tuple[str, Option]]()
    while tokens.accept("," if items or options else "("):
        if tokens.peek().kind == "name" and tokens.at("=", ahead=1):
            name, _ = tokens.take().text, tokens.take()
            options.append((name, _option(tokens, name)))
        elif tokens.peek().kind == "string" and tokens.at(",", ")", ahead=1):
            raise tokens.error(
                'Name this option, as in period="year" or ref="north". A column takes backticks, not quotes.'
            )
        else:
            items.append(_numeric(tokens))
    tokens.expect(")")
    return items, options


def read_call(tokens: Tokens) -> Call:
    """A column, a function of columns, a comparison in brackets, or a call that makes a term."""
    start, token = tokens.position, tokens.peek()
    function, options = "", list[tuple[str, Option]]()
    if tokens.at("("):
        items, options = _arguments(tokens)
    elif token.kind not in ("name", "quoted"):
        raise tokens.unexpected("a term")
    elif not _is_call(tokens):
        return Call("", (Numeric.of(tokens.take().text),), (), (), token.text, tokens, token)
    elif token.text in Arithmetic.functions:
        items = [_numeric(tokens, Arithmetic.atom)]
    elif token.text in _OWN or token.text in BUILDERS:
        function = _OWN.get(token.text, tokens.take().text)
        items, options = _arguments(tokens)
    else:
        known = [*BUILDERS, *_OWN, *Arithmetic.functions]
        others = f" The functions include {listing(known, 10)}. Put a name that holds brackets in backticks."
        hint = _INSTEAD.get(token.text) or suggestion(token.text.removeprefix("np."), known) or others
        raise tokens.error(f"There is no function {token.text!r}.{hint}", token)
    arguments = tuple(item for item in items if inputs_of(item.value))
    constants = tuple(_constant(item, tokens, token) for item in items if not inputs_of(item.value))
    call = Call(function, arguments, constants, tuple(options), _tidied(tokens, start), tokens, token)
    if function not in BUILDERS and (len(arguments) != 1 or constants or (options and function != "C")):
        raise call.error(f"{token.text} takes one argument, which must hold a column.")
    if function == "C":
        if not (isinstance(arguments[0].value, Variable) or arguments[0].logical):
            raise call.error(f"{token.text} takes a column's name.")
        if isinstance(call.settings(1, ("ref",)).get("ref"), Variable):
            raise call.error('ref is a level, in quotes, as in ref="north".')
    return call


def _on_the_left(tokens: Tokens) -> Numeric:
    token, item = tokens.peek(), _numeric(tokens)
    if any(is_operation(node, *COMPARISONS) for node in walk(item.value)):
        raise tokens.error(
            "The left side cannot hold a comparison. Add a column that holds its result.", token
        )
    return item


def read_counts(tokens: Tokens) -> Counts | None:
    """Read `cbind(successes, failures) ~`, if that is what comes next."""
    if not (_is_call(tokens) and tokens.peek().text == "cbind"):
        return None
    token, counts = tokens.take(), list[Numeric]()
    while tokens.accept("," if counts else "("):
        counts.append(_on_the_left(tokens))
    tokens.expect(")")
    tokens.expect("~")
    if len(counts) != 2 or not all(inputs_of(item.value) for item in counts):
        raise tokens.error("cbind takes two columns of counts: the successes, and then the failures.", token)
    return Counts(*counts)


def read_target(tokens: Tokens) -> tuple[str, Scale]:
    """Read up to and including the ~."""
    token = tokens.peek()
    if tokens.at("~"):
        raise tokens.error("Name the target before the ~.")
    wrapper = token.text if _is_call(tokens) and token.text in ("I", "logit") else None
    if wrapper:
        tokens.take()
        tokens.take()
    start, value = tokens.position, _on_the_left(tokens).value
    names = inputs_of(value)
    pattern = _tidied(tokens, start, names[0] if names else None)
    if wrapper:
        tokens.expect(")")
    if tokens.peek().kind in ("name", "number"):
        raise tokens.error("Expected '~'. Put a name that holds spaces in backticks.")
    tokens.expect("~")
    if len(names) != 1:
        remedy = " Move the others to the right side, in offset(...)." if names else ""
        raise tokens.error(f"The left side must hold one column, not {len(names)}.{remedy}", token)
    forward = substitute(value, {Variable(names[0]): VALUE})
    if wrapper == "logit":
        forward, pattern = substitute(LOGIT.forward, {VALUE: forward}), f"logit({pattern})"
    try:
        return names[0], Scale.of(forward, pattern)
    except InputError as error:
        raise tokens.error(str(error), token) from None
