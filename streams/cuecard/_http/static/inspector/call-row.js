// One call in a list.

import { linkTo } from "./address.js";
import { el, pill } from "./dom.js";
import { duration, moment } from "./format.js";

export const RECORDS_OFF =
  "Call records are off, so a call is gone soon after it ends. Set `keep_calls_days` on the server to review past calls.";

export function callRow({ session_id, call, status, user_id, project_id, feature, platform, started_at, ended_at }) {
  const owner = (scope, id) => id && el("a", { href: linkTo({ [scope]: id }), title: id }, id);
  return el(
    "li",
    el("time", moment(started_at)),
    el("a.call", { href: linkTo({ session: session_id, call }), title: session_id }, session_id),
    el("span.who", owner("user", user_id) ?? el("span.aside", "not named"), owner("project", project_id)),
    el("span.about", [platform, feature].filter(Boolean).join(" · ")),
    el("span.length", ended_at && status !== "failed" ? duration(started_at, ended_at) : pill(status, status)),
  );
}
