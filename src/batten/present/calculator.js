/* The calculator's controls and its answers. `calculator.py` gives the settings. */

function element(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

/* Six digits, and more where the value is large beside the range that it moves in. */
function shown(value, span, digits = 6) {
  if (!Number.isFinite(value)) return value > 0 ? "∞" : "-∞";
  const more = span > 0 && value ? Math.max(0, Math.floor(Math.log10(Math.abs(value) / span))) : 0;
  return String(Number(value.toPrecision(Math.min(15, digits + more))));
}

const readerUsesComma = (0.5).toLocaleString().includes(",");

/* A number with a decimal point or comma, and perhaps grouped thousands; or else a sentence on what is wrong. */
function numberIn(text) {
  let plain = text.trim().replace(/\u2212/g, "-");
  const grouped = plain.match(/^([-+]?[1-9]\d{0,2})((?:([.,'’\s])\d{3})(?:\3\d{3})*)(?:(?!\3)[.,](\d*))?$/);
  if (grouped) {
    const [, first, groups, mark, decimals] = grouped, lone = groups.length === 4 && decimals === undefined;
    if (lone && mark === "," && !readerUsesComma) return `Write ${first}${groups.slice(1)} or ${first}.${groups.slice(1)}: with a comma it could be either.`;
    if (!lone || !".,".includes(mark)) plain = `${first}${groups.replaceAll(mark, "")}.${decimals ?? ""}`;
  }
  const number = /^[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?$/i.test(plain) ? Number(plain.replace(",", ".")) : NaN;
  return Number.isFinite(number) ? number : plain ? `“${text.trim()}” is not a number.` : "Give it a value.";
}

/* How an input's number is written in its box, and read back. Times are in UTC. */
function notation(input) {
  const span = input.high - input.low;
  if (!input.tick) return { type: "text", write: (x, digits) => shown(x, input.log ? 0 : span, digits), read: numberIn };
  const timed = span * input.tick < 60 * 864e5;
  function write(x) {
    const time = new Date(Math.round(input.origin + x * input.tick));
    return Number.isNaN(time.getTime()) ? shown(x) : time.toISOString().slice(0, timed ? 19 : 10);
  }
  function read(text) {
    const x = (Date.parse(text + (timed ? "Z" : "T00:00Z")) - input.origin) / input.tick;
    return Number.isFinite(x) ? x : "Give it a date.";
  }
  return { type: timed ? "datetime-local" : "date", write, read };
}

/* A labelled box. `value` gives its number, or NaN once it has said what is wrong. */
function numberBox(row, id, label, type, read) {
  element(row, "label", { htmlFor: id, textContent: label });
  const box = element(row, "input", { id, type, step: "any", autocomplete: "off", spellcheck: false });
  const message = element(row, "small", { id: `${id}-message`, className: "message" });
  box.setAttribute("aria-describedby", message.id);
  function value() {
    const found = read(box.value), wrong = typeof found === "string";
    message.textContent = wrong ? found : "";
    box.setAttribute("aria-invalid", wrong);
    return wrong ? NaN : found;
  }
  return { box, message, value };
}

/* One input's controls. `value` reads them, `wrong` says that they cannot be read, and `beyond` how they lie outside the data. */
function control(parent, input, id) {
  const row = element(parent, "div", { className: "input" }), label = input.name + (input.unit ? ` (${input.unit})` : "");
  if (input.levels) {
    element(row, "label", { htmlFor: id, textContent: label });
    const list = element(row, "select", { id }), set = level => { list.selectedIndex = Math.max(input.levels.indexOf(level), 0); };
    for (const level of input.levels) element(list, "option", { value: level, textContent: level || "(unknown)" });
    set(input.start);
    return { row, set, value: () => input.levels[list.selectedIndex], wrong: () => false, beyond: () => "" };
  }
  const { type, write, read } = notation(input), orBlank = text => input.optional && !text.trim() ? NaN : read(text);
  const { box, message, value } = numberBox(row, id, label, type, orBlank);
  if (input.optional) box.placeholder = "unknown";
  const track = row.insertBefore(element(row, "span", { className: "track" }), message);
  element(track, "small", { textContent: write(input.low) });
  const slider = element(track, "input", { type: "range", min: 0, max: 1000, ariaLabel: input.name });
  element(track, "small", { textContent: write(input.high) });
  const warp = x => input.log ? Math.log(Math.max(x, 1e-300)) : x, low = warp(input.low), high = warp(input.high);
  function follow() {
    if (Number.isFinite(value())) slider.value = 1000 * (warp(value()) - low) / (high - low || 1);
    slider.setAttribute("aria-valuetext", box.value);
  }
  slider.addEventListener("input", () => {
    const at = low + (high - low) * slider.value / 1000, rounded = read(write(input.log ? Math.exp(at) : at, 3));
    box.value = write(slider.value % 1000 ? clip(rounded, input.low, input.high) : slider.value > 0 ? input.high : input.low);
    slider.setAttribute("aria-valuetext", box.value);
  });
  box.addEventListener("input", follow);
  const set = x => { box.value = write(x); follow(); };
  set(input.start);
  const least = Math.min(input.least, read(write(input.least)), read(write(input.low)));
  const most = Math.max(input.most, read(write(input.most)), read(write(input.high)));
  const beyond = () => value() < least || value() > most
    ? `${input.name} is outside the data, which run from ${write(input.low)} to ${write(input.high)}.` : "";
  return { row, set, write, value, wrong: () => message.textContent !== "", beyond };
}

/* Whether an encoded row lies outside the ellipsoid around the data, or in a cell that no row had. */
function isRemote({ region, unseen }, row) {
  const code = ({ start, stop, baseline, edges }) => edges ? edges.filter(edge => edge < row[start]).length
    : row.slice(start, stop).some(share => share % 1) ? -1 : row.slice(start, stop).indexOf(1) + Number(baseline);
  if (unseen.some(({ axes, flags }) => axes.reduce((cells, axis) => cells?.[code(axis)], flags))) return true;
  const gaps = region?.numbers.map((at, j) => row[at] - region.centre[j]);
  return region !== null && region.whitener.reduce((sum, axis) => sum + dot(axis, gaps) ** 2, 0) > region.limit;
}

/* Pairs of a name and its text. A classifier's outputs are scores: one for two classes, else one for each. */
function answers(settings, outputs) {
  if (!settings.classes.length) {
    return settings.targets.map((name, j) => [name, shown(outputs[j], settings.spans[j])]);
  }
  const scores = outputs.length === 1 ? [0, outputs[0]].slice(0, settings.classes.length) : outputs;
  const top = Math.max(...scores), odds = scores.map(score => Math.exp(score - top));
  const total = odds.reduce((sum, item) => sum + item);
  const shares = settings.classes.map((name, k) => [`P(${name})`, (odds[k] / total).toFixed(4)]);
  return [[settings.targets[0], settings.classes[scores.indexOf(top)]], ...(settings.probabilities ? shares : [])];
}

function showValue(parent, name, text) {
  element(element(parent, "span", { textContent: `${name} = ` }), "b", { textContent: text });
}

function showLimits(parent, className, words, [low, high]) {
  const line = element(parent, "small", { className, textContent: `${words}: ` });
  element(line, "data", { textContent: low, value: low });
  line.append(" to ");
  element(line, "data", { textContent: high, value: high });
}

/* `doubt` is the variance that blanks add. */
function showPrediction(result, settings, model, row, doubt) {
  const outputs = model.outputs(row), percent = `${100 * settings.level}% interval`;
  if (!outputs.every(Number.isFinite)) return result.append(settings.outputs.length ? "The model is not defined here." : "That is too far from the data.");
  for (const [name, text] of answers(settings, outputs)) showValue(result, name, text);
  const write = settings.classes.length ? p => p.toFixed(4) : x => shown(x, settings.spans[0]);
  const centre = settings.classes.length ? `P(${settings.classes[1]})` : `the ${settings.centre}`;
  for (const kind of model.kinds) {
    const wide = widened(model.limits(row, kind), outputs[0], settings.classes.length ? 0 : doubt, settings.relative, settings.level);
    const limits = settings.floor && outputs[0] >= 0 ? wide.map(end => Math.max(end, 0)) : wide;
    if (!limits.some(Number.isNaN)) showLimits(result, kind, `${percent} for ${kind === "prediction" ? "a new row" : centre}`, limits.map(write));
  }
}

/* The box for a reading. It gives the function that answers for the categories in `values`. */
function reverse(root, id, settings, model, encoded, { write }) {
  const [parent, result, flag] = root.children, { input: at, kind, detection } = settings.inverse, input = settings.inputs[at];
  const blank = text => text.trim() ? numberIn(text) : NaN;
  const { value } = numberBox(element(parent, "div", { className: "input" }), id, settings.targets[0], "text", blank);
  return values => {
    result.replaceChildren();
    flag.textContent = "";
    if (!Number.isFinite(value())) return;
    const row = x => encoded(values.map((own, j) => j === at ? x : own));
    const band = model.kinds.includes(kind) && (x => model.limits(row(x), kind, row(clip(x, input.least, input.most))));
    const { roots, outside, limits } = inverted(x => model.outputs(row(x))[0], band, input.least, input.most, value());
    if (roots.length) showValue(result, input.name, roots.slice(0, 4).map(x => write(x)).join(" or ") + (roots[4] === undefined ? "" : " or more"));
    if (limits) showLimits(result, "limits", `${100 * settings.level}% interval`, limits.map(x => write(x)));
    flag.textContent = [
      outside && (roots.length ? "That reading is outside the range of the data." : "The curve gives that reading nowhere near the data."),
      roots.length > 1 && "The curve turns, so it gives that reading more than once.",
      roots.length === 1 && roots[0] < (detection ?? -Infinity) && `That is below the detection limit, ${write(detection, 3)}.`,
    ].filter(Boolean).join(" ");
  };
}

function calculator(id, ofControls, ofInputs, ofValue, settings) {
  const root = document.getElementById(id), [inputs, result, flag] = root.querySelector(".forward").children;
  const model = modelOf(settings, ofInputs, ofValue);
  const controls = settings.inputs.map((input, j) => control(inputs, input, `${id}-${j}`));
  function encoded(values) {
    const row = [...settings.row];
    settings.needed.forEach((place, k) => { row[place] = ofControls[k](values); });
    return row;
  }
  const invert = settings.inverse
    && reverse(root.querySelector(".reverse"), `${id}-reading`, settings, model, encoded, controls[settings.inverse.input]);
  function update(event) {
    const values = controls.map(item => item.value()), reasons = controls.map(item => item.beyond());
    controls.forEach((item, j) => item.row.classList.toggle("beyond", reasons[j] !== ""));
    const complete = !controls.some(item => item.wrong());
    const within = settings.inputs.map(({ levels, least, most }, j) => levels ? values[j] : clip(values[j], least, most));
    const remote = complete && event && isRemote(settings, encoded(within));
    const reason = reasons.join(" ").trim() || (remote ? "No row that was fitted lies near this combination." : "");
    flag.textContent = reason && `Extrapolation. ${reason}`;
    result.replaceChildren();
    const doubt = dot(values.map(value => Number(value === "" || Number.isNaN(value))), settings.inputs.map(input => input.doubt));
    if (complete) showPrediction(result, settings, model, encoded(values), doubt);
    else result.append("Correct the marked input.");
    if (invert && event?.target.type !== "range") invert(values);
  }
  for (const [goal, setting] of Object.entries(settings.best)) {
    const textContent = `Try the setting with the ${goal === "max" ? "highest" : "lowest"} ${settings.targets[0]}`;
    element(inputs, "button", { type: "button", className: "best", textContent }).addEventListener("click", () => {
      settings.inputs.forEach(({ name }, j) => Object.hasOwn(setting, name) && controls[j].set(setting[name]));
      update();
    });
  }
  root.addEventListener("input", update);
  root.hidden = false;
  update();
}
