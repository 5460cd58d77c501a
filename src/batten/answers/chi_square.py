"""Whether the residuals are as large as the rows' known errors say."""

from typing import Any

from batten.answers.answer import Answer
from batten.models.known_errors import TOO_LARGE
from batten.models.result import KnownErrors, Result
from batten.tables import Paragraphs, Section, number, probability
from batten.values import frozen


@frozen
class ChiSquare(Answer):
    known: KnownErrors

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self.known, name) for name in ("value", "df", "p_value", "inflation")}

    def sections(self) -> list[Section]:
        own = self.known
        test = f"χ² is {number(own.value)} on {number(own.df, 4)} degrees of freedom (p {probability(own.p_value)})."
        if not own.scaled:
            verdict = "The standard errors follow the residuals, as the loss or the covariance asks."
        elif own.inflation > 1:
            verdict = (
                "The rows scatter more than their errors allow, so the standard errors are multiplied by "
                f"√(χ²/df) = {own.inflation:.3g}. The errors are understated, or the model misses something."
            )
        else:
            verdict = (
                f"The standard errors follow from the errors given{', in the inputs too' * own.of_inputs}."
            )
            if own.p_value > 1 - TOO_LARGE:
                verdict += " The rows scatter far less than that, so those errors may be overstated."
        return [Paragraphs("Known errors", [test, verdict])]


def chi_square(result: Result, level: float) -> ChiSquare | None:
    return ChiSquare(result.known) if result.known else None
