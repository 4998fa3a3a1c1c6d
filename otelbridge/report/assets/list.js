// A list that draws only the rows in view.

import { el } from "./elements.js";
import { clamp } from "./numbers.js";

const ROW_HEIGHT = 26; // unless the style sheet gives a list another --row

export class VirtualList {
  constructor(drawRow, properties) {
    this.drawRow = drawRow;
    this.items = [];
    this.rows = el("div.rows");
    this.empty = el("p.empty", {}, "Nothing matches.");
    this.node = el("div.list", { ...properties, onscroll: () => this.draw(true) }, this.rows, this.empty);
    this.drawn = new Map();
    this.rowHeight = ROW_HEIGHT;
    new ResizeObserver(() => this.draw(true)).observe(this.node);
  }

  show(items) {
    this.items = items;
    this.empty.hidden = items.length > 0;
    this.draw();
  }

  // On a mere scroll the rows that stay are kept, and with them the focus.
  draw(keep = false) {
    if (keep && !this.node.isConnected) return;
    const height = Number.parseFloat(getComputedStyle(this.node).getPropertyValue("--row")) || ROW_HEIGHT;
    keep &&= height === this.rowHeight;
    this.rowHeight = height;
    this.rows.style.height = `${this.items.length * height}px`;
    const first = Math.max(Math.floor(this.node.scrollTop / height) - 5, 0);
    const end = Math.min(first + this.rowsInView + 11, this.items.length);
    for (const [index, row] of this.drawn) {
      if (keep && index >= first && index < end) continue;
      row.remove();
      this.drawn.delete(index);
    }
    for (let index = end - 1; index >= first; index--) {
      if (this.drawn.has(index)) continue;
      const row = this.drawRow(this.items[index]);
      row.style.top = `${index * height}px`;
      this.rows.insertBefore(row, this.drawn.get(index + 1) ?? null);
      this.drawn.set(index, row);
    }
  }

  get rowsInView() {
    return Math.floor(this.node.clientHeight / this.rowHeight);
  }

  reveal(index, centre) {
    const top = index * this.rowHeight;
    const room = this.node.clientHeight - this.rowHeight;
    this.node.scrollTop = centre ? top - room / 2 : clamp(this.node.scrollTop, top - room, top);
    this.draw();
  }
}
