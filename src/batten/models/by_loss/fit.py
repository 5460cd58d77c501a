"""Fit given terms under a loss."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from batten.arrays import Array
from batten.data.training import Data, in_memory
from batten.errors import ConvergenceWarning, InputError, listing, require_choice, warn
from batten.linalg.survey import Survey
from batten.linear.fit import matrix_root
from batten.linear.robust import robust_covariance
from batten.linear.sandwich import resolve_covariance
from batten.losses.loss import Loss
from batten.losses.squared import Squared
from batten.models.by_loss.coordinates import Coordinates, penalised
from batten.models.by_loss.likelihood import Counts, Proportions
from batten.models.by_loss.method import Linearised, Method, Solved, Task
from batten.models.by_loss.minimax import Level
from batten.models.by_loss.model import LossModel
from batten.models.by_loss.quantile import Pinball
from batten.models.by_loss.robust import Resist
from batten.models.by_loss.shape import SIGNS, floors_of, with_shape
from batten.models.by_loss.smoothing import smooth
from batten.models.by_loss.squares import Squares
from batten.models.estimate import Estimate
from batten.models.penalised import refined
from batten.models.term_fit import require_one_target
from batten.rows import Chunk
from batten.solvers.ordered import inverse_root
from batten.terms.design import Design
from batten.terms.expression import Operation, is_operation, walk
from batten.terms.scale import IDENTITY, Scale

_MOST_COLUMNS = 300
METHODS: dict[str, type[Method]] = {
    "squared": Squares,
    "robust": Resist,
    "quantile": Pinball,
    "minimax": Level,
    "poisson": Counts,
    "binomial": Proportions,
}


@dataclass(frozen=True)
class Objective:
    """What to minimise, and under which constraint. `blocked` says that the rows form a series."""

    loss: Loss = Squared()  # noqa: RUF009 - it is frozen
    shape: str | None = None
    covariance: str = "auto"
    blocked: bool = False
    seed: int = 0

    @property
    def method(self) -> Method:
        return METHODS[self.loss.name](self.loss)

    @property
    def setting(self) -> str:
        """The keyword that asked for this, for messages."""
        named = {"squared": "shape", "quantile": "quantile"}
        return "tolerance" if self.tolerance else named.get(self.loss.name, f'loss="{self.loss.name}"')

    def __post_init__(self) -> None:
        if self.covariance == "quasi" and "quasi" not in self.method.covariances:
            raise InputError(
                'covariance="quasi" scales the errors of loss="poisson" or loss="binomial", and has no meaning '
                "otherwise. Leave it out."
            )
        allowed = ("auto", "classical", *self.method.covariances)
        if self.covariance not in allowed:
            raise InputError(
                f'covariance="{self.covariance}" has no meaning with {self.setting}. Use {listing(allowed)}.'
            )
        if self.shape is not None:
            require_choice("shape", self.shape, SIGNS)

    @property
    def streams(self) -> bool:
        return self.method.streams and not self.blocked and self.covariance != "HAC"

    @property
    def tolerance(self) -> float | None:
        return getattr(self.loss, "tolerance", None)

    @property
    def scoring(self) -> Loss | None:
        return None if self.loss == Squared() else self.loss

    def for_a_fold(self) -> "Objective":
        return replace(self, covariance="classical")

    def resolved_covariance(self, data: Data) -> str:
        if self.covariance == "quasi" or not self.method.infers:
            return "quasi" if self.method.infers else "classical"
        return resolve_covariance(self.covariance, data.grouped, self.blocked)

    def survey(self, data: Data) -> Survey:
        """The first pass, which also checks the target."""
        target = require_one_target(data)
        if not self.method.streams:
            in_memory(data.rows, self.setting)
        return data.rows.reduce(partial(_look, self.loss, target))

    def task(self, data: Data, design: Design, survey: Survey, scale: Scale = IDENTITY) -> Task:
        method, rows = self.method, data.rows
        if scale.is_curved and method.link.is_curved:
            raise InputError(
                f"{self.setting} already works on the scale of {method.link.label('mean')}, so it cannot be combined "
                f"with {scale.label(scale.target)}. Put the plain target on the left."
            )
        if isinstance(rows, Chunk):
            rows = data.numbered.weighed()
            rows = replace(rows, y=scale.of_rows(rows))
        coordinates = Coordinates.of(design, rows, survey)
        task = Task(coordinates, rows, survey, seed=self.seed).holding(not method.streams)
        if task.held is None and not _is_total(design):
            rows.reduce(partial(_require_defined, design))
        return replace(
            task, floors=floors_of(task, self.shape, method.link if method.link.is_curved else scale)
        )

    def solved(
        self, data: Data, design: Design, survey: Survey, scale: Scale = IDENTITY
    ) -> tuple[Task, Solved]:
        """The task comes back with its penalties set, and with more knots if its splines used most of theirs."""
        task = self.task(data, design, survey, scale)
        if not penalised(design).any():
            return task, self.method.solve(task)
        task, solved = smooth(self.method, task)
        used = task.used_by_column(self.method.for_smoothing(task, solved).gram)
        finer = None if self.method.suffices(task, solved) else refined(design, used, survey, None)
        return (
            (task, solved)
            if finer is None or finer.size > _MOST_COLUMNS
            else self.solved(data, finer, survey, scale)
        )

    def model(self, data: Data, task: Task, solved: Solved, kind: str, scale: Scale = IDENTITY) -> LossModel:
        method, design = self.method, task.coordinates.design
        if not solved.converged and solved.escape is None:
            warn(
                ConvergenceWarning(
                    f"The fit with {self.setting} did not converge, so its coefficients are rough. Use fewer terms."
                )
            )
        linear = method.linearise(task, solved)
        used, by_column = task.used(linear.gram), task.used_by_column(linear.gram)
        term_df = [] if task.precision is None else [float(by_column[place].sum()) for place in design.places]
        scale = (method.link if method.link.is_curved else scale).named(data.targets[0])
        statistics = {
            "n": float(task.n),
            "df_model": used.sum() - design.intercept,
            "df_residual": task.n - used.sum(),
        }
        estimate = _estimate(task, solved, linear, self.resolved_covariance(data), data.time)
        model = LossModel(
            kind, design, estimate, task.survey, scale, term_df, statistics=statistics, loss=self.loss
        )
        return with_shape(
            method.finish(model, task, solved, linear), method, task, solved, linear, self.shape
        )

    def fit(self, data: Data, design: Design, scale: Scale = IDENTITY, kind: str = "formula") -> LossModel:
        found = self.solved(data, design, self.survey(data), scale.named(data.targets[0]))
        return replace(self.model(data, *found, kind, scale), heading=self.heading(kind))

    def heading(self, noun: str) -> str:
        """As in "Increasing robust spline"."""
        words = " ".join(filter(None, [self.shape, self.method.title, noun]))
        return words[0].upper() + words[1:]


def _look(loss: Loss, target: str, chunk: Chunk) -> Survey:
    loss.check(chunk, target)
    return Survey.of(chunk)


def _is_total(design: Design) -> bool:
    """Whether the terms are defined for every input."""
    nodes = walk(design.expression(np.ones(design.size)))
    return all(is_operation(node, "+", "-", "*") for node in nodes if isinstance(node, Operation))


def _require_defined(design: Design, chunk: Chunk) -> int:
    design.require_defined(
        chunk.X, design.lifted(chunk).sum(axis=1) + design.offsets(chunk.X), chunk.positions
    )
    return 0


def _whitened(coordinates: Coordinates, root: Array, chunk: Chunk) -> tuple[Array, Array]:
    return coordinates.columns(chunk.X)[0] @ root, chunk.y


def _estimate(task: Task, solved: Solved, linear: Linearised, kind: str, time: int | None) -> Estimate:
    """With a penalty the covariance is the posterior one, which allows for the smoothing's bias."""
    penalty = np.zeros(linear.gram.shape) if task.penalty is None else task.penalty
    root, spare = inverse_root(linear.gram + penalty), task.n - float(task.used(linear.gram).sum())
    noise, df, freedom = linear.noise, linear.df, None
    meat = None if linear.meat is None else root.T @ linear.meat @ root
    if kind == "quasi" and linear.dispersion is not None:
        noise, df = linear.dispersion, spare
    elif kind != "classical" and spare > 1e-9:
        lift, squares = partial(_whitened, task.coordinates, root), np.array([noise * spare])
        found = robust_covariance(
            kind, linear.rows(), lift, task.size, task.survey, squares, spare, False, time
        )
        meat, freedom = found.covariance[0], found.freedom
    sample = task.survey.rows
    estimate = task.coordinates.estimate(solved.beta, root, float(np.sqrt(noise)), df, sample)
    factors = None if meat is None or not noise else matrix_root(meat / noise + root.T @ penalty @ root)[None]
    greatest = np.inf
    if len(sample) == task.n:
        greatest = float(
            np.square(estimate.whitened(task.coordinates.design.columns(sample.X))).sum(axis=1).max()
        )
    elif len(sample):  # a sample misses the remotest rows, hence the margin
        greatest = 4 * float(np.square(task.coordinates.columns(sample.X)[0] @ root).sum(axis=1).max())
    covariance = replace(
        estimate.covariance, kind=kind, factors=factors, freedom=freedom, greatest_leverage=greatest
    )
    return replace(estimate, covariance=covariance)
