// The address says what is shown: nothing for the whole report, or a session and perhaps one of its spans.

// `time` picks one of the span's failed requests.
export function linkTo(session, span = "", time = "") {
  return `#${new URLSearchParams({ session, span, ...(time && { time }) })}`;
}

// The ids that begin so. One that is just that stands alone.
export function idsLike(start, ids) {
  const found = ids.filter((id) => id.toLowerCase().startsWith(start.trim().toLowerCase()));
  return found.includes(start) ? [start] : found;
}

const sources = new Map(); // what had the focus when a step of the history was left

// Each step of the history keeps the place that it was left at.
export function go(address, source = document.activeElement) {
  const key = Math.random();
  sources.set(key, [source, source.closest(".list")]);
  history.replaceState({ scroll: scrollY, key }, "");
  history[address === location.hash ? "replaceState" : "pushState"](null, "", address);
  dispatchEvent(new PopStateEvent("popstate"));
}

// A list may have drawn its rows anew.
function restoreFocus() {
  const [source, list] = sources.get(history.state?.key) ?? [];
  const isSame = (row) => row.href === source.href && row.textContent === source.textContent;
  const again = source?.isConnected ? source : [...(list?.querySelectorAll("a") ?? [])].find(isSame);
  (again ?? list)?.focus({ preventScroll: true });
}

export function onAddress(show) {
  const route = () => {
    show(new URLSearchParams(location.hash.slice(1)), history.state?.scroll);
    restoreFocus();
  };
  history.scrollRestoration = "manual";
  addEventListener("popstate", route);
  addEventListener("click", (event) => {
    const link = event.target.closest("a[href]");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(link.getAttribute("href"), link);
  });
  route();
}
