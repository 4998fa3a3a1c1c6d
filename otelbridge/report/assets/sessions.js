// A folder's sessions: their list, its search and range of days, and the totals of those that are chosen.

import { tableCard } from "./blocks.js";
import { button, el, remembered } from "./elements.js";
import { clock, counted, dollars, number } from "./numbers.js";
import { matcher, searchBox } from "./search.js";

const dayOf = (time) => clock(time, true).slice(0, 10);

// In the order of page_data.py's quarters, after the time.
const COUNTS = ["turns", "tools", "failed", "calls", "input", "output", "cached", "cost"];

class Sum {
  constructor() {
    Object.assign(this, Object.fromEntries(COUNTS.map((name) => [name, 0])), { sessions: new Set() });
  }

  add(session, [, ...counts]) {
    for (const [place, name] of COUNTS.entries()) this[name] += counts[place];
    this.sessions.add(session);
  }

  get floor() {
    return [...this.sessions].some(({ isLowerBound }) => isLowerBound) ? "at least " : "";
  }

  get price() {
    return [...this.sessions].some(({ isPriced }) => isPriced)
      ? this.floor + dollars(this.cost, true)
      : "unknown";
  }

  get figures() {
    const cached = this.input ? `${Math.floor((this.cached * 100) / this.input)}% from the cache` : "";
    return [
      ["Turns", number(this.turns)],
      ["Tool calls", number(this.tools), this.failed ? `${number(this.failed)} failed` : ""],
      ["Model calls", number(this.calls)],
      ["Tokens in", this.floor + number(this.input), cached],
      ["Tokens out", this.floor + number(this.output)],
      ["Cost", this.price, "estimated at list prices"],
    ].map(([label, value, detail]) => ({ label, value, detail }));
  }
}

function costCard(key, title, lead, sums, places) {
  const dearest = sums.reduce((most, [, { cost }]) => Math.max(most, cost), 0);
  const rows = sums.map(([name, sum]) => ({
    cells: [name || "unknown", number(sum.sessions.size), number(sum.input), number(sum.output), sum.price],
    share: sum.cost / dearest,
  }));
  const columns = [
    { name: title, kind: "name" },
    { name: "Sessions" },
    { name: "Input", optional: true },
    { name: "Output", optional: true },
    { name: "Cost" },
  ];
  return tableCard({ key, title: `Cost by ${title.toLowerCase()}`, lead, rows, columns }, places).node;
}

// `onChoice` is given the figures of the sessions and days that are chosen, or null for all of them.
export function sessionsOf(block, activity, places, onChoice) {
  const name = `sessions of ${location.pathname}`;
  const state = {
    column: 0,
    isDescending: true,
    query: "",
    from: "",
    to: "",
    ...remembered("sessionStorage", name),
  };
  const list = tableCard(block, places);
  if (state.column >= list.heads.length) state.column = 0; // the file has been written anew
  const field = (key, node) =>
    Object.assign(node, { value: state[key], oninput: () => update({ [key]: node.value }) });
  const day = (key, label) => el("label", {}, `${label} `, field(key, el("input", { type: "date" })));
  const summary = el("span.muted.chosen", { "aria-live": "polite" });
  const costs = el("div.cards.wide");
  const text = ({ cells, at }) => [...cells, at.session_id, clock(at.time, true)].join("\n").toLowerCase();

  function update(change) {
    remembered("sessionStorage", name, Object.assign(state, change));
    const { column, isDescending, query, from, to } = state;
    const matches = matcher(query);
    const found = block.rows.filter((row) => !matches || matches(text(row)));
    const [whole, days, projects] = [new Sum(), new Map(), new Map()];
    const sumIn = (sums, key) => sums.get(key) ?? sums.set(key, new Sum()).get(key);
    for (const session of matches
      ? found.map(({ at }) => activity[at.session_id])
      : Object.values(activity)) {
      for (const quarter of session.quarters) {
        const date = dayOf(quarter[0]);
        if (date < from || (to && date > to)) continue;
        for (const sum of [whole, sumIn(days, date), sumIn(projects, session.project)])
          sum.add(session, quarter);
      }
    }
    const rows = found.filter(({ at }) => !(from || to) || whole.sessions.has(activity[at.session_id]));
    const compare = ({ order: { [column]: a } }, { order: { [column]: b } }) =>
      (typeof a === "string" ? a.localeCompare(b) : a - b) * (isDescending ? -1 : 1);
    list.showRows(rows.sort(compare));
    for (const head of list.heads) head.removeAttribute("aria-sort");
    list.heads[column].setAttribute("aria-sort", isDescending ? "descending" : "ascending");
    const latestFirst = [...days].sort(([a], [b]) => b.localeCompare(a));
    const dearestFirst = [...projects].sort(([, a], [, b]) => b.cost - a.cost);
    costs.replaceChildren(
      costCard("days", "Day", "latest first", latestFirst, places),
      costCard("projects", "Project", "dearest first", dearestFirst, places),
    );
    const isNarrowed = Boolean(matches || from || to);
    const chosen = `${number(rows.length)} of ${number(block.total)}`;
    summary.textContent = isNarrowed ? `${chosen}: ${counted(whole.tools, "tool call")}, ${whole.price}` : "";
    const detail = "as chosen below; findings cover all";
    onChoice(isNarrowed ? [{ label: "Sessions", value: chosen, detail }, ...whole.figures] : null);
  }
  for (const [column, head] of list.heads.entries()) {
    const isNumber = typeof block.rows[0].order[column] !== "string";
    const choose = () =>
      update({ column, isDescending: column === state.column ? !state.isDescending : isNumber });
    head.replaceChildren(button(head.textContent, `Sort by ${head.textContent}`, choose));
  }
  const controls = [
    field("query", searchBox("Search sessions")),
    day("from", "From"),
    day("to", "To"),
    summary,
  ];
  list.node.querySelector("header").replaceWith(el("div.toolbar", {}, controls));
  update();
  return [list.node, costs];
}
