// A caller's page, or a project's: the profile, the calls and the memories.

import { linkTo } from "./address.js";
import { fieldsOf, listCalls, listMemories, readProfile } from "./api.js";
import { callRow, RECORDS_OFF } from "./call-row.js";
import { writeCard } from "./card.js";
import { byId, el, fill, panel, scroller, tell } from "./dom.js";
import { MOST_LISTED } from "./finder.js";
import { lacks, may } from "./key.js";
import { memoryEditor } from "./memory-editor.js";
import { placesOf } from "./memory-row.js";
import { ownerActions } from "./owner-actions.js";
import { latest, onEachVisit, outcome } from "./poll.js";

const MOST_CALLS = 300;

export function openOwner(address, signal) {
  const [scope, id] = Object.entries(address)[0];
  const owner = { scope, id };
  const isCaller = scope === "user";
  const notice = el("p.notice", { role: "status", hidden: "hidden" });
  const profile = el("div.card-text", { id: "profile" });
  const feature = el("select", { "aria-label": "Feature", hidden: "hidden", onchange: () => reload() });
  const calls = el("ul.calls.narrow");
  const callsNote = el("p.hint", { hidden: "hidden" });

  const reload = latest(
    () =>
      Promise.all([
        outcome(listMemories(owner, MOST_LISTED)),
        outcome(listCalls(fieldsOf(owner), MOST_CALLS)),
        isCaller && outcome(readProfile(owner, feature.value)),
      ]),
    ({ value: [listed, called, greeting] }) => {
      const memories = listed.value?.memories.map((memory) => ({ ...memory, places: placesOf(memory, called.value) }));
      const absent = `Nothing is remembered of this ${isCaller ? "caller" : "project"}. Ids must match exactly.`;
      editor.hold(memories && { ...listed.value, memories, absent }, listed.error);
      showCalls(called);
      if (isCaller) showProfile(greeting, memories ?? []);
    },
  );
  const editor = memoryEditor({ owner, title: "Memories", reload, signal });

  function showCalls({ value, error }) {
    calls.dataset.empty = error
      ? `Can't be read: ${error.message}.`
      : value.keep_calls_days
        ? "No call is on record."
        : "";
    fill(calls, value?.calls ?? [], callRow);
    tell(callsNote, value && !value.keep_calls_days && RECORDS_OFF);
  }

  function showProfile({ value, error }, memories) {
    const absent = "Nothing yet. Pin a memory, and every call will open with it.";
    profile.dataset.empty = error ? `Can't be read: ${error.message}.` : absent;
    writeCard(profile, value?.lines.length ? value.text : "");
    const features = [...new Set(["", ...memories.map((memory) => memory.feature ?? "")])].sort();
    fill(feature, features, (name) => Object.assign(el("option", name || "No feature"), { value: name }));
    feature.hidden = features.length < 2;
  }

  function done(news) {
    tell(notice, news);
    reload();
  }

  byId("page").append(
    el(
      "header.heading",
      el("span.kind", isCaller ? "Caller" : "Project"),
      el("h1", { title: id }, id),
      el("div.actions", ownerActions(owner, done)),
    ),
    notice,
    el(
      "div.split",
      el(
        isCaller ? "div.stack.halves" : "div.stack.whole",
        isCaller &&
          panel(
            "cue",
            ["Profile", el("span.aside", "as the next greeting will show it"), feature],
            scroller("Profile", profile),
          ),
        panel(
          "past",
          ["Calls", el("a.end", { href: linkTo({ calls: true, [scope]: id }) }, "Find by date")],
          scroller("Calls", calls, callsNote),
        ),
      ),
      editor.node,
    ),
  );
  tell(
    notice,
    history.state?.news ?? (!may("admin") && `Editing, pinning, deleting, merging or erasing ${lacks("admin")}.`),
  );
  onEachVisit(reload, signal);
  return editor.follow;
}
