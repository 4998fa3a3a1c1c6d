// The main agent's prompts and replies in order, with its calls and its reasoning folded away between them.

import { linkTo } from "./address.js";
import { button, el, matcher, searchBox } from "./elements.js";
import { counted } from "./numbers.js";

const TURNS_AT_ONCE = 40;

export function conversationOf(trace) {
  const turns = trace.root.children.filter(({ kind }) => kind === "turn" || kind === "wakeup");
  if (!turns.some((turn) => turn.texts.Prompt || turn.answer)) return null;
  const holder = el("div");
  const more = button("Show more turns", "Show more turns", () => extend());
  const search = searchBox("Search the conversation", () => filter());
  let waiting = [];
  function extend() {
    holder.append(...waiting.splice(0, TURNS_AT_ONCE).map((turn) => turnOf(trace, turn)));
    more.hidden = !waiting.length;
  }
  function filter() {
    const matches = matcher(search.value) ?? (() => true);
    const said = (turn) => [turn.texts.Prompt, ...turn.children.map(({ texts }) => texts.Reply)].join("\n");
    waiting = turns.filter((turn) => matches(said(turn).toLowerCase()));
    holder.replaceChildren(...(waiting.length ? [] : [el("p.empty", {}, "Nothing matches.")]));
    extend();
  }
  filter();
  return el(
    "div.card.conversation",
    {},
    el("div.toolbar", {}, search),
    el("div.transcript", { tabindex: 0 }, holder, more),
  );
}

function turnOf(trace, turn) {
  const link = (span, text) => el("a", { href: linkTo(trace.sessionId, span.id) }, text);
  const parts = [];
  let steps = [];
  const foldSteps = () => {
    if (steps.length) parts.push(stepsOf(trace, steps, link));
    steps = [];
  };
  for (const span of turn.children) {
    if (span.texts.Reasoning || !["model", "overhead"].includes(span.kind)) steps.push(span);
    if (!span.texts.Reply) continue;
    foldSteps();
    parts.push(el("div.said.reply", {}, span.texts.Reply));
  }
  foldSteps();
  return el(
    "article",
    {},
    el("header", {}, link(turn, trace.label(turn)), el("span.muted", {}, ` ${trace.clock(turn.start)}`)),
    turn.texts.Prompt && el("div.said.prompt", {}, turn.texts.Prompt),
    parts,
    turn.error && el("p.failure", {}, `Failed: ${turn.error}`),
  );
}

function stepsOf(trace, spans, link) {
  const calls = spans.filter(({ kind }) => kind !== "model" && kind !== "request");
  const failed = spans.filter(({ error }) => error).length;
  const summary = [
    calls.length < spans.length && spans.some(({ texts }) => texts.Reasoning) && "reasoning",
    calls.length && counted(calls.length, "call"),
    failed && `${failed} failed`,
    spans.some(({ risks }) => risks.length) && "a risk",
  ];
  const line = (span) =>
    span.kind === "model"
      ? el("div.said.reasoning", {}, span.texts.Reasoning)
      : el(
          `div.call.${span.error ? "failure" : ""}`,
          {},
          link(span, trace.label(span)),
          ` ${span.error ?? trace.subject(span)}`,
        );
  const node = el("details", {}, el("summary", {}, summary.filter(Boolean).join(", ")));
  node.addEventListener("toggle", () => node.append(...spans.map(line)), { once: true });
  return node;
}
