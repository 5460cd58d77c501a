"""Each input's effect in a sentence, read off the curve that its plot shows."""

from itertools import pairwise

import numpy as np

from batten.arrays import Array
from batten.data.schema import Column
from batten.models.result import Result
from batten.present.plots.view import View
from batten.present.verdict import rounded

_POINTS, _MOST_TURNS, _MOST_PAIRS, _MOST_TOLD = 201, 3, 4, 6
_MANY_ROWS = 200
_WIGGLE, _SLIGHT = 0.1, 0.03
"""The shares of its own range, and of the strongest input's, that a turn and an effect need to be worth a word."""


def _turns(y: Array) -> list[int]:
    """The ends, and between them each peak and trough that the curve leaves by more than a wiggle."""
    least, found, way, extreme = _WIGGLE * np.ptp(y), [0], 0.0, 0
    for at, value in enumerate(y):
        if not way and abs(value - y[0]) > least:
            way, extreme = np.sign(value - y[0]), at
        elif way * (value - y[extreme]) > 0:
            extreme = at
        elif way * (y[extreme] - value) > least:
            found.append(extreme)
            way, extreme = -way, at
    return [*found, len(y) - 1]


def _pace(x: Array, y: Array) -> str:
    early = (np.interp(x[0] / 2 + x[-1] / 2, x, y) - y[0]) / (y[-1] - y[0])
    return ", mostly at first" if early > 0.68 else ", mostly towards the end" if early < 0.32 else ""


def _along_number(column: Column, quantity: str, x: Array, y: Array) -> str:
    def place(at: int) -> str:
        if column.kind == "time":
            return str(
                np.datetime_as_string(column.times(x[at]), "D" if column.unit in ("year", "day") else "m")
            )
        return _figure(x[at], np.ptp(x), grouped=not (x[0] > 1500 and x[-1] < 2200))  # a year has no comma

    def height(at: int) -> str:
        return _figure(y[at], np.ptp(y))

    turns, opening = _turns(y), f"As {column.name} goes from {place(0)} to {place(-1)}, {quantity}"
    if len(turns) > 2 + _MOST_TURNS:
        low, high = height(int(y.argmin())), height(int(y.argmax()))
        return f"{opening} turns {len(turns) - 2} times, between {low} and {high}."
    moves = [
        f"{'rises' if y[b] > y[a] else 'falls'} {f'from {height(0)} ' * (a == 0)}to {height(b)}"
        + (f" at {place(b)}" if b < len(y) - 1 else "")
        for a, b in pairwise(turns)
    ]
    return f"{opening} {', then '.join(moves)}{'' if moves[1:] else _pace(x, y)}."


def _figure(value: float, span: float, grouped: bool = True) -> str:
    """Three digits, or as many as tell it apart within its span."""
    if abs(value) <= 3 * span or not span:
        return rounded(value)
    return f"{round(value, 1 - int(np.floor(np.log10(span)))):{',' * grouped}.12g}"


def _joined(names: list[str], word: str) -> str:
    return f" {word} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def effect_sentences(result: Result, view: View) -> list[str]:
    """The strongest comes first. With more than two classes there is no single quantity to speak of."""
    if len(view.classes) > 2 or len(result.targets) > 1:
        return []
    view, curves = view.narrowed(), []
    quantity = f"the {view.quantity} of {view.classes[-1]}" if view.classes else view.target
    for column, place in view.strongest():
        rows, blank, _ = view.effect(column, place, _POINTS)
        y, blank = view.values(rows)[:, -1], blank & (not column.levels)
        if len(view.X) >= _MANY_ROWS and not column.levels:  # a few far rows must not tell the story
            low, high = np.quantile(view.X[:, place.start], [0.01, 0.99])
            blank = blank | (rows[:, place.start] < low) | (rows[:, place.start] > high)
        if (kept := np.flatnonzero(~blank & np.isfinite(y))).size > 1:
            curves.append((column, kept if column.levels else rows[kept, place.start], y[kept]))
    curves.sort(key=lambda curve: -np.ptp(curve[2]))
    slight, lines = (
        [column.name for column, _, y in curves if np.ptp(y) <= _SLIGHT * np.ptp(curves[0][2])],
        [],
    )
    told = min(len(curves) - len(slight), _MOST_TOLD)
    for column, x, y in curves[:told]:
        if column.levels:
            high, low = (
                f"{column.levels[x[at]]} ({_figure(y[at], np.ptp(y))})" for at in (y.argmax(), y.argmin())
            )
            lines.append(f"By {column.name}, {quantity} is highest for {high} and lowest for {low}.")
        else:
            lines.append(_along_number(column, quantity, x, y))
    if lesser := [column.name for column, *_ in curves[told : len(curves) - len(slight)]]:
        lines.append(f"It changes less with {_joined(lesser, 'and')}.")
    if slight:
        lines.append(f"It hardly changes with {_joined(slight, 'or')}.")
    pairs = [" and ".join(pair) for own in result.model.predictors[:1] for pair in own.pairs or ()]
    if pairs:
        lines.append(
            f"These act together, so the effect of one depends on the other: {'; '.join(pairs[:_MOST_PAIRS])}."
        )
    return lines
