// The values by which results can be narrowed, and those that they are narrowed by.

import { button, byId, element, refill } from "./dom.js";
import { go } from "./state.js";

export function toFilter(filters) {
  try {
    return filters.length ? { $and: filters.map((filter) => JSON.parse(filter)) } : null;
  } catch {
    throw new Error("A filter in this address is not JSON.");
  }
}

const toggled = (filters, filter) => ({
  k: 10,
  filters: filters.includes(filter) ? filters.filter((other) => other !== filter) : [...filters, filter],
});

export function showFacets(facets, filters, heading) {
  const groups = Object.entries(facets).map(([field, values]) =>
    element(
      "div",
      { role: "group", "aria-label": field },
      element("h3", {}, field.replaceAll("_", " ").replaceAll(".", " › ")),
      values.map(({ value, count }) => {
        const filter = JSON.stringify({ [field]: value });
        const label = [element("bdi", {}, String(value)), element("span", { class: "count" }, count.toLocaleString())];
        const attributes = { "aria-pressed": filters.includes(filter), "data-key": filter };
        return button(label, () => go(toggled(filters, filter)), attributes);
      }),
    ),
  );
  refill(byId("facets"), groups);
  byId("filters").querySelector("summary").textContent = heading;
  if (groups.length) byId("filters").hidden = false; // It then stays, so that the results do not jump about.
}

export function showChips(filters, like) {
  const chip = (label, changes) => {
    const remove = () => {
      go(changes);
      byId("query").focus();
    };
    return button([element("bdi", {}, label), " ×"], remove, { "aria-label": `Remove ${label}` });
  };
  const plain = (filter) => filter.replace(/^\{"([^"]*)":"?([^{]*?)"?\}$/, "$1: $2");
  refill(byId("chips"), [
    ...(like ? [chip(`like ${like}`, { like: "" })] : []),
    ...filters.map((filter) => chip(plain(filter), toggled(filters, filter))),
  ]);
}
