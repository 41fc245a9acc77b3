// A whole document, with what enrichment found in it.

import { call, report, whenChanged } from "./api.js";
import { button, byId, definitions, element, flattened } from "./dom.js";
import { go, state } from "./state.js";

const TAGGED = 20_000; // Characters, from the passage on.
const HUE_STEP = 137; // Near the golden angle, so that neighbouring clusters differ most.

const dialog = byId("document");
byId("close").addEventListener("click", () => dialog.close());
dialog.addEventListener("close", () => state().doc && go({ doc: "", at: "" }));

export const showDocument = whenChanged(async (signal, id, at) => {
  if (!id) return dialog.close();
  const [stored] = (await call("documents/query", { ids: [id] }, signal)).documents;
  if (!stored) {
    go({ doc: "", at: "" }, { replace: true });
    return report(new Error(`There is no document with the id ${id}.`));
  }
  const letters = Array.from(stored.text);
  const [start = 0, end = 0] = at ? at.split("-").map(Number) : [];
  const mentions = Object.values(stored.annotations).flatMap((found) => found?.spans.filter((span) => span.cluster) ?? []);
  const text = element("p", { class: "text", dir: "auto" });
  const draw = (words) => text.replaceChildren(layered(letters, { start, end }, mentions, words));
  const note = element("span", { class: "quiet", role: "status" });

  const toggleTags = async ({ target }) => {
    const wanted = target.getAttribute("aria-pressed") !== "true";
    note.textContent = wanted ? " Tagging…" : "";
    try {
      draw(wanted ? await tags(letters, letters.length > TAGGED ? start : 0, signal) : []);
      target.setAttribute("aria-pressed", wanted);
      note.textContent = "";
    } catch (error) {
      note.textContent = ` ${error.message}`;
    }
  };

  draw([]);
  byId("document-title").textContent = stored.title || stored.id;
  byId("document-body").replaceChildren(
    element("div", {}, button("Parts of speech", toggleTags, { "aria-pressed": false }), note),
    text,
    ...section("Clusters", clusters(mentions)),
    ...section("Dialogue state", turns(stored.annotations.dialogue?.dialogue_turns ?? [])),
    ...section("Annotations", Object.values(stored.annotations).flatMap((found) => flattened(found ?? {}))),
    ...section("Fields", flattened(stored.record).filter(([, value]) => value !== stored.text)),
  );
  if (!dialog.open) dialog.showModal();
  dialog.scrollTop = 0;
  text.querySelector(".passage")?.scrollIntoView({ block: "nearest" });
});

const section = (heading, pairs) => (pairs.length ? [element("h3", {}, heading), definitions(pairs)] : []);

async function tags(letters, from, signal) {
  const text = letters.slice(from, from + TAGGED).join("");
  const { pos } = (await call("annotate", { text, stages: ["pos"] }, signal)).stages;
  if (!pos) throw new Error("The tagger does not know this language.");
  return pos.words.map((word) => ({ ...word, start: word.start + from, end: word.end + from }));
}

/** The text, cut wherever the passage, a mention or a word begins or ends. The innermost mention shows. */
function layered(letters, passage, mentions, words) {
  const mentionAt = [];
  for (const mention of mentions.toSorted((a, b) => b.end - b.start - (a.end - a.start))) {
    for (let offset = mention.start; offset < mention.end; offset++) mentionAt[offset] = mention;
  }
  const wordAt = new Map(words.map((word) => [word.start, word]));
  const edges = [passage, ...mentions, ...words].flatMap(({ start, end }) => [start, end]);
  const cuts = [...new Set([0, letters.length, ...edges.filter((edge) => edge < letters.length)])].sort((a, b) => a - b);
  const isPart = passage.end - passage.start < letters.length;
  const fragment = new DocumentFragment();
  for (const [number, start] of cuts.slice(0, -1).entries()) {
    const [end, mention, word] = [cuts[number + 1], mentionAt[start], wordAt.get(start)];
    let node = letters.slice(start, end).join("");
    if (mention) node = coloured(mention.cluster, node, mention.end === end, mention.label);
    if (word) node = element("ruby", {}, node, element("rt", { title: word.xpos }, word.upos));
    if (isPart && start >= passage.start && end <= passage.end) node = element("span", { class: "passage" }, node);
    fragment.append(node);
  }
  return fragment;
}

function coloured(cluster, text, isNumbered, title) {
  const node = element("span", { class: "cluster", "data-number": isNumbered ? cluster : null, title }, text);
  node.style.setProperty("--hue", cluster * HUE_STEP);
  return node;
}

const clusters = (mentions) =>
  [...Map.groupBy(mentions, (mention) => mention.cluster)].map(([cluster, own]) => [
    coloured(cluster, own.find((mention) => mention.label)?.label ?? own[0].text, true),
    [...new Set(own.map((mention) => mention.text))].join(" · "),
  ]);

/** The turns that change the state. */
function turns(all) {
  const states = all.map((turn) => flattened(turn.state ?? {}).map((pair) => pair.join(": ")).join(" · "));
  const rows = all.map((turn, number) => [`Turn ${turn.turn}`, states[number]]);
  return rows.filter(([, wanted], number) => wanted && wanted !== states[number - 1]);
}
