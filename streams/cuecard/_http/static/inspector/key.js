// The API key: asks for one when the server wants it, and knows what it may do.

import { forgetKey, hasKey, keepKey, readKey } from "./api.js";
import { byId, el, setText } from "./dom.js";
import { outcome, pause } from "./poll.js";

const REFUSAL = "cuecard.refusal";
const RETRY_MS = 1000;
const dialog = byId("key-dialog");
const form = dialog.querySelector("form");
const error = dialog.querySelector(".error");
let roles = [];

export const may = (...anyOf) => anyOf.some((role) => roles.includes(role));

export const lacks = (role) => `needs the role \`${role}\`, which this key doesn't have`;

/** A button that is off, and says why, unless the key has one of the roles. */
export function button(selector, anyOf, attributes, label) {
  const off = may(...anyOf) ? {} : { disabled: "disabled", title: `This ${lacks(anyOf[0])}.` };
  return el(selector, { type: "button", ...attributes, ...off }, label);
}

/** Resolves once the server takes a key that may read, or needs none. Nothing is shown before that. */
export async function connect(showTrouble) {
  let refusal = sessionStorage.getItem(REFUSAL);
  sessionStorage.removeItem(REFUSAL);
  for (;;) {
    const { value: key, error } = await outcome(readKey());
    if (key?.roles.includes("read")) return accept(key);
    if (key || error.status === 401) {
      if (hasKey()) refusal = error?.message ?? `the inspector ${lacks("read")}`;
      await askForKey(refusal);
    } else {
      showTrouble(error);
      await pause(RETRY_MS);
    }
  }
}

function accept(key) {
  roles = key.roles;
  setText(byId("tenant"), key.tenant);
  setText(byId("roles"), roles.join(", "));
  byId("key").hidden = !hasKey();
}

/** Loads the page again, so that what the key showed goes with it. */
export function startAfresh(refusal) {
  if (refusal && hasKey()) sessionStorage.setItem(REFUSAL, refusal);
  forgetKey();
  location.reload();
}

function askForKey(refusal) {
  error.textContent = refusal ? `Refused: ${refusal}.` : "";
  forgetKey();
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const key = form.elements.key.value.trim();
  if (!/^[ -~]+$/.test(key)) {
    error.textContent = "A key holds only ASCII characters. Check what was pasted.";
    return;
  }
  keepKey(key);
  form.reset();
  dialog.close();
});

byId("forget-key").addEventListener("click", () => startAfresh());
