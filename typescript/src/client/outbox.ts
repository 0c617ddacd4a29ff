// Delivers one session's events in order, in the background, until they are acknowledged.
//
// On a socket, several batches are on their way at once. Whatever goes wrong with one, the server takes none
// that follow it, and they go again by HTTP, one at a time until one is accepted.

import { type CuecardError, isBadRequest } from "../error.js";
import { type Event, type Receipt, TOPICS } from "../schemas.js";
import type { Api, Warn } from "./api.js";
import { Bell } from "./bell.js";
import { Buffer, type Entry } from "./buffer.js";
import { IdleRestart } from "./idle-restart.js";
import { ANSWER_MS, Broken, type Link, type Request } from "./link.js";
import type { SessionSocket } from "./sockets.js";

const SEND_TIMEOUT_MS = 10_000;
const FIRST_DELAY_MS = 100;
const LONGEST_DELAY_MS = 5000;
const GIVE_UP_MS = 300_000;
const SHORTEST_ACK_MS = 1000;
const MOST_FLIGHTS = 8; // further partials wait in the buffer, where they merge

interface Flight {
  batch: Entry[];
  sentAt: number;
  link: Link;
  request: Request;
}

export class Outbox {
  readonly #buffer: Buffer;
  readonly #idleRestart: IdleRestart;
  readonly #tokens = new Map<string, string>();
  readonly #attemptOver = new Bell();
  readonly #retryNow = new Bell();
  readonly #ackMs: number;
  #flights: Flight[] = [];
  #isStepwise = false;
  #failures = 0;
  #heldUntil = 0;
  /** While it is, the outbox never gives up. */
  callIsLive = true;
  restarts = 0;

  /** `busy` is shared by a client's outboxes, and holds those that have something to send. */
  constructor(
    private readonly api: Api,
    readonly socket: SessionSocket,
    private readonly warn: Warn,
    private readonly busy: Map<Outbox, Promise<void>>,
    timeoutMs: number,
    capacity: number,
    idleS: number | undefined,
  ) {
    // Half of what a flush waits, which leaves the rest for HTTP if the socket has died unnoticed.
    this.#ackMs = Math.min(Math.max(timeoutMs / 2, SHORTEST_ACK_MS), ANSWER_MS);
    this.#buffer = new Buffer(capacity, warn);
    this.#idleRestart = new IdleRestart(warn, idleS);
  }

