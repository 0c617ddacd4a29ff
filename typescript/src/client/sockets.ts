// When a session has a WebSocket. Nothing waits long for one: until it is open, HTTP does the work.

import type { Api } from "./api.js";
import { Link } from "./link.js";

const FIRST_PAUSE_MS = 1000;
const LONGEST_PAUSE_MS = 60_000;
const IDLE_MS = 5000; // short, since an open socket keeps Node from exiting
const STREAM_WAITS_MS = 250;
const ASKED_BEFORE_JOINING = 2;

/** A client's. After a failure none is opened for a while, since the next would meet the same. */
export class Sockets {
  readonly #links = new Set<Link>();
  #pauseMs = 0;
  #notBefore = 0;

  constructor(
    private readonly api: Api,
    private readonly isOn: boolean,
  ) {}

  open(sessionId: string, on: { quiet: () => void; closed: () => void }): Link | undefined {
    if (!this.isOn || this.api.closed || performance.now() < this.#notBefore) return undefined;
    const closed = (hasFailed: boolean) => {
      this.#links.delete(link);
      if (link.hasOpened) this.#pauseMs = 0;
      if (hasFailed) this.#pause();
      on.closed();
    };
    let link: Link;
    try {
      link = new Link(this.api, sessionId, { ...on, closed });
    } catch {
      this.#pause(); // the runtime has no WebSocket, or forbids this one
      return undefined;
    }
    this.#links.add(link);
    return link;
  }

  close(): void {
    for (const link of this.#links) link.close();
  }

  #pause(): void {
    if (performance.now() < this.#notBefore) return;
    this.#pauseMs = Math.min(2 * this.#pauseMs || FIRST_PAUSE_MS, LONGEST_PAUSE_MS);
    this.#notBefore = performance.now() + this.#pauseMs;
  }
}

export class SessionSocket {
  #link: Link | undefined;
  #watch: ReturnType<typeof setInterval> | undefined;
  #usesToWait: number;
  #wasUsed = false;
  #isReleased = false;

  constructor(
    private readonly sockets: Sockets,
    readonly sessionId: string,
    { isJoined }: { isJoined: boolean },
  ) {
    // A gateway joins for a request or two, which would cost less than a socket does.
    this.#usesToWait = isJoined ? ASKED_BEFORE_JOINING : 0;
  }

  get link(): Link | undefined {
    return this.#link?.isOpen ? this.#link : undefined;
  }

  /** There is work that a socket could do, so one is opened for the next time. */
  want(): void {
    this.#wasUsed = true;
    if (this.#usesToWait) {
      this.#usesToWait--;
    } else if (!this.#isReleased && !this.#link) {
      const closed = () => {
        clearInterval(this.#watch);
        this.#link = undefined;
      };
      this.#link = this.sockets.open(this.sessionId, { quiet: () => this.#closeIfDone(), closed });
      if (this.#link) this.#watch = setInterval(() => this.#checkIdle(), IDLE_MS);
    }
  }

  /** Worth a short wait, since a stream stays where it began. Ask `link` afterwards. */
  async settle(): Promise<void> {
    this.#usesToWait = 0;
    this.want();
    if (this.#link && !this.#link.isOpen) await this.#link.settled.wait(STREAM_WAITS_MS);
  }

  /** The call is over. */
  release(): void {
    this.#isReleased = true;
    this.#closeIfDone();
  }

  #closeIfDone(): void {
    if (this.#isReleased && (this.#link?.isQuiet || !this.link)) this.#link?.close();
  }

  #checkIdle(): void {
    if (!this.#wasUsed) {
      if (this.link?.isQuiet) this.link.close();
      else this.link?.ask(""); // a script never sees the server's pings, so a stream could die unnoticed
    }
    this.#wasUsed = false;
  }
}
