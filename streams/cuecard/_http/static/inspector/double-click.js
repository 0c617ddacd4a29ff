// A first click may move rows, or open or close a dialog, so that the second lands on what nobody chose.

/** Drops the rest of a double click once the button or link that it began on is no longer under the pointer. */
export function ignoreStrayClicks() {
  let first;
  function check(event) {
    const control = event.target.closest("button, a");
    if (event.detail === 1) first = control;
    if (event.detail < 2 || !first || control === first) return;
    event.preventDefault();
    event.stopPropagation();
  }
  // The press too, or it would take the focus from a dialog that has just opened.
  for (const type of ["mousedown", "click"]) addEventListener(type, check, { capture: true });
}
