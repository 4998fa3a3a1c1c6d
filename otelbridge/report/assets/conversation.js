// The entries that `otelbridge show` prints, with calls and reasoning folded away between the replies.

import { linkTo } from "./address.js";
import { button, el } from "./elements.js";
import { counted, lasting, number } from "./numbers.js";
import { marked, matcher, scrollWithin, searchBox } from "./search.js";
import { diffOf, markdownOf } from "./texts.js";

const TURNS_AT_ONCE = 40;

function turnsOf(trace) {
  const turns = [];
  for (const [depth, kind, id, label, text, note, outcome, isRisky] of trace.conversation) {
    if (kind === "turn" || !turns.length) turns.push([]);
    turns.at(-1).push({ depth, kind, span: trace.byId.get(id), label, text, note, outcome, isRisky });
  }
  return turns;
}

function wordsOf(entry) {
  const { kind, span, label, text, note } = entry;
  const { Prompt, Reply, Reasoning } = span.texts;
  const said = { turn: Prompt, reply: Reply, reasoning: Reasoning }[kind];
  entry.words ??= (
    said ?? [label, text, note, ...span.diff.map(([, line]) => line)].join("\n")
  ).toLowerCase();
  return entry.words;
}

export function conversationOf(trace) {
  const turns = turnsOf(trace);
  if (!turns.length) return null;
  const holder = el("div");
  const more = button("Show more turns", "Show more turns", () => extend());
  const transcript = el("div.transcript", { tabindex: 0 }, holder, more);
  const search = searchBox("Search the conversation", () => filter());
  const count = el("span.muted", { "aria-live": "polite" });
  let [waiting, matches, current] = [[], null, 0];
  function extend() {
    const drawn = waiting.splice(0, TURNS_AT_ONCE).map((turn) => turnOf(trace, turn, matches));
    holder.append(...drawn.map((node) => marked(node, search.value)));
    more.hidden = !waiting.length;
  }
  function filter() {
    matches = matcher(search.value);
    waiting = turns.filter((turn) => !matches || turn.some((entry) => matches(wordsOf(entry))));
    count.textContent = matches
      ? `${number(waiting.length)} of ${counted(turns.length, "turn")}; Enter goes on`
      : "";
    holder.replaceChildren(...(waiting.length ? [] : [el("p.empty", {}, "Nothing matches.")]));
    extend();
    transcript.scrollTop = 0;
    if (matches) goToMark(0);
  }
  function goToMark(index) {
    if (index >= holder.querySelectorAll(".found mark").length) extend();
    const marks = [...holder.querySelectorAll(".found mark")];
    if (!marks.length) return;
    current = (index + marks.length) % marks.length;
    for (const [place, mark] of marks.entries()) mark.classList.toggle("current", place === current);
    scrollWithin(transcript, marks[current]);
  }
  search.onkeydown = (event) => {
    if (event.key === "Enter") goToMark(current + (event.shiftKey ? -1 : 1));
  };
  filter();
  return el("div.card.conversation", {}, el("div.toolbar", {}, search, count), transcript);
}

function turnOf(trace, entries, matches) {
  const isFound = (entry) => Boolean(matches?.(wordsOf(entry)));
  const draw = (entry) => el(isFound(entry) ? "div.found" : "div", {}, entryOf(trace, entry));
  const parts = [];
  let steps = [];
  const foldSteps = () => {
    if (steps.length) parts.push(stepsOf(steps, draw, steps.some(isFound)));
    steps = [];
  };
  for (const entry of entries) {
    if (["call", "agent", "reasoning"].includes(entry.kind) || entry.depth) {
      steps.push(entry);
    } else {
      foldSteps();
      parts.push(draw(entry));
    }
  }
  foldSteps();
  return el("article", {}, parts);
}

function entryOf(trace, { depth, kind, span, label, text, note, outcome, isRisky }) {
  const link = el("a", { href: linkTo(trace.sessionId, span.id) }, label);
  const tone = outcome !== "ok" || isRisky ? "failure" : "muted";
  if (kind === "reply") return el("div.said.reply", {}, markdownOf(span));
  if (kind === "reasoning") return el("div.said.reasoning", {}, span.texts.Reasoning);
  if (kind === "event") return el(`p.event.${tone}`, {}, label);
  if (kind === "end") return el(`p.${tone}`, {}, note);
  if (kind === "turn") {
    return [
      el("header", {}, link, el("span.muted", {}, ` ${trace.clock(span.start)}`)),
      span.texts.Prompt && el("div.said.prompt", {}, span.texts.Prompt),
    ];
  }
  const facts = [
    kind === "call" && lasting(span.end - span.start),
    outcome === "unfinished" && "no result",
    note,
  ];
  return [
    el(
      "div.call",
      { style: { paddingLeft: `${Math.min(depth, 8) * 14}px` } },
      link,
      el("code", {}, ` ${text} `),
      el(`span.${tone}`, {}, facts.filter(Boolean).join(", ")),
    ),
    span.diff.length > 0 && diffOf(span),
  ];
}

function stepsOf(entries, draw, isOpen) {
  const calls = entries.filter(({ kind, depth }) => kind === "call" && !depth);
  const failed = calls.filter(({ outcome }) => outcome === "failed").length;
  const edits = calls.filter(({ span }) => span.diff.length).length;
  const summary = [
    entries.some(({ kind }) => kind === "reasoning") && "reasoning",
    calls.length && counted(calls.length, "call"),
    entries.some(({ kind }) => kind === "agent") && "a sub-agent",
    edits && counted(edits, "edit"),
    failed && `${failed} failed`,
    entries.some(({ span }) => span.risks.length) && "a risk",
  ];
  const node = el("details", {}, el("summary", {}, summary.filter(Boolean).join(", ")));
  const fill = () => node.append(...entries.map(draw));
  if (isOpen) fill();
  else node.addEventListener("toggle", fill, { once: true });
  node.open = isOpen;
  return node;
}
