"""What else changes when a memory is given other words."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from cuecard._core.memory.calls import masked_by_id
from cuecard._core.memory.records import Memory
from cuecard._core.secrets.masking import Masker
from cuecard._core.speech import turns
from cuecard._core.wording import plain_words

_REPLY_CHARS = 300


def reworded(old: Memory, text: str, others: Iterable[Memory], masker: Masker) -> list[tuple[Memory, Memory]]:
    """Each memory before and after: this one, then the replies among its owner's `others` that quote it."""
    calls = _calls_of(old)
    related = [other for other in others if other.id != old.id and calls & _calls_of(other)]
    new = replace(old, text=text)
    new = masked_by_id([*related, new], masker).get(new.id, new)
    replies = [reply for reply in related if _quotes(reply, old) and _asker(reply, [old, *related]) is old]
    return [
        (old, new),
        *((reply, _answering(reply, new.text)) for reply in replies if not _quotes(reply, new)),
    ]


def _calls_of(memory: Memory) -> set[str | None]:
    return {memory.conversation, *(source.session_id for source in memory.sources)} - {None}


def _asker(reply: Memory, call: Sequence[Memory]) -> Memory:
    """Several turns may end in "Is that right?". It answers the nearest before it."""
    askers = (turn for turn in call if _quotes(reply, turn))
    return min(askers, key=lambda turn: (turn.when > reply.when, abs(turn.at - reply.at), -turn.order))


def _quotes(reply: Memory, asker: Memory) -> bool:
    if not reply.reply_to or asker.speaker in (None, reply.speaker):
        return False
    # It may join sentences that were apart.
    return reply == _answering(reply, asker.text) or plain_words(reply.reply_to) in plain_words(asker.text)


def _answering(reply: Memory, asked: str) -> Memory:
    return replace(reply, reply_to=(turns.replied_to(reply.text, asked) or asked)[-_REPLY_CHARS:])
