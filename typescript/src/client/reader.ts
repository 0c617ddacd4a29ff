// Reads of one session that see what it has published, by its socket or by HTTP.

import { CuecardError } from "../error.js";
import type { Api, Request } from "./api.js";
import { encode } from "./json.js";
import { ANSWER_MS } from "./link.js";
import type { Outbox } from "./outbox.js";

type Read = Pick<Request, "query" | "body"> & { extraMs?: number; needsAll?: boolean };

interface Parts {
  id: string;
  api: Api;
  outbox: Outbox;
  timeoutMs: number;
  isJoined: boolean;
}

export class Reader {
  readonly #parts: Parts;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  /** The answer, and whether it covers everything that this session had published. */
  async ask<T extends object>(method: Request["method"], route: string[], field: keyof T, read: Read) {
    const { api, outbox, timeoutMs } = this.#parts;
    const { body, extraMs = 0, needsAll = false } = read;
    const deadline = performance.now() + timeoutMs + extraMs;
    const byHttp = () => {
      const query = { ...read.query, after: this.#after };
      const left = Math.max(deadline - performance.now(), timeoutMs / 2);
      const path = ["sessions", this.#parts.id, ...route];
      return api.json<T>({ method, path, query, body, timeoutMs: left }, field);
    };
    const attempt = async () => {
      const card = route[0] === "context" ? this.#askSocket(read) : undefined;
      const complete = await outbox.flush(timeoutMs / 2, { throughFailures: needsAll });
      if (complete && card?.behind.every(({ succeeded }) => succeeded)) {
        return { answer: await card.request.cardOr(byHttp, deadline - timeoutMs / 2, deadline), complete };
      }
      if (needsAll && !complete) {
        const detail = `session ${JSON.stringify(this.#parts.id)} has events that cuecard has not yet accepted`;
        throw new CuecardError(detail, undefined, [], outbox.heldMs);
      }
      return { answer: await byHttp(), complete };
    };
    // A read that was under way at a restart says nothing of the new session.
    const { restarts } = outbox;
    try {
      return await attempt();
    } catch (error) {
      const isGone = error instanceof CuecardError && error.status === 404;
      if (!isGone || (restarts === outbox.restarts && !outbox.recover())) throw error;
    }
    return attempt();
  }

  get #after(): string[] {
    return this.#parts.isJoined ? ["latest"] : this.#parts.outbox.tokens;
  }

  /** Straight behind the events, without waiting for their acknowledgement. It covers them if they succeed. */
  #askSocket({ query = {}, extraMs = 0 }: Read) {
    const { outbox, timeoutMs } = this.#parts;
    outbox.socket.want();
    const [link, behind] = [outbox.socket.link, outbox.sendNow()];
    if (!link || !behind) return undefined;
    const given = Object.entries(query).filter(([, value]) => value !== null);
    let card;
    try {
      card = encode({ ...Object.fromEntries(given), after: this.#after });
    } catch {
      return undefined; // the route says what is wrong with it
    }
    return { request: link.ask(`,"card":${card}`, ANSWER_MS + timeoutMs + Math.max(0, extraMs)), behind };
  }
}
