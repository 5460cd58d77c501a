"""What leaves the process in a file, a pickle or a report: the model, with sums over its rows in their place."""

import re
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from batten import threads
from batten.answers.applicable import with_answers
from batten.answers.new_weights import weight_law
from batten.api.unused import blanked
from batten.arrays import Array, coarse
from batten.basis.levels import Distinct
from batten.data.overwriting import require_replaceable
from batten.errors import BattenWarning, InputError, collect_warnings, warn
from batten.linalg.survey import Outline, Survey
from batten.linear.cluster import Freedom
from batten.linear.support import Region
from batten.models.base import Model
from batten.models.result import Result
from batten.present.equations import text_digits
from batten.records import parts, rebuilt
from batten.solvers.running import Running
from batten.store.model_file import Saved, write_models
from batten.terms.design import Design
from batten.wording import option

_LEVELS = (0.9, 0.95, 0.99)
_QUOTED = re.compile(r"""(?<!\w)(?:'[^']*'|"[^"]*")(?!\w)""")


def _profile_limits(result: Result, model: Model) -> tuple[tuple[float, Array], ...]:
    """Only a curve, which is a list of terms, has any."""
    kept = []
    for level in _LEVELS if any(parts(model, Design)) else ():
        if (found := model.coefficients(result.schema, level)) is None or found.limits is None:
            break
        kept.append((level, found.limits[:, 0]))
    return tuple(kept)


def _outline(result: Result, model: Model) -> Outline | None:
    if not len((survey := model.survey).sample):
        return survey.outline
    X, region = survey.rows.X, Region.around(survey)
    typical = np.clip(coarse(np.median(X, axis=0), X.std(axis=0)), survey.low, survey.high)
    if (is_indicator := result.schema.is_indicator).any():
        combinations, counts = np.unique(X[:, is_indicator], axis=0, return_counts=True)
        typical[is_indicator] = combinations[counts.argmax()]
    return Outline(
        typical,
        (region.whitener, region.greatest) if region else None,
        weight_law(survey, model.mean) if result.on_numbers.classes is None else None,
        text_digits(replace(result, model=model)),
        _profile_limits(result, model),
        result.combinations if model is result.model else None,
    )


def _outlined(result: Result, model: Model, outline: Outline | None) -> Model:
    """The target's least and greatest values are rounded outwards, and keep their signs."""

    def withhold(part: Any) -> Any:
        if isinstance(part, Freedom):
            return part.without_rows()
        if not isinstance(part, Survey):
            return part
        low, high = part.y_low, part.y_high
        if result.classes is None and part.outline is None:
            span = np.where(part.y_constant, 0.0, high - low)
            low = coarse(low, np.minimum(span, np.abs(low)), np.floor)
            high = coarse(high, np.minimum(span, np.abs(high)), np.ceil)
        return replace(part.without_rows(), y_low=low, y_high=high, outline=outline)

    return rebuilt(model, withhold)


def _running(result: Result) -> Any:
    """What `partial_fit` carries on from. Evenly spaced values stand for an input's first few."""
    running, survey = result.running, result.model.survey
    if not isinstance(running, Running):
        return running
    if survey.n <= running.R.shape[1]:  # so few rows could be read from R
        return None
    values = (
        own if own.rows is None else Distinct(np.linspace([low], [high], len(own.rows)), own.most)
        for own, low, high in zip(running.values, survey.low, survey.high, strict=True)
    )
    return replace(running, values=tuple(values))


def _descent(result: Result) -> Any:
    """A perceptron's step is a row, and so may a step of `partial_fit` be. Of such a path only the end is kept."""
    descent = result.descent
    if descent is None or (
        result.running is None and (result.classes is None or result.model.has_probabilities)
    ):
        return descent
    return replace(descent, path=np.r_[descent.path[:-1] * np.nan, descent.path[-1:]])


def _unquoted(result: Result) -> dict[str, Any]:
    """The provenance without the cells that the reader's notes quote."""
    known = {repr(text) for column in result.schema.columns for text in (column.name, *column.levels)}

    def shown(found: re.Match[str]) -> str:
        return found[0] if found[0] in known or found.string[found.start() - 1] == "=" else "'…'"

    if not (notes := result.provenance.get("notes")):
        return result.provenance
    return result.provenance | {"notes": tuple(_QUOTED.sub(shown, note) for note in notes)}


def without_rows(result: Result) -> Result:
    """A local fit is its rows, so it keeps them."""
    if result.model.kind == "local":
        return replace(result, provenance=_unquoted(result))
    with collect_warnings(), threads.single_blas, np.errstate(all="ignore"):
        result = blanked(with_answers(replace(result, spread=result.scatter)))
        model, wider, shortest = result.model, result.wider, result.shortest
        return replace(
            result,
            model=_outlined(result, model, _outline(result, model)),
            wider=wider and _outlined(result, wider, None),
            shortest=shortest
            and (_outlined(result, shortest[0], _outline(result, shortest[0])), shortest[1]),
            known=result.known and replace(result.known, bars=None),
            running=_running(result),
            descent=_descent(result),
            provenance=_unquoted(result),
        )


def with_own_rows(result: Result) -> Result:
    """The rows of the model's own columns. What the band holds of a cluster's rows spans every input."""
    with collect_warnings(), threads.single_blas:
        if (own := blanked(result)).model.survey.unused is None:
            return own
        own = blanked(replace(result, review=with_answers(result).review))
        return replace(own, wider=own.wider and _outlined(own, own.wider, None))


def save(path: str | PathLike[str], by: str | None, models: Mapping[str, Saved], rows: bool | None) -> None:
    """A single model stands under the level "". Where `rows` is None, only a local fit keeps its rows."""
    require_replaceable(path, "model")
    local = any(saved.result.model.kind == "local" for saved in models.values())
    if local and rows is not None and not rows:
        raise InputError(
            "A local fit predicts from its training rows, so it cannot be saved without them. Save it with its "
            f"rows, or refit with {option('model', 'smooth')}."
        )
    kept = with_own_rows if rows else without_rows
    write_models(path, by, {level: replace(own, result=kept(own.result)) for level, own in models.items()})
    if local and not rows:
        warn(BattenWarning("A local fit is its training rows, so the saved model holds them all."))
