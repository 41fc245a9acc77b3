import { call, whenChanged } from "./api.js";
import { byId, element } from "./dom.js";

export const showComparison = whenChanged(async (signal, first, second) => {
  const verdict = byId("verdict");
  if (!first.trim() || !second.trim()) return verdict.replaceChildren("Do two texts say the same thing? Type both.");
  verdict.replaceChildren();
  const { score, probability, match } = await call("similarity", { first, second }, signal);
  verdict.replaceChildren(
    element("h2", {}, match ? "They say the same thing" : "They say different things"),
    element("meter", { value: probability, "aria-label": "Probability" }),
    element("p", { class: "quiet" }, `Probability ${probability.toFixed(2)} that they match. Score ${score.toFixed(3)}.`),
  );
});
