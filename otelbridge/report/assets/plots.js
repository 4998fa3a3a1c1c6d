// Context, tokens and cost, response by response, so that a pause of hours takes no room.

import { go, linkTo } from "./address.js";
import { el } from "./elements.js";
import { clamp, compact, counted, dollars } from "./numbers.js";

const PLOT = { height: 170, left: 48, right: 8, top: 8, bottom: 20 };

function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.append(...children);
  return node;
}

export function plotsOf(trace) {
  const responses = trace.spans.filter((span) => span.tokens).sort((a, b) => a.end - b.end);
  if (!responses.length) return null;
  const running = (value) => {
    let sum = 0;
    return responses.map((span) => {
      sum += value(span);
      return sum;
    });
  };
  const own = responses.filter((span) => !span.agent && !span.aside);
  const main = own.length ? own : responses;
  const compactions = trace.spans.flatMap((span) =>
    span.agent ? [] : span.notes.filter(([name]) => name === "compaction").map(([, time]) => time),
  );
  const rebuilds = (spans) => spans.flatMap((span, index) => (trace.rebuilds.has(span.id) ? [index] : []));
  const sofar = trace.omitted ? "over the spans drawn" : "so far";
  const isPriced = responses.some((span) => span.cost !== undefined);
  const width = isPriced ? 420 : 640; // so that two plots are as high as three
  const plots = [
    plot(
      trace,
      width,
      own.length ? "Context of the main agent" : "Context",
      main,
      compact,
      [
        { name: "Input", tone: "model", values: main.map((span) => span.tokens[0]) },
        { name: "From the cache", tone: "tool", values: main.map((span) => span.tokens[2]) },
      ],
      [
        { name: "Cache rebuild", tone: "warn", at: rebuilds(main) },
        {
          name: "Compaction",
          tone: "agent",
          at: compactions.map((time) => main.findIndex((span) => span.end > time)),
        },
      ],
    ),
    plot(trace, width, `Tokens ${sofar}, cache reads aside`, responses, compact, [
      {
        name: "Input",
        tone: "model",
        values: running((span) => Math.max(span.tokens[0] - span.tokens[2], 0)),
      },
      { name: "Output", tone: "agent", values: running((span) => span.tokens[1]) },
    ]),
  ];
  if (isPriced) {
    const gaps =
      trace.spans.some((span) => span.kind === "model" && span.cost === undefined) || trace.isIncomplete;
    plots.push(
      plot(
        trace,
        width,
        `Estimated cost ${sofar}`,
        responses,
        dollars,
        [{ name: gaps ? "At least" : "Cost", tone: "model", values: running((span) => span.cost ?? 0) }],
        [{ name: "Cache rebuild", tone: "warn", at: rebuilds(responses) }],
      ),
    );
  }
  return el("div.plots", {}, plots);
}

function roundCeiling(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * [1, 1.5, 2, 3, 4, 5, 6, 8, 10].find((factor) => unit * factor >= value * 0.999999);
}

function plot(trace, width, title, spans, format, series, marks = []) {
  const { height, left, right, top, bottom } = PLOT;
  const floor = height - bottom;
  const ceiling = roundCeiling(
    series.flatMap(({ values }) => values).reduce((a, b) => Math.max(a, b), 0) || 1,
  );
  const x = (index) => left + (index / spans.length) * (width - left - right);
  const y = (value) => floor - (value / ceiling) * (floor - top);

  const picture = svg("svg", {
    viewBox: `0 0 ${width} ${height}`,
    role: "img",
    "aria-label": title,
    tabindex: 0,
  });
  for (const level of [0, ceiling / 2, ceiling]) {
    picture.append(
      svg("path", { class: "grid", d: `M${left},${y(level)}H${width - right}` }),
      svg("text", { x: left - 6, y: y(level) + 3, "text-anchor": "end" }, format(level)),
    );
  }
  picture.append(
    svg("text", { x: left, y: height - 4 }, trace.clock(spans[0].end)),
    svg(
      "text",
      { x: (left + width) / 2, y: height - 4, "text-anchor": "middle" },
      counted(spans.length, "response"),
    ),
    svg("text", { x: width - right, y: height - 4, "text-anchor": "end" }, trace.clock(spans.at(-1).end)),
  );
  for (const { tone, values } of series) {
    const steps = outline(values, width).map(
      (index) => `H${x(index).toFixed(1)}V${y(values[index]).toFixed(1)}`,
    );
    const line = `M${left},${y(values[0])}${steps.join("")}H${width - right}`;
    picture.append(
      svg("path", { class: `area ${tone}`, d: `${line}V${floor}H${left}Z` }),
      svg("path", { class: `line ${tone}`, d: line }),
    );
  }
  const marked = marks
    .map((mark) => ({ ...mark, at: mark.at.filter((index) => index >= 0) }))
    .filter(({ at }) => at.length);
  for (const { tone, at } of marked) {
    const d = at.map((index) => `M${x(index + 0.5).toFixed(1)},${floor + 4}l-3,5h6z`).join("");
    picture.append(svg("path", { class: `mark ${tone}`, d, transform: "translate(0,-4)" }));
  }

  const readings = series.map(() => el("b"));
  const when = el("span.muted");
  // It is moved and never replaced: a click is lost if what was pressed leaves the page.
  const cursor = svg("path", { class: "cursor" });
  picture.append(cursor);
  let chosen = 0;
  function point(index, shown = true) {
    chosen = clamp(index, 0, spans.length - 1);
    for (const [place, { values }] of series.entries()) readings[place].textContent = format(values[chosen]);
    when.textContent = shown ? `at ${trace.clock(spans[chosen].end)}` : "";
    cursor.setAttribute("d", shown ? `M${x(chosen + 0.5)},${top}V${floor}` : "M0,0");
  }
  const open = () => go(linkTo(trace.sessionId, spans[chosen].id), picture);
  const aim = (event) => {
    const box = picture.getBoundingClientRect();
    point(
      Math.floor(
        ((((event.clientX - box.left) / box.width) * width - left) / (width - left - right)) * spans.length,
      ),
    );
  };
  picture.onpointerleave = picture.onblur = () => point(Infinity, false);
  picture.onpointermove = aim;
  // A finger has left the plot by the time of its click.
  picture.onclick = (event) => {
    aim(event);
    open();
  };
  picture.onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (step) point(chosen + step);
    else if (event.key === "Enter") open();
  };
  point(Infinity, false);
  return el(
    "figure.card",
    {},
    el("header", {}, el("h3", {}, title), when),
    picture,
    el(
      "figcaption",
      {},
      series.map(({ name, tone }, place) => el(`span.key.${tone}`, {}, `${name} `, readings[place])),
      marked.map(({ name, tone }) => el(`span.key.pointed.${tone}`, {}, name)),
    ),
  );
}

// The indexes worth drawing: of each pixel's values, the lowest, the highest and the last.
function outline(values, width) {
  const size = Math.ceil(values.length / width);
  const kept = [];
  for (let first = 0; first < values.length; first += size) {
    const last = Math.min(first + size, values.length) - 1;
    let [low, high] = [first, first];
    for (let index = first; index <= last; index++) {
      if (values[index] < values[low]) low = index;
      if (values[index] > values[high]) high = index;
    }
    kept.push(...new Set([low, high, last].sort((a, b) => a - b)));
  }
  return kept;
}
