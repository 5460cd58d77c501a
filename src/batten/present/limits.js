/* A model's intervals, as `Result.interval` computes them. `page_limits.py` gives the numbers. */

const unpacked = text => new Float64Array(Uint8Array.from(atob(text), c => c.charCodeAt(0)).buffer);
const dot = (a, b, start = 0) => a.reduce((sum, x, j) => sum + x * b[start + j], 0);
const clip = (x, low, high) => Math.min(Math.max(x, low), high);

/* Straight lines between the points, and level beyond them. */
function interpolated(x, xs, ys) {
  let low = 0, high = xs.length - 1;
  if (!(x > xs[low] && x < xs[high])) return x >= xs[high] ? ys[high] : ys[low];
  while (high - low > 1) {
    if (xs[(low + high) >> 1] <= x) low = (low + high) >> 1;
    else high = (low + high) >> 1;
  }
  return ys[low] + (ys[high] - ys[low]) * (x - xs[low]) / (xs[high] - xs[low]);
}

function scaleOf(given, ofValue) {
  const [to, back, slope] = [given.to, given.back, given.slope].map(at => x => ofValue[at]([x]));
  function limits(eta, reach) {
    const step = slope(eta) < 0 ? -reach : reach, [low, middle, high] = [eta - step, eta, eta + step].map(x => back(x));
    return [low <= middle ? low : -Infinity, high >= middle ? high : Infinity];
  }
  return { to, back, slope, limits, bends: given.bends };
}

/* Satterthwaite's degrees of freedom, as `Freedom.of` gives them. */
function freedomOf(given) {
  const [whitener, expected, pooled, moments] = [given.whitener, given.expected, given.pooled, given.moments].map(unpacked);
  const rank = Math.sqrt(expected.length), form = (u, matrix) => dot(u, u.map((_, i) => dot(u, matrix, i * u.length)));
  return z => {
    const whitened = Array.from({ length: rank }, (_, k) => z.reduce((sum, x, j) => sum + x * whitener[j * rank + k], 0));
    const u = whitened.map(x => x / (Math.hypot(...whitened) || 1)), shared = form(u, pooled);
    const spread = shared ** 2 / given.most + form(u.flatMap((x, i) => u.slice(i).map(y => x * y)), moments);
    return spread > 0 ? clip((form(u, expected) + shared) ** 2 / spread, 1, given.most) : given.most;
  };
}

/* A quantile of a new row under each likelihood, where `doubt` is the variance of its estimated mean. */
const QUANTILES = {
  poisson(noise, p, mean, doubt, weight) {
    const expected = Math.max(mean * weight, 1e-300);
    return countQuantile(p, expected, noise.sigma ** 2 - 1 + doubt * weight ** 2 / expected) / weight;
  },
  "negative-binomial"(noise, p, mean, doubt, weight) {
    return QUANTILES.poisson(noise, p, mean, doubt + (noise.sigma * mean) ** 2 / noise.theta / weight, weight);
  },
  gamma(noise, p, mean, doubt, weight) {
    return gammaQuantile(p, mean, noise.sigma ** 2 * noise.unit * mean ** noise.power / weight + doubt);
  },
  tweedie(noise, p, mean, doubt, weight) {
    const share = (noise.sigma ** 2 * noise.unit * mean ** noise.power / weight + doubt) / mean ** 2;
    const some = -Math.expm1(-1 / share / (2 - noise.power)), above = 1 - (1 - p) / some, rest = 1 - 1 / some;
    const second = (share + rest) / some, third = (noise.power * share ** 2 + rest * (3 * share + 1 - 2 / some)) / some;
    const reach = 2 * second ** 2 / third;
    return above > 0 ? mean * Math.max(1 / some - reach + gammaQuantile(above, reach, second), 0) : 0;
  },
};

