"""Two calls by one caller. The words are scripted; all that is shown about them comes from the server."""

import asyncio
import secrets
import textwrap
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from rich.padding import Padding
from rich.panel import Panel
from rich.text import Text

from cuecard._cli.demo import script
from cuecard._cli.remote import Json, Remote
from cuecard._cli.terminal import Failure, block, console, line, note, say
from cuecard._core.settings import SessionSettings
from cuecard.client import CuecardError

_WIDTH = 80
_SPEECH_COLUMN = 23
_METER = 20
_WORD_S = 0.3
_SEARCH_WAIT_S = 20
_DAY_S = 86_400
# Every setting is sent, so that a server's own defaults can't change the story.
_SETTINGS = SessionSettings(
    memory_ttl_days=1, utterance_idle_ms=60_000, idle_timeout_s=_DAY_S, end_grace_s=3600
).model_dump(mode="json")
_SMALL_WINDOW = {"context_window": 600, "keep_last": 4}


class _Call:
    def __init__(self, remote: Remote, session_id: str, user_id: str) -> None:
        self.id = session_id
        self._remote = remote
        self._user_id = user_id
        self._token = "latest"

    async def send(self, *events: Json) -> None:
        envelope = {"session_id": self.id, "user_id": self._user_id}
        body = [envelope | event | {"id": secrets.token_hex(8)} for event in events]
        self._token = (await self._remote.call("POST", "events", body=body))["token"]

    async def read(self, *path: str, **query: Any) -> Json:
        found: Json = await self._remote.call("GET", "sessions", self.id, *path, after=self._token, **query)
        return found

    async def card(self) -> Json:
        """Reads it as an agent does before each answer, which puts it in the call's record."""
        return await self.read("context", wait_ms=_SEARCH_WAIT_S * 1000)

    async def settled(self) -> Json:
        """The state, once searches have run by themselves: reading the card would hurry them."""
        deadline = time.monotonic() + _SEARCH_WAIT_S
        while (state := await self.read())["pending"]:
            _expect(time.monotonic() < deadline, "a search never finished")
            await asyncio.sleep(0.03)
        return state


