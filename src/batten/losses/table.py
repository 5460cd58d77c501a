"""Every loss, by the name that `loss=` takes."""

from batten.errors import InputError, require_choice
from batten.losses.binomial import Binomial
from batten.losses.gamma import Gamma
from batten.losses.loss import Loss
from batten.losses.minimax import Minimax
from batten.losses.negative_binomial import NegativeBinomial
from batten.losses.poisson import Poisson
from batten.losses.quantile import Quantile
from batten.losses.robust import Robust
from batten.losses.squared import Squared
from batten.losses.tweedie import Tweedie
from batten.wording import option

LOSSES: dict[str, type[Loss]] = {
    kind.name: kind
    for kind in (Squared, Robust, Minimax, Poisson, Binomial, NegativeBinomial, Gamma, Tweedie)
}


def choose_loss(loss: str = "squared", quantile: float | None = None, tolerance: float | None = None) -> Loss:
    """The loss that the keywords ask for. A quantile is a loss of its own, and a tolerance implies minimax."""
    require_choice("loss", loss, LOSSES)
    if quantile is not None and (tolerance is not None or loss != "squared"):
        other = "tolerance" if tolerance is not None else option("loss", loss)
        raise InputError(f"quantile has a loss of its own, so it cannot be combined with {other}. Drop one.")
    if tolerance is not None and loss not in ("squared", "minimax"):
        raise InputError(
            f"tolerance bounds the largest miss, which {option('loss', loss)} does not. Drop one."
        )
    if quantile is not None:
        return Quantile(quantile)
    return LOSSES[loss]() if tolerance is None else Minimax(tolerance)
