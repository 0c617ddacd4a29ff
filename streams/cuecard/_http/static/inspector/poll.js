// Reads that are repeated, or that a newer one may overtake.

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Runs `read` now, and again `everyMs` after each run ends, while the tab can be seen and until `signal` aborts. */
export async function poll(read, everyMs, signal) {
  while (!signal?.aborted) {
    if (!document.hidden) await read().catch(reportError);
    await pause(everyMs);
  }
}

/** Gives `{value}` or `{error}`. */
export const outcome = (promise) =>
  promise.then(
    (value) => ({ value }),
    (error) => ({ error }),
  );

/** Returns a function that reads, after `waitMs` of quiet. Only the latest call's outcome is shown. */
export function latest(read, show, waitMs = 0) {
  let calls = 0;
  return async (...values) => {
    const mine = ++calls;
    if (waitMs) await pause(waitMs);
    if (mine !== calls) return;
    const result = await outcome(read(...values));
    if (mine === calls) show(result);
  };
}

/** Runs `read` now, and whenever the reader comes back to the tab. */
export function onEachVisit(read, signal) {
  document.addEventListener("visibilitychange", () => document.hidden || read(), { signal });
  read();
}
