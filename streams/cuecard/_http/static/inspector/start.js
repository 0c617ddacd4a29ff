// The dialog that starts a session.

import { go } from "./address.js";
import { publish, randomId } from "./api.js";
import { ask, field, hint } from "./dialog.js";
import { invite } from "./speech.js";

export function offerToStart(userId) {
  const id = `inspector-${randomId()}`; // the same for a retry
  ask({
    title: "New session",
    body: [
      field("User id", { name: "user", value: userId }),
      hint(
        "The session searches this user's memories, and adds what you say to them. " +
          "Leave it empty to search global memories alone and store nothing.",
      ),
    ],
    confirm: "Start",
    failure: "Not started",
    act: ({ user }) => publish({ type: "session.started", session_id: id, user_id: user.trim() || null }),
    done() {
      go({ session: id });
      invite();
    },
  });
}
