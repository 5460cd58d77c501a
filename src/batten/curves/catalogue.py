"""The named curves. A new one is one entry in `CATALOGUE`."""

import math
from collections.abc import Callable
from functools import partial
from typing import Literal

from batten.arrays import Array
from batten.curves import grids
from batten.values import frozen

Values = dict[str, float]


@frozen
class Entry:
    """A curve in `x`.

    `grid` gives starts for the parameters in `shape`, of which the best is polished. `positive` parameters
    are kept above 0. A `rising` one may take either sign, but the curve is ranked only where it is positive, and
    only where a `place` lies among the data. `remedy` says what settles a parameter that the data leave open.
    """

    name: str
    heading: str
    formula: str
    shape: str
    grid: Callable[[Array, Array], grids.Grid]
    remedy: str
    positive: str = ""
    rising: str = ""
    place: str = ""
    domain: Literal["any", "x ≥ 0", "x > 0"] = "any"
    shifts: bool = False
    """Whether x counts from its least value where 0 is far from the data, as with years."""
    slope: str = ""
    """The parameter whose sign is the curve's direction, so that `top` is always the upper plateau."""
    twin: str = ""
    """What the summary says of another solution that draws the same curve."""
    mirror: str = ""
    """A second formula, with its skew the other way."""
    tidy: Callable[[Values], Values] | None = None
    cornered: bool = False
    """Whether the RSS has a corner wherever the `place` passes a row."""
    hunts: float = 0.0
    """1 if it picks among as many places as there are rows, and so can find one in noise. Periods are more."""
    widest: float = math.inf
    """It is ranked only where the greatest x is within this factor of the least, as temperatures are."""
    aliases: tuple[str, ...] = ()
    turns: bool = False
    """Whether it can both rise and fall, though it neither hunts nor has a corner."""

    @property
    def is_monotone(self) -> bool:
        return not (self.turns or self.hunts or self.cornered)


def _fast_first(v: Values) -> Values:
    swapped = {"fast": v["slow"], "fast_rate": v["slow_rate"], "slow": v["fast"], "slow_rate": v["fast_rate"]}
    return v if v["fast_rate"] >= v["slow_rate"] else swapped


def _absorbed_first(v: Values) -> Values:
    return v if v["ka"] >= v["ke"] else {"c0": v["c0"] * v["ka"] / v["ke"], "ka": v["ke"], "ke": v["ka"]}


def _top_above(slope: str, v: Values) -> Values:
    return v if v["top"] >= v["bottom"] else v | {"top": v["bottom"], "bottom": v["top"], slope: -v[slope]}


def _upright(v: Values) -> Values:
    phase = math.remainder(v["phase"] + math.pi * (v["amplitude"] < 0), math.tau)
    return v | {"amplitude": abs(v["amplitude"]), "phase": phase}


_WIDER = "rows over a wider range"
_PLATEAU = "rows on the rise and at larger values, where the curve levels off"
_PLATEAUS = "rows on both plateaus and on the slope between them"
_PEAK = "rows across the peak and on the baseline at both sides"

