// Each search: its words, its time by stage, what it found and what fell short.

import { byId, el, fill, setText } from "./dom.js";
import { clock, milliseconds } from "./format.js";
import { onCardOrWhyNot } from "./why-not.js";

const STAGES = ["queue", "embed", "index"];
const TRIGGERS = { user: "Caller's words", agent: "Agent's words", query: "getContext query" };
export const SCOPES = { user: "caller", project: "project", global: "knowledge" };

/** Those behind the step's card, or with no step the session's latest. */
export function showSearches(state, step) {
  const searches = step ? step.card?.searches : state?.diagnostics.searches.toReversed();
  const absent = step ? step.card && "No search was behind this card." : state && "No search has run yet.";
  const hasCard = Boolean(step?.card ?? state?.diagnostics.card);
  setText(byId("searches-about"), step ? "behind this card" : "newest first");
  setText(byId("why"), (!step && state?.last_search.user.why) || "");
  byId("searches").dataset.empty = absent ?? "";
  fill(byId("searches"), searches?.map((each) => ({ ...each, hasCard })) ?? [], search);
}

/** What the words in the caller's box would find. */
export function showDraft(draft) {
  fill(byId("draft"), draft ? [draft] : [], ({ query, hits }) =>
    el(
      "li",
      el("div.meta", el("b", "Your draft"), "not sent: press Enter to say it"),
      el("div.asked", el("q", { dir: "auto" }, query)),
      el(
        "ul.hits",
        hits.map((found) => hit("li.hit", found)),
        !hits.length && nothing(),
      ),
    ),
  );
}

const nothing = () => el("li.none", "Nothing was relevant enough.");

function search({ at, trigger, query, scopes, feature, hits, below_cut, ms, hasCard }) {
  const searched = scopes.map((scope) => SCOPES[scope]).join(" and ") + (feature ? ` (${feature})` : "");
  const row = (selector) => (found) => hit(selector, found, hasCard && onCardOrWhyNot(found, found.on_card));
  return el(
    "li",
    el("div.meta", el("b", TRIGGERS[trigger] ?? trigger), at && el("time", clock(at)), el("span", `in ${searched}`)),
    el(
      "div.asked",
      query === null ? el("i", "words left out") : el("q", { dir: "auto" }, query),
      el("b.total", `${milliseconds(ms.total)} ms`),
    ),
    stages(ms),
    el(
      "ul.hits",
      hits.map(row("li.hit")),
      !hits.length && nothing(),
      below_cut.length && el("li.cut", "below the cut"),
      below_cut.map(row("li.miss")),
    ),
  );
}

function stages(ms) {
  return el(
    "div.stages",
    el(
      "div.bar",
      STAGES.map((stage) => el(`i.${stage}`, { "--share": (ms[stage] / ms.total) * 100 })),
    ),
    STAGES.map((stage) => el(`span.${stage}`, `${stage} ${milliseconds(ms[stage])}`)),
  );
}

function hit(selector, { text, score, similarity, scope }, action) {
  const title = `Score ${score.toFixed(2)}` + (similarity ? `, cosine similarity ${similarity.toFixed(2)}` : "");
  const source = scope !== "user" && el("span.aside", SCOPES[scope]);
  return el(
    selector,
    el("span.score", { title }, score.toFixed(2)),
    el("p", { title: text }, el("span.text", { dir: "auto" }, text), " ", source),
    action,
  );
}
