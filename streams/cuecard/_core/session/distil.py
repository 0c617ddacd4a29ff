"""What a session leaves in long-term memory."""

import dataclasses
from collections.abc import Container, Iterable, Sequence
from functools import cached_property

from msgspec.structs import replace

from cuecard._core import history
from cuecard._core.forgetting.clauses import clauses, without
from cuecard._core.history import CompletionData, History, Message
from cuecard._core.local_time import offset_at
from cuecard._core.memory.facts import Fact, FactSource
from cuecard._core.memory.records import Kind, Memory, Owner, Source, Via
from cuecard._core.session.secrets import known_by, masked
from cuecard._core.session.state import Detail, Session
from cuecard._core.settings import BACKGROUND
from cuecard._core.speech import turns
from cuecard._core.speech.cues import spoken
from cuecard._core.wording import is_acknowledgement, passages, plain_words

_DAY_S = 86_400
_MOST_PASSAGES = 64
_FAILURE_CHARS = 500
_REPLY_CHARS = 300
_KEPT_OUT_CHARS = 1000
_MOST_KEPT_OUT = 50
_LEAST_RECITED_WORDS = 6


def worth_keeping(message: Message, reply_to: str | None) -> bool:
    # An interrupted agent may not have been heard: "Your refund is approved" must not become a fact.
    if message.sensitive or (message.interrupted and message.role == "assistant"):
        return False
    # These were distilled by the parent session, or whole when they were cut.
    if message.inherited or message.abridged:
        return False
    if message.role == "tool":
        return message.is_error
    is_bare = is_acknowledgement(plain_words(message.text[:200])) and not reply_to
    return message.role in ("user", "assistant") and not is_bare


def replied_to(message: Message, before: Message | None) -> str | None:
    """The agent's words that a short answer or a bare denial has to be kept with."""
    # An interrupted question may not be the one that was answered.
    if (
        message.role != "user"
        or not before
        or before.role != "assistant"
        or before.sensitive
        or before.interrupted
    ):
        return None
    asked = len(message.text) <= _REPLY_CHARS and turns.replied_to(
        message.text, before.text[-_REPLY_CHARS * 3 :]
    )
    return asked[-_REPLY_CHARS:] if asked else None


def is_speech(message: Message) -> bool:
    return message.role in ("user", "assistant") and bool(message.text.strip())


