"""A classifier's log loss, AUC, confusion table and calibration, all from held-out rows."""

from typing import Any

from batten.answers.answer import Answer
from batten.arrays import Array
from batten.errors import UnavailableError
from batten.models.held_classes import Reliability, confusion_tables
from batten.models.result import Result
from batten.tables import Paragraphs, Section, Table, number
from batten.values import frozen


@frozen
class ClassScores(Answer):
    """The fields of `HeldClasses`, with the classes' labels."""

    classes: list[Any]
    confusion: Array
    log_loss: float
    baseline_log_loss: float
    auc: float
    calibration: Reliability | None

    def sections(self) -> list[Section]:
        labels, found = list(map(str, self.classes)), list[Section]()
        if self.calibration is not None:
            constant = number(self.baseline_log_loss, 4)
            lines = [
                ["log loss", f"{number(self.log_loss, 4)} (the classes' shares alone give {constant})"],
                ["AUC", number(self.auc, 4) + (" (each class against the rest)" if len(labels) > 2 else "")],
            ]
            found.append(Table("Probabilities on held-out rows", [], lines, labels=2))
        return found + confusion_tables("Held-out rows by predicted class", labels, self.confusion, True)

    def brief(self) -> list[Section]:
        """Of two classes, a sentence that joins the summary's own on the error."""
        labels, counts = list(map(str, self.classes)), self.confusion
        scores = f" (log loss {number(self.log_loss, 3)}, AUC {number(self.auc, 3)})"
        scores *= self.calibration is not None
        if len(labels) != 2 or not counts.sum(axis=1).all():
            return [*confusion_tables("Held-out rows by predicted class" + scores, labels, counts, True)]
        first, second = counts.diagonal() / counts.sum(axis=1)
        line = f"It finds {second:.0%} of {labels[1]!r} and {first:.0%} of {labels[0]!r}{scores}."
        return [Paragraphs("Error on new rows", [line])]


def class_scores(result: Result) -> ClassScores:
    if result.classes is None:
        raise UnavailableError("This model predicts numbers, not classes. Its held-out error is `error`.")
    if (held := result.held_classes) is None:
        raise UnavailableError(
            "This classifier has no held-out rows: there were too few, they were not in memory, or it was saved "
            "without them. Refit it with batten.fit."
        )
    return ClassScores(result.classes.tolist(), **vars(held))
