// One memory in a list: its words, what is known of it, and where it came from.

import { linkTo } from "./address.js";
import { el, isolated, pill } from "./dom.js";
import { memoryDay, moment } from "./format.js";

const SPEAKERS = { user: "caller said", agent: "agent said" };
const VIA = { remember: "noted by the agent", extraction: "drawn from speech", completion: "a task's result" };

export function factsOf(memory) {
  const { dated, speaker, sources, key, feature, expires_at, origin, topic, pinned } = memory;
  const facts = [
    dated ? memoryDay(memory) : `added ${memoryDay(memory)}`,
    speaker ? (SPEAKERS[speaker] ?? `${speaker} said`) : VIA[sources[0]?.via],
    key && `key ${key}`,
    feature && `only for ${feature}`,
    expires_at && `expires ${moment(expires_at)}`,
    [origin?.collection, origin?.file, origin?.heading ?? topic].filter(Boolean).join(" › "),
  ];
  return [pinned && pill("pinned", "completed"), el("span", facts.filter(Boolean).join(" · "))];
}

/** For each call that gave the memory, `{session, href}`. There is no `href` if `calls` shows that it has no record. */
export function placesOf({ sources, at }, calls) {
  const told = sources.filter(({ session_id }) => session_id);
  return [...new Map(told.map((source) => [source.session_id, source])).values()].map((source) => {
    const { session_id: session, turn_id: said } = source;
    const named = calls?.calls.filter(({ session_id }) => session_id === session) ?? [];
    if (calls && !calls.next && !named.length) return { session };
    // Of calls that shared a session id, which are newest first, it is the one that had begun by then.
    const call = named.find(({ started_at }) => Date.parse(started_at) <= Date.parse(at)) ?? named.at(-1);
    return { session, href: linkTo({ session, call: call?.call, said, at }) };
  });
}

export function memoryRow(memory, actions) {
  const place = ({ session, href }) =>
    el(href ? "a" : "span", { href }, "in call ", isolated(session), !href && ", which has no record");
  return el(
    memory.isChosen ? "li.chosen" : "li",
    { "data-id": memory.id },
    el(
      "div",
      memory.reply_to && el("p.question", { dir: "auto" }, `Asked: ${memory.reply_to}`),
      el("p.text", { dir: "auto" }, memory.text),
      el("p.meta", factsOf(memory), memory.places?.map(place) ?? []),
    ),
    el("div.actions", actions),
  );
}
