// What the page shows is all in its URL, so that it can be shared, reloaded and gone back from.

const DEFAULTS = { tab: "search", q: "", mode: "hybrid", rerank: "on", k: "10", like: "", doc: "", at: "", a: "", b: "" };
const TYPING_PAUSE = 150;

let listener;

export function state() {
  const given = new URLSearchParams(`${location.search}&${location.hash.slice(1)}`);
  const values = Object.entries(DEFAULTS).map(([name, value]) => [name, given.get(name) ?? value]);
  return { ...Object.fromEntries(values), filters: given.getAll("filter") };
}

export function urlWith(changes) {
  const { filters, ...values } = { ...state(), ...changes };
  const changed = Object.entries(values).filter(([name, value]) => String(value) !== DEFAULTS[name]);
  const pairs = [...changed, ...filters.map((filter) => ["filter", filter])];
  // The texts to compare go in the fragment, which is not sent, since they can be too long for a request.
  const parts = Map.groupBy(pairs, ([name]) => (["a", "b"].includes(name) ? "#" : "?"));
  const written = ["?", "#"].map((mark) => (parts.has(mark) ? mark + new URLSearchParams(parts.get(mark)) : ""));
  return location.pathname + written.join("");
}

export function go(changes, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", urlWith(changes));
  listener(state());
}

/** Keystrokes make one entry in the history, and not one each. */
export function followTyping(input, name, resets = {}) {
  let timer;
  input.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(() => go({ ...resets, [name]: input.value }, { replace: state()[name] !== "" }), TYPING_PAUSE);
  });
}

export function watch(show, fill) {
  listener = show;
  const restore = () => [fill, show].forEach((step) => step(state()));
  addEventListener("popstate", restore);
  restore();
}
