/* From a reading to the input that gives it, as `Fit.invert` goes. */

/* Points beyond an end of the grid, for as long as the curve exists, keeps its direction and stays near. */
function tailOf(curve, grid, side, share) {
  const [before, end] = side ? grid.slice(-2) : [grid[1], grid[0]], reach = share * (grid.at(-1) - grid[0]) * (side ? 1 : -1);
  const xs = Array.from({ length: 64 }, (_, i) => end + reach * (i + 1) / 64);
  if (!side && end > 0 && end <= -reach) xs.push(0, ...Array.from({ length: 64 }, (_, i) => end * 1e-6 * 9e5 ** (i / 63)));
  xs.sort((a, b) => side ? a - b : b - a);
  const ys = grid.map(curve), swing = Math.max(...ys) - Math.min(...ys), way = Math.sign(curve(end) - curve(before));
  const turned = xs.findIndex((x, i) => !way || Math.sign(curve(x) - curve(xs[i - 1] ?? end)) !== way
    || !(Math.abs(curve(x) - curve(end)) <= 1e3 * swing));
  return turned < 0 ? xs : xs.slice(0, turned);
}

function rootsOn(grid, curve, reading) {
  const gaps = grid.map(x => curve(x) - reading);
  return grid.flatMap((x, i) => gaps[i] === 0 ? [x]
    : gaps[i] * gaps[i + 1] < 0 ? [boundary(at => (curve(at) - reading) * gaps[i] > 0, x, grid[i + 1])] : []);
}

/* `roots` are the inputs at which the curve gives the reading. A single one has the `limits` of those whose band holds it. */
function inverted(curve, band, low, high, reading) {
  const even = Array.from({ length: 513 }, (_, i) => low + (high - low) * i / 512);
  const decades = low > 0 && 30 * low < high ? Array.from({ length: 254 }, (_, i) => low * (high / low) ** ((i + 1) / 255)) : [];
  const among = [...even, ...decades].sort((a, b) => a - b).filter(x => Number.isFinite(curve(x)));
  const stretched = share => [...tailOf(curve, among, 0, share).reverse(), ...among, ...tailOf(curve, among, 1, share)];
  let roots = rootsOn(among, curve, reading);
  const outside = !roots.length;
  if (outside) roots = rootsOn(stretched(0.25), curve, reading);
  if (roots.length !== 1 || !band) return { roots, outside };
  const holds = x => { const [lower, upper] = band(x); return lower <= reading && reading <= upper; };
  const grid = stretched(1), flags = grid.map(holds);
  const held = [...grid.filter((x, i) => flags[i] && x >= low && x <= high), roots[0]], gaps = grid.filter((_, i) => !flags[i]);
  const below = gaps.findLast(x => x < Math.min(...held)), above = gaps.find(x => x > Math.max(...held));
  const limits = [
    below === undefined ? -Infinity : boundary(holds, Math.min(grid.find(x => x > below) ?? Infinity, roots[0]), below),
    above === undefined ? Infinity : boundary(holds, Math.max(grid.findLast(x => x < above) ?? -Infinity, roots[0]), above),
  ];
  return { roots, outside, limits };
}
