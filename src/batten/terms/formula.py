"""Read a formula in R's notation, and expand it into products of variables. No data are needed."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import field, replace
from functools import reduce
from operator import or_

from batten.errors import InputError, listing
from batten.terms.call import Call, require_column
from batten.terms.counts import Counts
from batten.terms.expression import PI, walk
from batten.terms.formula_parts import at_comparison, read_call, read_counts, read_target
from batten.terms.parser import Token, Tokens
from batten.terms.plain import Numeric
from batten.terms.scale import IDENTITY, Scale
from batten.values import frozen

MAX_PRODUCTS = 2000
_MOST_STEPS = 200_000

Products = list[int]
"""Each is a set of variables, as bits in the order of their first appearance."""


@frozen
class Formula:
    """`scale(target) ~ products + offsets`. The products are in R's order: by their number of variables.

    With `has_dot`, call `over` to say what the dot stands for. `mentioned` has every call, removed ones too.
    `idle` is the text of each part after a minus sign that removes nothing. `counts` are the successes and the
    failures of `cbind`, whose target is the successes' share.
    """

    text: str
    target: str
    scale: Scale
    products: tuple[tuple[Call, ...], ...]
    intercept: bool
    offsets: tuple[Call, ...]
    has_dot: bool
    mentioned: tuple[Call, ...] = field(repr=False)
    idle: tuple[str, ...] = ()
    counts: Counts | None = None

    @staticmethod
    def read(text: str, dot: Sequence[str] | None = None) -> "Formula":
        if not isinstance(text, str):
            raise InputError(f'A formula is text, such as "y ~ a + log(b)", not {type(text).__name__}.')
        return _Reader(Tokens(text, "formula"), dot).formula()

    def __str__(self) -> str:
        return self.text

    @property
    def left(self) -> list[str]:
        """The columns on the left side."""
        return self.counts.columns if self.counts else [self.target]

    def over(self, columns: Iterable[str]) -> "Formula":
        """The formula with these columns, less the target, in place of its dot."""
        return Formula.read(self.text, [c for c in columns if c not in self.left]) if self.has_dot else self

    @property
    def calls(self) -> list[Call]:
        return list(dict.fromkeys([*(call for product in self.products for call in product), *self.offsets]))

    @property
    def columns(self) -> list[str]:
        """The inputs that the model needs."""
        return list(dict.fromkeys(name for call in self.calls for name in call.columns))

    @property
    def categories(self) -> list[str]:
        """The inputs to read as categories, whatever they hold."""
        return [call.column for call in self.calls if call.function == "C" and call.column]

    def require_one_reading(self, numbers: Collection[str]) -> None:
        """Refuse a column of numbers that is both inside and outside C(), unless its levels span the number's terms."""

        def variables(product: Sequence[Call]) -> frozenset[object]:
            return frozenset(call.column or call for call in product)

        both = set(self.categories) & set(numbers)
        as_levels = {
            variables(product)
            for product in self.products
            if all(call.function == "C" or both.isdisjoint(call.columns) for call in product)
        }
        for product in (*self.products, self.offsets):
            for call in product if variables(product) not in as_levels else ():
                for name in both.intersection(call.columns):
                    if call.function != "C" or not call.column:
                        raise call.error(
                            f"{name!r} is a number here, and a category in C(). To use it both ways, copy the column."
                        )

    def require_columns(self, known: Collection[str]) -> None:
        """Point at any name that the table lacks."""
        tokens = Tokens(self.text, "formula")
        for name in self.left:
            require_column(name, known, tokens, tokens.peek())
        for call in self.mentioned:
            call.require_columns(known)
        constants = (node for call in self.calls for item in call.arguments for node in walk(item.value))
        if "pi" in known and PI in constants:
            raise tokens.error(
                "pi is both a column and a number. Write `pi` for the column, or 3.141592653589793.",
                next((t for t in reversed(tokens.tokens) if (t.kind, t.text) == ("name", "pi")), None),
            )


