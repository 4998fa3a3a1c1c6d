// Findings and tables. Their wording comes ready, and is the terminal's.

import { linkTo } from "./address.js";
import { button, el, matcher, searchBox } from "./elements.js";
import { clock, number, percent } from "./numbers.js";

// `places` knows how to show a time, and whether the page holds the session that it is in.
function placeLink(at, places, text = places.clock(at.time)) {
  if (!places.holds(at.session_id)) return text;
  return el("a", { href: linkTo(at.session_id, at.span_id, at.time), title: `Span ${at.span_id}` }, text);
}

export function figuresOf(view) {
  return el(
    "div.figures",
    {},
    view.figures.map(({ label, value, detail }) => {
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
          at.agent_id && ` in ${at.agent}`,
        ),
      ),
    );
  return card(block, "finding", list, list, draw, ["context", "risks"].includes(block.key) ? 4 : 3).node;
}

export function tableCard(block, places) {
  const columns = block.columns.filter(({ kind }) => kind !== "span");
  const hasBars = block.rows.length > 1 && block.rows.some((row) => row.share);
  const draw = ({ cells, at, share }) => {
    const left = [...cells];
    const cell = ({ kind = "number" }) => {
      if (block.key === "sessions" && kind === "time" && places.holds(at.session_id)) {
        return el("td.time", {}, el("a", { href: linkTo(at.session_id) }, places.clock(at.time)));
      }
      if (kind === "time") return el("td.time", {}, placeLink(at, places));
      const text = kind === "agent" ? at.agent : left.shift();
      return el(
        `td.${kind}`,
        kind === "words" ? { title: text } : {},
        block.key === "rereads" && kind === "name" ? placeLink(at, places, text) : text,
      );
    };
    return el(
      "tr",
      {},
      columns.map(cell),
      hasBars && el("td.share", {}, el("i", { style: { width: percent(share ?? 0) } })),
    );
  };
  const body = el("tbody");
  const heads = columns.map(({ name, kind = "number" }) => el(`th.${kind}`, {}, name));
  const table = el("table", {}, el("thead", {}, el("tr", {}, heads, hasBars && el("th"))), body);
  const shown = card(
    block,
    "table",
    el("div.scroller", {}, table),
    body,
    draw,
    block.key === "sessions" ? 15 : 8,
  );
  if (block.key === "sessions") addSearchAndOrder(block, heads, shown);
  return shown.node;
}

function addSearchAndOrder(block, heads, shown) {
  let [column, isDescending] = [0, true];
  const search = searchBox("Search sessions", update);
  function update() {
    const matches = matcher(search.value) ?? (() => true);
    const text = ({ cells, at }) => [...cells, at.session_id, clock(at.time, true)].join("\n").toLowerCase();
    const compare = ({ order: { [column]: a } }, { order: { [column]: b } }) =>
      (typeof a === "string" ? a.localeCompare(b) : a - b) * (isDescending ? -1 : 1);
    shown.showRows(block.rows.filter((row) => matches(text(row))).sort(compare));
    for (const head of heads) head.removeAttribute("aria-sort");
    heads[column].setAttribute("aria-sort", isDescending ? "descending" : "ascending");
  }
  for (const [place, head] of heads.entries()) {
    const choose = () => {
      isDescending = place === column ? !isDescending : typeof block.rows[0].order[place] !== "string";
      column = place;
      update();
    };
    head.replaceChildren(button(head.textContent, `Sort by ${head.textContent}`, choose));
  }
  shown.node.querySelector("header").replaceChildren(search);
  update();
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
