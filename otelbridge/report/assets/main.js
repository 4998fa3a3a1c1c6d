// Puts a report together from its parts, and shows the one that the address names.

import { idsLike, onAddress } from "./address.js";
import { figuresOf, findingCard, tableCard } from "./blocks.js";
import { conversationOf } from "./conversation.js";
import { data, el, remembered, section } from "./elements.js";
import { ledgerOf } from "./ledger.js";
import { clock } from "./numbers.js";
import { plotsOf } from "./plots.js";
import { sessionsOf } from "./sessions.js";
import { Trace } from "./trace.js";
import { Waterfall } from "./waterfall.js";

const index = data("index");
const numbers = new Map(index.sessions.map((id, place) => [id, place]));
const traces = new Map();
const reports = new Map(); // kept as they were left, with their searches and their order
const fault = el("p.notice.fault", { role: "alert", hidden: "" });
let shown = null;

function traceOf(sessionId) {
  if (!traces.has(sessionId)) {
    const spans = data(`trace-${numbers.get(sessionId)}`);
    traces.set(sessionId, spans && new Trace(sessionId, spans));
  }
  return traces.get(sessionId);
}

// Reading every session's spans takes a moment, so it waits until the ledger comes into view.
function lazyLedger(notes) {
  const holder = el("div");
  const observer = new IntersectionObserver(
    ([{ isIntersecting }]) => {
      if (!isIntersecting) return;
      observer.disconnect();
      holder.append(ledgerOf(index.sessions.map(traceOf).filter(Boolean), index.actions, notes));
    },
    { rootMargin: "400px" },
  );
  observer.observe(holder);
  return holder;
}

function draw(sessionId) {
  const isSession = numbers.has(sessionId);
  const view = isSession && !index.single ? data(`view-${numbers.get(sessionId)}`) : index.view;
  const trace = isSession ? traceOf(sessionId) : null;
  const places = {
    several: !isSession,
    holds: (id) => numbers.has(id),
    clock: (time) => clock(time, !trace || trace.manyDays),
  };
  const waterfall = trace && new Waterfall(trace);
  const conversation = trace && conversationOf(trace);

  const isLedger = ({ key }) => ["ledger", "changes"].includes(key) || key.startsWith("touched-");
  const tables = (wanted) =>
    el(
      "div.cards.wide",
      {},
      view.tables.filter(wanted).map((block) => tableCard(block, places).node),
    );
  const findings = (blocks) =>
    el(
      "div.cards",
      {},
      blocks.map((block) => findingCard(block, places)),
    );
  const ledgerNotes = view.tables.find(({ key }) => key === "ledger").notes ?? [];
  const began = view.start && `from ${clock(view.start.time, true)}, your local time`;
  const cut = (!trace || trace.omitted) && index.shortfall;
  const figures = el("div", {}, figuresOf(view.figures));
  const showFigures = (chosen) => figures.replaceChildren(figuresOf(chosen ?? view.figures));
  const listed = view.tables.find(({ key }) => key === "sessions");
  const sections = [
    section("findings", "Findings", findings(view.findings), view.clear && el("p.clear", {}, view.clear)),
    listed && section("sessions", "Sessions", sessionsOf(listed, index.activity, places, showFigures)),
    conversation && section("conversation", "Conversation", conversation),
    waterfall && section("waterfall", "Waterfall", waterfall.node),
    section(
      "costs",
      "Cost and time",
      trace && plotsOf(trace),
      tables((block) => block.key !== "sessions" && !isLedger(block)),
    ),
    view.details.length && section("details", "Details", findings(view.details)),
    section(
      "ledger",
      "Ledger",
      trace && ledgerOf([trace], index.actions, ledgerNotes),
      !isSession && lazyLedger([cut].filter(Boolean)),
      tables(trace ? ({ key }) => key === "changes" : isLedger),
    ),
  ].filter(Boolean);
  const intro = el(
    "header.intro",
    {},
    isSession && !index.single && el("a", { href: "#" }, "← All sessions"),
    el("h1", {}, view.title),
    el("p.muted", {}, [...view.facts, began].filter(Boolean).join(" · ")),
    cut && el("p.notice", {}, cut),
    el(
      "dl.story",
      {},
      view.story.flatMap(({ label, value, detail }) => [
        el("dt", {}, label),
        el("dd", {}, value, detail && el("span.muted", {}, ` (${detail})`)),
      ]),
    ),
    figures,
  );
  const footer = el(
    "footer",
    {},
    [...view.notes, ...view.gaps].map((note) => el("p.muted", {}, note)),
  );
  return { sessionId, trace, waterfall, title: view.title, sections, parts: [intro, ...sections, footer] };
}

function show(report) {
  // A list forgets how far it was scrolled once it leaves the page.
  if (shown) shown.scroll = scrollY;
  if (shown)
    shown.scrolled = [...document.querySelectorAll(".list, .transcript")].map((list) => [
      list,
      list.scrollTop,
    ]);
  shown = report;
  document.title = `${report.title} · Session Report`;
  document.getElementById("main").replaceChildren(fault, ...report.parts);
  document
    .getElementById("jumps")
    .replaceChildren(
      ...report.sections.map((part) =>
        el("button", { type: "button", onclick: () => jump(part) }, part.dataset.title),
      ),
    );
  for (const [list, top] of report.scrolled ?? []) {
    list.scrollTop = top;
    list.onscroll?.();
  }
}

function jump(part) {
  part.tabIndex = -1;
  part.focus({ preventScroll: true });
  part.scrollIntoView();
}

// The session and span that an address means, or else what is wrong with it. An id's start is enough.
function resolve(address) {
  const [session, start] = [address.get("session"), address.get("span")];
  const complaint = (found, what, id) =>
    found.length ? `Several ${what}s' ids start with ${id}.` : `This page has no ${what} ${id}.`;
  const sessions = session ? idsLike(session, index.sessions) : index.sessions;
  const sessionId = index.single ? index.sessions[0] : session && sessions.length === 1 ? sessions[0] : null;
  if (session && sessions.length !== 1)
    return { sessionId, problem: complaint(sessions, "session", session) };
  if (!start) return { sessionId };
  const found = sessions.flatMap((id) => {
    const trace = traceOf(id);
    return idsLike(start, trace?.spans.map((span) => span.id) ?? []).map((spanId) => [trace, spanId]);
  });
  if (found.length !== 1)
    return { sessionId, problem: `${complaint(found, "span", start)} ${index.shortfall}` };
  const [[trace, spanId]] = found;
  return { sessionId: trace.sessionId, span: trace.find(spanId, address.get("time")) };
}

function route(address, scroll) {
  const { sessionId, span, problem } = resolve(address);
  if (shown?.sessionId !== sessionId) {
    if (!reports.has(sessionId)) reports.set(sessionId, draw(sessionId));
    show(reports.get(sessionId));
    scrollTo(0, sessionId === null ? (shown.scroll ?? 0) : 0);
  }
  fault.hidden = !problem;
  fault.replaceChildren(el("span", {}, problem));
  if (span) shown.waterfall.open(span);
  if (problem || scroll !== undefined) scrollTo(0, problem ? 0 : scroll);
}

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input[type=search]")) return;
  event.preventDefault();
  (
    event.target.closest("section")?.querySelector("input[type=search]") ??
    document.querySelector("input[type=search]")
  )?.focus();
});
document.getElementById("theme").onclick = () => {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme
    ? dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = remembered("localStorage", "theme", isDark ? "light" : "dark");
};
document.documentElement.dataset.theme = remembered("localStorage", "theme") ?? "";
onAddress(route);
