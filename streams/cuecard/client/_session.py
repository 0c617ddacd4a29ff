"""One call: what is published to it, and what is read from it."""

import asyncio
import itertools
import json
import logging
import time
import uuid
from collections.abc import AsyncGenerator, Container, Coroutine, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any, Literal, Self

from pydantic import TypeAdapter

from cuecard._core.events import Event, Role, Speaker
from cuecard._core.settings import BACKGROUND, PLACEHOLDER_USER_IDS, plain_id
from cuecard.client._api import Api, CuecardError, encode
from cuecard.client._hud import holding_hud
from cuecard.client._memories import Memories
from cuecard.client._outbox import Outbox
from cuecard.client._reader import Reader
from cuecard.client._results import Card, History, Output, ToolResult
from cuecard.client._stream import follow
from cuecard.client._transports import Record
from cuecard.prompt import Augmentor
from cuecard.tools import Provider, declarations
from cuecard.tools._arguments import DECLARED_BY_DEFAULT, TOOLS

log = logging.getLogger("cuecard")

_EVENT: TypeAdapter[Event] = TypeAdapter(Event)
_NO_CONTEXT = "No context is available right now. Go on with what the user has told you."
_TICK_S = 1e-5


class Session:
    """Made by `Client.session` or `Client.join`.

    The methods that publish are not coroutines: they queue the event and return, from any thread, and
    raise only for a bad argument (ValueError). Reads see everything that was published before them.
    """

    def __init__(
        self, api: Api, outbox: Outbox, timeout: float, envelope: dict[str, Any], start: dict[str, Any] | None
    ) -> None:
        if not envelope["session_id"]:
            raise ValueError("session_id cannot be empty")
        self.id: str = envelope["session_id"]
        self.augmentor = Augmentor((start or {}).get("language"))
        """What `prompt` and the adapters apply. Change it before they do."""
        # A live call ends when someone hangs up, so only a task is offered a way to finish.
        is_task = start is not None and start["platform"] == BACKGROUND
        self.tool_names = [name for name in DECLARED_BY_DEFAULT if is_task or name != "finish_task"]
        """What `tools` and the adapters offer the model. Change it before they do."""
        self._default_tool_names = list(self.tool_names)
        self._private_depth = 0
        self._api = api
        self._outbox = outbox
        self._reader = Reader(api, outbox, self.id, timeout, is_joined=start is None)
        self._timeout = timeout
        self._envelope = envelope
        self._start = start
        self._loop = asyncio.get_running_loop()
        self._ids = map(f"{uuid.uuid4().hex[:16]}-{{}}".format, itertools.count())
        self._last_at = 0.0
        self._losses_told = {"flush": 0, "history": 0}
        self._has_speech = False
        self._last_signed_read: History | None = None
        self._wired: dict[str, Any] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        if self._start is not None:
            self._publish("session.started", **self._start)
        self._outbox.call_is_live = True
        return self

    async def __aexit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._outbox.call_is_live = False
        if self._start is not None:
            self._publish("session.ended", reason=error_type.__name__ if error_type else None)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._outbox.flush(self._timeout, through_failures=False)
        self._outbox.socket.release()

    def page(self, url: str, *, title: str | None = None, viewport: Mapping[str, Any] | None = None) -> None:
        self._publish("page", url=url, title=title, viewport=viewport)

    def user(
        self,
        *,
        user_id: str | None = None,
        name: str | None = None,
        email: str | None = None,
        role: str | None = None,
        preferences: Mapping[str, Any] | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        """Adds to what is known of the caller. `user_id` binds a call that began anonymously."""
        if user_id is not None:
            if not user_id or self._user_id not in (None, user_id):
                raise ValueError(f"cannot bind to {user_id!r}: a session has one user, whose id is not empty")
            self._envelope["user_id"] = user_id
        self._publish("user", name=name, email=email, role=role, preferences=preferences, settings=settings)

    async def sign_in(self, user_id: str) -> None:
        """Merges this call's guest into `user_id`, and goes on as them. Raises CuecardError."""
        if (guest := self._user_id) and guest != user_id:
            await self.state()  # so that the server has bound the call
            await Memories(self._api).merge(guest, into=user_id)
        self._envelope["user_id"] = None
        self.user(user_id=user_id)

    def custom(self, values: Mapping[str, Any]) -> None:
        """Merges application state into the card by key; None removes a key."""
        self._publish("custom", values=values)

    def transcript(
        self,
        speaker: Speaker,
        text: str,
        *,
        state: Literal["partial", "final", "turn_end", "interrupted"] = "partial",
        op: Literal["replace", "append"] = "replace",
        segment: str | None = None,
        after: str | None = None,
        at: float | datetime | None = None,
        sensitive: bool = False,
    ) -> None:
        """Speech, as the recogniser reports it. A closed utterance becomes a turn by itself."""
        self._has_speech = True
        self._publish(
            "transcript",
            speaker=speaker,
            text=text,
            state=state,
            op=op,
            segment=segment,
            after=after,
            at=at,
            sensitive=sensitive or None,
        )

    def turn(
        self,
        role: Role,
        content: str | Sequence[Mapping[str, Any]] | None = None,
        *,
        turn_id: str | None = None,
        tool_calls: Sequence[Mapping[str, Any]] | None = None,
        tool_call_id: str | None = None,
        is_error: bool = False,
        usage: Mapping[str, int] | None = None,
        provider_data: Any = None,
        at: float | datetime | None = None,
        sensitive: bool = False,
        reply_to: History | None = None,
    ) -> None:
        """One message of the model's history, unless `transcript` has already carried it.

        `reply_to` is the history that Anthropic's thinking blocks answer. By default it is the last one
        read, unless a reply has used that.
        """
        read = (reply_to or self._last_signed_read) if role == "assistant" else None
        self._publish(
            "turn",
            role=role,
            content=content,
            turn_id=turn_id,
            tool_calls=tool_calls,
            tool_call_id=tool_call_id,
            is_error=is_error or None,
            usage=usage,
            provider_data=provider_data,
            receipt=read and read.receipt,
            hud=read and read._added_hud,
            at=at,
            sensitive=sensitive or None,
        )
        if read and (last := self._last_signed_read) and last.receipt == read.receipt:
            self._last_signed_read = None

    @contextmanager
    def private(self) -> Iterator[None]:
        """All that either speaker says inside the block is sensitive, whoever publishes it."""
        self._private_depth += 1
        if self._private_depth == 1:
            self._publish("private", on=True)
        try:
            yield
        finally:
            self._private_depth -= 1
            if not self._private_depth:
                self._publish("private", on=False)

    def overflow(self, model: str, error: str, *, exhausted: bool = False) -> None:
        """The model refused the context, so compact now. With `exhausted`, the session fails."""
        self._publish("overflow", model=model, error=error, exhausted=exhausted)

    def prompt(self, base: str) -> str:
        """`base` with this session's augmentations. It needs no server."""
        self._note_wiring(prompt_augmented=True)
        return self.augmentor.apply(base)

    def tools(
        self, provider: Provider, *, blocking: bool = False, model: str | None = None
    ) -> list[dict[str, Any]]:
        """`tool_names` as the value of the provider's `tools` field. It needs no server."""
        declared = declarations(provider, blocking=blocking, model=model, names=self.tool_names)
        self._note_wiring(tools=list(self.tool_names))
        return declared

    async def flush(self) -> bool:
        """Waits, up to the client's timeout, for what was published.

        False if some is still buffered, or if any was dropped or refused since the last flush.
        """
        sent = await self._outbox.flush(self._timeout, through_failures=True)
        return not self._untold_losses("flush", self._outbox.lost.total()) and sent

    async def context(
        self,
        query: str | None = None,
        *,
        format: Literal["detailed", "compact"] | None = None,
        include: Iterable[Literal["page", "user", "memories", "profile", "custom"]] | None = None,
        memory_limit: int | None = None,
        wait_ms: int | None = None,
    ) -> Card:
        """The card. If cuecard cannot be read, it is empty and a warning is logged."""
        options = {
            "query": query,
            "format": format,
            "include": include if include is None or isinstance(include, str) else ",".join(include),
            "memory_limit": memory_limit,
            "wait_ms": wait_ms,
        }
        try:
            answer, complete = await self._reader.ask(
                "GET", "context", query=options, extra_s=(wait_ms or 0) / 1000
            )
            card = Card._read(answer)
        except CuecardError as error:
            log.warning("session %r: going on with an empty card: %s", self.id, error)
            return Card(text="")
        return card if complete else card.model_copy(update={"pending": True})

    async def call_tool(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> ToolResult:
        """Runs a model's call, whose arguments are an object or JSON. A failure is text for the model."""
        if name not in TOOLS:
            return ToolResult(text=f"There is no tool named {name!r}.", is_error=True)
        try:
            body = encode(json.loads(arguments or "{}") if isinstance(arguments, str) else arguments or {})
        except (ValueError, RecursionError):
            return ToolResult(text=f"The arguments of {name} are not valid JSON.", is_error=True)
        try:
            answer, _ = await self._reader.ask("POST", "tools", name, body=body)
            return ToolResult._read(answer)
        except CuecardError as error:
            log.warning("session %r: %s failed: %s", self.id, name, error)
            if error.status in (400, 409, 413, 422):  # the model can put these right
                return ToolResult(text=f"{name} was refused: {error.detail}", is_error=True)
            if name == "getContext":
                return ToolResult(text=_NO_CONTEXT)
            return ToolResult(text=f"{name} is unavailable, and may not have been recorded.", is_error=True)

    async def history(
        self,
        *,
        view: Literal["window", "full"] = "window",
        provider: Literal["openai", "anthropic", "gemini"] = "openai",
        strict: bool = False,
        with_hud: bool = True,
    ) -> History:
        """The model's next request: valid for the provider, compacted, and holding an active HUD.

        Raises CuecardError while events are unsent, and once for turns or speech that were dropped.
        """
        history = await self._history(view=view, provider=provider, strict="true" if strict else None)
        lost = self._outbox.lost
        if count := self._untold_losses("history", lost["turn"] + lost["transcript"]):
            raise CuecardError(f"the history of {self.id!r} lacks {count} dropped or refused event(s)")
        history = holding_hud(history, provider, strict) if with_hud else history
        last = self._last_signed_read
        # A second look at the same history, without the HUD, is not what the model was sent.
        if history.receipt and (history._added_hud or not last or last.receipt != history.receipt):
            self._last_signed_read = history
        return history

    async def state(self) -> dict[str, Any]:
        """What `cuecard inspect` shows. Raises CuecardError."""
        answer, _ = await self._reader.ask("GET", needs_all=True)
        return dict(answer)

    async def browser_token(self) -> str:
        """Lets a page publish `page` and `custom` events to this session alone. Raises CuecardError."""
        answer, _ = await self._reader.ask("POST", "tokens", needs_all=True)
        return str(answer["token"])

    def stream(self) -> AsyncGenerator[Output]:
        """Context, profile, HUD, compaction and lifecycle events, up to `ended`. It reconnects by itself."""
        return follow(self._api, self._outbox.socket)

    async def _history(self, **options: str | None) -> History:
        answer, _ = await self._reader.ask("GET", "history", query=options, needs_all=True)
        return History._read(answer)

    @property
    def _user_id(self) -> str | None:
        named: str | None = self._envelope["user_id"]
        return None if named is None or plain_id(named) in map(plain_id, PLACEHOLDER_USER_IDS) else named

    def _offer_forget(self, taken: Container[str | None]) -> None:
        """For adapters. A list that was changed by hand stays, as does the application's own `forget`."""
        is_on = ((self._start or {}).get("settings") or {}).get("forget_tool", True)
        if is_on and self.tool_names == self._default_tool_names and "forget" not in taken:
            self.tool_names = [*self.tool_names, "forget"]

    def _untold_losses(self, method: str, total: int) -> int:
        untold, self._losses_told[method] = total - self._losses_told[method], total
        return untold

    def _publish(self, type: str, **fields: Any) -> None:
        fields = {"type": type, **self._envelope, "id": next(self._ids), **fields}
        event = {name: value for name, value in fields.items() if value is not None}
        event.setdefault("at", self._now())
        # Marked here too, since turns and speech reach the server on different topics.
        if self._private_depth and (
            type == "transcript" or event.get("role") in ("user", "assistant", "tool")
        ):
            event["sensitive"] = True
        checked = _EVENT.validate_python(event)
        record = Record(checked.topic, type, encode(event))
        if asyncio._get_running_loop() is self._loop:
            self._outbox.put(record, checked)
        else:
            self._loop.call_soon_threadsafe(self._outbox.put, record, checked)

    def _now(self) -> float:
        """Always later than the last, since history is ordered by it."""
        self._last_at = max(time.time(), self._last_at + _TICK_S)
        return self._last_at

    def _note_wiring(self, **fields: Any) -> None:
        if self._wired | fields != self._wired:
            self._wired |= fields
            self._publish("session.wired", **self._wired)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Background work for an adapter, which ends with the session."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._reap)
        return task

    def _reap(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.warning("session %r: background work failed: %r", self.id, error, exc_info=error)
