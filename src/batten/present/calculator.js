"use strict";

function element(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

/* Six digits, and more where the value is large beside the range that it moves in. */
function shown(value, span, digits = 6) {
  const more = span > 0 && value ? Math.max(0, Math.floor(Math.log10(Math.abs(value) / span))) : 0;
  return String(Number(value.toPrecision(Math.min(15, digits + more))));
}

/* How an input's number is written in its box, and read back. Times are in UTC. */
function notation(input) {
  const span = input.high - input.low;
  if (input.kind !== "time") {
    const write = (x, digits) => shown(x, input.log ? 0 : span, digits);
    return { type: "number", write, read: text => Number(text.trim() || NaN) };
  }
  const timed = span * input.tick < 60 * 864e5;
  return {
    type: timed ? "datetime-local" : "date",
    write: x => new Date(Math.round(input.origin + x * input.tick)).toISOString().slice(0, timed ? 19 : 10),
    read: text => (Date.parse(text + (timed ? "Z" : "T00:00Z")) - input.origin) / input.tick,
  };
}

/* Adds one input's controls. `value` reads them, and `beyond` says how that lies outside the data. */
function control(parent, input, id) {
  const row = element(parent, "div", { className: "input" });
  element(row, "label", { htmlFor: id, textContent: input.name + (input.unit ? ` (${input.unit})` : "") });
  if (input.levels) {
    const list = element(row, "select", { id });
    for (const level of input.levels) element(list, "option", { value: level, textContent: level || "(unknown)" });
    list.value = input.start;
    return { row, value: () => list.value, beyond: () => "" };
  }
  const { type, write, read } = notation(input);
  const box = element(row, "input", { id, type, step: "any", value: write(input.start) });
  if (input.optional) box.placeholder = "unknown";
  const [low, high] = input.ends;
  const slider = element(row, "input", { type: "range", min: 0, max: 1000, ariaLabel: input.name });
  const value = () => read(box.value);
  const follow = () => {
    slider.value = 1000 * ((input.log ? Math.log(Math.max(value(), 1e-300)) : value()) - low) / (high - low);
  };
  slider.addEventListener("input", () => {
    const at = low + (high - low) * slider.value / 1000;
    box.value = write(input.log ? Math.exp(at) : at, 3);
  });
  box.addEventListener("input", follow);
  follow();
  const slack = 1e-12 * (input.high - input.low);
  const beyond = () => value() < input.low - slack || value() > input.high + slack
    ? `${input.name} is outside the data, which run from ${write(input.low)} to ${write(input.high)}.` : "";
  return { row, value, beyond };
}

function isRemote(region, numbers) {
  const along = axis => axis.reduce((sum, weight, j) => sum + weight * (numbers[j] - region.centre[j]), 0);
  return region.whitener.reduce((sum, axis) => sum + along(axis) ** 2, 0) > region.limit;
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

function calculator(id, functions, settings) {
  const root = document.getElementById(id), [inputs, result, flag] = root.querySelectorAll("div, output, p");
  const controls = settings.inputs.map((input, j) => control(inputs, input, `${id}-${j}`));
  function update() {
    const values = controls.map(item => item.value()), numbers = values.filter(x => typeof x === "number");
    const outputs = functions.map(predict => predict(...values)), reasons = controls.map(item => item.beyond());
    controls.forEach((item, j) => item.row.classList.toggle("beyond", reasons[j] !== ""));
    const remote = settings.region && isRemote(settings.region, numbers);
    const reason = reasons.join(" ").trim() || (remote ? "No row that was fitted lies near this combination." : "");
    flag.textContent = reason && `Extrapolation. ${reason}`;
    result.replaceChildren();
    const lacks = (x, j) => Number.isNaN(x) && !settings.inputs[j].optional;
    if (values.some(lacks)) result.textContent = "Give every input a value.";
    else if (!outputs.every(Number.isFinite)) result.textContent = "The model is not defined here.";
    else for (const [name, text] of answers(settings, outputs)) {
      element(element(result, "span", { textContent: `${name} = ` }), "b", { textContent: text });
    }
  }
  root.addEventListener("input", update);
  root.hidden = false;
  update();
}
