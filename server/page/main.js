import { call, report } from "./api.js";
import { showComparison } from "./compare.js";
import { showDocument } from "./document.js";
import { byId, counted } from "./dom.js";
import { keepJudgmentsFor } from "./judgments.js";
import { showSearch } from "./search.js";
import { followTyping, go, watch } from "./state.js";

const TABS = ["search", "compare"];
const AFRESH = { like: "", k: 10 };

function show(state) {
  report(null);
  const tab = TABS.includes(state.tab) ? state.tab : TABS[0];
  for (const name of TABS) {
    byId(name).hidden = name !== tab;
    byId(`tab-${name}`).setAttribute("aria-pressed", name === tab);
  }
  document.title = state.q ? `${state.q} · retr` : "retr";
  if (tab === "search") showSearch(state);
  else showComparison(state.a, state.b);
  showDocument(state.doc, state.at);
}

function fillControls(state) {
  byId("query").value = state.q;
  byId("mode").value = state.mode;
  byId("rerank").checked = state.rerank === "on";
  byId("first").value = state.a;
  byId("second").value = state.b;
}

function moveByKey(event) {
  const isTyping = event.target.matches("input, textarea, select");
  if (event.isComposing || event.ctrlKey || event.metaKey || event.altKey || event.target.closest("dialog")) return;
  const stops = [byId("query"), ...byId("hits").querySelectorAll("h2 a")];
  const here = stops.indexOf(event.target.closest("#hits > li")?.querySelector("h2 a") ?? event.target);
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const next = event.key === "/" && !isTyping ? stops[0] : step && here >= 0 && stops[here + step];
  if (next) {
    event.preventDefault();
    next.focus();
  }
}

for (const tab of TABS) byId(`tab-${tab}`).addEventListener("click", () => go({ tab }));
followTyping(byId("query"), "q", AFRESH);
followTyping(byId("first"), "a");
followTyping(byId("second"), "b");
byId("mode").addEventListener("change", (event) => go({ mode: event.target.value }));
byId("rerank").addEventListener("change", (event) => go({ rerank: event.target.checked ? "on" : "off" }));
byId("filters").open = matchMedia("(min-width: 46rem)").matches;
document.addEventListener("keydown", moveByKey);

try {
  const index = await call("info");
  byId("about").textContent = `${index.name} · ${counted(index.documents, "document")}`;
  byId("rerank").parentElement.hidden = !index.reranker;
  keepJudgmentsFor(index.key);
  watch(show, fillControls);
  byId("query").focus();
} catch (error) {
  report(error);
}
