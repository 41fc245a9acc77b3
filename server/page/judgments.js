// Marks of relevance. They stay in this browser until they are exported.

import { button, byId, counted, element } from "./dom.js";

let storageKey;

// Read anew each time, since another tab may have added some.
const load = () => JSON.parse(localStorage.getItem(storageKey) ?? "[]");

function save(judgments) {
  localStorage.setItem(storageKey, JSON.stringify(judgments));
  showCount();
}

function showCount() {
  byId("judged").hidden = !load().length;
  byId("export").textContent = `Export ${counted(load().length, "judgment")}`;
}

export function keepJudgmentsFor(index) {
  storageKey = `retr-judgments:${index}`;
  showCount();
}

export function judgmentButtons(query, id) {
  const isThis = (judgment) => judgment.query === query && judgment.doc_id === id;
  const held = () => load().find(isThis)?.score;
  const showHeld = () => buttons.forEach((each, score) => each.setAttribute("aria-pressed", held() === score));
  const buttons = ["Not relevant", "Relevant"].map((label, score) => {
    const judge = () => {
      const others = load().filter((judgment) => !isThis(judgment));
      save(held() === score ? others : [...others, { query, doc_id: id, score }]);
      showHeld();
    };
    return button(label, judge, { class: "plain judgment" });
  });
  showHeld();
  return buttons.toReversed();
}

byId("export").addEventListener("click", () => {
  // A query is its own id, so that several people's files can be joined end to end.
  const lines = load().map((judgment) => `${JSON.stringify({ query_id: judgment.query.slice(0, 1000), ...judgment })}\n`);
  const url = URL.createObjectURL(new Blob(lines, { type: "application/jsonl" }));
  element("a", { href: url, download: "judgments.jsonl" }).click();
  URL.revokeObjectURL(url);
});

byId("forget").addEventListener("click", () => {
  if (!confirm(`Forget ${counted(load().length, "judgment")}?`)) return;
  save([]);
  for (const each of document.querySelectorAll(".judgment")) each.setAttribute("aria-pressed", false);
});
