"""What every kind of term gives. A design is a list of terms."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from typing import ClassVar

import numpy as np

from batten.arrays import Array
from batten.terms.expression import Expression, inputs_of
from batten.terms.inputs import Inputs

Monomial = tuple[tuple[Hashable, float], ...]
"""A column as a product of factors, each with the origin that is taken off it."""


class Term(ABC):
    """Some columns of a design. A term is a frozen, `@stored` dataclass that holds whatever it has learnt."""

    is_effect: ClassVar[bool] = True
    """False where the columns stand for a whole model, which an analysis of variance cannot take apart."""

    @property
    @abstractmethod
    def label(self) -> str:
        """The term as a formula writes it, such as "log(a)", "site" or "s(a, b)"."""

    @property
    @abstractmethod
    def names(self) -> tuple[str, ...]:
        """One name for each column, such as "log(a)" or "a*site[north]"."""

    @property
    def size(self) -> int:
        return len(self.names)

    @property
    def inputs(self) -> Sequence[str]:
        """The table's columns that it reads."""
        return inputs_of(self.expression(np.ones(self.size)))

    @property
    def factor_names(self) -> tuple[str, ...]:
        """The names as they stand in a product, in brackets where they need them."""
        return self.names

    @abstractmethod
    def columns(self, inputs: Inputs) -> Array:
        """The term's values, rows by columns."""

    @abstractmethod
    def expression(self, coefficients: Array) -> Expression:
        """The sum of the columns times these coefficients, which holds outside the data's range too."""

    @property
    def monomials(self) -> list[Monomial]:
        """Each column's factors. Those that are expressions may be given an origin through `about`."""
        return [((name, 0.0),) for name in self.names]

    def about(self, origins: Mapping[Expression, float]) -> "Term":
        """The term with these factors measured from these origins, under its old names."""
        return self

    @property
    def cycle(self) -> float | None:
        """The period after which the term repeats along its input, for plots."""
        return None

    @property
    def penalties(self) -> tuple[Array, ...]:
        """A matrix S for each penalty λ·θᵀSθ on the term's coefficients."""
        return ()

    def finer(self, edf: Array, inputs: Inputs, residuals: Array | None) -> "Term":
        """The term with more columns if a fit calls for them, and otherwise itself.

        `edf` holds each column's effective degrees of freedom. The rows may be a sample.
        """
        return self

    @property
    def shape(self) -> str:
        """The direction that the term is held to, if any: "increasing" or "decreasing"."""
        return ""
