// One WebSocket, from opening to closing: requests out, and each answer to whoever waits for it.

import { CuecardError, refusal } from "../error.js";
import type { Output, Problem } from "../schemas.js";
import type { Api } from "./api.js";
import { Bell } from "./bell.js";

export const ANSWER_MS = 10_000;
const MOST_UNREAD = 256;

interface Frame {
  id: number;
  token?: string;
  card?: unknown;
  output?: Output;
  error?: Problem & { retry_after?: number };
  warnings?: unknown[];
}

/** The socket gave no answer, so HTTP should be asked. */
export class Broken extends Error {}

/** Nobody need wait for its answer. */
export class Request {
  readonly #answer: Promise<Frame | undefined>;
  readonly #settled = new Bell();
  #isSettled = false;
  settle!: (answer?: Frame) => void;
  succeeded = false;

  constructor(
    readonly id: number,
    timeoutMs: number,
    private readonly onLate: () => void,
  ) {
    const timer = setTimeout(onLate, timeoutMs);
    this.#answer = new Promise((resolve) => {
      this.settle = (answer) => {
        clearTimeout(timer);
        this.succeeded = answer !== undefined && !answer.error;
        this.#isSettled = true;
        this.#settled.ring();
        resolve(answer);
      };
    });
  }

  /** Rejects with Broken, or the server's refusal. */
  async answer<F extends keyof Frame>(field: F): Promise<NonNullable<Frame[F]>> {
    return read(await this.#answer, field);
  }

  /** A slow server and a dead socket look alike, so from `askAt` both ways are tried. */
  async cardOr<T>(byHttp: () => Promise<T>, askAt: number, deadline: number): Promise<T> {
    let asking: Promise<T> | undefined;
    await this.#wait(askAt);
    if (!this.#isSettled) {
      asking = byHttp();
      const ifFirst = () => this.#isSettled || this.onLate();
      await Promise.race([this.#answer, asking.then(ifFirst, () => this.#wait(deadline))]);
    }
    const answer = this.#isSettled && (await this.#answer);
    return answer ? (read(answer, "card") as T) : (asking ?? byHttp());
  }

  async #wait(until: number): Promise<void> {
    if (!this.#isSettled) await this.#settled.wait(Math.max(0, until - performance.now()));
  }
}

export class Link {
  readonly #socket: WebSocket;
  readonly #requests = new Map<number, Request>();
  readonly #news = new Bell();
  #unread: (Frame | undefined)[] = [];
  #streamId: number | undefined;
  #nextId = 0;
  hasOpened = false;
  isClosed = false;
  /** Rings once it has opened, or never will. */
  readonly settled = new Bell();

  constructor(
    private readonly api: Api,
    sessionId: string,
    private readonly on: { quiet: () => void; closed: (hasFailed: boolean) => void },
  ) {
    this.#socket = api.socket(["sessions", sessionId, "socket"]);
    // Some proxies take the upgrade and pass nothing on, so it counts as open only once this is answered.
    const { id } = this.#expect(ANSWER_MS);
    this.#socket.onopen = () => this.#send(id, "");
    this.#socket.onerror = this.#socket.onclose = () => this.close({ hasFailed: true });
    this.#socket.onmessage = ({ data }) => {
      try {
        this.#take(JSON.parse(data as string) as Frame);
      } catch {
        this.close({ hasFailed: true });
      }
    };
  }

  get isOpen(): boolean {
    return this.hasOpened && !this.isClosed;
  }

  get isStreaming(): boolean {
    return this.#streamId !== undefined;
  }

  get isQuiet(): boolean {
    return !this.#requests.size && !this.isStreaming;
  }

  /** `fields` are JSON, each after a comma. An answer that is late breaks the socket. */
  ask(fields: string, timeoutMs = ANSWER_MS): Request {
    const request = this.#expect(timeoutMs);
    if (this.isClosed) request.settle();
    else this.#send(request.id, fields);
    return request;
  }

  /** Nothing once it is open, then each output, until the socket ends or the reader falls far behind. */
  async *outputs(signal?: AbortSignal): AsyncGenerator<Output | undefined> {
    const request = this.ask(',"stream":true');
    const unread: (Frame | undefined)[] = (this.#unread = []);
    const stop = () => {
      if (this.#streamId !== request.id) return;
      this.#streamId = undefined;
      this.#news.ring();
      request.settle();
      this.ask(',"stream":false');
    };
    this.#streamId = request.id;
    signal?.addEventListener("abort", stop);
    try {
      await request.answer("id");
      yield;
      while (!signal?.aborted) {
        if (unread.length) yield read(unread.shift(), "output");
        else await this.#news.wait(ANSWER_MS);
      }
    } catch (error) {
      if (!(error instanceof Broken)) throw error;
    } finally {
      signal?.removeEventListener("abort", stop);
      stop();
    }
  }

  close({ hasFailed = false } = {}): void {
    if (this.isClosed) return;
    this.isClosed = true;
    this.#socket.close();
    this.#unread.push(undefined);
    for (const request of this.#requests.values()) request.settle();
    this.#news.ring();
    this.settled.ring();
    this.on.closed(hasFailed);
  }

  #expect(timeoutMs: number): Request {
    const request = new Request(this.#nextId++, timeoutMs, () => this.close({ hasFailed: true }));
    this.#requests.set(request.id, request);
    return request;
  }

  #send(id: number, fields: string): void {
    try {
      this.#socket.send(`{"id":${id}${fields}}`);
    } catch {
      this.close({ hasFailed: true });
    }
  }

  #take(frame: Frame): void {
    if (this.isClosed) return;
    this.api.passOn(frame.warnings ?? []);
    const request = this.#requests.get(frame.id);
    if (request) {
      this.#requests.delete(frame.id);
      request.settle(frame);
      this.hasOpened = true;
      this.settled.ring();
      if (this.isQuiet) this.on.quiet();
    } else if (frame.id === this.#streamId && !this.#unread.includes(undefined)) {
      // Reading can't pause for a slow reader, since other answers come this way too.
      this.#unread.push(this.#unread.length < MOST_UNREAD ? frame : undefined);
      this.#news.ring();
    }
  }
}

function read<F extends keyof Frame>(frame: Frame | undefined, field: F): NonNullable<Frame[F]> {
  if (!frame) throw new Broken();
  if (frame.error) throw refusal(frame.error, frame.error.status, String(frame.error.retry_after ?? 0));
  const value = frame[field];
  if (value === undefined || value === null) throw new CuecardError(`unexpected answer: it has no ${field}`);
  return value;
}