class Story:
    def __init__(self, remote: Remote, on_call: Callable[[str], Awaitable[None]] | None) -> None:
        """With `on_call`, which is told each session's id, it plays at speaking pace."""
        self._remote = remote
        self._on_call = on_call
        self._user_id = f"demo-maya-{secrets.token_hex(3)}"
        self._calls: list[_Call] = []

    async def prepare(self) -> None:
        # The caller's own memories, so that no other session on the server can meet them.
        shared = {"user_id": self._user_id, "expires_at": time.time() + _DAY_S}
        await self._remote.call("POST", "memories", body=[shared | {"text": text} for text in script.KNOWN])

    async def play(self, where: str) -> None:
        say(("cuecard", "bold"), f": two scripted calls to a bike shop, through {where}.")
        _heading("1. Maya calls. cuecard searches while she is still speaking.")
        first = await self._start(_SETTINGS | _SMALL_WINDOW)
        await first.send({"type": "page", **script.PAGE}, {"type": "user", **script.CALLER})
        card = await self._ask(first, script.ASKS)
        _expect(script.DELIVERY in card["text"], "the first card lacks the order")
        await self._speak(first, "agent", script.ANSWER)
        await self._speak(first, "user", script.TELLS)
        await self._speak(first, "agent", script.READS_BACK)
        await self._speak(first, "user", script.CORRECTS)

        _heading(f"2. The call runs long for a model with a {_SMALL_WINDOW['context_window']}-token window.")
        last_words = await self._run_long(first)
        await first.send({"type": "session.ended", "reason": "hung up"})
        remembered = await self._remembered(last_words)
        say()
        say(("  Maya hangs up. ", "dim"), f"The server now holds {remembered} memories of her.")

        _heading("3. Maya calls back: a new session, with an empty history.")
        second = await self._start(_SETTINGS | {"search_limit": 1})
        greeting = (await second.card())["text"]
        _expect(script.CALLER["name"] in greeting, "the greeting did not know the caller")
        _panel("The card at the greeting, before she has said a word", greeting, "green")
        await self._pause(8)
        card = await self._ask(second, script.ASKS_AGAIN)
        _expect(
            0 < card["text"].find(script.CORRECTS) < card["text"].find(script.TELLS),
            "the correction did not hold",
        )
        say(("✓ ", "green"), "The second call recalled who she is, and put her correction first.")

    async def finished_call(self) -> tuple[str, bool]:
        """The first call's id, and whether the server has recorded its cards."""
        first = self._calls[0].id
        record = await self._remote.find("calls", first)
        return first, bool(record and record["cards"])

    async def erase(self) -> None:
        try:
            await self._remote.call("DELETE", "users", self._user_id)
            for call in self._calls:
                await self._remote.call("DELETE", "sessions", call.id)
        except CuecardError as error:
            note(f"User {self._user_id} was not erased, and expires in a day or two: {error}")

    async def _start(self, settings: Json) -> _Call:
        call = _Call(self._remote, f"{self._user_id}-call-{len(self._calls) + 1}", self._user_id)
        self._calls.append(call)
        await call.send({"type": "session.started", "settings": settings})
        if self._on_call:
            await self._on_call(call.id)
        return call

    async def _ask(self, call: _Call, phrases: Sequence[str]) -> Json:
        """Speaks phrase by phrase, with what the server made of each, and returns the card."""
        heard: list[str] = []
        shown = None
        for number, phrase in enumerate(phrases, 1):
            say((f"  {'Maya' if number == 1 else '':<7}", "bold cyan"), end="")
            await self._words(call, "user", heard, phrase)
            if number == len(phrases):
                ended = time.perf_counter()
                await call.send(_speech("user", heard, "turn_end"))
                card = await call.card()
                elapsed_ms = (time.perf_counter() - ended) * 1000
            state = await call.settled()
            search = next(reversed(state["diagnostics"]["searches"]), None)
            say(" " * (_SPEECH_COLUMN - len(phrase) - 1), end="")
            if search is None or search == shown:
                why = line(state["last_search"]["user"]["why"])
                say((f"· {why.partition(' of ')[0].replace(' the ', ' ')}", "dim"))
            else:
                found = (
                    (line(search["hits"][0]["text"], 28), "green") if search["hits"] else ("no match", "dim")
                )
                say((f"→ searched, {search['ms']['total']:>2.0f} ms: ", "yellow"), found)
            shown = search
        _expect(shown is not None and not card["pending"], "the caller's words were not searched")
        _panel("The card, as the agent reads it", card["text"], "green")
        say(
            "  End of speech to card: ",
            (f"{elapsed_ms:.1f} ms", "bold green"),
            (", measured over HTTP", "dim"),
        )
        say()
        await self._pause(8)
        return card

    async def _speak(self, call: _Call, speaker: str, text: str) -> None:
        say(("  Maya   ", "bold cyan") if speaker == "user" else ("  Agent  ", "bold magenta"), end="")
        heard: list[str] = []
        await self._words(call, speaker, heard, text)
        await call.send(_speech(speaker, heard, "turn_end"))
        if speaker == "user":
            await call.card()
        say()

    async def _words(self, call: _Call, speaker: str, heard: list[str], phrase: str) -> None:
        for word in phrase.split():
            await self._pause(1)
            heard.append(word)
            say(f"{word} ", end="")
            await call.send(_speech(speaker, heard, "partial"))

    async def _run_long(self, call: _Call) -> str:
        """Chats until the history is compacted, and returns the last thing said."""
        say(("  They talk on about panniers, lights and locks.", "dim"))
        shown = set()
        for question, answer in script.CHAT:
            await self._pause(3)
            await call.send({"type": "turn", "role": "user", "content": question})
            await call.card()
            await call.send({"type": "turn", "role": "assistant", "content": answer})
            diagnostics = (await call.read())["diagnostics"]
            window = diagnostics["history"]["context_window"]
            for output in diagnostics["timeline"]:
                if output["type"] in shown:
                    continue
                shown.add(output["type"])
                data = output["data"]
                if output["type"] == "hud":
                    _meter(data["tokens"], window, "past half, so the model is shown a HUD")
                    _panel("The HUD", data["text"], "yellow")
                    await self._pause(8)
                elif output["type"] == "compaction":
                    _expect("hud" in shown, "the HUD never showed")
                    _meter(data["tokens_before"], window, "past three quarters, so it is compacted")
                    _meter(data["tokens_after"], window, f"{data['removed']} middle turns removed")
                    await self._pause(8)
                    return answer
        raise _broken("the history was never compacted")

    async def _remembered(self, last_words: str) -> int:
        """Waits for the first call to be distilled, which follows its end."""
        deadline = time.monotonic() + _SEARCH_WAIT_S
        while True:
            texts = [
                m["text"] async for m in self._remote.items("memories", "users", self._user_id, "memories")
            ]
            if last_words in texts and any(script.CALLER["name"] in text for text in texts):
                return len(texts)
            _expect(time.monotonic() < deadline, "the first call was not remembered")
            await asyncio.sleep(0.05)

    async def _pause(self, words: int) -> None:
        if self._on_call:
            await asyncio.sleep(words * _WORD_S)


def _speech(speaker: str, words: list[str], state: str) -> Json:
    return {"type": "transcript", "speaker": speaker, "text": " ".join(words), "state": state}


def _heading(text: str) -> None:
    say()
    say((text, "bold"))
    say()


def _panel(title: str, text: str, colour: str) -> None:
    screen = console()
    width = min(screen.width, _WIDTH) - 2
    rows = [
        textwrap.fill(row, max(width - 4, 20), subsequent_indent=" " * 2 * (len(row) - len(row.lstrip())))
        for row in block(text).splitlines()
        if row
    ]
    panel = Panel(Text("\n".join(rows)), title=title, title_align="left", border_style=colour, width=width)
    screen.print(Padding(panel, (0, 0, 0, 2), expand=False))


def _meter(tokens: int, window: int, caption: str) -> None:
    filled = min(round(_METER * tokens / window), _METER)
    say("  ", ("█" * filled, "yellow"), ("░" * (_METER - filled), "dim"), f" {tokens} tokens: {caption}")


def _broken(cause: str) -> Failure:
    return Failure(f"the demo did not go as it should: {cause}")


def _expect(held: bool, cause: str) -> None:
    if not held:
        raise _broken(cause)
