// Tries a question against the knowledge, as a caller might ask it.

import { amend, linkTo } from "./address.js";
import { searchMemories } from "./api.js";
import { el, panel, scroller } from "./dom.js";
import { latest } from "./poll.js";

const NEAR_MISSES = 3;

export function questionBox() {
  const label = "A caller's question";
  const box = el("input", {
    "aria-label": label,
    placeholder: "What might a caller ask?",
    autocomplete: "off",
    maxlength: 1000,
  });
  const answers = el("ul.hits", {
    id: "answers",
    "aria-live": "polite",
    "data-empty": "See what a question finds, and what just misses. Nothing is stored.",
  });
  let asked = "";

  const askAgain = latest(
    async () =>
      asked &&
      Promise.all([searchMemories({ query: asked }), searchMemories({ query: asked, threshold: -1, limit: 25 })]),
    ({ value, error }) => {
      if (!value) return answers.replaceChildren(...(error ? [el("li.error", `No answer: ${error.message}.`)] : []));
      const [hits, nearest] = value;
      const misses = nearest.filter(({ id }) => !hits.some((hit) => hit.id === id)).slice(0, NEAR_MISSES);
      answers.replaceChildren(
        ...(hits.length ? hits.map(row("li.hit", asked)) : [el("li.none", "Nothing is relevant enough.")]),
        ...(misses.length ? [el("li.cut", "below the cut"), ...misses.map(row("li.miss", asked))] : []),
      );
    },
  );

  function onsubmit(event) {
    event.preventDefault();
    if (box.value.trim() === asked) askAgain();
    else amend({ ask: box.value.trim() });
  }

  return {
    node: panel(
      "question",
      ["Try a question"],
      el("form.toolbar", { onsubmit }, box, el("button.primary", "Ask")),
      scroller("Answers", answers),
    ),
    askAgain,
    follow(question) {
      if (question === asked) return;
      box.value = asked = question;
      askAgain();
    },
  };
}

const row =
  (selector, ask) =>
  ({ id, text, score }) =>
    el(
      selector,
      el("span.score", score.toFixed(2)),
      el("a.text", { href: linkTo({ knowledge: true, ask, memory: id }), dir: "auto", title: text }, text),
    );
