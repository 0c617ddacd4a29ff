// Keys that act on the whole page.

/** `actions` is by key. Fields and dialogs keep their own keys. */
export function onKeys(actions, signal) {
  function act(event) {
    const isModified = event.ctrlKey || event.metaKey || event.altKey;
    if (isModified || !Object.hasOwn(actions, event.key)) return;
    if (event.target.closest("input, textarea, select") || document.querySelector("dialog[open]")) return;
    event.preventDefault();
    actions[event.key]();
  }
  addEventListener("keydown", act, { signal });
}