class Distiller:
    def __init__(self, session: Session) -> None:
        self._session, settings = session, session.settings
        self._ttl_days = settings.memory_ttl_days
        self.owner: Owner | None = next(iter(session.own_scopes), None) if settings.remember else None
        """None if the session stores nothing."""

    def messages(
        self, messages: Iterable[Message], only: Container[int] | None = None, as_of: History | None = None
    ) -> list[Memory]:
        """Of neighbouring messages, all or `only` those with these numbers. `as_of` says what was secret."""
        if self._session.info.is_hosted:
            return []
        task = self._session.info.platform == BACKGROUND
        goal = history.goal(self._session.history) if task else None
        script = spoken(" ".join(m.text for m in self._session.history.messages if m.is_instruction))
        memories = []
        latest: Message | None = None
        for message in messages:
            before, latest = latest, message if is_speech(message) else latest
            if only is not None and message.seq not in only:
                continue
            if message.role == "tool" and not message.is_error:
                continue
            message, before = self.shared(message, as_of), before and self.shared(before, as_of)
            reply_to = replied_to(message, before)
            if not worth_keeping(message, reply_to) or _recites(message, script):
                continue
            kind: Kind = "happened"
            via: Via = "conversation"
            text, speaker = message.text, None
            if message.role == "tool":
                via, text = (
                    "tool_failure",
                    f"Tool {message.tool_name or 'call'} failed: {text[:_FAILURE_CHARS]}",
                )
            elif goal and goal.seq == message.seq:
                kind, via, text = "is", "goal", f"Goal: {text}"
            else:
                speaker = "user" if message.role == "user" else "agent"
            source = self._source(via, message.logged, message.turn_id)
            pieces = passages(text)[:_MOST_PASSAGES]
            memories += [
                self._memory(piece, kind, message.at, source, speaker=speaker, reply_to=reply_to)
                for piece in pieces
            ]
        return memories

    def shared(self, message: Message, as_of: History | None = None) -> Message:
        session = self._session
        if self.is_unremembered(message):
            return dataclasses.replace(message, sensitive=True)
        if (
            message.role == "assistant"
            and (text := without(message.text, self._kept_out, is_callers=False)) != message.text
        ):
            message = dataclasses.replace(message, content=text, sensitive=message.sensitive or not text)
        return history.shared(as_of or session.history, session.rules, message)

    def is_unremembered(self, message: Message) -> bool:
        stretches = self._session.pending_memories.unremembered
        return any(stretch.holds((message.logged, message.at)) for stretch in stretches)

    @cached_property
    def _kept_out(self) -> list[str]:
        """What the caller said under `remember = false`, which the agent may read back later."""
        said = self._session.history.messages if self._session.pending_memories.unremembered else []
        texts = (m.text for m in said if m.role == "user" and self.is_unremembered(m))
        return [clause for text in texts for clause in clauses(text[:_KEPT_OUT_CHARS])][-_MOST_KEPT_OUT:]

    def completion(self, data: CompletionData, at: float, logged: float) -> list[Memory]:
        source = self._source("completion", logged)
        done = [self._memory(piece, "done", at, source) for piece in passages(data.summary)]
        return done + [self._memory(f"Blocker: {text}", "happened", at, source) for text in data.blockers]

    def facts(self, facts: Iterable[Fact], fact_sources: Sequence[FactSource]) -> list[Memory]:
        source = self._source("extraction", fact_sources[0].logged, fact_sources[-1].turn_id)
        return [
            self._memory(text, "is", fact_sources[-1].at, source, key=fact.key)
            for fact in facts
            if (text := self._shared_text(fact.text))
        ]

    def detail(self, key: str, detail: Detail) -> Memory:
        """For every feature. One that was removed takes the key, and expires at once."""
        memory = self._memory(
            masked(self._session, detail.text or "(removed)"),
            "is",
            detail.at,
            self._source("conversation", detail.logged),
            key=key,
        )
        return replace(memory, feature=None, expires_at=memory.expires_at if detail.text else detail.logged)

    def note(self, text: str, kind: Kind, key: str | None, now: float) -> Memory:
        text = self._session.rules.masker.data(
            text, known_by(self._session, now), (key or "").replace("_", " ")
        )
        return self._memory(text, kind, now, self._source("remember", now), key=key)

    def _shared_text(self, text: str) -> str:
        return history.shared_text(self._session.history, self._session.rules, text)

    def _source(self, via: Via, logged: float, turn_id: str | None = None) -> Source:
        info = self._session.info
        said_in = next((group for group, left in info.left_projects if logged <= left), None)
        return Source(via, logged, info.id, info.user_id, turn_id, said_in)

    def _memory(
        self,
        text: str,
        kind: Kind,
        at: float,
        source: Source,
        speaker: str | None = None,
        key: str | None = None,
        reply_to: str | None = None,
    ) -> Memory:
        info = self._session.info
        return Memory(
            id="",
            text=text,
            kind=kind,
            at=at,
            dated=True,
            sources=(source,),
            feature=info.feature,
            key=key,
            conversation=info.id if speaker else None,
            speaker=speaker,
            expires_at=None if self._ttl_days is None else source.logged + self._ttl_days * _DAY_S,
            reply_to=reply_to,
            utc_offset=offset_at(at, self._session.zone),
        )


def _recites(message: Message, script: str) -> bool:
    """A line from the agent's own instructions says nothing about this caller."""
    words = spoken(message.text) if script and message.role == "assistant" else ""
    return len(words.split()) >= _LEAST_RECITED_WORDS and words in script
