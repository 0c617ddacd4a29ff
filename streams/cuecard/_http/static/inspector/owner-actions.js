// What can be done to a whole caller or project. Each asks first.

import { go } from "./address.js";
import { eraseOwner, fieldsOf, listCalls, listMemories, mergeUser, readCall } from "./api.js";
import { ask, field, hint } from "./dialog.js";
import { el, isolated } from "./dom.js";
import { count, day, memoryCount } from "./format.js";
import { button } from "./key.js";
import { offerToStart } from "./start.js";

/** `done` is told what happened. */
export function ownerActions(owner, done) {
  const isCaller = owner.scope === "user";
  return [
    isCaller && button("button", ["publish"], { onclick: () => offerToStart(owner.id) }, "Try a call"),
    isCaller && button("button", ["admin"], { onclick: () => merge(owner) }, "Merge"),
    button("button", ["read"], { onclick: () => exportAll(owner, done) }, "Export"),
    button("button.wary", ["admin"], { onclick: () => erase(owner, done) }, "Erase"),
  ];
}

function merge(owner) {
  ask({
    title: ["Merge ", isolated(owner.id), " into another caller?"],
    body: [
      field("The user id to keep", { name: "into", required: "required" }),
      hint("This caller's memories and live calls become the other's. This can't be undone, so check the id."),
    ],
    confirm: "Merge",
    isDangerous: true,
    failure: "Not merged",
    act: async ({ into }) => ({ into: into.trim(), ...(await mergeUser(owner, into.trim())) }),
    done: ({ into, moved }) => go({ user: into }, `Merged: ${memoryCount(moved)} came from ${owner.id}.`),
  });
}

function erase(owner, done) {
  ask({
    title: ["Erase ", isolated(owner.id), "?"],
    body: [
      hint(
        "All of their memories and call records are erased, and their live calls are emptied. This can't be undone.",
      ),
      field("Type the id to confirm", { name: "id", required: "required" }),
    ],
    confirm: "Erase",
    isDangerous: true,
    failure: "Not erased",
    act({ id }) {
      if (id.trim() !== owner.id.trim()) throw new Error("that isn't the same id");
      return eraseOwner(owner);
    },
    done: () => done("Erased."),
  });
}

function exportAll(owner, done) {
  ask({
    title: ["Export ", isolated(owner.id), "?"],
    body: hint(
      "Saves their memories and call records as a JSON file. It holds personal data, and erasing them here won't reach it.",
    ),
    confirm: "Export",
    failure: "Not exported",
    act: () => gather(owner),
    done(all) {
      const href = URL.createObjectURL(new Blob([JSON.stringify(all, null, 2)], { type: "application/json" }));
      el("a", { href, download: `cuecard-${owner.id}-${day(Date.now())}.json` }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
      done(`Exported ${memoryCount(all.memories.length)} and ${count(all.calls.length, "call")}.`);
    },
  });
}

async function gather(owner) {
  const { memories } = await listMemories(owner, Infinity);
  const calls = [];
  for (const { session_id, call } of (await listCalls(fieldsOf(owner), Infinity)).calls) {
    try {
      calls.push(await readCall(session_id, call));
    } catch (error) {
      if (error.status !== 404) throw error; // or it has gone since it was listed
    }
  }
  return { ...fieldsOf(owner), exported_at: new Date().toISOString(), memories, calls };
}
