"""A design at the minimum of its loss, and the model that comes of it."""

from dataclasses import replace
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from batten.arrays import Array
from batten.basis.terms import MAX_TERMS
from batten.classify.fit import winners
from batten.data.training import Data
from batten.errors import BattenWarning, ConvergenceWarning, InputError, warn
from batten.fitting.coordinates import Coordinates
from batten.fitting.estimate import Estimate
from batten.fitting.penalised import refined
from batten.fitting.problem import Linearised, LossProblem
from batten.fitting.shape import floors_of, holds_everywhere, shape_in_words
from batten.linalg.double import Double
from batten.linear.fit import Covariance, matrix_root
from batten.linear.support import SAMPLE_MARGIN
from batten.linear.working import mapped
from batten.losses.loss import ROBUST_COVARIANCES, Loss, fitted_rows
from batten.models.class_weights import as_evidence
from batten.models.objective import Objective
from batten.models.term_model import TermModel
from batten.rows import Chunk
from batten.solvers import multinomial
from batten.solvers.newton import Minimum
from batten.solvers.reml import Smoothing
from batten.terms.design import Design
from batten.terms.expression import ZERO, Operation, is_operation, walk
from batten.terms.scale import IDENTITY, Scale
from batten.values import frozen

_MOST_COLUMNS = 300
"""Knots are added under a loss while the design stays within so many columns."""
_JOINT_CELLS = 1_000_000
"""The covariance between the classes is kept while it takes up to so many numbers."""

MOST_TURNS = 20

AnyTermModel = TypeVar("AnyTermModel", bound=TermModel)


def _is_total(design: Design) -> bool:
    """Whether the terms are plainly defined for every input."""
    if any(term.penalties for term in design.terms):
        return False
    nodes = walk(design.expression(np.ones(design.size)))
    return all(is_operation(node, "+", "-", "*") for node in nodes if isinstance(node, Operation))


def _require_defined(design: Design, chunk: Chunk) -> int:
    design.require_defined(
        chunk.X, design.lifted(chunk).sum(axis=1) + design.offsets(chunk.X), chunk.positions
    )
    return 0


def pose(
    objective: Objective, data: Data, design: Design, scale: Scale = IDENTITY, ridge: Array | None = None
) -> LossProblem:
    """The problem of fitting a design, without its own penalties. `ridge` has a precision for each column."""
    loss, rows, survey = objective.loss, data.rows, data.survey
    if scale.bends and data.classes is not None:
        raise InputError(f"{data.targets[0]!r} holds classes, so it cannot be transformed.")
    if scale.is_curved and loss.link.is_curved:
        raise InputError(
            f"{loss.setting} already works on the scale of {loss.link.label('mean')}, so it cannot be combined "
            f"with {scale.label(scale.target)}. Put the plain target on the left."
        )
    if loss.outputs > 1 and design.offset != ZERO:
        raise InputError(
            "An offset would move every class's score alike, and so change nothing. Leave it out."
        )
    if (count := design.size * loss.outputs) > MAX_TERMS:
        raise InputError(
            f"The model has {count:,} coefficients, above the limit of {MAX_TERMS:,}. Drop terms, lower the degree "
            "or merge classes, or fit a regression if the target is a quantity."
        )
    rows = data.numbered.weighed() if isinstance(rows, Chunk) else rows
    if scale.bends:
        rows = mapped(rows, partial(Design(design.schema, ()).response, scale=scale))
    if data.classes is not None and (objective.class_weight is not None or len(design.penalties)):
        rows = as_evidence(objective.class_weight, data, rows)
    penalised = np.asarray(design.penalties.any(axis=0) if ridge is None else ridge > 0)
    coordinates = Coordinates.of(design, rows, survey, penalised)
    precision = None if ridge is None else np.tile(coordinates.from_design(ridge), loss.outputs)
    problem = LossProblem(coordinates, rows, survey, None, precision, objective.seed).holding(
        not loss.streams
    )
    if problem.held is None and design.basis is None and not _is_total(design):
        rows.reduce(partial(_require_defined, design))
    return replace(
        problem, floors=floors_of(problem, objective.shape, loss.link if loss.link.is_curved else scale)
    )


