// Findings and tables. Their wording comes ready, and is the terminal's.

import { linkTo } from "./address.js";
import { el, rowsToMove } from "./elements.js";
import { clamp, number, percent } from "./numbers.js";

// `places` knows how to show a time, and whether the page holds the session that it is in.
function placeLink(at, places, text = places.clock(at.time)) {
  if (!places.holds(at.session_id)) return text;
  return el("a", { href: linkTo(at.session_id, at.span_id, at.time), title: `Span ${at.span_id}` }, text);
}

export function figuresOf(figures) {
  return el(
    "div.figures",
    {},
    figures.map(({ label, value, detail }) => {
      const [, floor, amount] = value.match(/^(at least )?(.*)$/);
      return el(
        "div.figure",
        {},
        el("span.label", {}, label),
        el("b", {}, floor && el("small", {}, floor), amount),
        el("span.muted", {}, detail),
      );
    }),
  );
}

export function findingCard(block, places) {
  const list = el("ol");
  const draw = ({ cells: [figure, text, command], at, detail }) =>
    el(
      "li",
      {},
      el("b.measure", {}, figure.replace(/x$/, "×") || "–"),
      el(
        "div",
        {},
        el("div.what", {}, text),
        command && el("code", { title: command }, command),
        el(
          "div.muted",
          {},
          detail && `${detail}, `,
          "at ",
          placeLink(at, places),
          places.several && ` in session ${at.session_id.slice(0, 13)}`,
          at.agent_id && ` in ${at.agent}`,
        ),
      ),
    );
  return card(block, "finding", list, list, draw, ["context", "risks"].includes(block.key) ? 4 : 3).node;
}

export function tableCard(block, places) {
  const columns = block.columns.filter(({ kind }) => kind !== "span");
  const classOf = ({ kind = "number", optional }) => `${kind}.${optional ? "optional" : ""}`;
  const draw = ({ cells, at, share }) => {
    const left = [...cells];
    const content = ({ kind }) => {
      if (block.key === "sessions" && kind === "time" && places.holds(at.session_id))
        return el("a", { href: linkTo(at.session_id) }, places.clock(at.time));
      if (kind === "time") return placeLink(at, places);
      if (kind === "session") return at.session_id.slice(0, 13);
      const text = kind === "agent" ? at.agent : left.shift();
      if (kind === "words") return el("div", { title: text }, text);
      return block.key === "rereads" && kind === "name" ? placeLink(at, places, text) : text;
    };
    // A bar lies under the row's name, where no width of the window can cut it off.
    const bar = share > 0 && block.rows.length > 1 && el("i.share", { style: { width: percent(share) } });
    return el(
      "tr",
      {},
      columns.map((column, place) => el(`td.${classOf(column)}`, {}, content(column), !place && bar)),
    );
  };
  const body = el("tbody");
  const heads = columns.map((column) => el(`th.${classOf(column)}`, {}, column.name));
  const table = el("table", {}, el("thead", {}, el("tr", {}, heads)), body);
  const first = block.key === "sessions" ? 15 : 8;
  return { heads, ...card(block, "table", el("div.scroller", {}, table), body, draw, first) };
}

// The rows' links are one stop of the Tab key, and the arrows move among them.
function asOneStop(holder) {
  const links = [...holder.querySelectorAll("a")];
  const choose = (chosen) => {
    for (const link of links) link.tabIndex = link === chosen ? 0 : -1;
  };
  choose(links[0]);
  holder.onkeydown = (event) => {
    const step = rowsToMove(event.key, 10);
    if (!step) return;
    event.preventDefault();
    const next = links[clamp(links.indexOf(event.target) + step, 0, links.length - 1)];
    choose(next);
    next.focus();
  };
}

// Shows the first rows, and the rest on request.
function card(block, kind, content, holder, drawRow, first) {
  const more = el("button", { type: "button", onclick: () => show(shown + 500) });
  const beyond = (block.total ?? 0) - block.rows.length;
  const rest = el("p.muted", {}, `and ${number(beyond)} more`);
  let [rows, shown] = [block.rows, 0];
  function show(count) {
    shown = count;
    holder.replaceChildren(...rows.slice(0, shown).map(drawRow));
    asOneStop(holder);
    more.hidden = shown >= rows.length;
    more.textContent = `Show ${number(Math.min(rows.length - shown, 500))} more`;
    rest.hidden = beyond <= 0 || !more.hidden;
  }
  show(first);
  const node = el(
    `article.card.${kind}.${block.key}`,
    {},
    el("header", {}, el("h3", {}, block.title), el("span.muted", {}, block.lead)),
    content,
    more,
    rest,
    (block.notes ?? []).map((note) => el("p.muted", {}, note)),
    block.advice && el("p.advice", {}, block.advice),
  );
  const showRows = (chosen) => {
    rows = chosen;
    show(first);
  };
  return { node, showRows };
}
