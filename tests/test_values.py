"""`frozen` classes behave as frozen dataclasses do."""

import pickle
from dataclasses import FrozenInstanceError, field, replace
from inspect import signature

import pytest

from batten.answers.answer import KeptAnswer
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


def test_a_constructor_has_its_defaults_and_checks_from_its_first_use():
    @frozen
    class Bag:
        size: int
        items: list = field(default_factory=list)

        def __post_init__(self):
            if self.size < 0:
                raise ValueError("negative")

    with pytest.raises(ValueError, match="negative"):
        Bag(-1)
    assert Bag(1).items == [] and Bag(1).items is not Bag(1).items
    assert list(signature(Bag).parameters) == ["size", "items"]


def test_an_answer_refuses_a_change():
    with pytest.raises(FrozenInstanceError, match="'fields'"):
        KeptAnswer((), {}, None, ()).fields = {"a": 1}
    with pytest.raises(FrozenInstanceError, match="'fields'"):
        del KeptAnswer((), {}, None, ()).fields