@frozen
class Fitted:
    """`scale` is the target's, on which `problem` holds it."""

    objective: Objective
    data: Data
    problem: LossProblem
    minimum: Minimum
    scale: Scale = IDENTITY

    score = -np.inf
    """No criterion compares two sets of knots, so more are always taken."""

    @staticmethod
    def of(
        objective: Objective, data: Data, design: Design, scale: Scale = IDENTITY, ridge: Array | None = None
    ) -> "Fitted":
        """The terms' own penalties are set by REML. A shape is imposed after that."""
        loss, scale = objective.loss, scale.named(data.targets[0])
        problem = pose(objective, data, design, scale, ridge)
        if not len(design.penalties):
            return Fitted(objective, data, problem, loss.minimise(problem), scale)
        penalties = np.tile(problem.coordinates.from_design(design.penalties), loss.outputs)
        smoothed, minimum = loss.smooth(problem, Smoothing(penalties))
        if problem.floors is not None:
            smoothed = replace(smoothed, floors=problem.floors)
            minimum = loss.minimise(smoothed)
        return Fitted(objective, data, smoothed, minimum, scale)

    @property
    def loss(self) -> Loss:
        return self.objective.loss

    @property
    def design(self) -> Design:
        return self.problem.design

    @cached_property
    def linear(self) -> Linearised:
        return self.loss.linearise(self.problem, self.minimum)

    @property
    def size(self) -> float:
        """The effective degrees of freedom."""
        if self.problem.precision is None:
            return self.problem.size * self.loss.outputs
        return float(self.linear.edf.sum())

    @property
    def edf(self) -> Array:
        """Those of each of the design's columns, summed over the outputs."""
        outputs = self.loss.outputs
        return self.problem.coordinates.to_design(self.linear.edf.reshape(outputs, -1).sum(axis=0), outputs)

    @cached_property
    def held(self) -> LossProblem:
        return self.problem.holding(True)

    @cached_property
    def eta(self) -> Array:
        """For rows in memory."""
        Q, offset = self.held.columns
        return np.asarray(self.loss.eta(Q, self.minimum.theta) + offset)

    def finer(self) -> Design | None:
        if not len(self.design.penalties) or self.loss.suffices(self.minimum):
            return None
        finer = refined(self.design, self.edf / self.loss.outputs, self.data.survey, None)
        return finer if finer is not None and finer.size <= _MOST_COLUMNS else None

    def _estimate(self) -> Estimate:
        """With a penalty the covariance is the posterior one, which allows for the smoothing's bias."""
        problem, linear, loss, coordinates = self.problem, self.linear, self.loss, self.problem.coordinates
        kind = "none" if loss.covariances is None else self.objective.resolved_covariance(self.data)
        root, noise, df, freedom = linear.root, linear.noise, linear.df, None
        spare, meat = (
            problem.n - float(linear.edf.sum()),
            None if linear.meat is None else root.T @ linear.meat @ root,
        )
        tested = kind == "auto"
        if tested and loss.dispersion(linear) is not None:
            kind = "quasi"
        if kind == "quasi" and linear.dispersion is not None:
            noise, df = linear.dispersion, spare
        elif kind in ROBUST_COVARIANCES:  # new rows scatter as these do, whatever gives the standard errors
            noise = loss.dispersion(linear) or noise
        if (tested or kind in ROBUST_COVARIANCES) and spare > 1e-9:
            even, measured = not (loss.has_noise or kind == "quasi"), replace(linear, noise=noise)
            if found := loss.sandwich(
                problem, self.minimum, measured, "auto" if tested else kind, self.data.time, even
            ):
                kind, meat, freedom = found.kind, found.covariance[0], found.freedom
        kind = "classical" if kind == "auto" else kind
        prior = 0.0 if meat is None or problem.precision is None else (root.T * problem.precision) @ root
        factors = None if meat is None or not noise else matrix_root(meat / noise + prior)[None]
        theta, whitener = scores_of(loss, coordinates, self.minimum.theta), coordinates.mix
        if loss.outputs == 1:
            whitener = whitener @ Double.of(root)
        else:
            factors = _class_factors(root if factors is None else root @ factors[0], loss.outputs)
        covariance = Covariance(
            kind, whitener, coordinates.exact, factors, np.inf, coordinates.null_probe, freedom, tested=tested
        )
        sigmas, sample = np.full(theta.shape[1], np.sqrt(noise)), problem.survey.rows
        estimate = Estimate(coordinates.centre, theta, covariance, sigmas, df, coordinates.unidentified)
        if not len(sample):
            return estimate
        Z = problem.design.columns(sample.X)
        gaps = Z - coordinates.centre
        cancels = (np.abs(gaps) @ np.abs(theta.hi)).max(initial=0) > 100 * np.abs(gaps @ theta.hi).max(
            initial=0
        )
        margin = 1.0 if len(sample) == problem.n else SAMPLE_MARGIN
        greatest = margin * float(np.square(estimate.whitened(Z)).sum(axis=1).max())
        return replace(
            estimate, exact=bool(cancels), covariance=replace(covariance, greatest_leverage=greatest)
        )

    def _shape_remarks(self) -> list[str]:
        """Say what the shape holds for, and warn if the data plainly go against it."""
        if self.problem.floors is None:
            return []
        held, theta = shape_in_words(self.design, self.objective.shape), self.minimum.theta
        problem = replace(self.problem, floors=None)
        free = self.loss.minimise(problem)
        gap, linear = free.theta - theta, self.loss.linearise(problem, free)
        noise, rounding = (
            max(linear.noise, linear.dispersion or 0.0),
            1e-6 * (theta[1:] @ linear.gram[1:, 1:] @ theta[1:]),
        )
        if gap @ linear.gram @ gap > max(noise * (3 * self.size + 10), rounding):
            warn(
                BattenWarning(
                    f"The data are plainly not {held}: without the shape the fit is much closer. Check the "
                    "direction, or drop shape."
                )
            )
        where = (
            "everywhere"
            if holds_everywhere(self.design, self.objective.shape)
            else "over the whole range of the data"
        )
        return [f"The fit is {held} {where}."]

    def with_estimated_loss(self) -> "Fitted":
        """The same fit, under the loss whose own parameters suit it best."""
        rows, mean = fitted_rows(self.loss, self.problem, self.minimum)
        loss = self.loss.estimated(rows.y[:, 0], mean, rows.full_weights)
        return self if loss is self.loss else replace(self, objective=replace(self.objective, loss=loss))

    def model(self) -> TermModel:
        """It raises the fit's warnings. A loss's own parameters and the coefficients are first estimated in turn."""
        fitted = self
        for _ in range(MOST_TURNS if self.loss.has_parameters and self.loss.link.is_curved else 0):
            if (turned := fitted.with_estimated_loss()) is fitted:
                break
            fitted = replace(turned, minimum=turned.loss.minimise(self.problem, fitted.minimum))
        return fitted._model()

    def _model(self) -> TermModel:
        data, design, loss, problem = self.data, self.design, self.loss, self.problem
        if not self.minimum.converged and self.minimum.escape is None:
            warn(
                ConvergenceWarning(
                    "The fit did not converge, so its coefficients are rough. Use fewer terms."
                )
            )
        scale = loss.link.named(data.targets[0]) if loss.link.is_curved else self.scale
        found = loss.findings(problem, self.minimum, self.linear, self._estimate(), scale)
        statistics = {
            "n": float(problem.n),
            "df_model": self.size - design.intercept,
            "df_residual": problem.n - self.size,
        }
        words = {"loss": loss.name} if self.objective.asked else {}
        if problem.floors is not None:
            words["shape"] = shape_in_words(design, self.objective.shape)
        model = TermModel(
            "formula",
            design,
            found.estimate,
            data.survey,
            self.size,
            scale,
            loss,
            term_df=[float(self.edf[place].sum()) for place in design.places]
            if len(design.penalties)
            else [],
            facts=found.facts,
            remarks=[*(found.remarks if data.classes is None else ()), *self._shape_remarks()],
            statistics={**statistics, **words, **found.statistics},
        )
        return as_classifier(model, data)


