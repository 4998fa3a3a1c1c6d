// The address says what is shown: nothing for the whole report, or a session and perhaps one of its spans.

// `time` picks one of the span's failed requests.
export function linkTo(session, span = "", time = "") {
  return `#${new URLSearchParams({ session, span, ...(time && { time }) })}`;
}

// Each step of the history keeps the place that it was left at.
export function go(address) {
  history.replaceState({ scroll: scrollY }, "");
  history[address === location.hash ? "replaceState" : "pushState"](null, "", address);
  dispatchEvent(new PopStateEvent("popstate"));
}

export function onAddress(show) {
  const route = () => show(new URLSearchParams(location.hash.slice(1)), history.state?.scroll);
  history.scrollRestoration = "manual";
  addEventListener("popstate", route);
  addEventListener("click", (event) => {
    const address = event.target.closest("a")?.getAttribute("href");
    if (!address || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(address);
  });
  route();
}
