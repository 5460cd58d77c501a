/* Quantiles of Student's t, the gamma and the negative binomial distributions. */

/* The point between `yes` and `no` at which `holds` stops being true. */
function boundary(holds, yes, no) {
  for (let step = 0; step < 64; step++) {
    const middle = yes / 2 + no / 2;
    if (middle === yes || middle === no) break;
    if (holds(middle)) yes = middle;
    else no = middle;
  }
  return yes / 2 + no / 2;
}

/* log Γ(x + a) − log Γ(x), by Stirling's series. It keeps its digits where x is huge. */
function logGammaRise(x, a) {
  let sum = 0;
  for (; x < 20; x++) sum -= Math.log1p(a / x);
  const rest = z => (1 / 12 - (1 / 360 - 1 / 1260 / z / z) / z / z) / z;
  return sum + (x - 0.5) * Math.log1p(a / x) + a * (Math.log(x + a) - 1) + rest(x + a) - rest(x);
}

const logGamma = x => logGammaRise(1, x) - Math.log(x);

/* The regularised incomplete beta function at x = 1 − y, by Lentz's continued fraction. */
function betaBelow(a, b, x, y) {
  if (x <= 0 || y <= 0) return x <= 0 ? 0 : 1;
  if (x > (a + 1) / (a + b + 2)) return 1 - betaBelow(b, a, y, x);
  const [logX, logY] = x < y ? [Math.log(x), Math.log1p(-x)] : [Math.log1p(-y), Math.log(y)];
  const front = Math.exp(a * logX + b * logY + logGammaRise(Math.max(a, b), Math.min(a, b)) - logGamma(Math.min(a, b)));
  let c = 1, d = 1 / (1 - (a + b) * x / (a + 1) || 1e-300), value = d;
  for (let m = 1; m < 20000; m++) {
    const k = a + 2 * m;
    for (const term of [m * (b - m) * x / (k - 1) / k, -(a + m) * (a + b + m) * x / k / (k + 1)]) {
      d = 1 / (1 + term * d || 1e-300);
      c = 1 + term / c || 1e-300;
      value *= c * d;
    }
    if (Math.abs(c * d - 1) < 1e-14) break;
  }
  return front * value / a;
}

/* The regularised incomplete gamma function, by its series. */
function gammaBelow(a, x) {
  let term = 1, sum = 1;
  for (let n = 1; term > 1e-17 * sum && sum < 1e300; n++) sum += term *= x / (a + n);
  return sum < 1e300 ? Math.exp(a * Math.log(x) - x - logGamma(a + 1) + Math.log(sum)) : 1;
}

function normalQuantile(p) {
  return Math.sign(p - 0.5) * Math.sqrt(2 * boundary(x => gammaBelow(0.5, x) < Math.abs(2 * p - 1), 0, 40));
}

const tMultiples = new Map();

/* The multiple of a standard error that gives an interval of this level. */
function tMultiple(df, level) {
  const key = `${df} ${level}`, z = () => normalQuantile((1 + level) / 2);
  if (!tMultiples.has(key)) {
    const tail = u => betaBelow(df / 2, 0.5, df / (df + Math.exp(2 * u)), 1 / (1 + df * Math.exp(-2 * u)));
    tMultiples.set(key, df > 1e5 ? z() + (z() ** 3 + z()) / 4 / df : Math.exp(boundary(u => tail(u) > 1 - level, -3, 30)));
  }
  return tMultiples.get(key);
}

function gammaQuantile(p, mean, variance) {
  const shape = mean ** 2 / Math.max(variance, 1e-24 * mean ** 2);
  if (p <= 0) return 0;
  if (shape > 1e5) return mean * (1 - 1 / 9 / shape + normalQuantile(p) / 3 / Math.sqrt(shape)) ** 3;
  const top = Math.log(shape + 10 * Math.sqrt(shape) + 20);
  return Math.exp(boundary(u => gammaBelow(shape, Math.exp(u)) < p, -700, top)) * mean / shape;
}

/* Of the negative binomial count whose variance is (1 + excess) times its mean. Without an excess it is Poisson. */
function countQuantile(p, mean, excess) {
  const reached = k => (excess < 1e-7 ? 1 - gammaBelow(k + 1, mean)
    : betaBelow(mean / excess, k + 1, 1 / (1 + excess), excess / (1 + excess))) >= p;
  let low = -1, high = Math.ceil(Math.min(mean + Math.sqrt(mean * (1 + excess) / (1 - p)), 2 ** 52));
  while (high - low > 1) {
    const middle = Math.ceil(low / 2 + high / 2);
    if (reached(middle)) high = middle;
    else low = middle;
  }
  return high;
}
