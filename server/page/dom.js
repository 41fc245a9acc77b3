// Everything on the page is built from nodes and never from markup, so a document's text stays text.

export const byId = (id) => document.getElementById(id);

export function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value != null) node.setAttribute(name, value);
  }
  for (const child of children.flat()) if (child != null && child !== false) node.append(child);
  return node;
}

export const button = (label, click, attributes = {}) =>
  element("button", { type: "button", click, ...attributes }, label);

export const definitions = (pairs) =>
  element(
    "dl",
    {},
    pairs.flatMap(([name, value]) => [element("dt", {}, name), element("dd", { dir: "auto" }, value)]),
  );

/** Keyboard focus stays on the element with the same `data-key`. */
export function refill(parent, children) {
  const key = parent.contains(document.activeElement) && document.activeElement.dataset.key;
  parent.replaceChildren(...children);
  if (key) [...parent.querySelectorAll("[data-key]")].find((node) => node.dataset.key === key)?.focus();
}

export const counted = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;

/** A record's values, as pairs of a dotted name and a text. */
export function flattened(record, prefix = "") {
  return Object.entries(record).flatMap(([name, value]) => {
    if (value === null || value === "" || value.length === 0) return [];
    if (Array.isArray(value)) {
      return value.some((item) => item instanceof Object) ? [] : [[prefix + name, value.join(", ")]];
    }
    return value instanceof Object ? flattened(value, `${prefix}${name}.`) : [[prefix + name, String(value)]];
  });
}