/* Limits for a new row under a likelihood. `upper` is that of the mean. */
function likelyLimits(noise, level, mean, error, upper, weight) {
  const [low, high] = [-1, 1].map(side => QUANTILES[noise.law](noise, (1 + side * level) / 2, mean, error ** 2, weight));
  return [low, error > mean ? Math.max(high, Math.ceil(upper * weight) / weight) : high];
}

/* A function from a row of X to the model's mean there, its standard error, and its own limits of each kind. */
function forecaster(given, ofInputs, ofValue, level) {
  if (given.strata) return localForecaster(given, ofValue, level);
  if (given.members) {
    const members = given.members.map(own => forecaster(own, ofInputs, ofValue, level));
    return values => {
      const each = members.map(member => member(values)), weighted = value => dot(given.shares, each.map(value));
      const mean = weighted(own => own.mean), error = weighted(own => Math.hypot(own.error, own.mean - mean));
      const limits = kind => weight => [0, 1].map(side => weighted(own => own[kind](weight)[side]));
      return { mean, error, confidence: limits("confidence"), prediction: limits("prediction") };
    };
  }
  const [centre, theta, root] = [given.centre, given.theta, given.root].map(unpacked), noise = given.noise;
  const scale = scaleOf(given.scale, ofValue), plain = noise.scale && scaleOf(noise.scale, ofValue);
  const freedom = given.freedom ? freedomOf(given.freedom) : () => given.df;
  return values => {
    const known = [], factor = at => known[at] ??= ofInputs[at](values) || 0;
    const z = given.columns.map((own, j) => own.reduce((product, at) => product * factor(at), 1) - centre[j]);
    let squares = 0;
    for (let i = 0, at = 0; i < z.length; i++) {
      let sum = 0;
      for (let j = i; j < z.length; j++) sum += root[at++] * z[j];
      squares += sum * sum;
    }
    const eta = dot(z, theta) + ofInputs[given.offset](values), mean = scale.back(eta);
    const error = Math.sqrt(squares) * Math.abs(scale.slope(eta)), reach = () => Math.sqrt(squares) * tMultiple(freedom(z), level);
    function prediction(weight) {
      const scatter = noise.sigma / Math.sqrt(weight);
      if (noise.law === "largest miss") return scale.limits(eta, scatter);
      if (noise.law === "normal") return plain.limits(ofValue[noise.untame]([eta]), Math.hypot(reach(), scatter * tMultiple(noise.df, level)));
      if (noise.law === "additive") return [-1, 1].map(side => mean + side * Math.hypot(mean * reach(), scatter * tMultiple(noise.df, level)));
      return likelyLimits(noise, level, mean, error, scale.limits(eta, reach())[1], weight);
    }
    return { mean, error, prediction, confidence: () => scale.limits(eta, reach()) };
  };
}

/* Limits from the scatter of held-out rows, as `Spread.limits` gives them. */
function scatterLimits(given, ofValue, level, { mean, error }, row, weight) {
  const { knots, logs, reaches, driver } = given, scale = scaleOf(given.scale, ofValue), last = knots.length - 1;
  const x = driver >= 0 ? row[driver] : driver === -1 ? mean : Math.log(Math.max(mean, 1e-300));
  const power = driver === -2 && !given.logged ? clip((logs[last] - logs[0]) / (knots[last] - knots[0]), 0, 1) : 0;
  const size = Math.exp(interpolated(x, knots, logs) + power * Math.max(x - knots[last], 0)) / Math.sqrt(weight);
  const borrowed = scale.bends && !given.own, height = Math.max(mean, borrowed ? given.lowest / 4 : 1e-300);
  const centre = scale.bends ? scale.to(height) : mean, slope = Math.max(scale.slope(centre), 1e-100);
  const usual = 1.25 * Math.max(size, dot(logs.map(Math.exp), logs.map(() => 1 / logs.length)) / Math.sqrt(weight));
  const excess = Math.max((error / slope / usual) ** 2 - given.leverage, 0);
  let limits = reaches.map(reach => scale.back(centre + size * Math.sqrt(1 + excess) * reach));
  if (borrowed) {
    const doubt = Math.sqrt(excess) * usual * slope * tMultiple(1e9, level);
    limits = reaches.map((reach, side) => mean + (2 * side - 1) * Math.hypot(scale.back(centre + size * reach) - height, doubt));
  }
  const floor = (driver === -2 || scale.bends) && given.lowest >= 0 ? Math.min(mean, 0) : -Infinity;
  return limits.map(end => Math.max(end, floor));
}

