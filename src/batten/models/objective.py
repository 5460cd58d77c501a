"""What a fit is to minimise, under which constraint, and how its rows hang together."""

from dataclasses import replace
from functools import partial

from batten.data.training import Data, in_memory
from batten.errors import InputError, listing, require_choice
from batten.fitting.shape import SIGNS
from batten.linear.sandwich import resolve_covariance
from batten.losses.loss import Loss
from batten.losses.multinomial import loss_of_classes
from batten.losses.squared import SQUARED
from batten.models.class_weights import ClassWeight
from batten.rows import Chunk
from batten.values import frozen
from batten.wording import option


@frozen
class Objective:
    """`blocked` says that the rows form a series. `asked` says that the user named the loss or a shape."""

    loss: Loss = SQUARED
    shape: str | None = None
    covariance: str = "auto"
    blocked: bool = False
    seed: int = 0
    class_weight: ClassWeight = None
    asked: bool = False
    known_noise: bool = False
    """Whether the weights are the inverses of the target's known variances, which hold on its own scale only."""

    def __post_init__(self) -> None:
        allowed = ("auto", "classical", *(self.loss.covariances or ()))
        if self.covariance == "quasi" and "quasi" not in allowed:
            raise InputError(
                f"{option('covariance', 'quasi')} scales the errors of {option('loss', 'poisson')} or "
                f"{option('loss', 'binomial')}, whose variance follows from the mean. Other losses estimate theirs "
                "already, so leave it out."
            )
        if self.loss.covariances is None and self.covariance not in allowed:
            raise InputError(
                f"{option('covariance', self.covariance)} has no meaning with {self.loss.setting}, which assumes "
                "nothing about the noise and so has no standard errors. Leave it out."
            )
        require_choice("covariance", self.covariance, allowed)
        if self.shape is not None:
            require_choice("shape", self.shape, SIGNS)
        if self.shape and self.loss.outputs > 1:
            raise InputError(
                "Three or more classes have no order, so shape has no direction to hold. Fit one class "
                "against the rest."
            )

    @property
    def is_least_squares(self) -> bool:
        """Whether the Gram matrix holds all that the fit needs."""
        return self.loss == SQUARED and self.shape is None

    @property
    def streams(self) -> bool:
        return self.loss.streams and not self.blocked and self.covariance != "HAC"

    @property
    def scoring(self) -> Loss | None:
        """The loss that the error is measured in. None is the squared error, or the error rate."""
        return self.loss if self.asked and self.loss != SQUARED else None

    def for_a_fold(self) -> "Objective":
        return replace(self, covariance="classical")

    def on(self, data: Data) -> "Objective":
        """Classes take the loss of logistic regression. A loss with parameters takes a pilot's."""
        if data.classes is None:
            if self.class_weight is not None:
                raise InputError("class_weight needs a target of classes. Leave it out, or weigh the rows.")
            if not self.loss.has_parameters:
                return self
            self.check(data)
            return replace(self, loss=self.loss.piloted(data.survey.rows))
        if len(data.classes) < 2:
            raise InputError(
                "The target holds one class only, so there is nothing to tell apart. Add rows of another."
            )
        if self.scoring is not None and len(data.classes) != 2:
            raise InputError(
                f"{option('loss', 'binomial')} needs two classes, and {data.targets[0]!r} holds "
                f"{listing(data.classes.tolist())}. Leave loss out for a classifier of any number."
            )
        return replace(self, loss=loss_of_classes(len(data.classes)), asked=self.scoring is not None)

    def resolved_covariance(self, data: Data) -> str:
        if self.covariance == "quasi":
            return "quasi"
        return resolve_covariance(self.covariance, data.grouped, self.blocked)

    def check(self, data: Data) -> None:
        """Refuse data that the loss cannot fit."""
        target = require_one_target(data)
        if not self.loss.streams:
            in_memory(data.rows, self.loss.setting)
        if data.classes is None and self.loss != SQUARED:
            data.rows.reduce(partial(_checked, self.loss, target))

    def heading(self, noun: str) -> str:
        """As in "Increasing robust spline"."""
        words = " ".join(filter(None, [self.shape, self.loss.title if self.asked else "", noun]))
        return words[0].upper() + words[1:]


def _checked(loss: Loss, target: str, chunk: Chunk) -> int:
    loss.check(chunk, target)
    return 0


def require_one_target(data: Data) -> str:
    if len(data.targets) != 1:
        raise InputError(f"This model takes one target, not {len(data.targets)}. Fit each target on its own.")
    return data.targets[0]
