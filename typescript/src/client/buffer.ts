// One session's unsent events: merged where nothing is lost, and bounded.

import type { Event, Transcript } from "../schemas.js";
import type { Warn } from "./api.js";
import { encode } from "./json.js";

const MOST_BYTES = 16 * 2 ** 20;
const MOST_EVENT_BYTES = 2 * 2 ** 20; // the highest that a server's max_event_bytes goes
const BATCH_EVENTS = 200;
const BATCH_BYTES = 2 ** 20;
const MERGE_SPAN_S = 0.5; // well under the silence that closes an utterance

/** The least is dropped first. */
enum Worth {
  Replaceable,
  History,
  State,
  Brief,
  Lifecycle,
}

export interface Entry {
  number: number;
  type: Event["type"];
  json: string;
  bytes: number;
  worth: Worth;
  partial?: Transcript & { at: number };
  /** The time of the segment's previous partial, for as long as a later one may be merged into this. */
  follows?: number;
}

export class Buffer {
  #entries: Entry[] = [];
  readonly #lastSpeech = new Map<string, Entry>();
  #bytes = 0;
  #overflowing = false;
  #hasGoal = false;
  added = 0;
  /** Events that will never arrive, but for partials that a later one replaces. */
  readonly lost = { all: 0, history: 0 };

  constructor(
    private readonly capacity: number,
    private readonly warn: Warn,
  ) {}

  get length(): number {
    return this.#entries.length;
  }

  get first(): Entry | undefined {
    return this.#entries[0];
  }

  add(event: Event): void {
    const entry: Entry = { number: this.added, ...measured(event), worth: this.#worth(event) };
    if (entry.bytes > MOST_EVENT_BYTES) {
      const problem = `it is ${entry.bytes} bytes, and no server takes more than ${MOST_EVENT_BYTES}`;
      this.warn(`a ${event.type} event was refused: ${problem}`);
      return this.#countLost(entry);
    }
    if (event.type === "transcript") {
      const last = this.#lastSpeech.get(event.speaker);
      if (isPartial(event) && typeof event.at === "number") {
        entry.partial = { ...event, at: event.at < 1e11 ? event.at : event.at / 1000 };
        if (last?.partial && continues(last.partial, event)) {
          if (this.#merge(last, entry.partial)) return this.#trim();
          entry.follows = last.partial.at;
        }
      }
      this.#lastSpeech.set(event.speaker, entry);
    }
    this.added++;
    this.#entries.push(entry);
    this.#bytes += entry.bytes;
    this.#trim();
  }

  addFirst(events: Event[]): void {
    const number = this.first?.number ?? this.added;
    this.added = Math.max(this.added, number + 1);
    const entries = events.map((event) => ({ number, ...measured(event), worth: Worth.Lifecycle }));
    this.#entries.unshift(...entries);
    for (const { bytes } of entries) this.#bytes += bytes;
  }

  isWithin(entries: Set<Entry>): boolean {
    return this.#entries.every((entry) => entries.has(entry));
  }

  /**
   * The oldest events. They stay until removed, and no longer change, since they may have arrived. Those in
   * `after` are on their way. They count towards the size, so that a server still knows every event that is
   * sent again.
   */
  batch(after?: Set<Entry>): Entry[] {
    const batch: Entry[] = [];
    let bytes = 0;
    for (const entry of this.#entries.slice(0, BATCH_EVENTS)) {
      bytes += entry.bytes;
      if (batch.length && bytes > BATCH_BYTES) break;
      entry.follows = undefined;
      batch.push(entry);
    }
    return batch.filter((entry) => !after?.has(entry));
  }

  remove(entries: Entry[], { lost = false } = {}): void {
    for (const entry of entries) {
      const index = this.#entries.indexOf(entry);
      if (index < 0) continue; // it was dropped while on its way
      this.#entries.splice(index, 1);
      this.#bytes -= entry.bytes;
      entry.follows = undefined;
      if (lost && entry.worth !== Worth.Replaceable) this.#countLost(entry);
    }
    if (!this.length) this.#overflowing = false;
  }

  clear(): void {
    this.remove([...this.#entries], { lost: true });
  }

  #countLost({ type }: Entry): void {
    this.lost.all++;
    if (type === "turn" || type === "transcript") this.lost.history++;
  }

  #worth(event: Event): Worth {
    let asks;
    if (event.type === "transcript") {
      if (isPartial(event)) return event.op === "append" ? Worth.History : Worth.Replaceable;
      asks = event.speaker === "user" && event.text !== "";
    } else if (event.type === "turn") {
      if (event.role === "system" || event.role === "developer") return Worth.Brief;
      asks = event.role === "user";
    } else {
      return ["session.started", "session.ended", "private"].includes(event.type)
        ? Worth.Lifecycle
        : Worth.State;
    }
    const isGoal = asks && !this.#hasGoal;
    this.#hasGoal ||= asks;
    return isGoal ? Worth.Brief : Worth.History;
  }

  /** The server reads pauses from `at`, so the first partial stays, and no long gap is opened. */
  #merge(entry: Entry, { op, text, at }: NonNullable<Entry["partial"]>): boolean {
    const earlier = entry.partial;
    if (!earlier || entry.follows === undefined || at - entry.follows > MERGE_SPAN_S) return false;
    Object.assign(earlier, op === "append" ? { text: earlier.text + text, at } : { text, op: "replace", at });
    if (op === "append") entry.worth = Worth.History;
    this.#bytes -= entry.bytes;
    Object.assign(entry, measured(earlier));
    this.#bytes += entry.bytes;
    return true;
  }

  #trim(): void {
    while (this.length > this.capacity || this.#bytes > MOST_BYTES) {
      if (!this.#overflowing) this.warn("the buffer is full, so old speech is being dropped");
      this.#overflowing = true;
      this.remove([this.#entries.reduce((least, e) => (e.worth < least.worth ? e : least))], { lost: true });
    }
  }
}

function measured(event: Event) {
  const json = encode(event);
  return { type: event.type, json, bytes: new TextEncoder().encode(json).length };
}

function isPartial({ state = "partial" }: Transcript): boolean {
  return state === "partial";
}

function continues(earlier: Transcript, partial: Transcript): boolean {
  const same = (["segment", "sensitive", "user_id"] as const).every(
    (name) => earlier[name] === partial[name],
  );
  return same && (partial.after ?? earlier.after) === earlier.after;
}
