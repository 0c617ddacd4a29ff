// HTTP to one server, with every failure turned into a CuecardError.

import { CuecardError, readProblem } from "../error.js";
import { encode } from "./json.js";

const MOST_WARNINGS = 100;

export type Warn = (message: string) => void;

export interface Request {
  method: "GET" | "POST" | "DELETE";
  path: string[];
  timeoutMs: number;
  query?: object;
  /** JSON already, if it is a string. */
  body?: object | string;
}

export class Api {
  readonly #base: URL;
  readonly #apiKey: string;
  readonly #headers: Record<string, string>;
  readonly #told = new Set<string>();
  readonly #open = new Set<AbortController>();
  closed = false;

  constructor(
    url: string,
    apiKey: string,
    readonly warn: Warn,
  ) {
    // Neither is quoted in a message, since both may hold a secret.
    const base = URL.canParse(url) ? new URL(url) : undefined;
    if (!base || !["http:", "https:"].includes(base.protocol) || base.username || base.password) {
      throw new TypeError("the cuecard URL must look like http://HOST:PORT, with no user or password");
    }
    if (/[^ -~]/.test(apiKey))
      throw new TypeError("the API key holds a character that a header cannot carry");
    this.#base = base;
    this.#apiKey = apiKey;
    this.#headers = apiKey ? { Authorization: `Bearer ${apiKey}` } : {};
  }

  /** `field` is one that the answer must have, which tells cuecard from another server at its address. */
  async json<T extends object>(request: Request, field: keyof T): Promise<T> {
    const text = await this.text(request);
    let answer: unknown;
    try {
      answer = JSON.parse(text);
    } catch {
      answer = null;
    }
    if (typeof answer !== "object" || answer === null || !(field in answer)) {
      throw new CuecardError(`${this.#base.origin} gave an unexpected answer: is it a cuecard server?`);
    }
    if ("warnings" in answer && Array.isArray(answer.warnings)) this.passOn(answer.warnings);
    return answer as T;
  }

  async text(request: Request): Promise<string> {
    let text = "";
    for await (const chunk of this.chunks(request)) text += chunk;
    return text;
  }

  /** The answer as it comes. For a stream, the timeout is the longest silence, and `signal` ends it. */
  async *chunks(request: Request, stream?: { signal?: AbortSignal }): AsyncGenerator<string> {
    const { method, body, timeoutMs } = request;
    const url = this.#url(request);
    const json = typeof body === "object" ? encode(body) : body;
    if (this.closed) throw new CuecardError("the client is closed");
    const connection = new AbortController();
    const abort = () => connection.abort();
    const late = new CuecardError(`cuecard at ${this.#base.origin} did not answer in time`);
    const startTimer = () => setTimeout(() => connection.abort(late), timeoutMs);
    let timer = startTimer();
    this.#open.add(connection);
    stream?.signal?.addEventListener("abort", abort);
    try {
      const headers = { ...this.#headers, ...(json && { "Content-Type": "application/json" }) };
      const response = await fetch(url, { method, headers, body: json, signal: connection.signal });
      if (!response.ok) throw await readProblem(response);
      this.passOn(response.headers.get("Cuecard-Warning")?.split(" | ") ?? []);
      const reader = response.body?.getReader();
      const decoder = new TextDecoder();
      for (let read; reader && !(read = await reader.read()).done;) {
        if (stream) clearTimeout(timer);
        yield decoder.decode(read.value, { stream: true });
        if (stream) timer = startTimer();
      }
    } catch (error) {
      if (error instanceof CuecardError) throw error;
      if (connection.signal.reason instanceof CuecardError) throw connection.signal.reason;
      const { cause, message } = error as Error & { cause?: { code?: string; message?: string } };
      const why = cause?.message || cause?.code || message;
      throw new CuecardError(`cannot reach cuecard at ${this.#base.origin}: ${why}`);
    } finally {
      clearTimeout(timer);
      stream?.signal?.removeEventListener("abort", abort);
      this.#open.delete(connection);
      if (stream) abort();
    }
  }

  /** Throws if the runtime has no WebSocket. The key goes as a subprotocol, the only header that can be set. */
  socket(path: string[]): WebSocket {
    const key = btoa(this.#apiKey).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
    const url = this.#url({ path }).href.replace(/^http/, "ws");
    return new WebSocket(url, key ? ["cuecard.v1", `cuecard.key.${key}`] : ["cuecard.v1"]);
  }

  close(): void {
    this.closed = true;
    for (const connection of this.#open) connection.abort(new CuecardError("the client is closed"));
  }

  /** Each once, since a producer makes the same mistake in every event. */
  passOn(warnings: unknown[]): void {
    for (const warning of warnings) {
      const text = String(warning).replace(/^\[\d+\][.:]? ?/, "");
      if (this.#told.has(text) || this.#told.size >= MOST_WARNINGS) continue;
      this.#told.add(text);
      this.warn(text);
    }
  }

  #url({ path, query = {} }: Pick<Request, "path" | "query">): URL {
    const url = new URL(this.#base.origin);
    url.pathname = `${this.#base.pathname.replace(/\/+$/, "")}/v1/${path.map(pathPart).join("/")}`;
    for (const [name, given] of Object.entries(query)) {
      for (const value of [given].flat() as unknown[]) {
        if (value !== undefined && value !== null) url.searchParams.append(name, value as string);
      }
    }
    return url;
  }
}

export function pathPart(id: string): string {
  // fetch would take these for steps in the path, however they are encoded, and so reach another route.
  if (typeof id !== "string" || ["", ".", ".."].includes(id) || /\p{Surrogate}/u.test(id)) {
    throw new TypeError(
      `an id must be well-formed text other than "", "." and "..", not ${JSON.stringify(id)}`,
    );
  }
  return encodeURIComponent(id);
}
