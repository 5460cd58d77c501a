"""How well a model predicts, in sentences."""

from operator import attrgetter

from batten.models.base import METRICS
from batten.models.result import Assessment, Result
from batten.selection.candidate import TOLERANCE
from batten.wording import option

_SURE = 0.001
_ADJECTIVES = {"linear": "linear model"}


def rounded(value: float) -> str:
    """Three digits, with commas between the thousands."""
    return f"{float(f'{value:.3g}'):,.12g}"


def error_sentence(error: Assessment) -> str:
    estimate, low, high, baseline = (
        f"{value:.1%}" if error.metric == "error_rate" else rounded(value)
        for value in (error.estimate, error.low, error.high, error.baseline)
    )
    interval = f"{100 * error.level:g}% interval {low} to {high}"
    if error.metric == "error_rate":
        return (
            f"Expect about {estimate} to be misclassified ({interval}), against {baseline} for always naming "
            "the commonest class."
        )
    if error.metric == "rmse":
        return f"Expect to be off by about {estimate} (RMSE, {interval}), against {baseline} for a constant."
    return f"Expect a {METRICS[error.metric]} of about {estimate} ({interval}), against {baseline} for a constant."


def greater_by(excess: float) -> str:
    return f"{excess:.0%} greater" if excess < 1 else f"{1 + excess:,.1f} times as great"


def is_rounding(result: Result, error: float) -> bool:
    """Whether an error is only that of the arithmetic, or a log loss only that of a ridge."""
    if result.classes is not None and result.judged_by == "log loss":
        return error < _SURE
    return result.error is not None and error <= 1e-9 * result.error.baseline


def passed_over(result: Result, least: float = 0.005) -> list[str]:
    """What the choice cost, where the chosen model's error in the search was not within that share of the lowest."""
    chosen = next((row for row in result.candidates if row.chosen), None)
    if chosen is None or (best := min(result.candidates, key=attrgetter("error"))).error >= chosen.error / (
        1 + least
    ):
        return []
    if is_rounding(result, chosen.error):
        return []
    excess, rival = (
        chosen.error / (best.error or 1e-300) - 1,
        _ADJECTIVES.get(best.description, best.description),
    )
    shorter = chosen.size < best.size
    line = (
        f"In the search, this {'shorter ' * shorter}model's error was {greater_by(excess)} "
        f"{'than' if excess < 1 else 'as'} that of the {rival} "
        f"({rounded(chosen.error)} against {rounded(best.error)})."
    )
    asked = result.provenance.get("settings", {}).get("prefer") == "accurate"
    remedy = f" {option('prefer', 'accurate')} puts accuracy first."
    return [line + remedy * (shorter and excess > TOLERANCE and not asked)]
