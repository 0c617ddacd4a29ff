// Pick any memory, and be told why it wasn't on the card that is on screen.

import { amend, linkToMemory, textOf } from "./address.js";
import { askWhyNot, listMemories } from "./api.js";
import { el, pill, prose } from "./dom.js";
import { finder, MOST_LISTED } from "./finder.js";
import { sentence } from "./format.js";
import { factsOf } from "./memory-row.js";
import { latest } from "./poll.js";

const CLOSED = { why: null, memory: null, scope: null, owner: null };

export function onCardOrWhyNot({ id, scope }, isOnCard) {
  if (isOnCard) return pill("on card", "fresh");
  const onclick = () => amend({ ...CLOSED, why: true, memory: id, scope });
  return id && el("button.link", { type: "button", onclick }, "Why not?");
}

/** Returns a function to call with the address, the call, and its card: a recorded one, "live" or none. */
export function offerWhyNot(sessionId, signal) {
  let open;
  signal.addEventListener("abort", () => open?.close());
  return (address, call, card) => {
    const isWanted = address.why && call && card;
    if (!isWanted) open = open?.close();
    else (open ??= dialogFor(sessionId, call, address)).follow(address, card);
  };
}

function dialogFor(sessionId, call, first) {
  const title = el("h2", { id: "why-title" });
  const answer = el("div.answer", { role: "status" });
  const choices = [
    call.user_id && ["Caller", { scope: "user", id: call.user_id }],
    call.project_id && ["Project", { scope: "project", id: call.project_id }],
    ["Knowledge", { scope: "global" }],
    [call.user_id ? "Another caller" : "A caller", null],
  ].filter(Boolean);
  const other = el("input", {
    "aria-label": "Their user id",
    placeholder: "Their user id",
    value: textOf(first.owner),
  });
  const pick = (memory) => amend({ memory, scope: owner().scope, owner: chosen[1] ? null : owner().id });
  const found = finder({
    row: (memory) =>
      el(
        "li",
        el(
          "button.choice",
          { type: "button", "data-id": memory.id, onclick: () => pick(memory.id) },
          el("span.text", { dir: "auto" }, memory.text),
          el("span.meta", factsOf(memory)),
        ),
      ),
    // A memory that has expired or was replaced is in no listing.
    fallback: (id) =>
      /^\S+$/.test(id) &&
      el("button.quiet", { type: "button", onclick: () => pick(id) }, "Ask about it as a memory's id"),
    onShown: markChosen,
  });
  let chosen =
    (first.owner ? choices.at(-1) : choices.find(([, owner]) => owner && owner.scope === first.scope)) ?? choices[0];
  let asked = {};
  const owner = () => chosen[1] ?? { scope: "user", id: other.value.trim() };

  const list = latest(
    async (owner) =>
      owner.id === ""
        ? { memories: [], absent: "Give the user id of the caller you have in mind." }
        : listMemories(owner, MOST_LISTED),
    ({ value, error }) => found.hold(owner(), value, error),
    100,
  );
  function choose(choice) {
    chosen = choice;
    other.hidden = Boolean(choice[1]);
    found.hold(owner());
    list(owner());
  }
  const explain = latest(
    async (question) => question.memory && askWhyNot(sessionId, question),
    ({ value, error }) => answer.replaceChildren(...told(value, error).filter(Boolean)),
  );
  function markChosen() {
    for (const button of found.list.querySelectorAll(".choice"))
      button.ariaPressed = button.dataset.id === asked.memory;
  }

  const tab = (choice) =>
    el(
      "label",
      el("input", {
        type: "radio",
        name: "whose",
        checked: choice === chosen && "checked",
        onchange: () => choose(choice),
      }),
      choice[0],
    );
  const close = el("button", { type: "button", onclick: () => amend(CLOSED) }, "Close");
  const dialog = el(
    "dialog.why-not",
    { "aria-labelledby": "why-title", oncancel: () => amend(CLOSED) },
    el("header", title, close),
    el(
      "div.picker",
      el("div.tabs", { role: "radiogroup", "aria-label": "Whose memories" }, choices.map(tab)),
      other,
      found.box,
      found.node,
    ),
    answer,
  );
  other.addEventListener("input", () => choose(chosen));
  document.body.append(dialog);
  dialog.showModal();
  found.box.focus();
  choose(chosen);

  return {
    follow({ memory, scope, owner }, card) {
      const recorded = card !== "live" && { card: card.number, call: call.call };
      const question = { memory: textOf(memory), scope, owner, ...recorded };
      if (JSON.stringify(question) === JSON.stringify(asked)) return;
      title.textContent = recorded ? `Why wasn't it on card ${card.number}?` : "Why isn't it on the card?";
      explain((asked = question));
      markChosen();
    },
    close() {
      dialog.close();
      dialog.remove();
    },
  };
}

function told(answer, error) {
  if (error) return [el("p.error", prose(`No answer: ${error.message}.`))];
  if (!answer) return [el("p.hint", "Pick a memory to be told why it is or isn't on this card.")];
  const { on_card, reason, detail, memory } = answer;
  const owner = memory && { scope: memory.scope, id: memory[`${memory.scope}_id`] };
  return [
    memory && el("blockquote", { dir: "auto" }, memory.text),
    el("p", pill(on_card ? "on card" : reason.replaceAll("_", " "), on_card ? "fresh" : "searching")),
    el("p.detail", prose(sentence(detail))),
    memory && el("p", el("a", { href: linkToMemory(owner, memory.id) }, "Open this memory")),
  ];
}
