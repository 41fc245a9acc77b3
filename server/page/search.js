// The results of a query, of "more like this", or with neither, the documents in their order.

import { call, whenChanged } from "./api.js";
import { byId, counted, refill } from "./dom.js";
import { showChips, showFacets, toFilter } from "./facets.js";
import { hitItem } from "./hits.js";
import { go } from "./state.js";

const PAGE = 10;
const MOST_HITS = 1000;
const COUNTED_HITS = 50; // Every document answers a query to some degree, so facets count the best.

export const showSearch = (state) =>
  showResults(state.q.trim(), state.like, state.mode, state.rerank === "on", Number(state.k) || PAGE, state.filters);

const showResults = whenChanged(async (signal, query, like, mode, rerank, k, filters) => {
  showChips(filters, like);
  byId("results").setAttribute("aria-busy", true);
  try {
    const filter = toFilter(filters);
    const began = performance.now();
    const { hits, total } = await find(query, like, { mode, rerank }, k, filter, signal);
    const shown = hits.slice(0, k);
    refill(byId("hits"), shown.map((hit, place) => hitItem(hit, like ? "" : query, place, hits)));
    const found = `${counted(shown.length, "result")} in ${Math.round(performance.now() - began)} ms`;
    byId("status").textContent = !hits.length ? "No results" : total ? counted(total, "document") : found;
    byId("more").hidden = k >= Math.min(total ?? hits.length, MOST_HITS);
    byId("more").onclick = () => go({ k: k + PAGE }, { replace: true });
    countFacets(total === undefined ? { ids: hits.map((hit) => hit.id) } : { filter }, filters);
  } catch (error) {
    if (signal.aborted) return;
    for (const part of ["hits", "status"]) byId(part).replaceChildren();
    byId("more").hidden = true;
    throw error;
  } finally {
    if (!signal.aborted) byId("results").setAttribute("aria-busy", false);
  }
});

const countFacets = whenChanged(async (signal, among, filters) => {
  const { facets } = await call("facets", { ...among, limit: 6 }, signal);
  showFacets(facets, filters, among.ids ? `Filters, from the best ${among.ids.length}` : "Filters");
});

async function find(query, like, how, k, filter, signal) {
  const common = { k: Math.min(Math.max(k + 1, COUNTED_HITS), MOST_HITS), filter, explain: true };
  if (like) return call("similar", { ...common, id: like }, signal);
  if (query) return call("search", { ...common, ...how, query, highlight: true }, signal);
  const { documents, total } = await call("documents/query", { filter, limit: k }, signal);
  return { hits: documents.map(({ record, ...document }) => ({ ...document, metadata: record })), total };
}
