// The waterfall: a row for each span, of which only those in view exist.

import { detailsOf } from "./details.js";
import { button, el, rowsToMove } from "./elements.js";
import { VirtualList } from "./list.js";
import { clamp, clock, counted, lasting, number, percent } from "./numbers.js";
import { marked, matcher, scrollWithin, searchBox } from "./search.js";

const SHORTEST_VIEW = 5;
const KEYS =
  "Drag across the bars or Ctrl+scroll to zoom; double-click a row to fit it. " +
  "Keys: ↑ ↓ select, ← → fold, Enter fits, + − zoom, Shift+← → pan, 0 resets, / searches.";

export class Waterfall {
  constructor(trace) {
    this.trace = trace;
    this.folded = new Set();
    this.selected = trace.root;
    this.search = searchBox("Search spans: command, file, error, risk", () => {
      this.list.node.scrollTop = 0;
      this.filter();
      this.describe();
    });
    this.search.onkeydown = (event) => {
      if (event.key === "Enter") this.nextMatch(event.shiftKey ? -1 : 1);
    };
    this.failedOnly = el("input", { type: "checkbox", onchange: () => this.filter() });
    this.status = el("span.muted", { role: "status" });
    this.axis = el("div.axis");
    this.band = el("div.band", { hidden: "" });
    this.details = el("aside.details", { tabindex: 0, "aria-label": "The selected span" });
    this.list = new VirtualList((span) => marked(this.row(span), this.search.value), {
      role: "tree",
      tabindex: 0,
      "aria-label": "Spans",
      onkeydown: (event) => this.press(event),
    });
    const chart = el(
      "div.chart",
      {},
      el("div.head", {}, el("span", {}, "Span"), this.axis),
      this.list.node,
      this.band,
    );
    this.node = el(
      "div.card.waterfall",
      {},
      el(
        "div.toolbar",
        {},
        this.search,
        el("label", {}, this.failedOnly, " Failed only"),
        this.status,
        button("Fold", "Fold or unfold every turn", () => this.foldAll()),
        button("−", "Zoom out", () => this.zoom(2)),
        button("+", "Zoom in", () => this.zoom(0.5)),
        button("Reset", "Show the whole session", () => this.view(0, Infinity)),
      ),
      el("div.panes", {}, chart, this.details),
      el("p.muted", {}, KEYS),
    );
    this.listen(chart);
    this.view(0, Infinity);
    this.filter();
    this.describe();
  }

  // A search shows its matches under their ancestors, whatever is folded.
  filter() {
    const { trace } = this;
    const matches = matcher(this.search.value);
    const failed = this.failedOnly.checked;
    this.matches = null;
    const shown = new Set();
    if (matches || failed) {
      this.matches = new Set(
        trace.ordered.filter(
          (span) => (!failed || span.error) && (!matches || matches(trace.searchText(span))),
        ),
      );
      for (const match of this.matches) {
        for (let span = match; span && !shown.has(span); span = span.above) shown.add(span);
      }
    } else {
      for (const span of trace.ordered) {
        if (!span.above || (shown.has(span.above) && !this.folded.has(span.above))) shown.add(span);
      }
    }
    const all = counted(trace.spans.length, "span");
    this.status.textContent = this.matches ? `${number(this.matches.size)} of ${all}` : all;
    this.list.show(trace.ordered.filter((span) => shown.has(span)));
  }