/* A new row's weight, as `WeightLaw` infers it from the encoded row and the prediction. */
function weightAt(law, row, mean) {
  if (!law.columns.length) return Math.exp(law.level);
  const drivers = law.of_inputs ? [...row, mean] : [mean], logged = j => law.logged[j] ?? law.logged;
  const values = law.columns.map((at, j) => logged(j) ? Math.log(Math.max(Math.abs(drivers[at]), 1e-300)) : drivers[at]);
  const z = [...values, ...law.knots.map(knot => Math.max(values[0] - knot, 0))];
  return Math.exp(clip(law.level + dot(z.map((x, j) => x - law.centre[j]), law.slopes), -300, law.ceiling));
}

/* Limits widened by the variance that blanks add, as `filled.interval` widens them. */
function widened(limits, mean, variance, relative, level) {
  const reach = tMultiple(1e9, level) * Math.sqrt(variance);
  return limits.map((end, side) => !reach ? end
    : relative && end > 0 && mean > 0 ? mean * Math.exp((2 * side - 1) * Math.hypot(Math.log(end / mean), reach))
      : mean + (2 * side - 1) * Math.hypot(end - mean, relative ? reach * mean : reach));
}

/* The model of a page, for rows of X. `limits` takes the weight of the row `like`. `kinds` lists those that can be trusted. */
function modelOf(settings, ofInputs, ofValue) {
  const tables = settings.tables.map(({ columns, ...rest }) => (
    { ...rest, ...Object.fromEntries(Object.entries(columns).map(([name, text]) => [name, unpacked(text)])) }));
  function lookUp(row, name) {
    const table = tables.find(own => own.row.every((value, j) => j === own.along || value === row[j])), x = row[table?.along];
    return table && x >= table.x[0] && x <= table.x.at(-1) ? interpolated(x, table.x, table[name]) : NaN;
  }
  const given = settings.limits, level = settings.level;
  const [own, wider] = [given?.model, given?.wider].map(part => part && forecaster(part, ofInputs, ofValue, level));
  const outputs = row => settings.outputs.length ? settings.outputs.map(at => ofInputs[at](row))
    : !own ? [lookUp(row, "mean")] : settings.classes.length ? own(row).scores : [own(row).mean];
  if (!given) return { outputs, kinds: settings.kinds, limits: (row, kind) => [0, 1].map(side => lookUp(row, `${kind} ${side}`)) };
  function limits(row, kind, like = row) {
    const here = own(row), weight = kind === "prediction" && weightAt(given.weight, like, outputs(like)[0]);
    const [low, high] = kind === "confidence" ? (wider ? wider(row) : here).confidence()
      : given.spread ? scatterLimits(given.spread, ofValue, level, here, row, weight) : here.prediction(weight);
    const least = given.least ? given.least * here.mean : -Infinity;
    return [Math.min(Math.max(low, least), here.mean), Math.max(high, here.mean)];
  }
  const agrees = ({ row, kind, limits: [low, high] }) => limits(row, kind).every(
    (end, side) => Math.abs(end - [low, high][side]) <= 1e-6 * (high - low) + 1e-11 * Math.abs(high));
  return { outputs, limits, kinds: settings.kinds.filter(kind => settings.checks.filter(check => check.kind === kind).every(agrees)) };
}
