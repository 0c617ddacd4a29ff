// What every call can draw on: the collections, their files and memories, and a box to try a question.

import { linkTo, textOf } from "./address.js";
import { listCollection, listCollections, listMemories } from "./api.js";
import { byId, el, fill, panel, scroller, setText, tell } from "./dom.js";
import { MOST_LISTED } from "./finder.js";
import { memoryCount, moment, number } from "./format.js";
import { lacks, may } from "./key.js";
import { memoryEditor } from "./memory-editor.js";
import { latest, onEachVisit, outcome } from "./poll.js";
import { questionBox } from "./question.js";

const owner = { scope: "global" };
const NO_COLLECTIONS =
  "There are no collections. `cuecard memories import FOLDER --global --sync NAME` makes one from your documents.";

export function openKnowledge(address, signal) {
  const notice = el("p.notice", { role: "status", hidden: "hidden" });
  const list = el("ul.collections", { id: "collections" });
  const note = el("p.hint", { hidden: "hidden" });
  const everything = el("a.end", { href: linkTo({ knowledge: true }) }, "All knowledge");
  const question = questionBox();
  const placeOf = ({ collection, file }) => ({ collection: textOf(collection), file: textOf(file) });
  let place = placeOf(address);

  const reload = latest(
    () =>
      Promise.all([
        outcome(listCollections()),
        outcome(place.collection ? listCollection(place.collection, MOST_LISTED) : listMemories(owner, MOST_LISTED)),
      ]),
    ({ value: [collections, { value, error }] }) => {
      fill(list, collections.value ?? [], collectionRow);
      const trouble = collections.error && `Can't be read: ${collections.error.message}.`;
      tell(note, trouble ?? (!collections.value.length && NO_COLLECTIONS));
      const memories = value?.memories.filter(({ origin }) => !place.file || origin?.file === place.file);
      const absent = place.collection
        ? "There are no memories here."
        : "There is no knowledge yet. What you add here, every call can draw on.";
      editor.hold(value && { ...value, memories, absent }, error);
      question.askAgain();
      showPlace();
    },
  );
  const editor = memoryEditor({ owner, title: "Memories", reload, signal });
  const where = el("span.aside");
  editor.node.querySelector("header").append(where);

  function showPlace() {
    const chosen = linkTo({ knowledge: true, ...place });
    for (const link of list.querySelectorAll("a"))
      link.ariaCurrent = link.getAttribute("href") === chosen ? "true" : null;
    setText(where, place.collection ? `in ${[place.collection, place.file].filter(Boolean).join(" › ")}` : "");
    everything.hidden = !place.collection;
  }

  byId("page").append(
    el("header.heading", el("h1", "Knowledge"), el("span.aside", "What every call can draw on.")),
    notice,
    el(
      "div.split",
      el(
        "div.stack.halves",
        question.node,
        panel("sets", ["Collections", everything], scroller("Collections", list, note)),
      ),
      editor.node,
    ),
  );
  tell(notice, !may("admin") && `Adding, editing or deleting knowledge ${lacks("admin")}.`);
  showPlace();
  onEachVisit(reload, signal);

  return (changed) => {
    if (JSON.stringify(placeOf(changed)) !== JSON.stringify(place)) {
      place = placeOf(changed);
      editor.hold();
      reload();
    }
    editor.follow(changed);
    question.follow(textOf(changed.ask));
  };
}

function collectionRow({ name, memories, synced_at, files }) {
  const link = (file) => el("a", { href: linkTo({ knowledge: true, collection: name, file }) }, file ?? name);
  return el(
    "li",
    el(
      "div",
      el("b", link()),
      el("span.aside", `${memoryCount(memories)} · ${synced_at ? `synced ${moment(synced_at)}` : "no sync on record"}`),
    ),
    el(
      "ul",
      files.map((file) => el("li", link(file.name), el("span.aside", number(file.memories)))),
    ),
  );
}
