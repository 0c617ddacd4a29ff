// One call, live or past: reads it and hands it to each panel. It never reads the card's own route or the
// stream, which would cut a debounce short and be recorded as cards that the agent was given.

import { amend, linkTo } from "./address.js";
import { readCall, readSession } from "./api.js";
import { showLiveCard, showRecordedCard } from "./card.js";
import { byId, el, fill, setText, tell } from "./dom.js";
import { duration, moment, sentence, ZONE } from "./format.js";
import { watchMemories } from "./live-memories.js";
import { outcome, poll } from "./poll.js";
import { showRecordedMemories } from "./recorded-memories.js";
import { showSearches } from "./searches.js";
import { onKeys } from "./shortcuts.js";
import { speakInto } from "./speech.js";
import { offerSteps } from "./stepper.js";
import { namesStep, stepOf } from "./steps.js";
import { showTimeline } from "./timeline.js";
import { showTokens } from "./tokens.js";
import { showTranscript } from "./transcript.js";
import { offerWhyNot } from "./why-not.js";

const EVERY_MS = 200;
const RECORD_EVERY_MS = 2000;

export function openCall(address, signal) {
  const id = address.session;
  const followMemories = watchMemories(signal);
  const followSpeech = speakInto(id, signal);
  const showStep = offerSteps(signal);
  const followWhyNot = offerWhyNot(id, signal);
  let state = null;
  let record = null;
  let trouble = "";
  let wasSeen = false;
  let wasWatched = false;
  let lastRead = { at: -Infinity };

  function show() {
    const isOver = !state || (state.ended_at && record?.keeps_cards && !address.now);
    const step = record && (isOver || namesStep(address)) ? stepOf(record, address, wasWatched) : null;
    const call = record ?? state;
    wasWatched ||= Boolean(state && !step);
    byId("session").dataset.view = step ? "review" : !call && trouble ? "absent" : "live";
    showHeading(call, step ? null : state?.page);
    showTranscript(record, state, step);
    showStep(record, step, Boolean(state));
    if (step) showRecordedCard(record, step);
    else showLiveCard(state);
    showSearches(state, step);
    showRecordedMemories(record, step);
    showTokens(state);
    showTimeline(state);
    followMemories(step ? null : state);
    followWhyNot(address, call, step ? step.card : state?.diagnostics.card && "live");
    tell(byId("notice"), trouble || caveat(record, state, step));
  }

  async function refresh() {
    const isStale = performance.now() - lastRead.at > RECORD_EVERY_MS;
    if (record && !state && !isStale) return;
    const live = await outcome(readSession(id));
    // The record is much the larger, so it is read when a turn or the status changes, and otherwise seldom.
    const turns = live.value?.diagnostics.transcript.filter(({ open }) => !open);
    const mark = JSON.stringify([turns, live.value?.status, live.value?.user_id]);
    if (isStale || mark !== lastRead.mark) {
      lastRead = { ...(await outcome(readCall(id, address.call))), mark, at: performance.now() };
    }
    if (signal.aborted) return;
    const failure = [live.error, lastRead.error].find((error) => error && error.status !== 404);
    if (failure) trouble = `Not up to date: ${failure.message}.`;
    else {
      record = lastRead.value ?? null;
      // A later call may have taken this one's session id.
      state = (address.call && !record?.is_live ? null : live.value) ?? null;
      const why = record || state ? "" : sentence(lastRead.error.message);
      trouble = why && (wasSeen ? `This call is gone. ${why}` : why);
      wasSeen ||= !why;
      followSpeech(state);
    }
    show();
  }

  setText(byId("session-id"), id);
  byId("ask-why").addEventListener("click", () => amend({ why: true }), { signal });
  onKeys({ "/": () => byId("words").focus() }, signal);
  poll(refresh, EVERY_MS, signal);

  return (changed) => {
    address = changed;
    show();
  };
}

function caveat(record, state, step) {
  if (step?.isMissing) return "The turn or card that this link names isn't in the call's record.";
  if (record?.is_cut) return "This call's record reached its size limit, so part of the call is missing.";
  if (state?.ended_at && !record?.keeps_cards) {
    return "This call has no record, so it will soon be gone. Records take `keep_calls_days`, and `remember` left on.";
  }
  return "";
}

function showHeading(call, page) {
  setText(byId("status"), call?.status ?? "");
  byId("status").dataset.status = call?.status ?? "";
  const facts = call && [
    ["Caller", call.user_id ?? "not named", call.user_id && linkTo({ user: call.user_id })],
    ["Project", call.project_id, linkTo({ project: call.project_id })],
    ["Started", moment(call.started_at), null, `Times are in ${ZONE}`],
    ["Lasted", call.ended_at && duration(call.started_at, call.ended_at), null, call.end_reason],
    ["Platform", call.platform],
    ["Feature", call.feature],
    ["Language", call.language],
    ["Page", page?.title || page?.url],
  ];
  fill(byId("facts"), facts?.filter(([, value]) => value) ?? [], ([name, value, href, title]) =>
    el("div", el("dt", name), el("dd", { title: title ?? value }, href ? el("a", { href }, value) : value)),
  );
}
