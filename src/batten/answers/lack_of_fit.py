"""The test of a model against the scatter of replicates."""

import numpy as np
from scipy import special

from batten.answers.answer import Answer
from batten.answers.residuals import Residuals
from batten.arrays import Array, dense
from batten.errors import UnavailableError
from batten.records import stored
from batten.rows import Chunk
from batten.tables import Section, Table, number, probability
from batten.values import frozen


@stored("lack_of_fit", "f p_value df sum_of_squares pure_error_df pure_error_sum_of_squares rows")
@frozen
class LackOfFit(Answer):
    """The residuals' sum of squares, parted into what replicates share and the pure error between them."""

    f: float
    p_value: float
    df: float
    sum_of_squares: float
    pure_error_df: int
    pure_error_sum_of_squares: float
    rows: int

    def sections(self) -> list[Section]:
        def line(name: str, df: float, squares: float, *test: str) -> list[str]:
            return [name, number(df, 6), number(squares), number(squares / df), *test]

        lines = [
            line("lack of fit", self.df, self.sum_of_squares, number(self.f, 5), probability(self.p_value)),
            line("pure error", self.pure_error_df, self.pure_error_sum_of_squares, "", ""),
        ]
        headers = ["source", "df", "sum of squares", "mean square", "F", "p"]
        return [Table(f"Lack of fit, against the replicates among {self.rows:,} rows", headers, lines)]


def settings_of(rows: Chunk) -> Array:
    """Number the rows so that those with the same inputs, and in the same group, share a number."""
    codes = np.zeros(len(rows), np.int64)
    for column in [*dense(rows.X).T, *([] if rows.groups is None else [rows.groups])]:
        own = np.unique(column, return_inverse=True)[1]
        codes = np.unique(codes * len(rows) + own, return_inverse=True)[1]
        if codes.max() == len(rows) - 1:
            break
    return codes


def lack_of_fit_of(residuals: Residuals) -> LackOfFit:
    """A block is an input or a group, so replicates never span two."""
    codes, root = settings_of(residuals.rows), np.sqrt(residuals.rows.full_weights)
    count, mass = int(codes.max()) + 1, np.bincount(codes, root**2)
    df, pure_df = count - residuals.size, len(codes) - count
    if not pure_df:
        raise UnavailableError(
            "lack_of_fit needs replicates: rows with the same inputs. Repeat some settings."
        )
    if df < 0.99:
        raise UnavailableError(
            f"The model has a term for each of the {count:,} settings, so it cannot lack fit. Add settings."
        )
    means = np.bincount(codes, root * residuals.values) / mass
    shared, pure = float(mass @ means**2), float(np.square(residuals.values - root * means[codes]).sum())
    if not pure > 1e-20 * shared:
        raise UnavailableError("The replicates agree exactly, so there is no pure error to test against.")
    f = shared / df / (pure / pure_df)
    return LackOfFit(f, float(special.fdtrc(df, pure_df, f)), df, shared, pure_df, pure, len(codes))
