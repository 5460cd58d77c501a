"""`frozen` classes behave as frozen dataclasses do."""

import pickle
from dataclasses import field, replace

import pytest

from batten.values import frozen, frozen_object


@frozen
class Point:
    x: float
    y: float = 0.0
    note: str = field(default="", compare=False, repr=False)


@frozen
class Place(Point):
    pass


@frozen_object
class Token:
    name: str


def test_values_are_equal_by_their_class_and_compared_fields():
    assert Point(1, 2, "a") == Point(1, 2, "b") == pickle.loads(pickle.dumps(Point(1, 2)))
    assert Point(1, 2) != replace(Point(1, 2), y=3)
    assert Point(1, 2) != Place(1, 2)
    assert len({Point(1, 2, "a"), Point(1, 2, "b"), Point(2, 1)}) == 2


def test_objects_equal_only_themselves():
    token = Token("a")
    assert [token, Token("a")].count(token) == 1
    assert len({token, token, Token("a")}) == 2


def test_they_show_their_fields_and_need_them():
    assert (repr(Place(1, 2, "a")), repr(Token("a"))) == ("Place(x=1, y=2)", "Token(name='a')")
    with pytest.raises(TypeError):
        Point()
