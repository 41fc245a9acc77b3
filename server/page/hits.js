// One result. Offsets from the server count code points, as Array.from does.

import { button, byId, definitions, element, flattened } from "./dom.js";
import { judgmentButtons } from "./judgments.js";
import { go, urlWith } from "./state.js";

const SNIPPET = 360;
const LEAD_IN = 80;
const DETAILS = 6;
const DETAIL_LENGTH = 60;

export function hitItem(hit, query, place, hits) {
  const opening = { doc: hit.id, at: hit.end ? `${hit.start}-${hit.end}` : "" };
  const open = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(opening);
  };
  const showLike = () => {
    go({ like: hit.id, k: 10 });
    byId("chips").firstChild.focus();
  };
  const title = hit.title ? marked(Array.from(hit.title), hit.highlights?.title ?? []) : hit.id;
  const why = hit.explanation && element("div", { class: "why", hidden: "" }, reasons(hit, place, hits));
  const toggleWhy = (event) => event.target.setAttribute("aria-expanded", !why.toggleAttribute("hidden"));
  return element(
    "li",
    {},
    element("h2", { dir: "auto" }, element("a", { href: urlWith(opening), click: open, "data-key": hit.id }, title)),
    element("p", { dir: "auto" }, snippet(Array.from(hit.text), hit.highlights?.text ?? [])),
    element("p", { class: "quiet" }, details(hit)),
    element(
      "div",
      { class: "actions" },
      button("More like this", showLike, { class: "plain" }),
      why && button("Why here?", toggleWhy, { class: "plain", "aria-expanded": false }),
      query ? judgmentButtons(query, hit.id) : [],
    ),
    why,
  );
}

function marked(letters, spans, from = 0, to = letters.length) {
  const nodes = [];
  for (const [start, end] of spans.filter(([start, end]) => start >= from && end <= to)) {
    nodes.push(letters.slice(from, start).join(""), element("mark", {}, letters.slice(start, end).join("")));
    from = end;
  }
  return [...nodes, letters.slice(from, to).join("")];
}

/** The stretch of a long passage with the most matches. */
function snippet(letters, spans) {
  if (letters.length <= SNIPPET * 1.2) return marked(letters, spans);
  const matches = (from) => spans.filter(([start]) => start >= from && start < from + SNIPPET).length;
  const starts = spans.map(([start]) => Math.max(Math.min(start - LEAD_IN, letters.length - SNIPPET), 0));
  const best = starts.reduce((best, start) => (matches(start) > matches(best) ? start : best), 0);
  const atSpace = (offset) => offset + Math.max(letters.slice(offset, offset + 20).indexOf(" "), 0);
  const [from, to] = [best && atSpace(best), Math.min(atSpace(best + SNIPPET), letters.length)];
  return [from ? "…" : "", ...marked(letters, spans, from, to), to < letters.length ? " …" : ""];
}

function details(hit) {
  const cut = (text) => (text.length > DETAIL_LENGTH ? `${text.slice(0, DETAIL_LENGTH)}…` : text);
  const shown = flattened(hit.metadata).filter(([, value]) => ![hit.id, hit.title, hit.text].includes(value));
  return shown
    .slice(0, DETAILS)
    .flatMap(([name, value], number) => [number ? " · " : "", element("bdi", {}, `${name}: ${cut(value)}`)]);
}

function reasons(hit, place, hits) {
  const standing = (stage, words) => {
    const scores = hits.map((other) => other.explanation[stage]).filter((score) => score !== null);
    const own = hit.explanation[stage];
    return own === null ? null : `${words(own)}, place ${scores.filter((s) => s > own).length + 1} of ${scores.length}`;
  };
  const rows = [
    ["Meaning", standing("dense", (cosine) => `cosine ${cosine.toFixed(3)}`)],
    ["Words", hit.explanation.keyword === 0 ? "none match" : standing("keyword", (s) => `BM25 ${s.toFixed(2)}`)],
    ["Re-ranker", standing("rerank", () => `relevance ${hit.relevance.toFixed(3)}`)],
    ["Also found by", hit.explanation.added.join(", ")],
    ["Together", `score ${hit.score.toFixed(2)}, place ${place + 1}`],
  ];
  return definitions(rows.filter(([, words]) => words));
}
