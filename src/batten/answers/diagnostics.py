"""What is wrong with a least squares fit, in words, each fault with the option that deals with it.

Each of the four tests raises a false alarm on at most 2% of sound fits, and only for a fault that is large enough
to matter.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from batten.answers.answer import Answer
from batten.answers.experiment import is_designed
from batten.answers.lack_of_fit import LackOfFit
from batten.answers.residual_tests import changing_size, missed_terms, outliers, ranks, serial_correlation
from batten.answers.residuals import Residuals
from batten.arrays import Array, dense
from batten.data.files.numbering import Lines
from batten.linalg.survey import spread_out
from batten.linear.series import is_sorted_by_target
from batten.models.result import Result
from batten.records import stored
from batten.rows import Chunk
from batten.tables import Paragraphs, Section, probability
from batten.values import frozen

_ALPHA = 0.02
_MOST_DRIVERS = 10
_TESTED_ROWS = 4096
_LEAST_RATIO, _LEAST_CORRELATION, _LEAST_SHARE = 1.8, 0.2, 0.03
_COSTLY_RATIO = 3.0
_MORE_TERMS = 'Add terms to the formula, or let the curve bend with model="smooth" (--model smooth).'


@stored("finding", "kind text lines slight")
@dataclass(frozen=True)
class Finding:
    """`kind` is "influential", "changing_noise", "autocorrelation" or "lack_of_fit".

    A `slight` one has no remedy that would gain much, so only the details show it.
    """

    kind: str
    text: str
    lines: tuple[int, ...] = ()
    slight: bool = field(default=False, repr=False)


@frozen
class Diagnostics(Answer):
    findings: Sequence[Finding]

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings)

    def __len__(self) -> int:
        return len(self.findings)

    def sections(self) -> list[Section]:
        return [Paragraphs("Diagnostics", [finding.text for finding in self] or ["No fault was found."])]

    def brief(self) -> list[Section]:
        weighty = Diagnostics([finding for finding in self if not finding.slight])
        return weighty.sections() if weighty else []

    def to_dict(self) -> Any:
        return [{"kind": own.kind, "text": own.text, "lines": own.lines} for own in self]


def _numbers(result: Result, X: Array) -> dict[str, Array]:
    """The inputs that are no indicators and that vary, unless they are many."""
    wanted = ~result.schema.is_indicator & (np.ptp(X, axis=0) > 0)
    found = {result.schema.names[j]: X[:, j] for j in np.flatnonzero(wanted)}
    return found if len(found) <= _MOST_DRIVERS else {}


def _noise(result: Result, residuals: Residuals) -> tuple[Finding | None, Callable[[Chunk], Array] | None]:
    """Where the noise changes, also the function that gives rows their typical misses."""
    usable = np.flatnonzero(residuals.leverages < 0.9)
    if len(usable) < 12 or residuals.df < 8 or np.abs(residuals.values).max() < 1e-9:
        return None, None
    picked, target = usable[spread_out(len(usable), _TESTED_ROWS)], result.targets[0]
    X = dense(residuals.rows.X[picked])
    drivers, fitted = _numbers(result, X), result.model.predict(X)[:, 0]
    if len(result.schema.names) > 1 and np.ptp(fitted):
        drivers[f"the fitted {target}"] = fitted
    if not drivers:
        return None, None
    sizes = np.abs(residuals.values[picked]) / np.sqrt(1 - residuals.leverages[picked])
    best, chance, typical = changing_size(sizes, np.column_stack(list(drivers.values())), len(picked) >= 40)
    name, values = list(drivers.items())[best]
    low, high = np.quantile(typical, [0.1, 0.9])
    if chance >= _ALPHA or high < _LEAST_RATIO * low:
        return None, None
    order = np.argsort(values)
    column = None if values is fitted else result.schema.names.index(name)

    def law(rows: Chunk) -> Array:
        own = result.model.predict(rows.X)[:, 0] if column is None else dense(rows.X)[:, column]
        return np.interp(own, values[order], typical[order])

    if residuals.covariance != "classical" and not residuals.tested:
        return None, law
    slant = np.corrcoef(ranks(values), np.log(typical))[0, 1]
    verb = "grows" if slant > 0.8 else "shrinks" if slant < -0.8 else "changes"
    remedies = ["give each row a weight (--weight) of 1/variance"]
    form = result.model.linear_form(result.schema)
    if verb == "grows" and result.model.survey.y_low[0] > 0 and not (form and form.scale.bends):
        remedies.append(f"fit log({target}) in a formula")
    text = (
        f"The noise {verb} with {name}, by a factor of about {float(f'{high / low:.2g}'):g} "
        f"(p {probability(chance)}){'' if residuals.tested else ', and the standard errors assume that it is even'}. "
        f"For a more precise fit, {', or '.join(remedies)}."
    )
    return Finding("changing_noise", text, slight=bool(residuals.tested and high < _COSTLY_RATIO * low)), law


def _influential(residuals: Residuals, found: dict[int, float], lines: Lines) -> Finding | None:
    if not found:
        return None
    positions = residuals.rows.positions[sorted(found)].tolist()
    one, worst = len(found) == 1, max(found.values())
    size = f"{'' if one else 'up to '}{worst:.0f} standard deviations" if worst < 1000 else "far"
    text = (
        f"{lines.named(positions)} {'lies' if one else 'lie'} {size} from the fit of the other rows, and "
        f"{'pulls' if one else 'pull'} it. Check {'that row' if one else 'those rows'}, or use "
        'loss="robust" (--loss robust).'
    )
    return Finding("influential", text, lines.numbers(positions))


def _lone_row(result: Result, residuals: Residuals, lines: Lines) -> Finding | None:
    """One row of leverage 1 among many decides a coefficient, and no residual can show that it is wrong."""
    lone = np.flatnonzero(residuals.leverages > 1 - 1e-8)
    if len(lone) != 1 or result.schema.is_indicator.any() or len(residuals.values) < 5 * residuals.size:
        return None
    positions = residuals.rows.positions[lone].tolist()
    text = f"{lines.named(positions)} alone decides part of the fit, so nothing checks it. Add rows like it."
    return Finding("influential", text, lines.numbers(positions))


def _missed_means(test: LackOfFit, alpha: float) -> Finding | None:
    excess = test.sum_of_squares * (1 - 1 / max(test.f, 1.0))
    if test.p_value >= alpha or excess <= _LEAST_SHARE * test.pure_error_sum_of_squares:
        return None
    text = (
        "The model misses the replicates' means by more than their scatter explains "
        f"(lack of fit F {test.f:.3g}, p {probability(test.p_value)}). {_MORE_TERMS}"
    )
    return Finding("lack_of_fit", text)


def _missed_term(result: Result, residuals: Residuals, alpha: float) -> Finding | None:
    inputs = _numbers(result, dense(residuals.rows.X))
    if residuals.Q is None or not inputs or not residuals.projects:
        return None
    unit = {name: (x - x.mean()) / np.ptp(x) for name, x in inputs.items()}
    extra = {
        f"a curve in {a}" if a == b else f"how {a} and {b} act together": unit[a] * unit[b]
        for a, b in combinations_with_replacement(unit, 2)
    } | {f"a bend in {name}": x**3 for name, x in unit.items()}
    columns = np.column_stack(list(extra.values())) * np.sqrt(residuals.rows.full_weights)[:, None]
    best, chance, share = missed_terms(residuals.values, residuals.Q, residuals.df, columns)
    if chance >= alpha or share < _LEAST_SHARE:
        return None
    text = (
        f"The model lacks fit: it misses {list(extra)[best]}, which accounts for {share:.0%} of the residuals' "
        f"variance (p {probability(chance)}). {_MORE_TERMS}"
    )
    return Finding("lack_of_fit", text)


def _lack_of_fit(result: Result, residuals: Residuals, test: LackOfFit | None) -> Finding | None:
    """By the terms that the model lacks, and by replicates, unless those are a few chance ties."""
    if test is None or (test.pure_error_df < 4 and not is_designed(result)):
        return _missed_term(result, residuals, _ALPHA)
    return _missed_term(result, residuals, _ALPHA / 2) or _missed_means(test, _ALPHA / 2)


def _serial(residuals: Residuals, time: int | None) -> Finding | None:
    n = len(residuals.values)
    if n < 15 or residuals.df < 10:
        return None
    order = np.arange(n) if time is None else np.argsort(dense(residuals.rows.X)[:, time], kind="stable")
    Q = None if residuals.Q is None else residuals.Q[order]
    rho, chance = serial_correlation(residuals.values[order], Q, residuals.size)
    if chance >= _ALPHA or rho < _LEAST_CORRELATION:
        return None
    if time is None and is_sorted_by_target(dense(residuals.rows.X), residuals.rows.y[:, 0]):
        return None
    text = (
        f"The residuals are autocorrelated in {'row' if time is None else 'time'} order ({min(rho, 0.99):.2f} "
        'between neighbours), so the intervals are too narrow. For a series use cv="blocked" (--cv blocked), which '
        "brings HAC errors, and for repeated subjects a group (--group)."
    )
    return Finding("autocorrelation", text)


def findings_of(
    result: Result, residuals: Residuals, test: LackOfFit | None, lines: Lines | None, time: int | None
) -> tuple[Finding, ...]:
    """Without `lines` the rows are a sample, whose order and numbers mean nothing."""
    unit, survey = float(np.abs(residuals.values).max()), result.model.survey
    form = result.model.linear_form(result.schema)
    ends = np.r_[survey.y_low, survey.y_high]
    ends = form.scale.to(ends) if form and not form.additive else ends
    if residuals.df < 3 or not unit > 1e-11 * np.abs(ends).max() * np.sqrt(residuals.rows.full_weights.max()):
        return ()
    residuals = replace(residuals, values=residuals.values / unit)
    far = outliers(residuals.values, residuals.Q, residuals.leverages, residuals.df, _ALPHA)
    noise, law = _noise(result, residuals.without(far))
    if law is not None:  # a row is far only for its own noise, and uneven noise must not be taken for a curve
        residuals, test = residuals.evened(law(residuals.rows)), None
        far = outliers(residuals.values, residuals.Q, residuals.leverages, residuals.df, _ALPHA)
    rows = lines and (_influential(residuals, far, lines) or _lone_row(result, residuals, lines))
    residuals, test = residuals.without(far), None if far else test
    if residuals.df < 3 or (far and law is None and np.abs(residuals.values).max() < 1e-9):
        return (rows,) if rows else ()
    lack, serial, trusting = None, None, residuals.covariance == "classical" or residuals.tested
    if residuals.covariance not in ("cluster", "HAC") and residuals.rows.groups is None:
        lack = _lack_of_fit(result, residuals, test) if trusting or law else None
        # In sorted rows a missed curve looks like autocorrelation. A tested covariance has seen to a series.
        if lines and not (residuals.tested or (lack and time is None)):
            serial = _serial(residuals, time)
    if lack and result.model.kind == "smooth":
        lack = replace(lack, text=lack.text.removesuffix(f" {_MORE_TERMS}"), slight=True)
    return tuple(finding for finding in (rows, lack, noise, serial) if finding)
