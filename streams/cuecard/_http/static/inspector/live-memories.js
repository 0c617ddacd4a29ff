// What is remembered for a live session's user and project.

import { listMemories } from "./api.js";
import { byId, el, fill, setText } from "./dom.js";
import { poll } from "./poll.js";
import { onCardOrWhyNot } from "./why-not.js";

const TICK_MS = 200;
const STALE_MS = 2000;
const PAGE = 100;
const nameOf = ({ scope, id }) => `${scope}/${id}`;

/** Returns a function to call with each new state of the session. */
export function watchMemories(signal) {
  const more = byId("more-memories");
  let owners = [];
  let onCard = null;
  let listed = { memories: [], hasMore: false };
  let most = PAGE;
  let readAt = -Infinity;

  function show() {
    const { memories, hasMore, trouble } = listed;
    const absent = owners.length ? "Nothing is remembered yet." : "With no user or project, nothing is remembered.";
    byId("memories").dataset.empty = trouble ?? absent;
    fill(
      byId("memories"),
      memories.map((memory) => ({ ...memory, shown: onCard?.has(nameOf(memory)) })),
      row,
    );
    const names = owners.map(({ id }) => id).join(" and ");
    setText(byId("memory-count"), memories.length ? `${memories.length}${hasMore ? "+" : ""} for ${names}` : "");
    more.hidden = !hasMore;
  }

  async function refresh() {
    if (performance.now() - readAt < STALE_MS) return;
    readAt = performance.now();
    const fresh = await Promise.all(owners.map((owner) => listMemories(owner, most))).then(
      (pages) => ({ memories: pages.flatMap((page) => page.memories), hasMore: pages.some((page) => page.next) }),
      (error) => ({ ...listed, trouble: `Can't be read: ${error.message}.` }),
    );
    if (signal.aborted) return;
    listed = fresh;
    show();
  }

  more.addEventListener("click", () => ([most, readAt] = [most + PAGE, -Infinity]), { signal });
  poll(refresh, TICK_MS, signal);

  return (state) => {
    const named = ["user", "project"].map((scope) => ({ scope, id: state?.[`${scope}_id`] })).filter(({ id }) => id);
    if (JSON.stringify(named) !== JSON.stringify(owners)) [owners, readAt] = [named, -Infinity];
    if (!owners.length) listed = { memories: [], hasMore: false };
    onCard = state?.diagnostics.card ? new Set(state.diagnostics.on_card.map(nameOf)) : null;
    show();
  };
}

function row(memory) {
  const { text, shown } = memory;
  return el("li", el("span.text", { dir: "auto" }, text), shown !== undefined && onCardOrWhyNot(memory, shown));
}
