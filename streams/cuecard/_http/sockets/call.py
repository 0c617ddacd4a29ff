"""Answers the frames of one open socket, with what the routes would answer.

One task takes them in order. Events that arrive while earlier ones are on their way to the log go there
together, next: so a slow log costs no throughput, and nothing can overtake what it failed to store.
"""

import asyncio
import contextlib
import time
from collections.abc import Coroutine, Iterator
from itertools import chain, groupby
from typing import Any

import msgspec
from starlette.types import Receive, Send

from cuecard._core.errors import Invalid, Refusal
from cuecard._core.events import Event
from cuecard._core.ignored import first_few, unknown_fields
from cuecard._core.parsing import decode_json, parse
from cuecard._http import problems
from cuecard._http.access import Caller
from cuecard._http.admission import LIVE_BYTES, Admission
from cuecard._http.context import RequestContext, session_ref
from cuecard._http.routes.cards import CardQuery, card_request
from cuecard._http.routes.events import check_token
from cuecard._http.routes.sessions import next_news
from cuecard._http.sockets.frames import Frame, is_one_partial, read_frame
from cuecard._log.records import Outgoing, Positions, encode_token, merge
from cuecard._log.shares import Pace, paced
from cuecard._sessions.requests import AwaitNews, ReadCard, SessionRef
from cuecard._telemetry.logs import Log

_log = Log("cuecard.server")
_MOST_CARDS = 16
# Every socket's lone partials go to the log together, on this beat. Any other frame takes them along at once.
_BEAT_S = 0.05


class Overtaking(Refusal):
    status = 424


