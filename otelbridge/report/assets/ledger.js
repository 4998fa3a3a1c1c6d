// Every row of the ledgers of some sessions, each a link to its span.

import { linkTo } from "./address.js";
import { el, matcher, searchBox } from "./elements.js";
import { VirtualList } from "./list.js";
import { clock, number } from "./numbers.js";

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

  const list = new VirtualList(
    ({ trace, span, action, target, time, evidence }) =>
      el(
        `a.row.entry.${action}`,
        { href: linkTo(trace.sessionId, span.id) },
        el("span.muted", {}, clock(time, withDay)),
        el("span.action", {}, action),
        el(
          "span",
          { title: target },
          several ? target : trace.relative(target),
          action === "tool" && el("span.muted", {}, ` ${trace.subject(span).slice(0, 200)}`),
        ),
        el("span", {}, trace.agentOf(span)),
        el("span.muted", {}, evidence),
        el("code", {}, several ? trace.sessionId.slice(0, 13) : span.id),
      ),
    { "aria-label": "Ledger rows" },
  );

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
