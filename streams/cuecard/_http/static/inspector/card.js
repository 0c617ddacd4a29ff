// The card, word for word.

import { byId, el, fill, setText } from "./dom.js";
import { clock } from "./format.js";

export const VIA = { read: "read by the agent", tool: "from getContext", push: "pushed to the agent" };

export function showLiveCard(state) {
  const text = state?.diagnostics.card;
  const freshness = text ? (state.pending ? "searching" : "fresh") : "";
  show("Card", "what getContext returns", freshness, text, state ? "The session has ended, so its card is gone." : "");
}

export function showRecordedCard(record, { card }) {
  if (!card) return show("Card", "", "", "", whyNone(record));
  const about = `${VIA[card.via]} at ${clock(card.at)}`;
  show(`Card ${card.number} of ${record.cards.length}`, about, card.pending ? "searching" : "", card.text, "");
}

function whyNone({ keeps_cards, cards }) {
  if (!keeps_cards) return "This call's earlier cards aren't kept. That takes keep_calls_days, and remember left on.";
  if (cards.length) return "The agent had been given no card yet.";
  return "The agent was given no card in this call: it read none, and none was pushed to it.";
}

function show(title, about, freshness, text, absent) {
  setText(byId("card-title"), title);
  setText(byId("card-about"), about);
  setText(byId("freshness"), freshness);
  byId("freshness").dataset.status = freshness;
  byId("ask-why").hidden = !text;
  byId("card").dataset.empty = absent;
  writeCard(byId("card"), text);
}

/** A node for each line, so that only the lines that change light up. */
export function writeCard(parent, text) {
  fill(parent, text ? text.split("\n") : [], (line) => {
    const kind = line.startsWith("[")
      ? "frame"
      : line.endsWith(":")
        ? "section"
        : /^[ 📍👤💭📇🔧]/u.test(line)
          ? "value"
          : "frame";
    return el(`div.${kind}`, `${line}\n`);
  });
}
