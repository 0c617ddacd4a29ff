// One call: what is published to it, and what is read from it.

import { CuecardError } from "../error.js";
import { eventIds } from "../ids.js";
import type * as schema from "../schemas.js";
import type { Api, Warn } from "./api.js";
import { encode } from "./json.js";
import { Memories } from "./memories.js";
import type { Outbox } from "./outbox.js";
import { isPlaceholder } from "./placeholders.js";
import { forGeminiSdk, holdingHud, type Json, offering } from "./providers.js";
import { Reader } from "./reader.js";
import { Receipts } from "./receipts.js";
import { type Reply, turnFields } from "./replies.js";
import type { Messages, Tools } from "./shapes.js";
import { follow } from "./stream.js";

const TOOLS = ["getContext", "remember", "forget", "finish_task"];
const NO_CONTEXT = "No context is available right now. Go on with what the user has told you.";
const TICK_S = 1e-5;

/** The fields of an event that are left for its method's options. */
type Fields<E, Given extends keyof E = never> = Omit<
  E,
  Given | "type" | "session_id" | "id" | "tenant" | "user_id"
>;
type Section = "page" | "user" | "memories" | "profile" | "custom";

export type Start = Fields<schema.SessionStarted>;
type Provider = NonNullable<schema.HistoryQuery["provider"]>;

export interface History<P extends Provider = "openai"> extends Omit<
  schema.HistoryView,
  "messages" | "system"
> {
  messages: Messages[P][];
  /** The instructions, for providers that take them apart from the messages. */
  system?: string;
}

export interface Card extends Omit<schema.Card, "version"> {
  /** Equal for equal cards. Null, and the text empty, when cuecard could not be read. */
  version: string | null;
}

export interface ToolResult {
  /** For the model, whether or not the call worked. */
  text: string;
  is_error: boolean;
}

interface Parts {
  api: Api;
  outbox: Outbox;
  warn: Warn;
  timeoutMs: number;
  userId: string | undefined;
  /** Absent for a call that another process owns. */
  start: Start | undefined;
}

/**
 * Made by `Client.session` or `Client.join`. The methods that publish queue the event and return.
 * Reads see everything that was published before them.
 */
export class Session {
  readonly #parts: Parts;
  readonly #reader: Reader;
  readonly #nextId = eventIds();
  readonly #receipts = new Receipts();
  readonly #lossesTold = { all: 0, history: 0 };
  #userId: string | undefined;
  #lastAt = 0;
  #privateDepth = 0;
  #wiredTools = "";

  constructor(
    readonly id: string,
    parts: Parts,
  ) {
    this.#parts = parts;
    this.#reader = new Reader({ ...parts, id, isJoined: !parts.start });
    this.#userId = parts.userId;
    if (parts.start) this.#publish("session.started", parts.start);
  }

  /** Ends a call that you own, or lets go of one that you joined, and tries once to send what is left. */
  async end(reason?: string): Promise<void> {
    const { outbox, start, timeoutMs } = this.#parts;
    if (start && outbox.callIsLive) this.#publish("session.ended", { reason });
    outbox.callIsLive = false;
    await outbox.flush(timeoutMs, { throughFailures: false });
    outbox.socket.release();
  }

  page(url: string, options?: Fields<schema.Page, "url">): void {
    this.#publish("page", { ...options, url });
  }

