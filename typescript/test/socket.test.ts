import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import type { ClientOptions, Session } from "cuecard";

import { connect, contents, hang, proxy, unique } from "./support.js";

const DOOR = "Parcels go to the side door";
type Proxy = Awaited<ReturnType<typeof proxy>>;

async function until(check: () => unknown) {
  for (const deadline = Date.now() + 60_000; !(await check()); await sleep(5))
    assert.ok(Date.now() < deadline);
}

/** Returns once a card has come with no request. */
function untilOnSocket(front: Proxy, call: Session) {
  return until(async () => {
    front.requests.length = 0;
    await call.context();
    return !front.requests.length;
  });
}

async function onSocket(t: TestContext, options: ClientOptions = {}) {
  const front = Object.assign(await proxy(t), { upgrades: "pass" });
  const { client, warnings } = connect(t, { url: front.url, ...options });
  const user_id = unique();
  const call = client.session(unique(), { user_id });
  await untilOnSocket(front, call);
  return { front, client, call, warnings, user_id };
}

test("a call needs one connection, and closes it", async (t) => {
  const { front, client, call, user_id, warnings } = await onSocket(t);
  await client.memories.add([{ user_id, text: DOOR }]);
  front.requests.length = 0;
  const stream = call.stream();
  await stream.next();
  call.transcript("user", "Where do my parcels go?", { state: "turn_end", userId: "x" } as object);
  assert.ok((await call.context({ wait_ms: 20_000, include: ["memories"] })).text.includes(DOOR));
  await call.end();
  const outputs = [];
  for await (const output of stream) outputs.push(output);
  assert.ok(JSON.stringify(outputs).includes(DOOR));
  assert.deepEqual([outputs.at(-1)?.type, front.requests], ["ended", []]);
  assert.match(warnings.join(), /did you mean user_id/);
  await until(() => !front.sockets.size);
});

test("neither events nor a card wait for an acknowledgement", async (t) => {
  const { front, call } = await onSocket(t);
  const held = (front.held = [] as (() => void)[]);
  front.chunksSent = 0;
  for (const n of [1, 2, 3]) {
    call.page(`/${n}`);
    await until(() => front.chunksSent >= n);
  }
  const reading = call.context();
  await until(() => front.chunksSent >= 4);
  front.held = undefined;
  for (const pass of held) pass();
  assert.match((await reading).text, /\/3/);
  assert.deepEqual(front.requests, []);
});

test("a break at any point loses and doubles nothing", async (t) => {
  for (let point = 0; ; point++) {
    const { front, call, warnings } = await onSocket(t);
    front.cutAt = point;
    for (const word of ["one", "two"]) {
      for (const letter of word) {
        call.transcript("agent", letter, { op: "append" });
        await new Promise(setImmediate);
      }
      call.transcript("agent", "", { op: "append", state: "turn_end" });
      call.turn("user", word.toUpperCase());
      call.page(`/${word}`);
      const card = await call.context({ wait_ms: 20_000 });
      assert.ok(card.text.includes(`/${word}`) && !card.pending);
    }
    assert.deepEqual([await contents(call), warnings], [["one", "ONE", "two", "TWO"], []]);
    if (front.cutAt < Infinity) return assert.ok(point > 3);
  }
});

test("a stream and a call outlive their socket, and get another", async (t) => {
  const { front, call } = await onSocket(t);
  const stream = call.stream();
  await stream.next();
  for (const socket of front.sockets) socket.destroy();
  await until(() => !front.sockets.size);
  await untilOnSocket(front, call);
  await call.end();
  let last;
  for await (last of stream);
  assert.deepEqual([last?.type, front.upgradesAsked], ["ended", 2]);
});

test("aborting a stream or closing the client ends it", async (t) => {
  const { front, client, call } = await onSocket(t);
  const abort = new AbortController();
  for (const [signal, stop] of [
    [abort.signal, () => abort.abort()],
    [undefined, () => client.close()],
  ] as const) {
    const stream = call.stream({ signal });
    await stream.next();
    const next = stream.next();
    await stop();
    assert.ok((await next).done);
  }
  assert.deepEqual(front.requests, []);
});

test("a socket that dies unnoticed still gives a card", async (t) => {
  const { front, call } = await onSocket(t, { timeoutMs: 4000 });
  front.upgrades = "swallow";
  call.turn("user", "hello");
  assert.ok((await call.context()).version);
  assert.deepEqual(await contents(call), ["hello"]);
});

test("a socket that dies unnoticed is left before the client closes", async (t) => {
  const { front, client, call, warnings } = await onSocket(t, { timeoutMs: 4000 });
  front.upgrades = "swallow";
  call.turn("user", "goodbye");
  await client.close();
  assert.deepEqual([warnings, await contents(connect(t).client.join(call.id))], [[], ["goodbye"]]);
});

test("a late card comes by whichever way answers first", async (t) => {
  const { front, call } = await onSocket(t, { timeoutMs: 4000 });
  const held = (front.held = [] as (() => void)[]);
  front.faults.push(hang);
  const reading = call.context();
  await until(() => front.requests.length);
  for (const pass of held.splice(0)) pass();
  assert.ok((await reading).version);
  assert.ok((await call.context()).version);
  assert.equal(front.requests.length, 2);
  front.held = undefined;
  await untilOnSocket(front, call);
  assert.equal(front.upgradesAsked, 2);
});

test("a refused event costs no other, nor their order, nor the card", async (t) => {
  const { call, warnings } = await onSocket(t);
  call.transcript("agent", "a", { op: "append" });
  call.turn("tool", "it has no tool_call_id");
  call.page("/kept");
  await Promise.resolve();
  call.transcript("agent", "b", { op: "append", state: "turn_end" });
  assert.match((await call.context()).text, /\/kept/);
  await assert.rejects(call.history(), /lacks 1/);
  assert.deepEqual(await contents(call), ["ab"]);
  assert.match(warnings.join(), /tool_call_id/);
});

for (const how of ["refuse", "hang", "swallow", "switched off", "absent"] as const) {
  test(`without a socket nothing waits for one: ${how}`, async (t) => {
    const front = await proxy(t);
    const isTried = how !== "switched off" && how !== "absent";
    front.upgrades = isTried ? how : "pass";
    if (how === "absent") {
      const { WebSocket } = globalThis;
      Reflect.deleteProperty(globalThis, "WebSocket");
      t.after(() => Object.assign(globalThis, { WebSocket }));
    }
    const { client, warnings } = connect(t, { url: front.url, websocket: how !== "switched off" });
    const call = client.session(unique());
    for (const page of ["/a", "/b", "/c"]) {
      call.page(page);
      assert.ok((await call.context()).text.includes(page));
    }
    let last;
    for await (last of call.stream()) await call.end();
    assert.deepEqual([last?.type, warnings, front.upgradesAsked > 0], ["ended", [], isTried]);
    assert.equal(front.requests.filter(({ url }) => url.pathname.endsWith("/context")).length, 3);
  });
}
