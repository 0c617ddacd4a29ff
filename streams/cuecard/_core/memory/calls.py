"""Stored memories, read again as the calls that they came from."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from cuecard._core.memory.records import Memory
from cuecard._core.secrets.finding import Line
from cuecard._core.secrets.masking import Masker
from cuecard._core.secrets.steps import Steps, at_once


class Rewrite(NamedTuple):
    old: Memory
    new: Memory | None
    """None if nothing is left of it."""


def by_call(memories: Iterable[Memory]) -> list[list[Memory]]:
    """Each call's turns in order. A memory that is no turn stands alone."""
    calls: dict[tuple[str | None, str], list[Memory]] = defaultdict(list)
    for memory in sorted(memories, key=lambda memory: memory.when):
        calls[(memory.conversation, "") if memory.conversation else (None, memory.id)].append(memory)
    return list(calls.values())


def as_lines(call: Sequence[Memory]) -> list[Line]:
    return [
        Line("assistant" if m.speaker == "agent" else "user", f"{m.key}: {m.text}" if m.key else m.text)
        for m in call
    ]


def masked(memories: Iterable[Memory], masker: Masker) -> list[Rewrite]:
    """Those that hold a secret, with what they become. The operator's own are left as they are."""
    return at_once(masked_in_steps(memories, masker))


def masked_in_steps(memories: Iterable[Memory], masker: Masker) -> Steps[list[Rewrite]]:
    spoken = [memory for memory in memories if not memory.is_operators]
    # A question that is asked in every call is stored once, and so belongs to each of its sources.
    sessions: dict[str | None, list[Memory]] = defaultdict(list)
    for memory in (memory for call in by_call(spoken) for memory in call):
        for session_id in {source.session_id for source in memory.sources}:
            sessions[session_id].append(memory)
    known, rewrites = {}, []
    for session_id, said in sessions.items():
        known[session_id] = yield from _secrets_of(said, session_id, masker)
    for memory in spoken:
        secrets = {value: kind for s in memory.sources for value, kind in known[s.session_id].items()}
        text, reply_to = (
            masker.text(memory.text, secrets),
            memory.reply_to and masker.text(memory.reply_to, secrets),
        )
        if (text, reply_to) != (memory.text, memory.reply_to):
            rewrites.append(Rewrite(memory, replace(memory, text=text, reply_to=reply_to)))
        yield
    return rewrites


def masked_by_id(memories: Iterable[Memory], masker: Masker) -> dict[str, Memory]:
    return {old.id: new for old, new in masked(memories, masker) if new}


def _secrets_of(said: Sequence[Memory], session_id: str | None, masker: Masker) -> Steps[dict[str, str]]:
    def when(memory: Memory) -> tuple[float, float, int]:
        logged = next(source.logged for source in memory.sources if source.session_id == session_id)
        return logged, memory.at, memory.order

    # A memory has only the date of its latest telling, but each source has its own log time.
    is_shared = any(len(memory.sources) > 1 for memory in said)
    orders = [sorted(said, key=lambda m: m.when), *([sorted(said, key=when)] if is_shared else [])]
    known: dict[str, str] = {}
    for ordered in orders:
        lines = [
            line
            for memory, own in zip(ordered, as_lines(ordered), strict=True)
            for line in ([Line("assistant", memory.reply_to), own] if memory.reply_to else [own])
        ]
        known = yield from masker.learn_in_steps(lines, known)
    return known
