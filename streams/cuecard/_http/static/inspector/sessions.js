// The sidebar's list of live sessions.

import { linkTo } from "./address.js";
import { byId, el, fill, setText } from "./dom.js";
import { clock } from "./format.js";

export const LISTED = 100;

export function showSessions(sessions, chosen) {
  const list = byId("sessions");
  const focused = list.querySelector(":focus")?.getAttribute("href");
  // By start, since an order by activity would shuffle under the pointer.
  const rows = sessions
    .toSorted((a, b) => Date.parse(b.started_at) - Date.parse(a.started_at))
    .map(({ active_at, ...session }) => ({ ...session, chosen: session.session_id === chosen }));
  fill(list, rows, row);
  setText(byId("session-count"), sessions.length < LISTED ? `${sessions.length || ""}` : `latest ${LISTED}`);
  if (focused && !list.querySelector(":focus")) {
    [...list.querySelectorAll("a")].find((link) => link.getAttribute("href") === focused)?.focus();
  }
}

function row({ session_id, status, user_id, project_id, started_at, chosen }) {
  const link = el(
    "a",
    { href: linkTo({ session: session_id }), "aria-current": chosen && "page", title: session_id },
    el("span.dot", { "data-status": status, role: "img", "aria-label": status }),
    el("b", session_id),
    el("span.owner", user_id ?? project_id ?? "anonymous"),
    el("time", clock(started_at)),
  );
  return el("li", link);
}
