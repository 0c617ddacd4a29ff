// Opens the page that the address names, and keeps the sidebar current.

import { here, linkTo, textOf } from "./address.js";
import { listSessions } from "./api.js";
import { openCall } from "./call-page.js";
import { openCallers } from "./callers-page.js";
import { openCalls } from "./calls-page.js";
import { byId, setText } from "./dom.js";
import { ignoreStrayClicks } from "./double-click.js";
import { connect, startAfresh } from "./key.js";
import { openKnowledge } from "./knowledge-page.js";
import { openOwner } from "./owner-page.js";
import { outcome, poll } from "./poll.js";
import { LISTED, showSessions } from "./sessions.js";
import { offerToStart } from "./start.js";

const LIST_EVERY_MS = 1000;
// `open(address, signal)` draws a page, and returns a function that takes each address within it.
const PAGES = {
  calls: { open: openCalls, section: "calls", title: "Calls" },
  session: { open: openCall, section: "calls" },
  callers: { open: openCallers, section: "callers", title: "Callers" },
  user: { open: openOwner, section: "callers" },
  project: { open: openOwner, section: "callers" },
  knowledge: { open: openKnowledge, section: "knowledge", title: "Knowledge" },
};
let sessions = [];
let current;

async function refreshList() {
  const { value, error } = await outcome(listSessions(LISTED));
  if (error?.status === 401 || error?.status === 403) return startAfresh(error.message);
  showConnection(error);
  if (value) showSessions((sessions = value), here().session);
}

function showConnection(error) {
  setText(byId("connection"), error ? `Offline: ${error.message}` : "Live");
  byId("connection").className = error ? "bad" : "good";
}

function route() {
  const address = here();
  const [name, subject] = Object.entries(address)[0] ?? [];
  const page = Object.hasOwn(PAGES, name) && PAGES[name];
  if (!page || !(page.title || textOf(subject))) {
    history.replaceState(null, "", linkTo({ calls: true }));
    return route();
  }
  const identity = JSON.stringify([name, subject, address.call]);
  if (identity !== current?.identity) open(page, address, identity, page.title ?? subject);
  current.follow?.(address);
}

function open(page, address, identity, title) {
  const leaving = current;
  const cameFromSidebar = document.activeElement.closest(".sidebar");
  leaving?.life.abort();
  for (const dialog of document.querySelectorAll("dialog[open]")) dialog.close();
  document.title = `${title} · cuecard inspector`;
  byId("session").hidden = page !== PAGES.session;
  byId("page").hidden = page === PAGES.session;
  byId("page").replaceChildren();
  for (const link of byId("sections").querySelectorAll("a")) {
    link.ariaCurrent = link.hash === `#${page.section}` ? "true" : null;
  }
  showSessions(sessions, address.session);
  const life = new AbortController();
  current = { identity, life, follow: page.open(address, life.signal) };
  // The link that was followed is gone, and the keyboard's place with it.
  if (leaving && !cameFromSidebar) document.querySelector("main").focus();
}

const asked = new URLSearchParams(location.search).get("session");
if (asked) history.replaceState(null, "", location.pathname + (location.hash || linkTo({ session: asked })));
byId("skip").addEventListener("click", () => document.querySelector("main").focus());
ignoreStrayClicks();

await connect(showConnection);
byId("new-session").addEventListener("click", () => offerToStart());
addEventListener("hashchange", route);
route();
poll(refreshList, LIST_EVERY_MS);
