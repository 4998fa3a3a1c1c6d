// A transcript's text enters the page only as text nodes, through el().

export function el(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = document.createElement(name);
  node.classList.add(...classes.filter(Boolean));
  for (const [key, value] of Object.entries(properties)) {
    if (key === "style") Object.assign(node.style, value);
    else if (key.startsWith("on")) node[key] = value;
    else node.setAttribute(key, value);
  }
  for (const child of children.flat()) {
    if (child) node.append(typeof child === "string" ? visible(child) : child);
  }
  return node;
}

// Control characters would be invisible, and those of direction could disguise a path.
function visible(text) {
  return text.replace(
    /[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g,
    (letter) => `\\u${letter.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

export function data(name) {
  const holder = document.getElementById(`data-${name}`);
  return holder && JSON.parse(holder.textContent);
}

export function section(id, title, ...children) {
  return el("section", { id, "data-title": title }, el("h2", {}, title), ...children);
}

// What the reader chose, kept over a reload. A browser may refuse a file any storage.
export function remembered(storage, name, value) {
  try {
    if (value !== undefined) window[storage].setItem(`otelbridge ${name}`, JSON.stringify(value));
    return JSON.parse(window[storage].getItem(`otelbridge ${name}`));
  } catch {
    return value ?? null;
  }
}

// How many rows a key moves by, if it is one of those that do.
export const rowsToMove = (key, page) =>
  ({ ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, Home: -Infinity, End: Infinity })[key];

export const button = (text, label, onclick) =>
  el("button", { type: "button", "aria-label": label, onclick }, text);
