"""The analysis of variance by term, from the coefficients and their covariance.

With orthonormal columns Q, the design is Z = Q·R and the fit is Q·u. A term's sum of squares is the squared length
of u along what its columns of R add to those before it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy import special

from batten.answers.answer import Answer, kept_rows, require_numbers
from batten.arrays import Array, positive
from batten.errors import UnavailableError
from batten.fitting.estimate import Estimate
from batten.linear.cluster import Freedom
from batten.linear.sandwich import wald_test
from batten.models.linear_form import LinearForm, TestedTerm
from batten.models.result import Result
from batten.selection.rule import table
from batten.tables import Section, Table, number, probability
from batten.values import frozen

MOST_SOURCES = 200


@dataclass(frozen=True)
class Line:
    """`p_adjusted` tests the term after every other that does not contain it (type II)."""

    term: str
    df: float
    sum_of_squares: float = np.nan
    mean_square: float = np.nan
    f: float = np.nan
    p_value: float = np.nan
    p_adjusted: float = np.nan


@frozen
class Anova(Answer):
    """Index it by a column's name, or iterate over its lines. Where it is not `sequential`, the tests are Wald's."""

    lines: Sequence[Line]
    sequential: bool

    def __iter__(self) -> Iterator[Line]:
        return iter(self.lines)

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, column: str) -> Array:
        return self.table[column]

    @property
    def table(self) -> Array:
        """A structured array."""
        return table(
            **{name: np.array([getattr(line, name) for line in self]) for name in vars(self.lines[0])}
        )

    def to_dict(self) -> Any:
        return [asdict(line) for line in self]

    def sections(self) -> list[Section]:
        shown = {"df": "df", "sum of squares": "sum_of_squares", "mean square": "mean_square"}
        shown = (shown if self.sequential else {"df": "df"}) | {"F": "f", "p": "p_value"}
        if not np.allclose(self["p_value"], self["p_adjusted"], rtol=1e-3, atol=0, equal_nan=True):
            shown["p, given the others"] = "p_adjusted"

        def cell(name: str, value: float) -> str:
            return "" if np.isnan(value) else probability(value) if name[:2] == "p_" else number(value)

        rows = [[line.term, *(cell(name, getattr(line, name)) for name in shown.values())] for line in self]
        title = "Analysis of variance, term after term" if self.sequential else "Wald tests of each term"
        return [Table(title, ["term", *shown], rows)]


def _coordinates(result: Result, form: LinearForm) -> tuple[Array, Array]:
    """R, with columns of length 1, and u. Where terms are aliased, only the rows can tell how."""
    estimate, whitener = form.estimate, form.estimate.covariance.whitener.hi
    sizes = positive(np.linalg.norm(whitener, axis=1))
    if whitener.shape[0] == whitener.shape[1]:
        R = np.linalg.inv(whitener / sizes[:, None]) / sizes
    else:
        Z = form.columns(kept_rows(result, "The ANOVA of aliased terms").X) - estimate.centre
        R, _, rank, _ = np.linalg.lstsq(Z @ whitener, Z)
        if rank < whitener.shape[1]:
            raise UnavailableError(
                "Some terms are aliased, and the kept rows do not show how. Drop those terms."
            )
    u = R @ estimate.theta.hi[:, 0]
    if form.unshifting is not None and not form.intercept:
        R = np.linalg.solve(form.unshifting.T, R.T).T
    return R / positive(np.linalg.norm(R, axis=0)), u


def _added(known: Array, columns: Array) -> Array:
    """Orthonormal directions for what the columns add to the orthonormal ones in `known`."""
    for _ in range(2):
        columns = columns - known @ (known.T @ columns)
    directions, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return np.asarray(directions[:, sizes > 1e-9])


def _test(
    estimate: Estimate, u: Array, directions: Array, own_df: float | None
) -> tuple[float, float, float]:
    """The degrees of freedom, F and p for the hypothesis that u is 0 along these directions."""
    covariance, contrasts, count = estimate.covariance, directions.T, directions.shape[1]
    if not count or not estimate.sigma > 0:
        return count, np.nan, np.nan
    root = contrasts if covariance.factors is None else contrasts @ covariance.factors[0]
    clustered = isinstance(covariance.freedom, Freedom)
    df = covariance.freedom.joint(contrasts) if clustered else estimate.freedom(contrasts)[0]  # type: ignore[union-attr]
    found = wald_test(
        (contrasts @ u / estimate.sigma)[:, None], (root @ root.T)[None], min(df, 1e12), clustered
    )
    numerator = count if own_df is None else max(own_df, 1.0)
    f = float(found.f[0]) * count / numerator
    p = special.chdtrc(numerator, f * numerator) if np.isinf(df) else special.fdtrc(numerator, found.df[0], f)
    return numerator if own_df is None else own_df, f, float(p)


def _in_order(sources: Sequence[TestedTerm]) -> list[TestedTerm]:
    """As written, except that a term waits for those that it contains."""
    waiting, ordered = list(sources), []
    while waiting:
        at = next(j for j, s in enumerate(waiting) if not any(other.factors < s.factors for other in waiting))
        ordered.append(waiting.pop(at))
    return ordered


def anova(result: Result) -> Anova:
    result = result.on_numbers
    if not result.model.has_probabilities:
        require_numbers(result, "anova")
    form = result.model.linear_form(result.schema)
    if form is None or not 0 < len(form.sources) <= MOST_SOURCES:
        raise UnavailableError(
            f"anova needs a model of 1 to {MOST_SOURCES} separate terms, without a ridge. Spell them out in a "
            "formula, or see what matters with importance()."
        )
    estimate, sources, (R, u) = form.estimate, _in_order(form.sources), _coordinates(result, form)
    plain = estimate.covariance.factors is None and all(source.df is None for source in sources)
    sequential = plain and result.model.metric == "rmse" and not form.additive
    nothing, constant, lines = np.empty((len(u), 0)), list(form.constants) if form.intercept else [], []
    known = _added(nothing, R[:, constant])
    for source in sources:
        rivals = [at for other in sources if not other.factors >= source.factors for at in other.place]
        last = _added(_added(nothing, R[:, constant + rivals]), R[:, source.place])
        df, f, adjusted = _test(estimate, u, last, source.df)
        if not sequential:
            lines.append(Line(source.label, df, f=f, p_value=adjusted, p_adjusted=adjusted))
            continue
        known = np.c_[known, new := _added(known, R[:, source.place])]
        (df, f, chance), squares = _test(estimate, u, new, None), float(np.square(u @ new).sum())
        lines.append(Line(source.label, df, squares, squares / df if df else np.nan, f, chance, adjusted))
    if sequential and estimate.df > 0:
        lines.append(Line("residual", estimate.df, estimate.sigma**2 * estimate.df, estimate.sigma**2))
    return Anova(lines, sequential)