# fmt: off
_ENTRIES = [
    Entry("power", "Power law", "coefficient*x^exponent",
          "exponent", grids.exponent, _WIDER, domain="x ≥ 0", aliases=("power-law",)),
    Entry("exponential-growth", "Exponential growth", "initial*exp(rate*x)",
          "rate", grids.signed_rate, _WIDER, rising="rate", shifts=True, aliases=("exponential", "growth")),
    Entry("exponential-decay", "Exponential decay", "initial*exp(-rate*x)",
          "rate", grids.signed_rate, _WIDER, rising="rate", shifts=True, aliases=("decay",)),
    Entry("plateau", "Exponential approach to a plateau", "plateau + (initial - plateau)*exp(-rate*x)",
          "rate", grids.rate, _PLATEAU, positive="rate", shifts=True, aliases=("asymptotic",)),
    Entry("first-order", "Exponential rise from zero", "plateau*(1 - exp(-rate*x))",
          "rate", grids.rate, _PLATEAU, positive="rate", domain="x ≥ 0"),
    Entry("two-exponentials", "Two exponentials", "fast*exp(-fast_rate*x) + slow*exp(-slow_rate*x)",
          "fast_rate slow_rate", grids.two_rates,
          "earlier and later rows, if there are two distinct rates; if not, fit 'exponential-decay' or 'plateau'",
          positive="fast_rate slow_rate", shifts=True, turns=True, tidy=_fast_first,
          aliases=("biexponential", "double-exponential")),
    Entry("oral", "Oral dose in one compartment", "c0*ka/(ka - ke)*(exp(-ke*x) - exp(-ka*x))",
          "ka ke", grids.two_rates, "rows on the rise to the peak and well after it",
          positive="ka ke", domain="x ≥ 0", turns=True, tidy=_absorbed_first, aliases=("bateman", "one-compartment"),
          twin="ka and ke can trade places, with c0 times ka/ke, and draw the same curve. These data cannot tell "
               "which is absorption, which is taken to be the faster unless bounds say otherwise."),
    Entry("michaelis-menten", "Michaelis–Menten curve", "vmax*x/(km + x)",
          "km", grids.half_dose, _PLATEAU, positive="km", domain="x ≥ 0"),
    Entry("hill", "Hill curve", "vmax*(x/ec50)^hill/(1 + (x/ec50)^hill)",
          "ec50 hill", grids.dose_response, _PLATEAU, positive="ec50 hill", domain="x ≥ 0"),
    Entry("4pl", "Four-parameter logistic", "top + (bottom - top)/(1 + (x/ec50)^hill)",
          "ec50 hill", grids.dose_response, _PLATEAUS, positive="ec50 hill", domain="x ≥ 0",
          slope="hill", tidy=partial(_top_above, "hill"),
          aliases=("four-parameter-logistic", "logistic4", "log-logistic")),
    Entry("5pl", "Five-parameter logistic", "top + (bottom - top)/(1 + (x/scale)^hill)^asymmetry",
          "scale hill asymmetry", grids.skewed_dose_response,
          f"{_PLATEAUS}; or fit '4pl'", positive="scale hill asymmetry", domain="x ≥ 0", slope="hill",
          mirror="bottom + (top - bottom)*((x/scale)^hill/(1 + (x/scale)^hill))^asymmetry",
          aliases=("five-parameter-logistic", "logistic5")),
    Entry("logistic", "Logistic growth", "capacity/(1 + exp(-rate*(x - midpoint)))",
          "rate midpoint", grids.signed_step, _PLATEAU, place="midpoint"),
    Entry("sigmoid", "Boltzmann sigmoid", "top + (bottom - top)/(1 + exp(rate*(x - midpoint)))",
          "rate midpoint", grids.step, _PLATEAUS, positive="rate", place="midpoint",
          slope="rate", tidy=partial(_top_above, "rate"), aliases=("boltzmann",)),
    Entry("erf-step", "Error-function step", "bottom + (top - bottom)*(1 + erf((x - center)/(sqrt(2)*sigma)))/2",
          "sigma center", grids.blurred_step, _PLATEAUS, positive="sigma", place="center",
          slope="sigma", tidy=partial(_top_above, "sigma"), aliases=("erf", "cumulative-gaussian")),
    Entry("gompertz", "Gompertz curve", "asymptote*exp(-exp(-rate*(x - inflection)))",
          "rate inflection", grids.signed_step, _PLATEAU, place="inflection"),
    Entry("weibull", "Weibull curve", "top + (bottom - top)*exp(-(x/scale)^shape)",
          "scale shape", grids.dose_response, _PLATEAUS, positive="scale shape", domain="x ≥ 0", slope="shape"),
    Entry("gaussian", "Gaussian peak", "baseline + height*exp(-0.5*((x - center)/sigma)^2)",
          "center sigma", grids.peak, _PEAK, positive="sigma", place="center", hunts=1.0),
    Entry("lorentzian", "Lorentzian peak", "baseline + height/(1 + ((x - center)/half_width)^2)",
          "center half_width", grids.peak, _PEAK, positive="half_width", place="center", hunts=1.0),
    Entry("sinusoid", "Sinusoid", "mean + amplitude*sin(2*pi*x/period + phase)",
          "period phase", grids.wave, "rows over a whole period or more, several to a period",
          positive="period", shifts=True, tidy=_upright, hunts=1.7, aliases=("sine",)),
    Entry("damped-sine", "Damped sinusoid", "mean + amplitude*exp(-rate*x)*sin(2*pi*x/period + phase)",
          "rate period phase", grids.fading_wave, "rows over several periods, while the swing dies away",
          positive="period", rising="rate", shifts=True, tidy=_upright, hunts=1.7,
          aliases=("damped-sinusoid", "ring-down")),
    Entry("arrhenius", "Arrhenius law (kelvins, J/mol)", "prefactor*exp(-energy/(8.314462618*x))",
          "energy", grids.energy, _WIDER, rising="energy", domain="x > 0", widest=4.0),
    Entry("broken-line", "Broken line",
          "level + slope_before*min(x - breakpoint, 0) + slope_after*max(x - breakpoint, 0)",
          "breakpoint", grids.knot, "several rows on each side of a change in slope",
          place="breakpoint", cornered=True, aliases=("segmented",)),
]
# fmt: on
CATALOGUE = {entry.name: entry for entry in _ENTRIES}


def _plain(text: str) -> str:
    return text.casefold().translate(dict.fromkeys(map(ord, "-–_ ")))


_SPELLINGS = {_plain(name): entry for entry in _ENTRIES for name in (entry.name, *entry.aliases)}


def find_entry(name: object) -> Entry | None:
    """The entry of this name or alias, whatever its case and its hyphens, underscores or spaces."""
    return _SPELLINGS.get(_plain(name)) if isinstance(name, str) else None
