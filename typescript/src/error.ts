import type { FieldError, Problem } from "./schemas.js";

// One absurd Retry-After must not silence a call. A 429 gets longer, since a quota can take minutes to pay off.
const LONGEST_RETRY_AFTER_MS = 30_000;
const LONGEST_QUOTA_WAIT_MS = 300_000;

/** The server refused a request, or gave no usable answer, in which case there is no `status`. */
export class CuecardError extends Error {
  override name = "CuecardError";

  constructor(
    readonly detail: string,
    readonly status?: number,
    /** Each thing that was wrong with the request. */
    readonly errors: FieldError[] = [],
    readonly retryAfterMs = 0,
  ) {
    super(status === undefined ? detail : `${detail} (HTTP ${status})`);
  }
}

export async function readProblem(response: Response): Promise<CuecardError> {
  // A proxy's page, say, is no problem document.
  const problem = (await response.json().catch(() => null)) as Partial<Problem> | null;
  return refusal(problem, response.status, response.headers.get("Retry-After") ?? "0");
}

export function refusal(problem: Partial<Problem> | null, status: number, retryAfter: string): CuecardError {
  return new CuecardError(
    problem?.detail ?? "refused",
    status,
    problem?.errors ?? [],
    retryAfterMs(retryAfter, status),
  );
}

/** `asked` is seconds, or a date. */
function retryAfterMs(asked: string, status: number): number {
  const ms = Number.isNaN(Number(asked)) ? Date.parse(asked) - Date.now() : 1000 * Number(asked);
  return ms > 0 ? Math.min(ms, status === 429 ? LONGEST_QUOTA_WAIT_MS : LONGEST_RETRY_AFTER_MS) : 0;
}

/** Whether the request itself is at fault, so that sending it again is no use. */
export function isBadRequest(error: unknown): error is CuecardError {
  return error instanceof CuecardError && [400, 413, 422].includes(error.status ?? 0);
}
