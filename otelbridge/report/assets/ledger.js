// Every row of the ledgers of some sessions, each a link to its span.

import { linkTo } from "./address.js";
import { el, rowsToMove } from "./elements.js";
import { VirtualList } from "./list.js";
import { clamp, clock, number } from "./numbers.js";
import { marked, matcher, searchBox } from "./search.js";

function rowsOf(trace) {
  return trace.spans.flatMap((span) => {
    const call = span.kind === "tool" ? [["tool", span.tool, span.start, "recorded"]] : [];
    return [...call, ...span.effects].map(([action, target, time, evidence]) => ({
      trace,
      span,
      action,
      target,
      time: trace.origin + time,
      evidence,
    }));
  });
}

function textOf(row) {
  const { trace, span, action, target, evidence } = row;
  const subject = action === "tool" ? trace.subject(span) : "";
  row.text ??= [action, target, evidence, span.id, trace.sessionId, trace.agentOf(span), subject]
    .join("\n")
    .toLowerCase();
  return row.text;
}

export function ledgerOf(traces, titles, notes) {
  const rows = traces.flatMap(rowsOf).sort((a, b) => a.time - b.time);
  const several = traces.length > 1;
  const withDay = several || traces[0].manyDays;

  const drawRow = ({ trace, span, action, target, time, evidence }) =>
    el(
      `a.row.entry.${action}`,
      { href: linkTo(trace.sessionId, span.id), tabindex: -1 },
      el("span.when.muted", {}, clock(time, withDay)),
      el("span.action", {}, action),
      action === "tool"
        ? el("span.target", {}, target, el("span.muted", {}, ` ${trace.subject(span).slice(0, 200)}`))
        : el(
            "span.target.path",
            { title: target },
            el("bdi", { dir: "ltr" }, several ? target : trace.relative(target)),
          ),
      el("span.who", {}, trace.agentOf(span)),
      el("span.evidence.muted", {}, evidence),
      el("code", {}, several ? trace.sessionId.slice(0, 13) : span.id),
    );
  // The list is one stop of the Tab key, and the arrows move within it.
  const list = new VirtualList((row) => marked(drawRow(row), search.value), {
    "aria-label": "Ledger rows",
    tabindex: 0,
    onkeydown: (event) => {
      const step = rowsToMove(event.key, list.rowsInView);
      if (!step || !list.items.length) return;
      event.preventDefault();
      const above = Math.ceil(list.node.scrollTop / list.rowHeight) - 1;
      const [from] = [...list.drawn].find(([, row]) => row === event.target) ?? [above];
      const index = clamp(from + step, 0, list.items.length - 1);
      list.reveal(index);
      list.drawn.get(index).focus({ preventScroll: true });
    },
  });

  let chosen = "";
  const search = searchBox("Search the ledger", () => filter());
  const chips = Object.entries({ "": "All", ...titles }).map(([action, title]) => {
    const count = action ? rows.filter((row) => row.action === action).length : rows.length;
    const chip = el(
      "button",
      { type: "button", value: action, onclick: () => filter(action) },
      `${title} `,
      el("b", {}, number(count)),
    );
    chip.disabled = !count;
    return chip;
  });
  function filter(action = chosen) {
    chosen = action;
    const matches = matcher(search.value);
    for (const chip of chips) chip.setAttribute("aria-pressed", chip.value === chosen);
    list.node.scrollTop = 0;
    list.show(rows.filter((row) => (!chosen || row.action === chosen) && (!matches || matches(textOf(row)))));
  }
  filter();
  const heads = ["Time", "Action", "Target", "Agent", "Evidence", several ? "Session" : "Span"].map((name) =>
    el("span", {}, name),
  );
  return el(
    `div.card.entries.${withDay ? "dated" : ""}`,
    {},
    el("div.toolbar", {}, search, chips),
    el("div.head.entry", {}, heads),
    list.node,
    notes.map((note) => el("p.muted", {}, note)),
  );
}