  /** A token covers only the topics of its own request, so the latest is kept for each. */
  get tokens(): string[] {
    return [...new Set(this.#tokens.values())];
  }

  get lost(): Buffer["lost"] {
    return this.#buffer.lost;
  }

  /** What is left of the wait that the server asked for. */
  get heldMs(): number {
    return Math.max(0, this.#heldUntil - performance.now());
  }

  put(event: Event): void {
    this.#buffer.add(event);
    if (this.#flights.length) queueMicrotask(() => this.#sendAhead()); // with whatever else is published now
    this.#wake();
  }

  /** The unanswered requests on the socket, if they hold all that is buffered. */
  sendNow(): Request[] | undefined {
    this.#sendAhead({ isUrgent: true });
    return this.#buffer.isWithin(this.#flying) ? this.#flights.map(({ request }) => request) : undefined;
  }

  /** The server has no such session. True if silence explains that, and it is being started again. */
  recover(): boolean {
    if (this.#buffer.length || !this.callIsLive) return false;
    if (!this.#idleRestart.lapsed) {
      this.#idleRestart.revoke();
      return false;
    }
    this.#restart();
    this.#wake();
    return true;
  }

  /** Whether all that was put before this call has left the buffer. */
  async flush(timeoutMs: number, { throughFailures }: { throughFailures: boolean }): Promise<boolean> {
    const [count, failures, deadline] = [this.#buffer.added, this.#failures, performance.now() + timeoutMs];
    const isSent = () => (this.#buffer.first?.number ?? count) >= count;
    this.retryNow();
    const hasFailed = () => this.#failures !== failures || this.heldMs > 0;
    while (!isSent() && (throughFailures || !hasFailed()) && performance.now() < deadline) {
      await this.#attemptOver.wait(deadline - performance.now());
    }
    return isSent();
  }

  retryNow(): void {
    this.#retryNow.ring();
  }

  get #flying(): Set<Entry> {
    return new Set(this.#flights.flatMap(({ batch }) => batch));
  }

  #sendAhead({ isUrgent = false } = {}): void {
    const [link, last] = [this.socket.link, this.#flights.at(-1)];
    if (!link || this.#isStepwise || this.#idleRestart.lapsed) return;
    if (last && (last.link !== link || (this.#flights.length >= MOST_FLIGHTS && !isUrgent))) return;
    const batch = this.#buffer.batch(this.#flying);
    if (!batch.length) return;
    const follows = last ? `,"follows":${last.request.id}` : "";
    const request = link.ask(`${follows},"events":${asArray(batch)}`, this.#ackMs);
    this.#flights.push({ batch, sentAt: Date.now(), link, request });
  }

  #restart(): void {
    this.#buffer.addFirst(this.#idleRestart.restart());
    this.restarts++;
  }

  #wake(): void {
    if (this.busy.has(this)) return;
    // Not at once, so that publishing does no I/O, and what is published together goes together.
    const draining = Promise.resolve().then(() => this.#drain());
    this.busy.set(this, draining);
  }

  async #drain(): Promise<void> {
    let delay = FIRST_DELAY_MS;
    let failingSince: number | undefined;
    const causes = new Set<number | undefined>();
    while (this.#buffer.length && !this.api.closed) {
      // Decided as events leave, since an outage is silence to the server too.
      const hasLapsed = !this.#flights.length && this.#idleRestart.lapsed;
      if (hasLapsed && this.#buffer.first?.type !== "session.ended") this.#restart();
      try {
        await this.#attempt();
        [delay, failingSince] = [FIRST_DELAY_MS, undefined];
        causes.clear();
        this.#attemptOver.ring();
      } catch (caught) {
        const error = caught as CuecardError;
        failingSince ??= performance.now();
        if (this.api.closed || (!this.callIsLive && performance.now() - failingSince > GIVE_UP_MS)) break;
        if (!causes.has(error.status)) this.warn(`keeping events to send again: ${error.message}`);
        causes.add(error.status);
        this.#failures++;
        this.#heldUntil = performance.now() + error.retryAfterMs;
        if (error.status === 429) failingSince += error.retryAfterMs; // waiting our turn is no outage
        this.#attemptOver.ring();
        await this.#pause(delay);
        delay = Math.min(delay * 2, LONGEST_DELAY_MS);
      }
    }
    this.busy.delete(this);
    this.#flights = [];
    const unsent = this.#buffer.length;
    this.#buffer.clear();
    if (unsent) this.warn(`${unsent} events were never sent`);
    this.#attemptOver.ring();
  }

  async #attempt(): Promise<void> {
    this.socket.want();
    this.#sendAhead();
    const [flight] = this.#flights;
    this.#isStepwise = !flight;
    try {
      if (flight) await this.#settle(flight.batch, flight.sentAt, () => flight.request.answer("token"));
      else await this.#deliver(this.#buffer.batch());
      this.#isStepwise = false;
    } catch (error) {
      if (!(error instanceof Broken)) throw error;
    }
  }

  #deliver(batch: Entry[]): Promise<void> {
    const request = {
      method: "POST" as const,
      path: ["events"],
      body: asArray(batch),
      timeoutMs: SEND_TIMEOUT_MS,
    };
    return this.#settle(
      batch,
      Date.now(),
      async () => (await this.api.json<Receipt>(request, "token")).token,
    );
  }

  async #settle(batch: Entry[], sentAt: number, send: () => Promise<string>): Promise<void> {
    try {
      const token = await send();
      this.#flights.shift();
      for (const { type } of batch) this.#tokens.set(TOPICS[type], token);
      this.#idleRestart.accepted(batch, sentAt);
      this.#buffer.remove(batch);
    } catch (error) {
      [this.#flights, this.#isStepwise] = [[], true];
      if (!isBadRequest(error)) throw error;
      if (batch.length > 1) {
        // One bad event fails its batch, so find it and save the rest.
        await this.#deliver(batch.slice(0, batch.length >> 1));
        await this.#deliver(batch.slice(batch.length >> 1));
      } else {
        this.#buffer.remove(batch, { lost: true });
        this.warn(`a ${batch[0]?.type} event was refused: ${error.message}`);
      }
    }
  }

  /** A read cuts our own back-off short, but never the wait that the server asked for. */
  async #pause(delayMs: number): Promise<void> {
    await this.#retryNow.wait(this.heldMs + delayMs * (0.5 + Math.random() / 2));
    while (!this.api.closed && this.heldMs) await this.#retryNow.wait(this.heldMs);
  }
}

function asArray(batch: Entry[]): string {
  return `[${batch.map(({ json }) => json).join()}]`;
}
