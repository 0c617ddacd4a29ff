// The way to a caller's page: by id, or from those who called lately.

import { go, linkTo } from "./address.js";
import { listCalls } from "./api.js";
import { field } from "./dialog.js";
import { byId, el, fill, panel, scroller } from "./dom.js";
import { count, moment } from "./format.js";
import { latest, onEachVisit } from "./poll.js";
import { onKeys } from "./shortcuts.js";

const RECENT_CALLS = 200;

export function openCallers(_, signal) {
  const list = el("ul.callers", { id: "callers" });
  const form = el(
    "form.filters",
    { role: "search", onsubmit: open },
    field("User id", { name: "user", required: "required" }),
    el("button.primary", "Open"),
  );

  function open(event) {
    event.preventDefault();
    const user = form.elements.user.value.trim();
    if (user) go({ user });
  }

  const reload = latest(
    () => listCalls({}, RECENT_CALLS),
    ({ value, error }) => {
      const absent = "No call at hand names a caller. Give a user id above to see what is remembered of them.";
      list.dataset.empty = error ? `Can't be read: ${error.message}.` : absent;
      const named = value?.calls.filter(({ user_id }) => user_id) ?? [];
      fill(list, [...Map.groupBy(named, ({ user_id }) => user_id)], row);
    },
  );

  byId("page").append(
    el("header.heading", el("h1", "Callers")),
    form,
    panel(
      "grow",
      ["Called lately", el("span.aside", `from the last ${RECENT_CALLS} calls`)],
      scroller("Callers", list),
    ),
  );
  onKeys({ "/": () => form.elements.user.focus() }, signal);
  onEachVisit(reload, signal);
}

function row([user, calls]) {
  return el(
    "li",
    el("a", { href: linkTo({ user }) }, user),
    el("span.aside", count(calls.length, "call")),
    el("time", `last on ${moment(calls[0].started_at)}`),
  );
}
