"""PolynomialLift."""

from collections import Counter
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from batten.api.using import labelled_rows, result_of
from batten.arrays import Array, dense
from batten.basis.chosen import lift_chosen, parse_terms
from batten.basis.polynomial import Basis
from batten.basis.terms import LINEAR_ONLY, Term, require_size, term_name
from batten.data.checks import encode_inputs, learn_inputs
from batten.data.labelled import LabelledArray
from batten.data.lazy import paired, require_paired
from batten.errors import InputError, collect_warnings, require_choice, require_count
from batten.estimators.classifier import PolynomialClassifier
from batten.linalg.survey import extent


class PolynomialLift(TransformerMixin, BaseEstimator):
    """φ(x): every monomial up to a total degree, ordered by degree, the constant first.

    Parameters
    ----------
    degree : int
    basis : "monomial" or "chebyshev"
        "chebyshev" maps the fitted range to [−1, 1] and spans the same space, far better conditioned.
    terms : list or None
        The columns to give instead, in this order. A term is text ("1", "x0^2*x1", "x0^2 + x1^2"), a row
        of exponents such as (2, 0), or a list of such rows, which are added.

    Attributes
    ----------
    n_output_features_ : int
    powers_ : one row of exponents for each output column; None if a term is tied
    """

    def __init__(self, degree: int = 2, basis: str = "monomial", terms: Any = None) -> None:
        self.degree = degree
        self.basis = basis
        self.terms = terms

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the columns and, for the Chebyshev basis, their ranges."""
        require_paired(X, y=y)
        chebyshev = require_choice("basis", self.basis, ["monomial", "chebyshev"]) == "chebyshev"
        degree = require_count("degree", self.degree, 0) if self.terms is None else 1
        schema, X = learn_inputs(X)
        caps = np.where(schema.is_indicator, LINEAR_ONLY, min(max(degree, 1), 2**62))
        require_size(caps.tolist(), degree)
        basis = Basis.on_range(*extent(X), caps, degree, True)
        terms = (
            [(term,) for term in basis.layout.terms]
            if self.terms is None
            else parse_terms(self.terms, schema.names)
        )
        self._schema, self._basis, self._terms = schema, basis if chebyshev else basis.raw(), terms
        self._whole = self.terms is None
        self.n_features_in_, self.n_output_features_ = schema.count, len(terms)
        single = all(len(tied) == 1 for tied in terms)
        self.powers_ = (
            np.array([np.bincount(tied[0], minlength=basis.width) for tied in terms]) if single else None
        )
        self.__dict__.pop("feature_names_in_", None)
        if schema.named:
            self.feature_names_in_ = np.array([column.name for column in schema.columns], dtype=object)
        return self

    def transform(self, X: Any) -> Array:
        """Return the lifted matrix. A batten estimator that is fitted on it names its inputs after the terms."""
        check_is_fitted(self)
        lifted = self._lifted(encode_inputs(X, self._schema, type(self).__name__))
        return LabelledArray.of(lifted, self.get_feature_names_out().tolist())

    def _lifted(self, X: Array) -> Array:
        Z, basis = np.empty((len(X), self.n_output_features_)), self._basis
        with np.errstate(over="ignore", invalid="ignore"):
            for part in basis.blocks(X):
                if self._whole:
                    Z[part] = basis.lift(X[part]).T
                else:
                    Z[part] = lift_chosen(
                        (dense(X[part]) - basis.centre) * basis.scale, self._terms, basis.chebyshev
                    )
        if not np.isfinite(Z).all():
            raise InputError(
                'The powers overflow float64. Use basis="chebyshev", a lower degree, or other units.'
            )
        return Z

    def plot(self, X: Any, y: Any, ax: Any = None) -> Any:
        """Draw two classes in X-space and in Z-space, with the best line there and the curve that it is here.

        The lift must take two inputs to two features, besides the constant.
        """
        from batten.present.plots.canvas import draw
        from batten.present.plots.panels import two_feature_panels

        check_is_fitted(self)
        X, y = paired(X, y=y)
        inputs = dense(encode_inputs(X, self._schema, type(self).__name__))
        kept = [i for i, tied in enumerate(self._terms) if any(tied)]
        if len(kept) != 2 or inputs.shape[1] != 2 or self._schema.is_indicator.any():
            raise InputError(
                "Only a lift of two numeric inputs to two features can be drawn. Choose them with terms=."
            )

        def features(points: Array) -> Array:
            return self._lifted(points)[:, kept]

        with collect_warnings():
            line = result_of(PolynomialClassifier(1, alpha=1e-4).fit(features(inputs), y))
            if len(line.outputs) > 1 or np.ptp((rows := labelled_rows(line, inputs, y)).y) == 0:
                raise InputError(f"The lift is drawn for two classes, and y has {len(np.unique(y))}.")
            first, second = self.get_feature_names_out()[kept]
            return draw(two_feature_panels(line, rows, self._schema, features, (first, second)), ax)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Name the output columns, as in "a^2 b", or "T2(a) T1(b)" in the Chebyshev basis."""
        check_is_fitted(self)
        own = [column.name for column in self._schema.all_columns]
        given = own if input_features is None else [str(name) for name in input_features]
        if self._schema.named and given != own:
            raise InputError("input_features is not equal to feature_names_in_")
        if len(given) != len(own):
            raise InputError(
                f"input_features should have length equal to number of features ({len(own)}), got {len(given)}"
            )
        names = self._schema.names if self._schema.named else given

        def spell(term: Term) -> str:
            if self._basis.chebyshev and term:
                return " ".join(f"T{power}({names[j]})" for j, power in Counter(term).items())
            return term_name(term, names, " ")

        return np.array([" + ".join(map(spell, tied)) for tied in self._terms], dtype=object)
