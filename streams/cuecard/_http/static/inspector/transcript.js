// What was said, with the cards and tool calls between the turns, and the words that are still being spoken.

import { amend } from "./address.js";
import { VIA } from "./card.js";
import { byId, el, fill } from "./dom.js";
import { clock, number } from "./format.js";
import { toStep, turnOf } from "./steps.js";

const NAMES = { user: "Caller", assistant: "Agent", system: "System", developer: "Developer", tool: "Tool" };
const LEFT_OUT = {
  sensitive: "left out: sensitive",
  not_remembered: "left out: not remembered",
  erased: "erased",
  not_reported: "not reported by the platform",
};
const FOLDED_CHARS = 600;
const list = byId("transcript");
const view = list.parentElement;
const isAtEnd = () => view.scrollHeight - view.scrollTop - view.clientHeight < 2;
const rowsByRecord = new WeakMap();

// The view follows the latest words, until the reader scrolls up.
let following = true;
let lastTop = 0;
let lastShown;
view.addEventListener("scroll", () => {
  following = isAtEnd() || (following && view.scrollTop >= lastTop);
  lastTop = view.scrollTop;
});

export function showTranscript(record, state, step) {
  const recent = state?.diagnostics.transcript.filter(({ text, open }) => (open ? text : !record)) ?? [];
  if (record && !rowsByRecord.has(record)) rowsByRecord.set(record, rowsOf(record));
  list.dataset.empty = state ? "Nothing has been said yet." : record ? "Nothing was said." : "";
  fill(list, [...(rowsByRecord.get(record) ?? []), ...recent], (row) =>
    (row.cards ? chips : row.tool ? tool : line)(row),
  );

  const chosen = [`[data-turn="${step?.turn?.number}"]`, `[data-card="${step?.card?.number}"]`];
  for (const node of list.querySelectorAll("[aria-current]")) node.ariaCurrent = null;
  for (const node of list.querySelectorAll(chosen.join())) node.ariaCurrent = "step";
  if (step && lastShown !== chosen.join()) reveal(list.querySelector(chosen[0]) ?? list.querySelector(chosen[1]));
  following = !state || (!step && (following || Boolean(lastShown)));
  lastShown = step && chosen.join();
  if (!step && following && !isAtEnd()) view.scrollTop = view.scrollHeight;
}

/** Scrolls the transcript alone, and not the window. */
function reveal(node) {
  if (!node) return;
  const [box, frame] = [node.getBoundingClientRect(), view.getBoundingClientRect()];
  if (box.top >= frame.top && box.bottom <= frame.bottom - 48) return;
  view.scrollTop += box.top - frame.top - Math.max(8, (frame.height - box.height) / 2);
}

function rowsOf(record) {
  const { turns, cards, tool_calls } = record;
  const cardsAfter = Map.groupBy(cards, (card) => card.after_turn ?? 0);
  const toolsAfter = Map.groupBy(tool_calls, ({ at }) => turnOf(record, { at })?.number ?? 0);
  const between = (turn) => [
    ...(toolsAfter.get(turn) ?? []).map((tool) => ({ tool })),
    ...(cardsAfter.has(turn)
      ? [{ cards: cardsAfter.get(turn).map(({ number, via, at }) => ({ number, via, at })) }]
      : []),
  ];
  return [...between(0), ...turns.flatMap((turn) => [turn, ...between(turn.number)])];
}

// The stepper is the keyboard's way through the turns and cards, so these take no place in the tab order.
function chips({ cards }) {
  const chip = ({ number, via, at }) =>
    el(
      "button.chip",
      {
        "data-card": number,
        tabindex: -1,
        title: `${VIA[via]} at ${clock(at)}`,
        onclick: () => amend(toStep({ card: number })),
      },
      `Card ${number}`,
    );
  return el("li.served", cards.map(chip));
}

const tool = ({ tool }) => el("li.called", toolCall(tool));

function toolCall({ name, arguments: given }) {
  const text = typeof given === "string" ? given : JSON.stringify(given ?? {});
  return el("div.tool-call", el("b", name), " ", folded("span", text));
}

function line({ number, role, text, left_out, at, open, interrupted, tool_name, tool_calls = [] }) {
  const note = open ? "speaking" : interrupted && "interrupted";
  const choose = () => getSelection().isCollapsed && amend(toStep({ turn: number }));
  return el(
    open ? "li.open" : "li",
    // A screen reader hears the utterance once, when it closes.
    { "data-role": role, "data-turn": number, "aria-hidden": open && "true", onclick: number && choose },
    el("div.meta", el("b", NAMES[role] ?? role), tool_name, el("time", clock(at)), note && el("em", note)),
    text ? folded("p", text) : (left_out || !tool_calls.length) && el("p", el("i", LEFT_OUT[left_out] ?? "no text")),
    tool_calls.map(toolCall),
  );
}

function folded(tag, text) {
  if (text.length <= FOLDED_CHARS) return el(tag, { dir: "auto" }, text);
  const node = el(tag, { dir: "auto" }, `${[...text].slice(0, FOLDED_CHARS).join("")}… `);
  function unfold(event) {
    event.stopPropagation();
    view.focus({ preventScroll: true });
    node.replaceChildren(text);
  }
  node.append(el("button.quiet", { type: "button", onclick: unfold }, `Show all ${number(text.length)} characters`));
  return node;
}
