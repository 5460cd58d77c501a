"""A local fit is linear in its targets: ŷ(x) = Σ l(x)·y. The weights l give the errors of any sum of predictions."""

import numpy as np

from batten.arrays import Array, positive
from batten.local.fit import LocalFit
from batten.local.paths import in_visiting_order
from batten.local.window_fit import fit_each_window


def noise_loads(fit: LocalFit, X: Array, uneven: bool) -> tuple[Array, float]:
    """How the first target's fit at each row of X moves with each site's standardised noise, and the noise's df."""
    fit.warn_if_dependent()
    places = {key: (rows, queries) for key, rows, queries in fit.split(X)}
    parts, df = [], 0.0
    for stratum in fit.strata:
        smoother = stratum.smoothers[0]
        response, sites = smoother.response, smoother.cloud.sites
        parts.append(np.zeros((len(X), len(sites))))
        even = fit.sigma[0] ** 2 / fit.unit, np.inf
        noise, noise_df = stratum.uncertainties[0].noise_at(sites.X) if uneven else even
        df += min(stratum.uncertainties[0].residual_squares[1], noise_df)
        if stratum.key in places:
            rows, queries = places[stratum.key]
            ordered, back = in_visiting_order(queries, fit.window)
            weights, radii = np.zeros((len(queries), len(sites))), fit.window.radii(sites, ordered)
            fit_each_window(response.loads, fit.window, fit.degree, ordered, radii, rows=weights)
            deviations = np.sqrt(noise * sites.total(response.a**2 / sites.row_weights)) / positive(
                response.loads.a
            )
            parts[-1][rows] = weights[back] * deviations
    return np.hstack(parts), df