  /** Merged by key; null removes one. `user_id` binds a call that began anonymously, unless null. */
  user({ user_id, ...details }: Fields<schema.User> & { user_id?: string | null }): void {
    if (user_id !== undefined && user_id !== null) {
      if (!user_id || (this.#knownUser ?? user_id) !== user_id) {
        throw new TypeError(
          `cannot bind to ${JSON.stringify(user_id)}: a session has one user, whose id is not empty`,
        );
      }
      this.#userId = user_id;
    }
    this.#publish("user", details);
  }

  /** Merges this call's guest into that user, and goes on as them. It needs the role `admin`. */
  async signIn(userId: string): Promise<void> {
    if (!userId) throw new TypeError("a user's id cannot be empty");
    const guest = this.#knownUser;
    if (guest && guest !== userId) {
      await this.state(); // so that the server has bound the call
      await new Memories(this.#parts.api).merge(guest, { into: userId });
    }
    this.#userId = undefined;
    this.user({ user_id: userId });
  }

  /** Merges application state into the card by key; null or undefined removes one. */
  custom(values: schema.Values): void {
    const entries = Object.entries<unknown>(values).map(([key, value]) => [key, value ?? null] as const);
    this.#publish("custom", { values: Object.fromEntries(entries) });
  }

  /** Speech, as the recogniser reports it. A closed utterance becomes a turn by itself. */
  transcript(
    speaker: schema.Transcript["speaker"],
    text: string,
    options?: Fields<schema.Transcript, "speaker" | "text">,
  ): void {
    this.#publish("transcript", { ...options, speaker, text, ...this.#privacy });
    if (speaker === "user") this.#receipts.othersTurn();
  }

  /** One message of the model's history, unless `transcript` has already carried it. */
  turn(
    role: schema.Turn["role"],
    content?: Reply["content"],
    options: Fields<schema.Turn, "role" | keyof Reply> & Omit<Reply, "content"> = {},
  ): void {
    const turn = { ...options, ...turnFields({ ...options, content }), role };
    const stamp = role === "assistant" ? this.#receipts.stamp(turn) : undefined;
    const privacy = role === "system" || role === "developer" ? undefined : this.#privacy;
    this.#publish("turn", { ...turn, ...stamp, ...privacy });
    if (role === "user" || role === "tool") this.#receipts.othersTurn();
  }

  /** All that either speaker says until `during` has finished is sensitive, whoever publishes it. */
  async private<T>(during: () => T | Promise<T>): Promise<T> {
    if (!this.#privateDepth++) this.#publish("private", { on: true });
    try {
      return await during();
    } finally {
      if (!--this.#privateDepth) this.#publish("private", { on: false });
    }
  }

  /** The model refused the context, so compact now. With `exhausted`, the session fails. */
  overflow(model: string, error: string, options?: Fields<schema.Overflow, "model" | "error">): void {
    this.#publish("overflow", { ...options, model, error });
  }

  /** False if something is still unsent after the timeout, or was dropped or refused since the last flush. */
  async flush(): Promise<boolean> {
    const sent = await this.#parts.outbox.flush(this.#parts.timeoutMs, { throughFailures: true });
    return !this.#untoldLosses("all") && sent;
  }

  /** The card. If cuecard cannot be read, it is empty, and there is a warning. */
  async context(query: Omit<schema.CardQuery, "include"> & { include?: Section[] } = {}): Promise<Card> {
    try {
      const read = { query, extraMs: query.wait_ms };
      const { answer, complete } = await this.#reader.ask<schema.Card>("GET", ["context"], "text", read);
      return complete ? answer : { ...answer, pending: true };
    } catch (error) {
      this.#goOn(error, "with an empty card");
      return { text: "", memories: [], pending: false, version: null };
    }
  }

  /**
   * The model's next request: valid for the provider, compacted, and holding an active HUD. It rejects while
   * events are unsent, and once for turns or speech that were dropped.
   */
  async history<P extends Provider = "openai">({
    with_hud = true,
    ...query
  }: schema.HistoryQuery & { provider?: P; with_hud?: boolean } = {}): Promise<History<P>> {
    const { answer } = await this.#reader.ask<schema.HistoryView>("GET", ["history"], "messages", {
      query,
      needsAll: true,
    });
    const lost = this.#untoldLosses("history");
    if (lost)
      throw new CuecardError(
        `the history of ${JSON.stringify(this.id)} lacks ${lost} dropped or refused event(s)`,
      );
    if (answer.receipt) this.#receipts.read(answer.receipt, with_hud ? answer.hud : null);
    if (query.provider === "gemini") answer.messages = answer.messages.map(forGeminiSdk);
    return (with_hud ? holdingHud(answer, query) : answer) as History<P>;
  }

  /** `base` with cuecard's instructions. If cuecard cannot be read, `base` as it is, and a warning. */
  async prompt(base: string, options?: Omit<schema.PromptRequest, "base">): Promise<string> {
    try {
      return (
        await this.#reader.ask<schema.Prompt>("POST", ["prompt"], "prompt", { body: { ...options, base } })
      ).answer.prompt;
    } catch (error) {
      this.#goOn(error, "with the prompt as it was");
      return base;
    }
  }

  /**
   * The value for the provider's `tools` field. If cuecard cannot be read, no tools, and a warning.
   * Gemini's are for its Live API, unless `live` is false.
   */
  async tools<P extends schema.ToolProvider>(
    provider: P,
    { live = true, ...query }: schema.ToolsQuery & { live?: boolean } = {},
  ): Promise<Tools[P][]> {
    const { api, start, timeoutMs } = this.#parts;
    try {
      const declared = await api.json<Json[]>(
        { method: "GET", path: ["tools", provider], query, timeoutMs },
        "length",
      );
      // A live call ends when someone hangs up, so only a task is offered a way to finish.
      const isOffered = (name: string) => name !== "finish_task" || start?.platform === "background";
      const { tools, names } = offering(provider, declared, isOffered, live);
      if (this.#wiredTools !== names.join()) this.#publish("session.wired", { tools: names });
      this.#wiredTools = names.join();
      return tools as Tools[P][];
    } catch (error) {
      this.#goOn(error, "without cuecard's tools");
      return [];
    }
  }

  /** Runs a model's call, whose arguments are an object or JSON. A failure is text for the model. */
  async callTool(name: string, args?: unknown): Promise<ToolResult> {
    const failed = (text: string) => ({ text, is_error: true });
    if (!TOOLS.includes(name)) return failed(`There is no tool named ${JSON.stringify(name)}.`);
    let body;
    try {
      body = encode(typeof args === "string" ? JSON.parse(args || "{}") : (args ?? {}));
    } catch {
      return failed(`The arguments of ${name} are not valid JSON.`);
    }
    try {
      const { answer } = await this.#reader.ask<schema.ToolResult>("POST", ["tools", name], "text", { body });
      return { text: answer.text, is_error: false };
    } catch (error) {
      if (!(error instanceof CuecardError)) throw error;
      this.#parts.warn(`${name} failed: ${error.message}`);
      // The model can put these right.
      if ([400, 409, 413, 422].includes(error.status ?? 0))
        return failed(`${name} was refused: ${error.detail}`);
      if (name === "getContext") return { text: NO_CONTEXT, is_error: false };
      return failed(`${name} is unavailable, and may not have been recorded.`);
    }
  }

  /** What `cuecard inspect` shows. */
  async state(): Promise<schema.SessionState> {
    return (await this.#reader.ask<schema.SessionState>("GET", [], "status", { needsAll: true })).answer;
  }

  /** Lets a page publish `page` and `custom` events to this session alone. */
  async browserToken(): Promise<string> {
    return (await this.#reader.ask<schema.SessionToken>("POST", ["tokens"], "token", { needsAll: true }))
      .answer.token;
  }

  /** Context, profile, HUD, compaction and lifecycle events, up to `ended`. It reconnects by itself. */
  stream({ signal }: { signal?: AbortSignal } = {}): AsyncGenerator<schema.Output> {
    return follow(this.#parts.api, this.#parts.outbox.socket, this.#parts.warn, signal);
  }

  get #knownUser(): string | undefined {
    return this.#userId === undefined || isPlaceholder(this.#userId) ? undefined : this.#userId;
  }

  /** Events are marked too, since turns and speech reach the server on different topics. */
  get #privacy() {
    return this.#privateDepth ? { sensitive: true } : undefined;
  }

  #goOn(error: unknown, how: string): void {
    if (!(error instanceof CuecardError)) throw error;
    this.#parts.warn(`going on ${how}: ${error.message}`);
  }

  #untoldLosses(kind: "all" | "history"): number {
    const untold = this.#parts.outbox.lost[kind] - this.#lossesTold[kind];
    this.#lossesTold[kind] += untold;
    return untold;
  }

  #publish(type: schema.Event["type"], fields: Json): void {
    // Always later than the last, since history is ordered by it.
    this.#lastAt = Math.max(Date.now() / 1000, this.#lastAt + TICK_S);
    const envelope = { type, session_id: this.id, id: this.#nextId(), user_id: this.#userId };
    this.#parts.outbox.put({ ...fields, at: fields.at ?? this.#lastAt, ...envelope } as schema.Event);
  }
}
