"""Starts for any expression, on scales that the data and the expression imply.

This is dimensional analysis with noise. The argument of `exp` or `tanh` and every exponent is of order 1, the terms
of a sum are alike in size, and the whole curve is as large as y. In logarithms these are linear equations for the
parameters' sizes. Arguments are settled from the inside out, so each sees the values drawn for those within it.
"""

import numpy as np

from batten.arrays import Array
from batten.curves.periodogram import most_cycles, peaks
from batten.curves.problem import CurveProblem, settle_slopes
from batten.terms.calculus import derivative, evaluator
from batten.terms.expression import (
    ZERO,
    Expression,
    Named,
    Operation,
    Parameter,
    inputs_of,
    is_operation,
    parameters_of,
    walk,
)

WAVES = ("sin", "cos", "tan")
_KEEP_UNITS = ("+", "-", "*", "/", "^", "min", "max", "abs", "mod", "sqrt", "log", "log10", "log2")


class _Draw:
    """`count` starts in the making. A size is an array of count × (parameters + 1): a linear form in logarithms."""

    def __init__(self, problem: CurveProblem, count: int, rng: np.random.Generator) -> None:
        self.problem, self.rows, self.count, self.rng = problem, problem.sample(24), count, rng
        self.values = np.tile(np.where(problem.free, 1.0, problem.lower), (count, 1))
        self.open = {name for name, free in zip(problem.form.names, problem.free, strict=True) if free}

    def evaluate(self, node: Expression, inputs: dict[str, Array] | None = None) -> Array:
        (value,) = evaluator([node])(inputs or self.rows.inputs, self.problem.named(self.values))
        return np.atleast_2d(value) + np.zeros((self.count, 1))

    def anchors(self) -> tuple[dict[str, Array], Array]:
        """For each start, a point near a random row, and that row's y."""
        rows, other = self.rng.integers(self.problem.n, size=(2, self.count, 1))
        share = self.rng.uniform(-1, 1, (self.count, 1)) / self.problem.n
        inputs = {name: x[rows] + share * (x[other] - x[rows]) for name, x in self.problem.inputs.items()}
        return inputs, self.problem.y[rows[:, 0]]

    def constant(self, logs: Array | float) -> Array:
        size = np.zeros((self.count, self.values.shape[1] + 1))
        size[:, -1] = np.nan_to_num(logs, posinf=0.0, neginf=0.0)
        return size

    def settle(self, root: Expression, target: Array, noise: float, wave: bool = False) -> None:
        """Draw the open parameters of `root`, so that its logarithmic size is about `target`."""
        names, rng = self.problem.form.names, self.rng
        drawn = [name for name in parameters_of(root) if name in self.open]
        if not drawn:
            return
        # A known part's size is its value at a row, its range, or a fraction of its range as for a narrow peak.
        way = np.ones(self.count) if wave else rng.integers(3, size=self.count)
        fraction = np.where(way == 2, float(self.problem.n) ** -rng.random(self.count), 1.0)
        anchors = self.anchors()[0]
        sizes: dict[int, Array] = {}
        equations: list[Array] = []

        def size_of(node: Expression) -> Array:
            if id(node) not in sizes:
                level, spread = (
                    np.abs(self.evaluate(node, anchors)[:, 0]),
                    np.ptp(self.evaluate(node), axis=1),
                )
                by_range = (way > 0) & (spread > 0) & np.isfinite(spread)
                sizes[id(node)] = self.constant(np.log(np.where(by_range, spread * fraction, level)))
            return sizes[id(node)]

        for node in walk(root):
            if self.open.isdisjoint(parameters_of(node)):
                continue
            size = self.constant(0.0)
            match node:
                case Parameter(name):
                    size[:, names.index(name)] = 1.0
                case Operation("*" | "/" as name, [a, b]):
                    size = size_of(a) + size_of(b) * (1 if name == "*" else -1)
                case Operation("^", [a, b]):
                    size = size_of(a) * np.nan_to_num(self.evaluate(b, anchors), posinf=0.0, neginf=0.0)
                case Operation("sqrt", [a]):
                    size = size_of(a) / 2
                case Operation("-" | "abs", [a]) | Named(_, a):
                    size = size_of(a)
                case Operation("+" | "min" | "max" | "mod", terms):
                    first, *rest = sorted((t for t in terms if t != ZERO), key=self.vagueness)
                    size = size_of(first)
                    equations += [
                        size_of(t) - size + self.constant(rng.normal(0, noise, self.count)) for t in rest
                    ]
                case Operation(_, [a]):  # a logarithm says little about its argument
                    equations.append(0.01 * (size_of(a) + self.constant(rng.normal(0, noise, self.count))))
            sizes[id(node)] = size
        system = np.stack([*equations, size_of(root) - self.constant(target)], axis=1)
        columns = [names.index(name) for name in drawn]
        logs = (np.linalg.pinv(system[:, :, columns], 1e-8) @ -system[:, :, -1:])[:, :, 0]
        signs = np.where(rng.random(logs.shape) < (0.1 if wave else 0.35), -1.0, 1.0)
        self.values[:, columns] = signs * np.exp(np.clip(logs, -600, 600))
        self.open -= set(drawn)
        for node in walk(root):
            if is_operation(node, "+") and inputs_of(node):
                self.locate(node, drawn)
        self.confine(columns)

    def vagueness(self, term: Expression) -> tuple[bool, bool]:
        return not self.open.isdisjoint(parameters_of(term)), not inputs_of(term)

    def locate(self, node: Expression, drawn: list[str]) -> None:
        """In half of the starts, move a sum's constant so that the sum is 0 among the data, as in x − centre."""
        constants = parameters_of(*(term for term in node.children if not inputs_of(term)))
        for name in [name for name in constants if name in drawn][-1:]:
            anchors = self.anchors()[0]
            change = self.evaluate(node, anchors) / self.evaluate(derivative(node, Parameter(name)), anchors)
            chosen = self.rng.random(self.count) < 0.6
            self.values[chosen, self.problem.form.names.index(name)] -= settle_slopes(change[chosen, 0])

    def confine(self, columns: list[int]) -> None:
        """Bring values within their bounds: by a change of sign, by reflection, or else at random."""
        for i in columns:
            low, high, value = self.problem.lower[i], self.problem.upper[i], self.values[:, i]
            value = np.abs(value) if self.problem.positive[i] else value
            share = self.rng.random(self.count)
            if np.isfinite(high - low):
                others = low + share * (high - low)
            else:
                others = low + np.abs(value) if np.isfinite(low) else high - np.abs(value)
            self.values[:, i] = np.where((low <= value) & (value <= high), value, others)

    def turns(self, argument: Expression, whole: CurveProblem) -> Array:
        """How far a wave's argument runs across the data: up to Nyquist's limit, often at a periodogram's peak."""
        x = next((whole.inputs[name] for name in inputs_of(argument) if np.ptp(whole.inputs[name]) > 0), None)
        if x is None:
            return np.ones(self.count)
        cycles = 0.1 * (10 * most_cycles(x)) ** self.rng.random(self.count) ** 0.7
        likely = self.rng.choice(peaks(x, whole.y, 8)[0], self.count)
        return 2 * np.pi * np.where(self.rng.random(self.count) < 0.3, likely, cycles)

    def level(self) -> None:
        """With no linear factor to do it, move one parameter of each start until the curve is as large as y."""
        anchors, y = self.anchors()
        chosen, everyone = (
            self.rng.choice(np.flatnonzero(self.problem.free), self.count),
            np.arange(self.count),
        )
        for _ in range(2):
            parts = self.problem.form.tangent(anchors, self.problem.named(self.values))
            *slopes, fitted = (np.broadcast_to(part, (self.count, 1))[:, 0] for part in parts)
            change = np.log(y / fitted) * fitted / np.array(slopes)[chosen, everyone]
            self.values[everyone, chosen] += settle_slopes(change) * (everyone % 2)
        self.confine(list(np.flatnonzero(self.problem.free)))


def draw_starts(problem: CurveProblem, count: int, rng: np.random.Generator) -> Array:
    """A row of parameter values for each start."""
    draw, root = _Draw(problem, count, rng), problem.form.expression
    for node in walk(root):
        if is_operation(node, "^"):
            draw.settle(node.children[1], rng.normal(0.2, 0.9, count), 1.0)
        elif is_operation(node, *WAVES) and not draw.open.isdisjoint(parameters_of(node)):
            draw.settle(node.children[0], np.log(draw.turns(node.children[0], problem)), 1.0, wave=True)
        elif isinstance(node, Operation) and node.children and node.name not in _KEEP_UNITS:
            draw.settle(node.children[0], rng.normal(0.7, 1.3, count), 1.5)
    draw.settle(root, np.log(np.abs(draw.anchors()[1]) + 1e-3 * np.abs(problem.y).mean()), 2.0)
    if not problem.form.linear:
        draw.level()
    return draw.values
