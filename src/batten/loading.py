"""`batten.load`. It imports scikit-learn only for a file that holds estimators."""

import os
from typing import TYPE_CHECKING, Any

from batten.api.fit import Fit
from batten.api.grouped import Grouped, assembled
from batten.store.archive import damaged
from batten.store.model_file import Saved, read_models

if TYPE_CHECKING:
    from batten.estimators.loading import AnyEstimator


def _restored(saved: Saved) -> Any:
    if saved.estimator is None:
        return Fit(saved.result)
    from batten.estimators.loading import estimator_of

    return estimator_of(saved)


def load(path: str | os.PathLike[str]) -> "Fit | AnyEstimator | Grouped[Fit | AnyEstimator]":
    """Open a model saved by this or any earlier release. The result is the kind of object that was saved."""
    by, models = read_models(path)
    try:
        return assembled(by, {level: _restored(saved) for level, saved in models.items()})
    except Exception as error:  # well-formed parts that do not fit together
        raise damaged(path, error) from error
