"""Fit given terms by least squares."""

from functools import partial

from batten.data.training import Data
from batten.errors import InputError
from batten.linear.statistics import model_statistics
from batten.linear.working import fit_columns, mapped
from batten.models.estimate import Estimate
from batten.models.term_model import TermModel
from batten.rows import Chunk
from batten.terms.design import Design
from batten.terms.scale import IDENTITY, Scale


def require_one_target(data: Data) -> str:
    if len(data.targets) != 1:
        raise InputError(f"This model takes one target, not {len(data.targets)}. Fit each target on its own.")
    return data.targets[0]


def _bias_sums(model: TermModel, chunk: Chunk) -> float:
    residuals = model.scale.to(chunk.y[:, 0]) - model.eta(chunk.X)
    return float(chunk.full_weights @ model.scale.biases(residuals))


def scale_to_mean(model: TermModel, data: Data) -> Scale:
    """The model's own, root or log scale, corrected so that it predicts the target's mean."""
    if not model.scale.bends:
        return model.scale
    return model.scale.to_mean(data.rows.reduce(partial(_bias_sums, model)) / data.survey.weight)


def fit_terms(
    data: Data, design: Design, scale: Scale = IDENTITY, covariance: str = "classical", kind: str = "formula"
) -> TermModel:
    """`covariance` is one of `COVARIANCES` other than "auto". Penalties are not applied."""
    scale = scale.named(require_one_target(data))
    rows = mapped(data.rows, partial(design.response, scale=scale))
    fit = fit_columns(rows, design.lifted, design.names, design.intercept, covariance, data.time)
    statistics = {name: float(value[0]) for name, value in model_statistics(fit).items()}
    return TermModel(kind, design, Estimate.of_fit(fit), data.survey, scale, statistics=statistics)
