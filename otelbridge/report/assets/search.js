// Searching, and marking what was found.

import { el } from "./elements.js";

const SYNTAX = 'Every word must occur. -word leaves out, and "two words" are a phrase.';

export function searchBox(label, oninput) {
  return el("input", { type: "search", placeholder: label, "aria-label": label, title: SYNTAX, oninput });
}

// What looks like a flag, as -rf and --force do, is sought and not left out.
function termsOf(query) {
  const terms = { wanted: [], unwanted: [] };
  for (const [, minus, phrase, word] of query
    .toLowerCase()
    .matchAll(/(-(?="|[^\s-]\S{3}))?(?:"([^"]+)"|(\S+))/g)) {
    terms[minus ? "unwanted" : "wanted"].push(phrase ?? word);
  }
  return terms;
}

// For text in lower case. A query such as `find -name` also finds just that.
export function matcher(query) {
  const { wanted, unwanted } = termsOf(query);
  const whole = query.trim().toLowerCase();
  if (!whole) return null;
  return (text) =>
    (wanted.length > 0 && text.includes(whole)) ||
    (wanted.every((term) => text.includes(term)) && !unwanted.some((term) => text.includes(term)));
}

// Wraps the query's words in <mark>, and returns the node.
export function marked(node, query) {
  const { wanted } = termsOf(query);
  if (!wanted.length) return node;
  const terms = [query.trim(), ...wanted].sort((a, b) => b.length - a.length);
  const pattern = new RegExp(`(${terms.map((term) => term.replace(/[^\w\s]/g, "\\$&")).join("|")})`, "i");
  const walker = document.createTreeWalker(node, NodeFilter.SHOW_TEXT);
  const texts = [];
  while (walker.nextNode()) texts.push(walker.currentNode);
  for (const text of texts) {
    const parts = text.data.split(pattern);
    if (parts.length > 1)
      text.replaceWith(
        el(
          "span",
          {},
          parts.map((part, place) => (place % 2 ? el("mark", {}, part) : part)),
        ),
      );
  }
  return node;
}

// Only `holder` and what lies between scroll, so that the search box stays where it is.
export function scrollWithin(holder, node) {
  for (let box = node?.parentElement; box && holder.contains(box); box = box.parentElement) {
    box.scrollTop +=
      node.getBoundingClientRect().top - box.getBoundingClientRect().top - box.clientHeight / 3;
  }
}
