// The connection that sessions share.

import { Api, pathPart } from "./api.js";
import { Memories } from "./memories.js";
import { Outbox } from "./outbox.js";
import { Session, type Start } from "./session.js";
import { SessionSocket, Sockets } from "./sockets.js";

const DEFAULT_URL = "http://127.0.0.1:8470";
const LONGEST_TIMEOUT_MS = 86_400_000; // timers fire at once if set for more than 24 days

export interface ClientOptions {
  /** Default: `CUECARD_URL`, or `http://127.0.0.1:8470`. */
  url?: string;
  /** Default: `CUECARD_API_KEY`. Never put one in a web page. */
  apiKey?: string;
  /** The longest that one read of a session takes. Default: 3000. */
  timeoutMs?: number;
  /** Unsent events that a session keeps while cuecard is away. Default: 1000. */
  bufferEvents?: number;
  /** Whether each call has a WebSocket, wherever one can be opened. If not, all goes by `fetch`. Default: true. */
  websocket?: boolean;
  /** Hears of each failure that a call outlives, and of the server's warnings. Default: `console.warn`. */
  onWarning?: (message: string) => void;
}

/** Make one for each process, and close it. */
export class Client {
  readonly memories: Memories;
  readonly #api: Api;
  readonly #sockets: Sockets;
  readonly #timeoutMs: number;
  readonly #bufferEvents: number;
  readonly #busy = new Map<Outbox, Promise<void>>();

  constructor({
    url,
    apiKey,
    timeoutMs = 3000,
    bufferEvents = 1000,
    websocket = true,
    onWarning = (message) => console.warn("cuecard: %s", message),
  }: ClientOptions = {}) {
    if (!(timeoutMs > 0 && bufferEvents > 0))
      throw new TypeError("timeoutMs and bufferEvents must be above 0");
    const env = (globalThis as { process?: { env?: Record<string, string | undefined> } }).process?.env;
    const warn = (message: string) => {
      try {
        onWarning(message);
      } catch (error) {
        console.error("cuecard: onWarning failed:", error); // thrown on, it would stop the events' delivery
      }
    };
    this.#api = new Api(
      url || env?.CUECARD_URL || DEFAULT_URL,
      (apiKey || env?.CUECARD_API_KEY || "").trim(),
      warn,
    );
    this.#sockets = new Sockets(this.#api, websocket);
    this.#timeoutMs = Math.min(timeoutMs, LONGEST_TIMEOUT_MS);
    this.#bufferEvents = bufferEvents;
    this.memories = new Memories(this.#api);
  }

  /** Starts a call that this process owns. Call `end` when it is over. */
  session(id: string, { user_id, ...start }: Start & { user_id?: string | null } = {}): Session {
    return this.#session(id, user_id, start);
  }

  /** A call that another process owns. Its reads wait for everything that any producer had published. */
  join(id: string, { user_id }: { user_id?: string | null } = {}): Session {
    return this.#session(id, user_id, undefined);
  }

  /** Gives unsent events `timeoutMs` to leave, and warns of how many did not. Streams end. */
  async close(): Promise<void> {
    const flush = (outbox: Outbox) => outbox.flush(this.#timeoutMs, { throughFailures: true });
    await Promise.all([...this.#busy.keys()].map(flush));
    this.#api.close();
    this.#sockets.close();
    for (const outbox of this.#busy.keys()) outbox.retryNow();
    await Promise.all(this.#busy.values());
  }

  #session(id: string, userId: string | null | undefined, start: Start | undefined): Session {
    pathPart(id);
    if (userId === "") throw new TypeError("user_id cannot be empty: leave it out for an unknown caller");
    const [api, timeoutMs] = [this.#api, this.#timeoutMs];
    const warn = (message: string) => api.warn(`session ${JSON.stringify(id)}: ${message}`);
    const idleS = start?.settings?.idle_timeout_s ?? undefined;
    const socket = new SessionSocket(this.#sockets, id, { isJoined: !start });
    const outbox = new Outbox(api, socket, warn, this.#busy, timeoutMs, this.#bufferEvents, idleS);
    outbox.callIsLive = start !== undefined;
    return new Session(id, { api, outbox, warn, timeoutMs, userId: userId ?? undefined, start });
  }
}