def scores_of(loss: Loss, coordinates: Coordinates, theta: Array) -> Double:
    """The centred design's coefficients, with a column for each score, from a solver's θ."""
    columns = theta.reshape(loss.outputs, -1).T
    return coordinates.mix @ Double.of(
        columns if loss.outputs == 1 else columns @ multinomial.contrasts(loss.outputs + 1)
    )


def _class_factors(root: Array, outputs: int) -> Array:
    """For each class, a root of its score's covariance, from that of all the contrasts."""
    factors = np.tensordot(
        multinomial.contrasts(outputs + 1).T, root.reshape(outputs, len(root) // outputs, -1), 1
    )
    if factors.size > _JOINT_CELLS:
        return np.ascontiguousarray(np.asarray(np.linalg.qr(factors.swapaxes(1, 2), mode="r")).swapaxes(1, 2))
    return factors


def _confusion(model: TermModel, count: int, chunk: Chunk) -> Array:
    cells = chunk.y[:, 0].astype(np.intp) * count + winners(model.scores(chunk.X))
    return np.bincount(cells, chunk.full_weights, count**2).reshape(count, count)


def as_classifier(model: AnyTermModel, data: Data) -> AnyTermModel:
    """The model with the classes of the data, if they have any."""
    if data.classes is None:
        return model
    confusion = data.rows.reduce(partial(_confusion, model, len(data.classes)))
    return replace(model, kind="classifier", classes=data.classes, confusion=confusion)
