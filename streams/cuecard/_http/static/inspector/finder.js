// One owner's memories, with a box that finds them by their words, and then by meaning.

import { fieldsOf, searchMemories } from "./api.js";
import { el, fill, scroller, setText, tell } from "./dom.js";
import { memoryCount, number } from "./format.js";
import { latest } from "./poll.js";

export const MOST_LISTED = 20_000;
const PAGE = 50;
const MOST_RELATED = 5;
const RELATED_SIMILARITY = 0.3;
const WAIT_MS = 200;

const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const wordsOf = ({ text, key, topic, reply_to, origin }) => plain([text, key, topic, reply_to, origin?.file].join(" "));

/** `row` draws a memory. `fallback` may offer something for words that match none. */
export function finder({ row, fallback, onShown }) {
  const label = "Search the memories";
  const box = el("input", { type: "search", "aria-label": label, placeholder: label, maxlength: 500, oninput: search });
  const summary = el("p.summary", { role: "status" });
  const offer = el("p");
  const trouble = el("p.error", { role: "alert", hidden: "hidden" });
  const [matched, near] = [el("ul.memory-list.matched"), el("ul.memory-list.near")];
  const nearTitle = el("h3", { hidden: "hidden" }, "Close in meaning");
  const more = el("button.quiet", { type: "button", hidden: "hidden", onclick: showMore }, "Show more");
  const list = scroller("Memories", matched, offer, more, nearTitle, near);
  let owner;
  let listing;
  let entries = [];
  let related = [];
  let shown = PAGE;

  const findRelated = latest(
    async (query) =>
      query && entries.length
        ? searchMemories({ query, ...fieldsOf(owner), limit: 100, threshold: RELATED_SIMILARITY })
        : [],
    ({ value = [] }) => {
      const held = new Map(entries.map(({ memory }) => [memory.id, memory]));
      const own = value.filter(({ scope }) => scope === owner.scope);
      // Past the end of a listing that was cut short, this search is the only way to a memory.
      related = own.map((memory) => held.get(memory.id) ?? (listing?.next && memory)).filter(Boolean);
      show();
    },
    WAIT_MS,
  );

  function search() {
    [shown, related, list.scrollTop] = [PAGE, [], 0];
    findRelated(box.value.trim());
    show();
  }

  function showMore() {
    shown += PAGE;
    show();
    if (more.hidden) list.focus({ preventScroll: true });
  }

  function show() {
    const query = box.value.trim();
    const wanted = plain(query).split(/\s+/);
    const matches = entries
      .filter(({ memory, words }) => memory.id === query || wanted.every((word) => words.includes(word)))
      .map(({ memory }) => memory);
    const ids = new Set(matches.map(({ id }) => id));
    const others = related.filter(({ id }) => !ids.has(id)).slice(0, MOST_RELATED);
    const total = (listing?.next ? "the first " : "") + memoryCount(entries.length);
    const absent = entries.length ? "No memory has these words." : (listing?.absent ?? "There are no memories here.");
    setText(summary, entries.length ? (query ? `${number(matches.length)} of ${total}` : total) : "");
    matched.dataset.empty = listing ? absent : trouble.hidden ? "Loading…" : "";
    fill(matched, matches.slice(0, shown), row);
    fill(near, others, row);
    offer.replaceChildren((listing && !matches.length && fallback?.(query)) || "");
    nearTitle.hidden = !others.length;
    more.hidden = matches.length <= shown;
    onShown?.();
  }

  return {
    box,
    list,
    node: el("div.found", summary, trouble, list),
    search,
    /** Takes a listing, oldest first, or why there is none. With neither, one is on its way. */
    hold(whose, fresh, error) {
      [owner, listing, related] = [whose, fresh, []];
      entries = fresh?.memories.toReversed().map((memory) => ({ memory, words: wordsOf(memory) })) ?? [];
      tell(trouble, error && `Can't be read: ${error.message}.`);
      findRelated(box.value.trim());
      show();
    },
  };
}
