// All that is known of the selected span.

import { el } from "./elements.js";
import { dollars, lasting, number } from "./numbers.js";
import { diffOf, markdownOf } from "./texts.js";

export function detailsOf(trace, span) {
  const [input, output, read, written] = span.tokens?.map(number) ?? [];
  const { Usage, Reply, ...texts } = span.texts;
  const facts = {
    Agent: trace.agentOf(span),
    Began: trace.clock(span.start),
    Took: lasting(span.end - span.start),
    Waited: span.waited && `${lasting(span.waited)} of that, for a person or in a queue`,
    Input: input,
    "Cache read": read,
    "Cache write": written,
    Output: output,
    Cost: span.cost !== undefined && `${dollars(span.cost)}, estimated`,
    Cache: trace.rebuilds.has(span.id) && "rebuilt by this response",
    Usage,
    ...span.facts,
    "Span id": span.kind === "request" ? span.parent : span.id,
  };
  const lines = (items, line) =>
    items.slice(0, 200).map(line).join("\n") +
    (items.length > 200 ? `\nand ${number(items.length - 200)} more` : "");
  const long = {
    Risks: span.risks.join("\n"),
    Error: span.error !== span.facts?.["Error type"] && span.error,
    Command: span.command,
    "Side effects": lines(
      span.effects,
      ([action, target, , evidence]) => `${action} ${trace.relative(target)} (${evidence})`,
    ),
    Events: lines(span.notes, ([name, time, text]) => `${trace.clock(time)} ${name} ${text}`),
    Diff: span.diff.length && diffOf(span),
    ...texts,
    Reply: Reply && markdownOf(span),
    Answer: span.answer && markdownOf(span.answer),
  };
  const stated = (table) => Object.entries(table).filter(([, value]) => value);
  return [
    el("h3", {}, el(`span.key.${span.error ? "failed" : span.kind}`, {}, trace.label(span))),
    el(
      "dl",
      {},
      stated(facts).flatMap(([name, value]) => [el("dt", {}, name), el("dd", {}, value)]),
    ),
    ...stated(long).flatMap(([name, text]) => [
      el("h4", {}, name),
      text instanceof Node ? text : el(`pre.${["Error", "Risks"].includes(name) ? "error" : ""}`, {}, text),
    ]),
  ];
}
