"""model="smooth"."""

from dataclasses import dataclass, replace
from typing import Any

from batten.data.training import Data
from batten.errors import InputError
from batten.models.class_weights import ClassWeight
from batten.models.result import Result, Spec
from batten.selection.folds import inner_cv, is_blocked
from batten.selection.smooth.classes import best_classification, is_large
from batten.selection.smooth.regression import best_regression
from batten.selection.smooth.stage import Sample, SmoothFit


@dataclass(frozen=True)
class SmoothSpec(Spec):
    """`cv` is None, a count of folds for groups, "blocked", or a list of (train, test) indices."""

    cv: Any = None
    random_state: int = 0
    class_weight: ClassWeight = None

    @property
    def streams(self) -> bool:
        return not is_blocked(self.cv)

    @property
    def slow(self) -> bool:
        return True

    def is_costly(self, data: Data) -> bool:
        return is_large(data)

    def for_a_fold(self, whole: Result | None) -> Spec:
        return replace(self, cv=inner_cv(self.cv))

    def search(self, data: Data) -> SmoothFit:
        """The chosen layout, with its `model`, its `held_out` predictions for `sample.rows`, and `refit`."""
        if data.classes is None and self.class_weight is not None:
            raise InputError("class_weight needs a target of classes. Leave it out, or weigh the rows.")
        sample = Sample.of(data, self.cv, self.random_state)
        return (
            best_regression(sample)
            if data.classes is None
            else best_classification(sample, self.class_weight)
        )

    def fit(self, data: Data) -> Result:
        trial = self.search(data)
        remark = (
            f"The knots and pairs were chosen on {len(trial.sample.rows):,} of the rows, and the model was "
            "then fitted to all of them."
        )
        return Result.of(data, trial.model, remarks=() if trial.sample.whole else (remark,))
