// The panel in which an owner's memories are found, added, edited, pinned and deleted.

import { amend, textOf } from "./address.js";
import { addMemory, changeMemory, deleteMemory } from "./api.js";
import { ask, hint } from "./dialog.js";
import { el, panel, tell } from "./dom.js";
import { finder } from "./finder.js";
import { button } from "./key.js";
import { memoryRow } from "./memory-row.js";
import { outcome } from "./poll.js";
import { onKeys } from "./shortcuts.js";

/** `reload` reads everything again after a change, and ends by calling `hold`. */
export function memoryEditor({ owner, title, reload, signal }) {
  const found = finder({ row });
  const status = el("p.done", { role: "status", hidden: "hidden" });
  const error = el("p.error", { role: "alert", hidden: "hidden" });
  const adders = owner.scope === "global" ? ["admin"] : ["publish", "admin"];
  const canPin = owner.scope === "user";
  let chosen;
  let held = [];

  function row(memory) {
    const action = (name, label, act) => button("button.quiet", ["admin"], { name, onclick: () => act(memory) }, label);
    return memoryRow(memory, [
      canPin && action("pin", memory.pinned ? "Unpin" : "Pin", pin),
      // The server refuses, since the next sync would undo the edit.
      memory.origin?.collection ? el("span.aside", "Edit its source") : action("edit", "Edit", edit),
      action("delete", "Delete", remove),
    ]);
  }

  /** Rows are drawn anew, so the keyboard is put back where it was. */
  async function changed(news, id, buttonName) {
    tell(error, "");
    await reload();
    tell(status, news);
    const row = [...found.list.querySelectorAll("li")].find((each) => each.dataset.id === id);
    (row?.querySelector(`[name="${buttonName}"]`) ?? found.list).focus();
  }

  const textField = (text) =>
    el("label", "Memory", el("textarea", { name: "text", rows: 5, required: "required", dir: "auto" }, text));
  const synced = ({ origin }) =>
    origin?.collection &&
    hint("It belongs to a collection. Remove it from its source as well, or the next sync will bring it back.");

  function add() {
    ask({
      title: "Add a memory",
      body: [
        textField(""),
        canPin &&
          el(
            "label.check",
            el("input", { type: "checkbox", name: "pinned" }),
            "Pin it, so that it heads every call's profile",
          ),
      ],
      confirm: "Add",
      failure: "Not added",
      async act({ text, pinned }) {
        const { ids, not_stored } = await addMemory(owner, { text: text.trim(), pinned: Boolean(pinned) });
        if (not_stored) throw new Error(not_stored[0].reason);
        return ids[0];
      },
      done(id) {
        if (!signal.aborted) amend({ memory: id, q: null, collection: null, file: null });
        changed("Added. The next card can show it.", id, "edit");
      },
    });
  }

  function edit(memory) {
    ask({
      title: "Edit the memory",
      body: textField(memory.text),
      confirm: "Save",
      failure: "Not saved",
      act: ({ text }) => changeMemory(owner, memory.id, { text: text.trim() }),
      done({ id }) {
        // Its new words may not be those that were searched for.
        if (!signal.aborted && (chosen || found.box.value)) amend({ memory: id, q: null });
        changed("Saved. Cards have the new words from now on.", id, "edit");
      },
    });
  }

  async function pin({ id, pinned }) {
    const { value, error: refusal } = await outcome(changeMemory(owner, id, { pinned: !pinned }));
    if (value && !signal.aborted) amend({ memory: id }); // or it would leave the screen for its new place
    if (value) return changed(pinned ? "Unpinned." : "Pinned. It now heads the profile.", id, "pin");
    tell(status, "");
    tell(error, `Not changed: ${refusal.message}.`);
  }

  function remove(memory) {
    ask({
      title: "Delete this memory?",
      body: [
        el("blockquote", { dir: "auto" }, memory.text),
        hint("It leaves live cards, and the recorded cards of past calls. This can't be undone."),
        synced(memory),
      ],
      confirm: "Delete",
      isDangerous: true,
      failure: "Not deleted",
      act: () => deleteMemory(owner, memory.id),
      done() {
        if (!signal.aborted && chosen === memory.id) amend({ memory: null });
        changed("Deleted. No card will show it.");
      },
    });
  }

  /** The memory that the address names comes first, then those that are pinned, then the newest. */
  function hold(listing, trouble) {
    held = [listing, trouble];
    const linked = listing?.memories.find(({ id }) => id === chosen);
    const rank = ({ isChosen, pinned }) => (isChosen ? 2 : Number(pinned));
    const memories = listing?.memories
      .map((memory) => (memory === linked ? { ...memory, isChosen: true } : memory))
      .sort((a, b) => rank(a) - rank(b));
    found.hold(owner, listing && { ...listing, memories }, trouble);
    const isGone = listing && chosen && !linked && !listing.next;
    tell(error, isGone && "The memory that this link names is gone: it was deleted or replaced, or it expired.");
  }

  found.box.addEventListener("input", () => amend({ q: found.box.value }));
  onKeys({ "/": () => found.box.focus() }, signal);

  return {
    node: panel(
      "memories",
      [title],
      el("div.toolbar", found.box, button("button", adders, { onclick: add }, "Add a memory")),
      status,
      error,
      found.node,
    ),
    hold,
    follow({ memory, q }) {
      if (found.box.value !== textOf(q)) {
        found.box.value = textOf(q);
        found.search();
      }
      if (chosen === memory) return;
      chosen = memory;
      hold(...held);
      found.list.scrollTop = 0;
    },
  };
}
