// Which turn and card of a call an address means.

/** What the agent had to go by: for its own turn the last card before it, and otherwise the last before its next. */
function cardAt(record, turn) {
  const upTo = turn.role === "assistant" ? turn.number - 1 : turn.number;
  return record.cards.findLast((card) => (card.after_turn ?? 0) <= upTo);
}

/** The turn that a memory came from. Turn ids are optional, and the speakers may use the same ones. */
export function turnOf({ turns }, { said, at }) {
  const isThen = (turn) => Date.parse(turn.at) === Date.parse(at);
  const named = turns.filter((turn) => said && turn.turn_id === said);
  if (said) return named.find(isThen) ?? named[0];
  return turns.find(isThen) ?? turns.findLast((turn) => Date.parse(turn.at) <= Date.parse(at));
}

export const namesStep = ({ turn, card, said, at }) => Boolean(turn || card || said || at);

/** `{turn, card, isMissing}`. If the address names neither, it is the caller's first turn or the call's last. */
export function stepOf(record, address, startsAtEnd) {
  const numbered = (items, number) => items.find((item) => item.number === Number(number));
  const card = address.card && numbered(record.cards, address.card);
  if (card) return { card, turn: numbered(record.turns, address.turn ?? card.after_turn) };
  const named = address.turn ? numbered(record.turns, address.turn) : turnOf(record, address);
  const first = record.turns.find(({ role }) => role === "user") ?? record.turns[0];
  const turn = named ?? (startsAtEnd ? record.turns.at(-1) : first);
  return {
    turn,
    card: turn ? cardAt(record, turn) : record.cards.at(-1),
    isMissing: namesStep(address) && Boolean(!named || address.card),
  };
}

/** The changes to the address that lead to a step. */
export const toStep = (step) => ({ turn: null, card: null, said: null, at: null, now: null, ...step });
