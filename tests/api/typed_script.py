"""A user's script, which mypy checks in strict mode. Each ignored line must be an error."""

from typing import Any, assert_type

import numpy as np
import polars as pl
from numpy.typing import NDArray

import batten


def main(frame: pl.DataFrame, path: str) -> None:
    fit = batten.fit(frame, "y", loss="robust", features=["x"], cv=5, covariance="HC3")
    assert_type(fit, batten.Fit)
    assert_type(fit.predict(frame), NDArray[Any])
    values, errors = fit.predict(frame, return_std=True)
    assert_type(fit.inverse_predict(values[:1] + errors[:1]), NDArray[Any])
    assert_type(fit.to_frame(library="polars"), pl.DataFrame)
    assert_type(fit.anova(), batten.Anova)
    assert_type(fit.error, batten.Assessment | None)
    assert_type(fit.summary(), batten.Summary)
    assert_type(batten.fit(frame, "y", by="g", model="linear").models["a"], batten.Fit)
    fit.save(path)
    assert_type(batten.load(path).predict(frame), NDArray[Any])
    if not isinstance(axes := fit.plot(), np.ndarray):
        axes.set_title(fit.equation("latex"))


def mistakes(frame: pl.DataFrame) -> None:
    batten.fit(frame, "y", loss="huber")  # type: ignore[call-overload]
    batten.fit(frame, "y", modle="linear")  # type: ignore[call-overload]
    batten.fit(frame, "y", by="g").equation()  # type: ignore[attr-defined]
    batten.fit(frame, "y").equation("fortran")  # type: ignore[arg-type]