  row(span) {
    const { trace } = this;
    const place = (time) => (time - this.from) / (this.to - this.from);
    const [start, end] = [place(span.start), place(span.end)];
    const [left, right] = [clamp(start, 0, 1), clamp(end, 0, 1)];
    const lane = el("div.lane");
    if (end >= 0 && start <= 1) {
      const waited = clamp(place(span.start + (span.waited ?? 0)), 0, 1) - left;
      lane.append(el("i.bar", { style: { left: percent(left), width: percent(right - left) } }));
      if (waited > 0) lane.append(el("i.waited", { style: { left: percent(left), width: percent(waited) } }));
    }
    const side =
      right < 0.85 ? { left: percent(right) } : left > 0.15 ? { right: percent(1 - left) } : { right: 0 };
    const inside = right >= 0.85 && left <= 0.15;
    if (span.kind !== "request")
      lane.append(el(`span.took.${inside ? "inside" : ""}`, { style: side }, lasting(span.end - span.start)));
    for (const [name, time] of span.notes.slice(0, 100)) {
      if (place(time) >= 0 && place(time) <= 1)
        lane.append(el("i.note", { title: name, style: { left: percent(place(time)) } }));
    }
    const foldable = span.children.length && !this.matches;
    const row = el(
      `div.row.${span.kind}.${span.error ? "failed" : ""}`,
      {
        id: `span-${span.id}`,
        role: "treeitem",
        "aria-level": span.depth + 1,
        "aria-selected": span === this.selected,
      },
      el(
        "div.title",
        { style: { paddingLeft: `${Math.min(span.depth, 12) * 12}px` } },
        el("span.twist", {}, foldable && (this.folded.has(span) ? "▸" : "▾")),
        el("b", {}, trace.label(span)),
        span.risks.length && el("span.flag", {}, "risk"),
        el("span.muted", {}, (span.error ? `failed: ${span.error}` : trace.subject(span)).slice(0, 200)),
      ),
      lane,
    );
    if (foldable) row.setAttribute("aria-expanded", !this.folded.has(span));
    row.span = span;
    return row;
  }

  listen(chart) {
    const share = (event) => {
      const box = this.axis.getBoundingClientRect();
      return clamp((event.clientX - box.left) / box.width, 0, 1);
    };
    const time = (event) => this.from + share(event) * (this.to - this.from);
    let drag = null;
    // A press redraws the rows, so the click that follows would have no row. Its count is all that is used.
    chart.onmousedown = (event) => {
      const span = event.target.closest(".row")?.span;
      if (event.button || !(span || event.target.closest(".axis"))) return;
      event.preventDefault();
      this.list.node.focus({ preventScroll: true });
      if (event.target.closest(".lane, .axis")) drag = { x: event.clientX, time: time(event) };
      if (!span) return;
      if (event.target.matches(".twist")) this.fold(span, !this.folded.has(span));
      else if (event.detail === 2) this.fit(span);
      this.select(span);
    };
    this.node.onmousemove = (event) => {
      if (!event.buttons) drag = null;
      this.band.hidden = !drag || Math.abs(event.clientX - drag.x) < 5;
      if (!drag) return;
      this.band.style.left = `${Math.min(drag.x, event.clientX) - chart.getBoundingClientRect().left}px`;
      this.band.style.width = `${Math.abs(event.clientX - drag.x)}px`;
    };
    this.node.onmouseup = this.node.onmouseleave = (event) => {
      if (drag && !this.band.hidden)
        this.view(Math.min(drag.time, time(event)), Math.max(drag.time, time(event)));
      drag = null;
      this.band.hidden = true;
    };
    chart.addEventListener(
      "wheel",
      (event) => {
        const sideways = event.shiftKey
          ? event.deltaX || event.deltaY
          : Math.abs(event.deltaX) > Math.abs(event.deltaY) && event.deltaX;
        if (event.ctrlKey || event.metaKey)
          this.zoom(Math.exp(clamp(event.deltaY, -50, 50) / 100), time(event));
        else if (sideways) this.pan(sideways / this.axis.clientWidth);
        else return;
        event.preventDefault();
      },
      { passive: false },
    );
  }

