// The box in which to speak as the caller. Only Enter publishes: the server closes a partial transcript
// after a silence or with the session, and it then becomes a turn. So a draft is just searched.

import { publish, randomId, searchMemories } from "./api.js";
import { byId, setText } from "./dom.js";
import { latest, outcome } from "./poll.js";
import { showDraft } from "./searches.js";

const DRAFT_WAIT_MS = 150;
const DRAFT_CHARS = 1000;
const form = byId("caller");
const words = byId("words");
const error = byId("caller-error");

/** Returns a function to call with each new state of the session, or with null if it has none. */
export function speakInto(sessionId, signal) {
  let state;
  let refused;
  let sending = Promise.resolve(); // one request at a time keeps the order

  const tryDraft = latest(
    async () => {
      const query = words.value.trim().slice(-DRAFT_CHARS);
      return query && state?.settings.search_limit ? { query, hits: await search(state, query) } : null;
    },
    ({ value }) => signal.aborted || showDraft(value),
    DRAFT_WAIT_MS,
  );

  async function send(text, segment) {
    const event = { type: "transcript", session_id: sessionId, speaker: "user", segment, text, state: "turn_end" };
    const { error: refusal } = await outcome(publish(event));
    if (signal.aborted) return;
    setText(error, refusal ? `Not sent: ${refusal.message}.` : "");
    if (!refusal) return;
    words.value = `${text} ${words.value}`.trim();
    refused = segment; // it may have arrived all the same, and a retry then replaces it
  }

  function endTurn(event) {
    event.preventDefault();
    const [text, segment] = [words.value.trim(), refused ?? randomId()];
    if (!text) return;
    sending = sending.then(() => send(text, segment));
    words.value = "";
    refused = undefined;
    tryDraft();
  }

  form.reset();
  setText(error, "");
  showDraft(null);
  setOpen(true);
  words.readOnly = true; // it can take the focus before the session is known to be live
  words.addEventListener("input", () => tryDraft(), { signal });
  form.addEventListener("submit", endTurn, { signal });

  return (fresh) => {
    const isFirst = !state;
    state = fresh?.ended_at ? null : fresh;
    setOpen(Boolean(state), fresh ? "The session has ended" : "There is no live session");
    if (!state) showDraft(null);
    else if (isFirst) tryDraft();
  };
}

function search({ settings, user_id, project_id, feature }, query) {
  const owners = settings.search_global_only ? {} : { user_id, project_id };
  return searchMemories({
    query,
    ...owners,
    feature: settings.use_feature_filter ? feature : null,
    limit: settings.search_limit,
  });
}

function setOpen(isOpen, whyNot) {
  for (const control of form.elements) control.disabled = !isOpen;
  words.readOnly = false;
  words.placeholder = isOpen ? "Type as the caller" : whyNot;
}

/** For a session that was just started, so that no keystroke is lost while it is first read. */
export function invite() {
  setOpen(true);
  words.focus();
}
