"""A local fit as the numbers that `local.js` computes it from. They hold its rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.local.fit import LocalFit, Stratum
from batten.local.smoother import Smoother
from batten.local.window import term_count
from batten.local.window_fit import Loads, term_table
from batten.present.page_code import packed

_MOST_CELLS, _MOST_WORK = 300_000, 3e7


def suits_a_page(fit: LocalFit) -> bool:
    """Whether the page stays small, and answers at once."""
    (n, outputs), d = fit.y.shape, len(fit.window.scale)
    return (
        d > 0
        and n * (d + 3 * outputs + 8) <= _MOST_CELLS
        and n * term_count(d, fit.degree + 1) ** 2 <= _MOST_WORK
    )


def _smoother(smoother: Smoother, loads: Loads, **extra: Array) -> dict[str, Any]:
    window = smoother.window
    return {
        "kernel": window.kernel,
        "span": window.span,
        "scale": window.scale.tolist(),
        "degree": smoother.degree,
        "terms": term_table(len(window.scale), smoother.degree)[:, :2].tolist(),
        "centre": smoother.response.centre,
        "loads": {name: packed(own) for name, own in {"a": loads.a, "ay": loads.ay, **extra}.items()},
    }


def _stratum(fit: LocalFit, stratum: Stratum, bands: bool) -> dict[str, Any]:
    first, doubt = stratum.smoothers[0], stratum.uncertainties[0]
    sites = first.cloud.sites
    variance = sites.total(first.response.a**2 / sites.row_weights) / fit.unit
    found = {
        "levels": fit.X[stratum.rows][0, fit.is_indicator].tolist(),
        "sites": [packed(axis) for axis in sites.points],
        "counts": packed(sites.weights),
        "fits": [_smoother(own, own.response.loads, variance=variance) for own in stratum.smoothers],
    }
    if not bands:
        return found
    loads, (noise, df) = doubt.sandwich_loads, doubt.noise
    extra = dict(zip(("meat", "plain", "fourth"), loads.extra, strict=True))
    return found | {
        "sigma": float(np.nan_to_num(fit.sigma[0])),
        "higher": _smoother(replace(first, degree=first.degree + 1), loads, **extra),
        "noise": _smoother(noise, noise.response.loads) | {"df": df},
    }


def local_numbers(fit: LocalFit, bands: bool) -> dict[str, Any]:
    return {
        "numbers": np.flatnonzero(~fit.is_indicator).tolist(),
        "indicators": np.flatnonzero(fit.is_indicator).tolist(),
        "unit": fit.unit,
        "strata": [_stratum(fit, stratum, bands) for stratum in fit.strata],
    }