  press(event) {
    const span = this.selected;
    const { items } = this.list;
    const move = () =>
      items.length && this.select(items[clamp(items.indexOf(span) + rows, 0, items.length - 1)]);
    const rows = rowsToMove(event.key, this.list.rowsInView);
    const isOpen = span.children.length && !this.folded.has(span) && !this.matches;
    const action = {
      [event.key]: rows && move,
      ArrowLeft: () =>
        event.shiftKey ? this.pan(-0.2) : isOpen ? this.fold(span, true) : this.select(span.above ?? span),
      ArrowRight: () => (event.shiftKey ? this.pan(0.2) : this.fold(span, false)),
      Enter: () => this.fit(span),
      "+": () => this.zoom(0.5),
      "=": () => this.zoom(0.5),
      "-": () => this.zoom(2),
      0: () => this.view(0, Infinity),
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }

  view(from, to) {
    const whole = Math.max(this.trace.root.end, SHORTEST_VIEW);
    const width = clamp(to - from, SHORTEST_VIEW, whole);
    this.from = clamp(from, 0, whole - width);
    this.to = this.from + width;
    const label = (time) => {
      if (width > 300000) return this.trace.clock(time).replace(/^\d+-/, "");
      const instant = Math.round(this.trace.origin + time);
      return clock(instant) + (width < 8000 ? `.${String(instant % 1000).padStart(3, "0")}` : "");
    };
    this.axis.replaceChildren(
      ...[0, 1, 2, 3].map((tick) => el("span", {}, label(this.from + (width * tick) / 4))),
    );
    this.list.draw();
  }

  zoom(factor, centre) {
    const middle = (this.selected.start + this.selected.end) / 2;
    centre ??= middle > this.from && middle < this.to ? middle : (this.from + this.to) / 2;
    factor = Math.max(factor, SHORTEST_VIEW / (this.to - this.from));
    this.view(centre - (centre - this.from) * factor, centre + (this.to - centre) * factor);
  }

  pan(share) {
    const step = (this.to - this.from) * share;
    this.view(this.from + step, this.to + step);
  }

  fit({ start, end }) {
    const margin = (end - start) * 0.03;
    this.view(start - margin, end + margin);
  }

  fold(span, folded) {
    if (folded && span.children.length) this.folded.add(span);
    else this.folded.delete(span);
    this.filter();
  }

  foldAll() {
    this.folded = new Set(
      this.folded.size ? [] : this.trace.root.children.filter((span) => span.children.length),
    );
    this.filter();
  }

  select(span, centre = false) {
    this.selected = span;
    const index = this.list.items.indexOf(span);
    if (span.end < this.from || span.start > this.to)
      this.pan((span.start - this.from) / (this.to - this.from) - 0.3);
    if (index >= 0) this.list.reveal(index, centre);
    this.list.node.setAttribute("aria-activedescendant", `span-${span.id}`);
    this.describe();
  }

  describe() {
    this.details.replaceChildren(...detailsOf(this.trace, this.selected));
    this.details.scrollTop = 0;
    scrollWithin(this.details, marked(this.details, this.search.value).querySelector("mark"));
  }

  nextMatch(step) {
    const matches = [...(this.matches ?? [])];
    const index = matches.indexOf(this.selected);
    if (matches.length)
      this.select(matches.at(index < 0 ? Math.min(step, 0) : (index + step) % matches.length), true);
  }

  // Where a link leads: the span among its neighbours, whatever hid it.
  open(span) {
    this.search.value = "";
    this.failedOnly.checked = false;
    for (let above = span.above; above; above = above.above) this.folded.delete(above);
    this.filter();
    const index = this.list.items.indexOf(span);
    const near = this.list.items
      .slice(Math.max(index - 8, 0), index + 9)
      .filter((other) => other.above === span.above);
    const calls = span.children.length
      ? [span]
      : near.filter((other) => other === span || !other.children.length);
    this.fit({
      start: Math.min(...calls.map(({ start }) => start)),
      end: Math.max(...calls.map(({ end }) => end)),
    });
    this.select(span, true);
    this.node.closest("section").scrollIntoView();
    this.list.node.focus({ preventScroll: true });
  }
}
