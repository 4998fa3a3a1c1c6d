// A list that draws only the rows in view.

import { el } from "./elements.js";
import { clamp } from "./numbers.js";

export const ROW_HEIGHT = 26;

export class VirtualList {
  constructor(drawRow, properties) {
    this.drawRow = drawRow;
    this.items = [];
    this.rows = el("div.rows");
    this.empty = el("p.empty", {}, "Nothing matches.");
    this.node = el("div.list", { ...properties, onscroll: () => this.draw(true) }, this.rows, this.empty);
    this.drawn = new Map();
    new ResizeObserver(() => this.draw(true)).observe(this.node);
  }

  show(items) {
    this.items = items;
    this.rows.style.height = `${items.length * ROW_HEIGHT}px`;
    this.empty.hidden = items.length > 0;
    this.draw();
  }

  // On a mere scroll the rows that stay are kept, and with them the focus.
  draw(keep = false) {
    const first = Math.max(Math.floor(this.node.scrollTop / ROW_HEIGHT) - 5, 0);
    const end = Math.min(first + Math.ceil(this.node.clientHeight / ROW_HEIGHT) + 10, this.items.length);
    for (const [index, row] of this.drawn) {
      if (keep && index >= first && index < end) continue;
      row.remove();
      this.drawn.delete(index);
    }
    for (let index = end - 1; index >= first; index--) {
      if (this.drawn.has(index)) continue;
      const row = this.drawRow(this.items[index]);
      row.style.top = `${index * ROW_HEIGHT}px`;
      this.rows.insertBefore(row, this.drawn.get(index + 1) ?? null);
      this.drawn.set(index, row);
    }
  }

  reveal(index, centre) {
    const top = index * ROW_HEIGHT;
    const room = this.node.clientHeight - ROW_HEIGHT;
    this.node.scrollTop = centre ? top - room / 2 : clamp(this.node.scrollTop, top - room, top);
    this.draw();
  }
}
