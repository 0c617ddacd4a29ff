// The buttons and keys that step through a call's turns and cards.

import { amend } from "./address.js";
import { byId, setText } from "./dom.js";
import { onKeys } from "./shortcuts.js";
import { toStep } from "./steps.js";

/** Returns a function to call with the record, the step on screen if any, and whether the session still exists. */
export function offerSteps(signal) {
  let targets = {};
  const move = (name) => () => targets[name] && amend(toStep(targets[name]));
  const buttons = ["earlier-turn", "later-turn", "earlier-card", "later-card", "review", "go-live"];
  for (const name of buttons) byId(name).addEventListener("click", move(name), { signal });
  onKeys({ ArrowLeft: move("earlier-turn"), ArrowRight: move("later-turn") }, signal);

  return (record, step, isLive) => {
    const { turns = [], cards = [] } = record ?? {};
    const turn = step ? (step.turn?.number ?? 0) : turns.length + 1;
    const card = step?.card?.number ?? 0;
    const to = (name, item) => item && { [name]: item.number };
    targets = {
      "earlier-turn": to(
        "turn",
        turns.findLast(({ number }) => number < turn),
      ),
      "later-turn":
        step &&
        to(
          "turn",
          turns.find(({ number }) => number > turn),
        ),
      "earlier-card": to(
        "card",
        cards.findLast(({ number }) => number < card),
      ),
      "later-card": to(
        "card",
        cards.find(({ number }) => number > card),
      ),
      review: !step && to("turn", turns.at(-1)),
      "go-live": step && isLive && { now: true },
    };
    // Not `disabled`, which would take the keyboard's place away at either end.
    for (const name of buttons) byId(name).ariaDisabled = targets[name] ? null : "true";
    for (const name of ["review", "go-live"]) byId(name).hidden = !targets[name];
    setText(byId("go-live"), record?.ended_at ? "See how it ended" : "Back to live");
    byId("card-steps").hidden = !step || !cards.length;
    setText(byId("position"), step?.turn ? `Turn ${turn} of ${turns.length}` : "Before the first turn");
  };
}