class _Reader:
    """From the loosest operator to the tightest: + and -, then * and /, then %in%, then the colon, then ^."""

    def __init__(self, tokens: Tokens, dot: Sequence[str] | None) -> None:
        self.tokens, self.dot = tokens, dot
        self.bits: dict[Call, int] = {}
        self.offsets: list[Call] = []
        self.idle: list[str] = []
        self.intercept, self.adding, self.has_dot, self.steps = True, True, False, 0

    def formula(self) -> Formula:
        tokens = self.tokens
        counts = read_counts(tokens)
        target, scale = (counts.share, IDENTITY) if counts else read_target(tokens)
        found = sorted(self.sum(), key=int.bit_count)
        if tokens.peek().kind in ("name", "number") and tokens.tokens[tokens.position - 1].kind == "name":
            raise tokens.error("Expected an operator. Put a name that holds spaces in backticks.")
        tokens.finish()
        calls = list(self.bits)
        products = tuple(tuple(calls[i] for i in _members(bits)) for bits in found)
        offsets, mentioned = tuple(self.offsets), (*calls, *self.offsets)
        idle = () if self.has_dot or self.dot is not None else tuple(self.idle)
        formula = Formula(
            tokens.text,
            target,
            scale,
            products,
            self.intercept,
            offsets,
            self.has_dot,
            mentioned,
            idle,
            counts,
        )
        predicted = formula.left[0]
        for call in formula.calls:
            if predicted in call.columns:
                raise call.error(f"{listing([predicted])} is the target, so it cannot be an input too.")
        if not products and not self.intercept:
            raise tokens.error("Nothing is left to fit. Add a term, or keep the intercept.")
        return formula

    def within_limits(self, products: Iterable[int], steps: int, token: Token) -> Products:
        self.steps += steps
        found = list(dict.fromkeys(products)) if self.steps <= _MOST_STEPS else None
        if found is None or len(found) > MAX_PRODUCTS:
            raise self.tokens.error(
                f"It expands past the limit of {MAX_PRODUCTS:,} terms. Use fewer interactions.", token
            )
        return found

    def crossed(self, left: Products, right: Products, token: Token) -> Products:
        if not (left and right):
            raise self.tokens.error(
                f"{token.text} needs a term on each side. For arithmetic, write I(...).", token
            )
        return self.within_limits((a | b for a in left for b in right), len(left) * len(right), token)

    def sum(self) -> Products:
        tokens, adding, found = self.tokens, self.adding, dict[int, None]()
        while True:
            signs = [sign.text for sign in iter(lambda: tokens.accept("+", "-"), None)]
            token = tokens.peek()
            self.adding = adding != bool(signs.count("-") % 2)
            products = self.product()
            if "-" in signs[1:]:  # in a + -b, the minus sign has nothing on its left to remove b from
                self.idle += [tokens.since(token)] if products else []
            elif signs[:1] == ["-"]:
                self.idle += [tokens.since(token)] if products and found.keys().isdisjoint(products) else []
                for bits in products:
                    found.pop(bits, None)
            else:
                found |= dict.fromkeys(products)
            self.within_limits(found if len(found) > MAX_PRODUCTS else (), len(products), token)
            if not tokens.at("+", "-"):
                self.adding = adding
                return list(found)

    def product(self) -> Products:
        left = self.nesting()
        while token := self.tokens.accept("*", "/"):
            right = self.nesting()
            if token.text == "*":
                more = [*right, *self.crossed(left, right, token)]
            else:
                more = self.crossed([reduce(or_, left)] if left else [], right, token)
            left = self.within_limits([*left, *more], len(left), token)
        return left

    def nesting(self) -> Products:
        left = self.interaction()
        while token := self.tokens.accept("%in%"):
            if self.tokens.peek().text == "c" and self.tokens.at("(", ahead=1):
                raise self.tokens.error(
                    "Here %in% nests terms. To test for some values, write I(...).", token
                )
            right = self.interaction()
            left = self.crossed(left, [reduce(or_, right)] if right else [], token)
        return left

    def interaction(self) -> Products:
        left = self.power()
        while token := self.tokens.accept(":"):
            left = self.crossed(left, self.power(), token)
        return left

    def power(self) -> Products:
        tokens, start = self.tokens, self.tokens.peek()
        result = base = self.atom()
        if token := tokens.accept("^"):
            order = tokens.take()
            if len(base) == 1 and start.kind != "symbol":
                raise tokens.error(
                    f"Here ^ crosses terms. For a power, write I({tokens.since(start)[:40]}).", token
                )
            if order.kind != "number" or not order.text.isdigit() or not 1 <= float(order.text) <= 100:
                raise tokens.error("^ takes a whole number from 1 to 100, as in (a + b)^2.", order)
            for _ in range(min(int(float(order.text)), len(base) or 2) - 1):
                result = self.crossed(base, result, token)
        return result

    def atom(self) -> Products:
        tokens, token = self.tokens, self.tokens.peek()
        if tokens.at("(") and not at_comparison(tokens):
            tokens.take()
            with tokens.nested():
                inner = self.sum()
            tokens.expect(")")
            return inner
        if tokens.accept("."):
            self.has_dot |= self.dot is None
            plain = Call("", (), (), (), ".", tokens, token)
            calls = [replace(plain, arguments=(Numeric.of(name),), label=name) for name in self.dot or ()]
            return self.within_limits(
                map(self.bit, [plain] if self.dot is None else calls), len(calls), token
            )
        if token.kind == "number":
            if float(tokens.take().text) not in (0, 1):
                raise tokens.error("Only 0 and 1 can stand alone. For arithmetic, write I(...).", token)
            self.intercept = bool(float(token.text)) == self.adding
            return []
        call = read_call(tokens)
        if call.function != "offset":
            return [self.bit(call)]
        if not self.adding:
            raise call.error("An offset is always added. Put the minus sign inside it.")
        self.offsets += [call] if call not in self.offsets else []
        return []

    def bit(self, call: Call) -> int:
        return self.bits.setdefault(call, 1 << len(self.bits))


def _members(bits: int) -> Iterator[int]:
    while bits:
        yield (bits & -bits).bit_length() - 1
        bits &= bits - 1
