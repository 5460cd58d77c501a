/* A local fit from its sites, as `window_twin.py` and `Uncertainty.band` compute it. `page_local.py` gives the numbers. */

/* Each site's share in the fit at a query, for a unit of its load. It is null where the window has too few sites. */
function equivalentKernel({ sites, counts }, { kernel, span, scale, terms, degree, a }, query) {
  const gaps = query.map((x, j) => sites[j].map(own => (own - x) / scale[j]));
  const distances = a.map((_, i) => Math.hypot(...gaps.map(axis => axis[i])));
  const order = [...a.keys()].sort((i, k) => distances[i] - distances[k]), total = counts.reduce((sum, x) => sum + x);
  let wanted = clip(Math.floor(span * total + 1e-5), 1, total) * (1 - 1e-11);
  const radius = span ? distances[order.find(i => (wanted -= counts[i]) <= 0)] * Math.sqrt(Math.max(span, 1)) : 1;
  const closest = (distances[order.find(i => a[i])] / radius) ** 2, nearest = closest > 1 ? closest : 0;
  let K = distances.map(distance => {
    const u = distance / radius;
    return kernel === "gaussian" ? Math.exp(-Math.max(u * u - nearest, 0) / 2) : !(u * u < 1 - 2e-12) ? 0
      : kernel === "tricube" ? (1 - u ** 3) ** 3 : 1 - u * u;
  });
  const empty = !K.some(k => k), reach = empty ? distances[order[0]] * (1 + 1e-9) || 1 : radius;
  if (empty) K = distances.map(distance => Number(distance <= distances[order[0]] * (1 + 1e-9)));
  const aK = K.map((k, i) => k * a[i]), count = values => values.filter(x => x).length;
  if (count(aK) < Math.min(count(K), terms.length)) return null;
  const origin = aK.reduce((best, x, i) => x > aK[best] ? i : best, 0), T = gaps.map(axis => axis.map(x => (x - axis[origin]) / reach));
  const inner = (u, v) => aK.reduce((sum, w, i) => sum + w * u[i] * v[i], 0), gain = P => P.reduce((sum, p, i) => sum + (p * a[i]) ** 2, 0);
  const excess = Math.max(0, ...query.map((x, j) => {
    const [low, high] = [Math.min, Math.max].map(end => sites[j].reduce((u, v) => end(u, v)));
    return Math.max(low - x, x - high) / (high - low || 1);
  }));
  function orthogonalised(limit) {
    const Z = [K.map(() => 1)], V = [1];
    for (const [parent, axis] of terms.slice(1)) {
      Z.push(Z[parent].map((z, i) => z * T[axis][i]));
      V.push(-V[parent] * gaps[axis][origin] / reach);
    }
    const norms = [inner(Z[0], Z[0])];
    let P = K.map(k => k / norms[0]);
    for (let t = 1; t < terms.length; t++) {
      const before = inner(Z[t], Z[t]), parent = norms[terms[t][0]];
      for (let turn = 0; turn < 2 * t; turn++) {
        const j = turn % t, share = inner(Z[t], Z[j]) / norms[j];
        Z[t] = Z[t].map((z, i) => z - share * Z[j][i]);
        V[t] -= share * V[j];
      }
      const norm = inner(Z[t], Z[t]), next = P.map((p, i) => p + V[t] / norm * K[i] * Z[t][i]);
      const kept = norm > Math.max(1e-24 * before, 1e-290) && parent < Infinity && gain(next) <= limit * (norm < 1e-3 * parent ? 1 : 40);
      norms.push(kept ? norm : Infinity);
      if (kept) P = next;
    }
    return P;
  }
  const limit = 10 * (1 + 100 * excess) ** (2 * degree), full = orthogonalised(Infinity);
  return gain(full) <= limit ? full : orthogonalised(limit);
}

/* As `forecaster`, with the `scores` of every target too. */
function localForecaster(given, ofValue, level) {
  const arrays = own => Object.fromEntries(Object.entries(own).map(([name, text]) => [name, unpacked(text)]));
  const opened = own => own && { ...own, ...arrays(own.loads) }, scale = scaleOf(given.scale, ofValue);
  const strata = given.strata.map(own => (
    { ...own, sites: own.sites.map(unpacked), counts: unpacked(own.counts), fits: own.fits.map(opened), higher: opened(own.higher), noise: opened(own.noise) }));
  return row => {
    const stratum = strata.find(own => own.levels.every((value, k) => value === row[given.indicators[k]]));
    function smoothed(fit) {
      const P = equivalentKernel(stratum, fit, given.numbers.map(j => row[j]));
      const sum = (loads, power) => P ? P.reduce((total, p, i) => total + p ** power * loads[i], 0) : NaN;
      return { value: fit.centre + sum(fit.ay, 1), sum: (name, power = 2) => sum(fit[name], power) };
    }
    if (!stratum) return { scores: [NaN], mean: NaN, confidence: () => [NaN, NaN], prediction: () => [NaN, NaN] };
    const each = stratum.fits.map(smoothed), eta = each[0].value;
    function band(weight) {
      const higher = smoothed(stratum.higher), { of_fit, of_noise, df: most } = given.dependence;
      const noise = weight ? Math.max(smoothed(stratum.noise).value, 0) * of_noise * given.unit / weight : 0;
      const variance = of_fit * higher.sum("meat") + noise, share = noise / (variance || 1);
      const df = clip(higher.sum("plain") ** 2 / (higher.sum("fourth", 4) || 1), 1, most);
      const reach = tMultiple(1 / (share ** 2 / stratum.noise.df + (1 - share) ** 2 / df) || 1, level) * Math.sqrt(variance);
      const low = Math.min(higher.value - reach, eta), high = Math.max(higher.value + reach, eta);
      return [-1, 1].map(side => scale.back((low + high + side * given.stretch * (high - low)) / 2));
    }
    const doubt = given.stretch * stratum.sigma * Math.sqrt(given.dependence?.of_fit * each[0].sum("variance"));
    const mean = scale.back(eta), error = doubt * scale.slope(eta);
    const likely = weight => likelyLimits(given.noise, level, mean, error, scale.back(eta + doubt * tMultiple(1e9, level)), weight);
    return { scores: each.map(own => own.value), mean, error, confidence: () => band(0), prediction: given.noise ? likely : band };
  };
}