class CallSocket:
    def __init__(
        self, context: RequestContext, admission: Admission, caller: Caller, session_id: str, send: Send
    ) -> None:
        self._context, self._admission, self._worker = context, admission, context.worker
        self._caller, self._tenant, self._session_id = caller, caller.tenant, session_id
        self._send = send
        self._reached: Positions = {}
        self._last_accepted: int | None = None
        self._taking = asyncio.Lock()
        self._cards: set[asyncio.Task[None]] = set()
        self._stream: asyncio.Task[None] | None = None

    async def read(self, receive: Receive, ended: asyncio.Event) -> None:
        while True:
            messages = [await receive()]
            if not messages[0]["more"] and is_one_partial(messages[0].get("bytes", b"")):
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_BEAT_S - time.monotonic() % _BEAT_S):
                        messages.append(await receive())
            while messages[-1]["more"]:
                messages.append(await receive())
            if ended.is_set():
                return
            arrived = [message["bytes"] for message in messages if "bytes" in message]
            if arrived:
                pace: Pace = "live" if sum(map(len, arrived)) <= LIVE_BYTES else "bulk"
                async with self._taking:
                    await self._take(arrived, pace)
            if len(arrived) < len(messages):
                return

    async def answered(self) -> None:
        """Returns once all that was taken has had its answer."""
        async with self._taking:
            await asyncio.gather(*self._cards)

    def abandon(self) -> None:
        for task in filter(None, (*self._cards, self._stream)):
            task.cancel()

    async def _take(self, arrived: list[bytes], pace: Pace) -> None:
        shares = self._worker.shares
        try:
            await self._admission.check_lag(self._tenant, pace, len(arrived))
        except Refusal as refusal:
            async for data in paced(arrived):
                await self._refuse(read_frame(data), refusal)
            return
        # Answers are sent outside the share: while it waited for a slow reader, bulk work would give way.
        for is_events, run in groupby(map(read_frame, arrived), lambda frame: frame.kind == "events"):
            if is_events:
                for answer in await shares.run(self._tenant, pace, self._publish, run):
                    await self._answer(answer)
            else:
                async for frame in paced(run):
                    try:
                        await self._ask(frame)
                    except Exception as error:
                        await self._refuse(frame, error)

    async def _publish(self, run: Iterator[Frame]) -> list[dict[str, Any]]:
        frames, records = list[Frame](), list[Outgoing]()
        failures: dict[int, Exception] = {}
        async for place, frame in paced(enumerate(run)):
            frames.append(frame)
            try:
                records += await self._check(frame)
                self._last_accepted = frame.id
            except Exception as error:
                failures[place], self._last_accepted = error, None
        token = ""
        if len(failures) < len(frames):
            try:
                token = await self._store(records)
            except Exception as error:
                failures, self._last_accepted = dict.fromkeys(range(len(frames)), error) | failures, None
        return [
            self._problem(frame, failures[place]) if place in failures else frame.answer(token=token)
            for place, frame in enumerate(frames)
        ]

    async def _check(self, frame: Frame) -> list[Outgoing]:
        if frame.refusal:
            raise frame.refusal
        if not self._caller.session_id:
            self._caller.need("publish")
        if frame.follows not in (None, self._last_accepted):
            raise Overtaking(
                f"the events that these follow ({frame.follows}) were not accepted; nothing was stored"
            )
        body = await self._context.decode(frame.body)
        for item in body if isinstance(body, list) else (body,):
            if isinstance(item, dict) and item.get("session_id") is None:
                item["session_id"] = self._session_id
        records, warnings = await self._worker.ingest.check(self._tenant, body, self._permit)
        if warnings:
            frame.warnings = first_few(chain(frame.warnings, warnings))
        return records

    def _permit(self, event: Event) -> None:
        if self._caller.session_id:
            self._caller.permit(event)
        elif event.session_id != self._session_id:
            raise Invalid.at("session_id", "this socket is for another session")

    async def _store(self, records: list[Outgoing]) -> str:
        if by_token := bool(self._caller.session_id):
            await check_token(self._context, self._caller)
        positions = await self._worker.ingest.store(self._tenant, records, by_token=by_token)
        merge(self._reached, positions)
        return encode_token(positions)

    async def _ask(self, frame: Frame) -> None:
        if frame.refusal:
            raise frame.refusal
        if frame.kind == "ping":
            return await self._answer(frame.answer())
        self._caller.need("read")
        body = decode_json(frame.body, self._worker.config)
        return await (self._start_card if frame.kind == "card" else self._switch_stream)(frame, body)

    async def _start_card(self, frame: Frame, body: Any) -> None:
        if not isinstance(body, dict):
            raise Invalid.at("card", "expected its parameters, as a JSON object")
        if isinstance(include := body.get("include"), str):  # as in a query
            body["include"] = [include]
        asked = parse(CardQuery, body, self._worker.config, "card.")
        frame.warnings = first_few(chain(frame.warnings, unknown_fields(asked, body, "card.")))
        request = card_request(self._session(asked.after), asked)
        if len(self._cards) >= _MOST_CARDS:
            await asyncio.wait(self._cards, return_when=asyncio.FIRST_COMPLETED)
        self._cards.add(task := self._start(frame, self._send_card(frame, request)))
        task.add_done_callback(self._cards.discard)

    async def _send_card(self, frame: Frame, request: ReadCard) -> None:
        card = await self._worker.shares.run(self._tenant, "live", self._context.ask, request)
        await self._answer(frame.answer(card=card))

    async def _switch_stream(self, frame: Frame, is_on: Any) -> None:
        if not isinstance(is_on, bool):
            raise Invalid.at("stream", "expected true or false")
        if self._stream:
            self._stream.cancel()
            await asyncio.wait([self._stream])  # for its place in the quota
            self._stream = None
        if is_on:
            self._stream = self._start(frame, self._send_outputs(frame, self._session([])))
        else:
            await self._answer(frame.answer())

    async def _send_outputs(self, frame: Frame, session: SessionRef) -> None:
        with self._worker.quotas.stream(self._tenant):
            news, cursor = await self._context.ask(AwaitNews(session))
            await self._answer(frame.answer())
            while True:
                for output in news:
                    await self._answer({"id": frame.id, "output": output})
                news, cursor = await next_news(self._context, SessionRef(session.tenant, session.id), cursor)

    def _session(self, after: list[str]) -> SessionRef:
        session = session_ref(self._tenant, self._session_id, after)
        merge(session.after, self._reached)
        return session

    def _start(self, frame: Frame, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        async def or_refuse() -> None:
            try:
                await work
            except Exception as error:
                await self._refuse(frame, error)

        task = asyncio.create_task(or_refuse())
        task.add_done_callback(lambda _: work.close())  # it may be cancelled before it has begun
        return task

    async def _refuse(self, frame: Frame, error: Exception) -> None:
        if frame.kind == "events":
            self._last_accepted = None
        await self._answer(self._problem(frame, error))

    def _problem(self, frame: Frame, error: Exception) -> dict[str, Any]:
        if not isinstance(error, Refusal):
            _log.error("a frame could not be answered", error)
        return {"id": frame.id, "error": problems.in_frame(error, self._tenant, self._worker.metrics)}

    async def _answer(self, answer: dict[str, Any]) -> None:
        await self._send({"type": "websocket.send", "text": msgspec.json.encode(answer).decode()})
