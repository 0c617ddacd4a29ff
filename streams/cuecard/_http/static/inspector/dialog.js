// A form in a dialog: a confirmation, or a few fields.

import { el, prose, tell } from "./dom.js";

/**
 * Runs `act` with the form's values, once however often it is submitted. If that throws, the dialog stays
 * open with what was typed, and says `failure` and why. Otherwise it closes, and `done` gets the result.
 */
export function ask({ title, body, confirm, isDangerous, failure, act, done }) {
  const error = el("p.error", { role: "alert", hidden: "hidden" });
  const submit = el(isDangerous ? "button.danger" : "button.primary", confirm);
  const cancel = el("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const heading = el("h2", el("span", title));
  const form = el("form", { onsubmit }, heading, body, error, el("footer", cancel, submit));
  const dialog = el("dialog", { "aria-label": heading.textContent, onclose: () => dialog.open || dialog.remove() }, form);

  async function onsubmit(event) {
    event.preventDefault();
    if (submit.ariaDisabled) return;
    submit.ariaDisabled = "true";
    cancel.disabled = true; // what was sent can't be called back
    let result;
    try {
      result = await act(Object.fromEntries(new FormData(form)));
    } catch (refusal) {
      tell(error, `${failure}: ${refusal.message}.`);
      submit.ariaDisabled = null;
      cancel.disabled = false;
      if (!dialog.open) show(); // Escape or Back closed it meanwhile, and it would pass for done
      return;
    }
    dialog.close();
    done?.(result);
  }

  function show() {
    document.body.append(dialog);
    dialog.showModal();
  }

  show();
}

export const field = (label, attributes) =>
  el("label", label, el("input", { autocomplete: "off", spellcheck: "false", ...attributes }));

export const hint = (text) => el("p.hint", prose(text));
