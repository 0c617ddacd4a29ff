// The memories on a recorded card, and those that the call left. Each leads to where it can be changed.

import { linkToMemory } from "./address.js";
import { byId, el, fill, setText } from "./dom.js";
import { number } from "./format.js";
import { SCOPES } from "./searches.js";

export function showRecordedMemories(record, step) {
  const linked = ({ id, scope, text }, note) => {
    const href = id && linkToMemory({ scope, id: record[`${scope}_id`] }, id);
    return { text, href, note };
  };
  const shown = step?.card?.memories.map((m) => linked(m, m.section === "profile" ? "profile" : SCOPES[m.scope]));
  byId("on-card").dataset.empty = shown ? "No memory was on this card." : "";
  fill(byId("on-card"), shown ?? [], row);

  const left = (step && record.remembered.map((m) => linked(m, m.speaker === "user" ? "caller" : m.speaker))) ?? [];
  byId("remembered").dataset.empty = whyNothing(record);
  setText(byId("remembered-count"), left.length ? number(left.length) : "");
  fill(byId("remembered"), left, row);
}

function whyNothing(record) {
  if (!record) return "";
  if (!record.user_id && !record.project_id) return "The call named no user or project, so nothing is remembered.";
  return record.ended_at
    ? "No memory from this call is held."
    : "Nothing yet. Turns are remembered when the call ends.";
}

function row({ text, href, note }) {
  const words = href ? el("a.text", { href, dir: "auto" }, text) : el("span.text", { dir: "auto" }, text);
  return el("li", words, el("span.aside", note));
}
