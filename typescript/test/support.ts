// tests/typescript/test_package.py runs these against a real server, with the package installed from its tarball.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, request, type ServerResponse } from "node:http";
import { type AddressInfo, createConnection } from "node:net";
import type { Duplex } from "node:stream";
import { buffer } from "node:stream/consumers";
import type { TestContext } from "node:test";

import { Client, type ClientOptions, type Session } from "cuecard";

export const unique = () => randomUUID();

export function connect(t: TestContext, options: ClientOptions = {}) {
  const warnings: string[] = [];
  const client = new Client({
    timeoutMs: 20_000,
    onWarning: (message) => warnings.push(message),
    ...options,
  });
  t.after(() => client.close());
  return { client, warnings };
}

export async function contents(call: Session) {
  return (await call.history({ view: "full" })).messages.map((message) => message.content);
}

type Fault = (response: ServerResponse, forward: () => Promise<IncomingMessage>) => unknown;

export const drop: Fault = (response) => response.destroy();
export const hang: Fault = () => undefined;
export const loseAnswer: Fault = async (response, forward) => {
  (await forward()).resume();
  response.destroy();
};

/**
 * Stands before the real server. A request meets the next of `faults`, or else `always`, or goes through.
 * An upgrade meets `upgrades`.
 */
export async function proxy(t: TestContext) {
  const state = {
    url: "",
    faults: [] as Fault[],
    /** Before `faults`, for requests that publish. */
    nextBatch: [] as Fault[],
    always: undefined as Fault | undefined,
    bodies: [] as string[],
    batches: [] as Record<string, unknown>[][],
    requests: [] as { url: URL; at: number }[],
    upgrades: "refuse" as "refuse" | "hang" | "swallow" | "pass",
    upgradesAsked: 0,
    sockets: new Set<Duplex>(),
    /** Sockets are cut in the middle of this chunk, counted in both directions together. */
    cutAt: Infinity,
    /** While it is an array, what the server sends on a socket waits in it. */
    held: undefined as (() => void)[] | undefined,
    chunksSent: 0,
    cut: () => {
      server.closeAllConnections();
      for (const socket of state.sockets) socket.destroy();
    },
  };
  const upgrade = ({ url, rawHeaders }: IncomingMessage, near: Duplex) => {
    state.upgradesAsked++;
    state.sockets.add(near);
    near.on("error", () => undefined).on("close", () => state.sockets.delete(near));
    if (state.upgrades === "refuse") return near.end("HTTP/1.1 403 Forbidden\r\n\r\n").resume();
    if (state.upgrades === "hang") return near;
    const far = createConnection(Number(new URL(process.env.CUECARD_URL ?? "").port), "127.0.0.1");
    const head = rawHeaders.map((part, n) => (n % 2 ? `${part}\r\n` : `${part}: `)).join("");
    far.write(`GET ${url} HTTP/1.1\r\n${head}\r\n`);
    const pass = (to: Duplex, chunk: Buffer) => {
      if (state.cutAt-- > 0) return to.write(chunk);
      state.cutAt = Infinity;
      return to.write(chunk.subarray(0, chunk.length >> 1), () => near.destroy());
    };
    far.on("error", () => undefined).on("close", () => near.destroy());
    far.on("data", (chunk) => state.held?.push(() => pass(near, chunk)) ?? pass(near, chunk));
    near.on("close", () => far.destroy()).on("end", () => near.destroy());
    return near.on("data", (chunk: Buffer) => {
      state.chunksSent++;
      if (state.upgrades === "pass") pass(far, chunk);
    });
  };
  const handle = async (incoming: IncomingMessage, response: ServerResponse) => {
    const { method, headers } = incoming;
    const url = new URL(`${process.env.CUECARD_URL}${incoming.url}`);
    state.requests.push({ url, at: performance.now() });
    const body = await buffer(incoming);
    state.bodies.push(String(body));
    const publishes = url.pathname === "/v1/events";
    if (publishes) state.batches.push(JSON.parse(String(body)) as []);
    const forward = async () => {
      const outgoing = request(url, { method, headers, agent: false }).end(body);
      response.on("close", () => outgoing.destroy());
      return ((await once(outgoing, "response")) as [IncomingMessage])[0].on("error", () => undefined);
    };
    const fault = (publishes ? state.nextBatch.shift() : undefined) ?? state.faults.shift() ?? state.always;
    if (fault) return fault(response, forward);
    const answer = await forward();
    return answer.pipe(response.writeHead(answer.statusCode ?? 502, answer.headers));
  };
  const server = createServer((incoming, response) => {
    handle(incoming, response).catch(() => response.destroy());
  }).listen(0, "127.0.0.1");
  await once(server.on("upgrade", upgrade), "listening");
  t.after(() => {
    server.close();
    state.cut();
  });
  state.url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return state;
}

/** A client behind a proxy, with a session that has started. */
export async function behindProxy(t: TestContext, options: ClientOptions = {}) {
  const front = await proxy(t);
  const { client, warnings } = connect(t, { url: front.url, ...options });
  const call = client.session(unique());
  while (!(await call.flush()));
  front.batches.length = front.requests.length = 0;
  return { front, client, call, warnings };
}
