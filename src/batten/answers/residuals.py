"""The residuals of a least squares fit, as the tests of it need them."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from batten.arrays import Array, spans
from batten.errors import UnavailableError
from batten.linalg.gram import block_rows
from batten.linalg.survey import spread_out
from batten.models.local import LocalModel
from batten.models.result import Result
from batten.rows import Chunk
from batten.values import frozen

_MOST_ROWS, _MOST_CELLS = 200_000, 10_000_000
_LOCAL_ROWS = 2000
_LEVERAGE_ROWS, _LEVERAGE_WORK = 20_000, 2e8


@frozen
class Residuals:
    """`values` are the residuals at a weight of 1, on the scale of the fit.

    Q : rows whose squared lengths are the leverages, where the model has them and they are cheap
    size : the degrees of freedom that the fit took from these rows
    covariance, tested : the kind that the fit's standard errors use, and whether tests chose it
    """

    rows: Chunk
    values: Array
    Q: Array | None
    size: float
    covariance: str = "classical"
    tested: bool = False

    @staticmethod
    def of(result: Result, rows: Chunk) -> "Residuals":
        """Very many rows are thinned evenly."""
        model, n = result.model, result.model.survey.n
        if model.metric != "rmse":
            raise UnavailableError(
                "A test of the residuals needs one numeric target, fitted by least squares."
            )
        form = model.linear_form(result.schema)
        most = _LOCAL_ROWS if form is None else min(_MOST_ROWS, _MOST_CELLS // max(len(form.products), 1))
        rows = rows if len(rows) <= most else rows.take(spread_out(len(rows), most))
        if form is None:
            values = (rows.y - model.predict(rows.X))[:, 0] * np.sqrt(rows.full_weights)
            plain = Residuals(rows, values, None, model.size * len(rows) / n)
            if not isinstance(model, LocalModel):
                return plain
            return replace(plain, covariance=model.dependences[0].kind, tested=model.fit.covariance == "auto")
        width = len(form.products)
        cheap = len(rows) == n <= _LEVERAGE_ROWS and n * width**2 <= _LEVERAGE_WORK
        blocks = [rows] if cheap else map(rows.take, spans(len(rows), 4 * block_rows(max(width, 1))))
        parts = [form.residuals(block, cheap) for block in blocks]
        size = n - form.estimate.df if 0 <= form.estimate.df <= n else model.size
        values = np.concatenate([part[0] for part in parts])
        own = form.estimate.covariance
        return Residuals(rows, values, parts[0][1], size * len(rows) / n, own.kind, bool(own.tested))

    @property
    def df(self) -> float:
        return len(self.values) - self.size

    @property
    def leverages(self) -> Array:
        if self.Q is None:
            return np.full(len(self.values), self.size / len(self.values))
        return np.einsum("ij,ij->i", self.Q, self.Q)

    @property
    def projects(self) -> bool:
        """Whether Q is orthonormal, as it is unless a penalty shrinks the fit."""
        return self.Q is not None and bool(abs(np.vdot(self.Q, self.Q) - self.Q.shape[1]) < 1e-3)

    def _refitted(self, rows: Chunk, values: Array, Q: Array | None) -> "Residuals":
        """One step of least squares for changed rows. A penalised fit stays as it is."""
        if Q is None or not self.projects:
            return replace(self, rows=rows, values=values, Q=None)
        Q = np.linalg.qr(Q)[0]
        return replace(self, rows=rows, values=values - Q @ (values @ Q), Q=Q)

    def without(self, dropped: Collection[int]) -> "Residuals":
        if not dropped:
            return self
        kept = np.delete(np.arange(len(self.values)), list(dropped))
        return self._refitted(
            self.rows.take(kept), self.values[kept], None if self.Q is None else self.Q[kept]
        )

    def evened(self, sizes: Array) -> "Residuals":
        """With each row weighted by the typical size of its miss."""
        rows = replace(self.rows, weights=self.rows.full_weights / sizes**2)
        return self._refitted(rows, self.values / sizes, None if self.Q is None else self.Q / sizes[:, None])
