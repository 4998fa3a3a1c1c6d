// One session's spans as a tree. Times are milliseconds since `origin`.

import { clock, compact } from "./numbers.js";

// A request that gave no response is only an event on its turn, and gets a row so that it can be read.
function failedRequests({ id, agent, requests = [] }) {
  return requests.map(([time, error, facts], place) => ({
    id: `${id}-${place}`,
    parent: id,
    kind: "request",
    name: "Model request",
    start: time,
    end: time,
    agent,
    error,
    facts,
  }));
}

export class Trace {
  constructor(sessionId, { origin, folder, omitted, isIncomplete, rebuilds, spans, conversation }) {
    Object.assign(this, {
      sessionId,
      origin,
      folder,
      omitted,
      isIncomplete,
      spans,
      conversation,
      rebuilds: new Set(rebuilds),
    });
    this.root = spans.find((span) => span.kind === "session");
    const rows = [...spans, ...spans.flatMap(failedRequests)].sort((a, b) => a.start - b.start);
    this.byId = new Map(rows.map((span) => [span.id, span]));
    for (const span of rows) {
      Object.assign(span, { children: [], effects: [], notes: [], risks: [], diff: [], texts: {}, ...span });
    }
    for (const span of rows) {
      span.above = span === this.root ? null : (this.byId.get(span.parent) ?? this.root);
      span.above?.children.push(span);
    }
    for (const span of spans) {
      if (span.kind !== "session") span.answer = span.children.findLast(({ texts }) => texts.Reply);
    }
    this.ordered = [];
    for (const waiting = [this.root]; waiting.length; ) {
      const span = waiting.pop();
      span.depth = span.above ? span.above.depth + 1 : 0;
      this.ordered.push(span);
      for (let index = span.children.length - 1; index >= 0; index--) waiting.push(span.children[index]);
    }
    this.manyDays = new Date(origin).toDateString() !== new Date(origin + this.root.end).toDateString();
  }

  clock(time) {
    return clock(this.origin + time, this.manyDays);
  }

  find(id, time) {
    const span = this.byId.get(id);
    const isMeant = ({ kind, start }) =>
      kind === "request" && Math.abs(this.origin + start - Date.parse(time)) <= 1;
    return (time && span?.children.find(isMeant)) || span;
  }

  agentOf(span) {
    return (this.byId.get(span.agent) ?? this.root).name;
  }

  relative(path) {
    const inside =
      this.folder && path.startsWith(this.folder) && /^[/\\]./.test(path.slice(this.folder.length));
    return inside ? path.slice(this.folder.length + 1) : path;
  }

  label(span) {
    if (span.kind === "turn") return span.turn ? `Turn ${span.turn}` : "Turn";
    return { wakeup: "Wakeup", overhead: `Overhead of ${span.name}` }[span.kind] ?? (span.name || span.kind);
  }

  // What tells a span from others of its name.
  subject(span) {
    if (span.tokens) return `${compact(span.tokens[0])} in, ${compact(span.tokens[1])} out`;
    if (span.kind !== "tool" && span.kind !== "process") return span.texts.Prompt ?? span.texts.Usage ?? "";
    return (
      span.command?.replace(/^cd [^\s;&|]{20,} && /, "cd … && ").replace(/\s*\n\s*/g, " ↵ ") ??
      this.relative(span.effects.find(([action]) => action !== "process")?.[1] ?? "")
    );
  }

  searchText(span) {
    span.searchText ??= [
      span.id,
      span.kind,
      span.name,
      this.label(span),
      span.command,
      span.error && `failed ${span.error}`,
      span.facts?.Fingerprint,
      span.facts?.["Error type"],
      span.risks.map((risk) => `risk ${risk}`),
      span.effects.map(([action, target]) => `${action} ${target}`),
      span.notes.map(([name, , text]) => `${name} ${text}`),
      Object.values(span.texts),
      span.diff.map(([, text]) => text),
    ]
      .flat()
      .join("\n")
      .toLowerCase();
    return span.searchText;
  }
}
