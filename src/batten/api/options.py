"""The keywords of `batten.fit`, with their types and defaults. Each is a flag of the command too.

The choices of a `Fit`'s methods are here as well.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from inspect import Parameter, Signature, signature
from os import PathLike
from typing import Any, Literal, Protocol, TypedDict

from batten.models.solvers import Solver

Kind = Literal[
    "auto", "linear", "polynomial", "equation", "curve", "law", "smooth", "local", "formula", "classifier"
]
LossName = Literal[
    "squared", "robust", "minimax", "poisson", "binomial", "negative-binomial", "gamma", "tweedie"
]
CovarianceName = Literal["auto", "classical", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC", "quasi"]
SolverName = Literal["direct", "batch", "stochastic", "logistic", "least_squares", "pla", "pocket"]
Auto = Literal["auto"]

IntervalKind = Literal["confidence", "prediction", "simultaneous"]
Format = Literal["text", "latex", "python", "excel", "c", "c32", "sql", "postgresql", "javascript", "sympy"]
PlotKind = Literal[
    "fit",
    "effects",
    "surface",
    "predicted",
    "candidates",
    "ladder",
    "residuals",
    "terms",
    "calibration",
    "descent",
    "loss",
    "weights",
    "lift",
]
TableKind = Literal["term", "model", "candidate", "row"]

Names = str | Iterable[str] | None
"""Columns: one name, several, or text with commas between them."""


class Splitter(Protocol):
    """One of scikit-learn's."""

    def split(self, X: Any, y: Any, groups: Any) -> Iterable[tuple[Any, Any]]: ...


class ModelOptions(TypedDict, total=False):
    """What a `Recipe` takes."""

    formula: str | None
    gaps: Literal["auto", "drop"]
    prefer: Literal["simple", "accurate"]
    alternative: int | None
    degree: int | Auto | None
    max_degree: int | None
    alpha: float | Auto | None
    solver: SolverName | Solver | None
    curve: str | None
    start: Mapping[str, float] | None
    bounds: Mapping[str, tuple[float | None, float | None]] | None
    fixed: Mapping[str, float] | None
    shared: Names
    sigma: str | float | None
    x_sigma: Mapping[str, str | float] | None
    derive: Mapping[str, str] | str | Sequence[str] | None
    span: float | Auto | None
    bandwidth: float | Sequence[float] | Auto | None
    robust: int
    tol: float | None
    loss: LossName
    quantile: float | None
    shape: Literal["increasing", "decreasing"] | None
    tolerance: float | None
    class_weight: Literal["balanced"] | Mapping[Any, float] | None
    weight_kind: Literal["auto", "counts", "precisions"]
    covariance: CovarianceName
    cv: int | Literal["blocked"] | Splitter | Iterable[tuple[Any, Any]] | None


class ColumnOptions(TypedDict, total=False):
    """The columns' parts, except that of `by`, which changes what `fit` returns."""

    features: Names
    exclude: Names
    categories: Names
    weight: str | None
    group: str | None


class ReadingOptions(TypedDict, total=False):
    """What settles an ambiguous file."""

    sheet: str | None
    separator: str | None
    decimal: str | None
    dates: str | None
    header: int | None
    missing: str | float | Sequence[str | float] | None
    encoding: str | None


class FitOptions(ModelOptions, ColumnOptions, ReadingOptions, total=False):
    model: Kind
    intercept: bool
    random_state: int | None
    scheduler: str | None
    save: str | PathLike[str] | None
    report: str | PathLike[str] | None
    table: str | PathLike[str] | None
    plot: str | PathLike[str] | None
    rows: bool | None


DEFAULTS: dict[str, Any] = dict.fromkeys(FitOptions.__annotations__) | {
    "model": "auto",
    "gaps": "auto",
    "prefer": "simple",
    "loss": "squared",
    "covariance": "auto",
    "weight_kind": "auto",
    "intercept": True,
    "robust": 0,
    "random_state": 0,
}
"""Every keyword, with the value that counts as not given."""


def keyword_signature(function: Callable[..., Any]) -> Signature:
    """The function's signature with each keyword in the place of `**options`, for `help` and editors."""
    plain = signature(function)
    keywords = (
        Parameter(name, Parameter.KEYWORD_ONLY, default=DEFAULTS[name], annotation=kind)
        for name, kind in FitOptions.__annotations__.items()
    )
    return plain.replace(parameters=[*list(plain.parameters.values())[:-1], *keywords])
