// Calls, live and past, found by caller, project, id or date.

import { amend, linkTo, textOf } from "./address.js";
import { listCalls } from "./api.js";
import { callRow, RECORDS_OFF } from "./call-row.js";
import { field } from "./dialog.js";
import { byId, el, fill, scroller, setText, tell } from "./dom.js";
import { count, day, ZONE } from "./format.js";
import { latest, poll } from "./poll.js";
import { onKeys } from "./shortcuts.js";
import { offerToStart } from "./start.js";

const EVERY_MS = 3000;
const PAGE = 50;
// A date field would write its date in the browser's own way.
const DATE = { placeholder: "YYYY-MM-DD", pattern: "\\s*\\d{4}-\\d\\d-\\d\\d\\s*", title: "A date such as 2026-03-02" };
const NO_FILTER = { user: null, project: null, id: null, from: null, to: null };

export function openCalls(_, signal) {
  const about = el("span.aside");
  const notice = el("p.notice", { role: "status", hidden: "hidden" });
  const list = el("ul.calls", { id: "calls" });
  const empty = el("div");
  const more = el(
    "button.quiet",
    { type: "button", hidden: "hidden", onclick: () => refresh((most += PAGE)) },
    "Show more",
  );
  const quick = (label, change) => el("button", { type: "button", onclick: () => amend(change()) }, label);
  const form = el(
    "form.filters",
    { role: "search", onsubmit: find },
    field("Caller", { name: "user", placeholder: "User id" }),
    field("Project", { name: "project", placeholder: "Project id" }),
    field("Call", { name: "id", placeholder: "Session id" }),
    field("From", { name: "from", ...DATE }),
    field("To", { name: "to", ...DATE }),
    el("button.primary", "Find"),
    quick("Yesterday", () => ({ ...typed(), from: yesterday(), to: yesterday() })),
    quick("Clear", () => NO_FILTER),
  );
  const typed = () => Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, value.trim()]));
  let filter = {};
  let listed;
  let most = PAGE;

  function find(event) {
    event.preventDefault();
    amend(typed());
  }

  const refresh = latest(
    async () => listCalls(parametersOf(filter), most),
    ({ value, error }) => {
      if (error) {
        // What is listed must not pass for the answer to another search.
        if (listed !== filter) for (const node of [list, empty]) node.replaceChildren();
        return tell(notice, `${listed === filter ? "Not up to date" : "Not searched"}: ${error.message}.`);
      }
      listed = filter;
      const { calls, next, keep_calls_days: days } = value;
      tell(notice, !days && RECORDS_OFF);
      setText(about, `${days ? `Kept for ${count(days, "day")}. ` : ""}Times are in ${ZONE}.`);
      fill(list, calls, callRow);
      fill(empty, calls.length ? [] : [filter], Object.values(filter).some(Boolean) ? noMatch : welcome);
      columns.hidden = !calls.length;
      more.hidden = !next;
    },
  );

  const titles = ["Started", "Call", "Caller", "Platform", "Length"].map((title) => el("span", title));
  const columns = el("div.calls-head", { "aria-hidden": "true", hidden: "hidden" }, titles);
  byId("page").append(
    el("header.heading", el("h1", "Calls"), about),
    form,
    notice,
    el("section.panel.grow", columns, scroller("Calls", list, more, empty)),
  );
  onKeys({ "/": () => form.elements.user.focus() }, signal);

  let isPolling = false;
  return (address) => {
    filter = Object.fromEntries(Object.keys(NO_FILTER).map((name) => [name, textOf(address[name])]));
    for (const input of form.querySelectorAll("input")) {
      if (input.value !== filter[input.name]) input.value = filter[input.name];
    }
    most = PAGE;
    if (isPolling) refresh();
    else poll(refresh, EVERY_MS, signal);
    isPolling = true;
  };
}

/** The start of the reader's own day, `later` days after `date`. */
function midnight(date, later = 0) {
  const start = new Date(`${date}T00:00`);
  if (Number.isNaN(start.getTime()) || day(start) !== date) throw new Error(`${date} isn't a date such as 2026-03-02`);
  start.setDate(start.getDate() + later);
  return start;
}

const yesterday = () => day(midnight(day(Date.now()), -1));

function parametersOf({ user, project, id, from, to }) {
  const bound = (date, later) => date && midnight(date, later).toISOString();
  return { user_id: user, project_id: project, session_id: id, since: bound(from), until: bound(to, 1) };
}

function noMatch({ user }) {
  return el(
    "div.empty",
    el("h2", "No call matches"),
    el("p", "Ids must match exactly, and dates go by when a call started."),
    user && el("a", { href: linkTo({ user }) }, `See what is remembered of ${user}`),
  );
}

function welcome() {
  return el(
    "div.empty",
    el("img", { src: "inspector/icon.svg", alt: "", width: 56, height: 56 }),
    el("h2", "Watch a call think"),
    el(
      "p",
      "Calls appear here as their events arrive. Start a session to type as the caller, " +
        "and see what is searched, what is found and what the model is handed.",
    ),
    el("button.primary", { type: "button", onclick: () => offerToStart() }, "Start a session"),
  );
}
