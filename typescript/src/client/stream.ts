// Reads a session's outputs, from its socket or as server-sent events, across lost connections.

import { createParser } from "eventsource-parser";

import { CuecardError } from "../error.js";
import type { Output } from "../schemas.js";
import type { Api, Warn } from "./api.js";
import type { SessionSocket } from "./sockets.js";

const SILENCE_MS = 60_000; // several heartbeats
const FIRST_DELAY_MS = 100;
const LONGEST_DELAY_MS = 5000;
const REMEMBERED_IDS = 256;

export async function* follow(
  api: Api,
  socket: SessionSocket,
  warn: Warn,
  signal?: AbortSignal,
): AsyncGenerator<Output> {
  const isNew = skippingRepeats();
  const isOver = () => api.closed || signal?.aborted;
  let delay = FIRST_DELAY_MS;
  while (!isOver()) {
    let retryAfterMs = 0;
    try {
      await socket.settle();
      if (isOver()) return;
      const { link, sessionId } = socket;
      const outputs = link && !link.isStreaming ? link.outputs(signal) : serverSent(api, sessionId, signal);
      for await (const output of outputs) {
        delay = FIRST_DELAY_MS;
        if (output && isNew(output)) yield output;
        if (output?.type === "ended" || isOver()) return;
      }
    } catch (error) {
      if (!(error instanceof CuecardError) || isFinal(error)) throw error;
      if (isOver()) return;
      if (delay === FIRST_DELAY_MS) warn(`reconnecting to the stream: ${error.message}`);
      retryAfterMs = error.retryAfterMs;
    }
    // In short steps, so that closing the client or aborting is soon noticed.
    for (let left = Math.max(delay, retryAfterMs); left > 0 && !isOver(); left -= FIRST_DELAY_MS) {
      await new Promise((resolve) => setTimeout(resolve, FIRST_DELAY_MS));
    }
    delay = Math.min(delay * 2, LONGEST_DELAY_MS);
  }
}

/** Each output, and nothing for any other sign of life. */
async function* serverSent(api: Api, id: string, signal?: AbortSignal): AsyncGenerator<Output | undefined> {
  const request = { method: "GET" as const, path: ["sessions", id, "stream"], timeoutMs: SILENCE_MS };
  const outputs: Output[] = [];
  const parser = createParser({ onEvent: ({ data }) => outputs.push(parse(data)) });
  for await (const chunk of api.chunks(request, { signal })) {
    parser.feed(chunk);
    yield* [undefined, ...outputs.splice(0)];
  }
}

function isFinal({ status }: CuecardError): boolean {
  return status !== undefined && status < 500 && status !== 408 && status !== 429;
}

function parse(data: string): Output {
  try {
    return JSON.parse(data) as Output;
  } catch {
    throw new CuecardError("unexpected answer: a stream event is not JSON");
  }
}

function skippingRepeats(): (output: Output) => boolean {
  const seen: string[] = [];
  const current = new Map<string, string>();
  return (output) => {
    // These are state, and may return to what they were.
    if (output.type === "context" || output.type === "profile") {
      const source = output.type === "context" ? output.data.source : "profile";
      if (current.get(source) === output.id) return false;
      current.set(source, output.id);
    } else {
      if (seen.includes(output.id)) return false;
      if (seen.push(output.id) > REMEMBERED_IDS) seen.shift();
    }
    return true;
  };
}
