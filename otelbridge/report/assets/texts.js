// A reply's Markdown and an edit's diff. Both come parsed, and become elements only through el().

import { el } from "./elements.js";

const TAGS = new Set(
  "p em strong s code pre ul ol li blockquote hr br table thead tbody tr th td".split(" "),
);

function nodeOf(node) {
  if (typeof node === "string") return node;
  const [tag, ...children] = node;
  const [, name, number] = tag.match(/^([a-z]*)(\d*)$/);
  const inner = children.map(nodeOf);
  if (name === "h") return el(`p.heading.level${number}`, {}, inner);
  if (name === "table") return el("div.scroller", {}, el("table", {}, inner));
  return el(TAGS.has(name) ? name : "span", number ? { start: number } : {}, inner);
}

export const markdownOf = (span) => el("div.markdown", {}, (span.markdown ?? []).map(nodeOf));

export function diffOf(span) {
  const tags = { added: "ins", removed: "del" };
  return el(
    "pre.diff",
    {},
    span.diff.map(([kind, text]) => el(tags[kind] ?? `span.of-${kind}`, {}, `${text}\n`)),
  );
}
