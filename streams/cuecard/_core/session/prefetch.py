"""When one speaker's words are searched, and which results stand.

What should be on the card (`wanted`) follows from the events alone. Timing only decides when it is
asked for, so however events interleave, the card is the same once searches have settled. A quick
search of unfinished words settles nothing: the model searches them again once they are final, or are read.
"""

from dataclasses import dataclass, field, replace

from cuecard._core.events import Speaker
from cuecard._core.memory.records import Hit
from cuecard._core.session.transcript import Utterance
from cuecard._core.settings import SessionSettings
from cuecard._core.speech.cues import spoken, topic_words
from cuecard._core.wording import is_acknowledgement, plain_words

# The embedder reads no further, and the end of a long utterance is what is being talked about.
_QUERY_CHARS = 1000


@dataclass(frozen=True, slots=True)
class SpokenQuery:
    words: str
    previous: str | None
    """The utterance before, for follow-ups such as "and the other one?"."""
    turn_id: str | None
    began: float
    at: float
    size: int
    final: bool
    goes_on: bool = False
    """Silence closed the utterance, but these words are a later partial of it."""

    @property
    def is_settled(self) -> bool:
        return self.final and not self.goes_on


@dataclass(slots=True)
class Prefetch:
    partial: SpokenQuery | None = None
    spoken: SpokenQuery | None = None
    """The latest final that deserved a search."""
    typed: SpokenQuery | None = None
    """The same, from `turn` events, for sessions without speech."""
    wanted: SpokenQuery | None = None
    due: float | None = None
    waiting_since: float | None = None
    sent: int = 0
    answered: int = 0
    hits: list[Hit] = field(default_factory=list)
    hits_at: float | None = None
    why: str = "nothing has been said yet"
    is_quick: bool = False
    """The last request was answered without the model, or may be."""
    previewed: int = 0
    """The last request of which a quick result is, or was, among the hits."""

    @property
    def is_searching(self) -> bool:
        return self.due is not None or self.answered < self.sent

    @property
    def goes_on(self) -> bool:
        return self.spoken is not None and self.spoken.goes_on

    @property
    def pending(self) -> bool:
        return self.is_searching or self.is_quick


def threshold(speaker: Speaker, settings: SessionSettings) -> int:
    return settings.user_input_threshold if speaker == "user" else settings.agent_output_threshold


def _query(
    text: str, last: SpokenQuery | None, turn_id: str | None, began: float, at: float, final: bool
) -> SpokenQuery:
    same_turn = last is not None and turn_id is not None and last.turn_id == turn_id
    previous = None if last is None else last.previous if same_turn else last.words
    return SpokenQuery(plain_words(text[-_QUERY_CHARS:]), previous, turn_id, began, at, len(text), final)


def is_outdated(prefetch: Prefetch, utterance: Utterance) -> bool:
    """Whether the talk has moved on, so that a late revision of this utterance needs no search."""
    return prefetch.spoken is not None and prefetch.spoken.began > utterance.at and utterance.closed


def note_speech(
    prefetch: Prefetch, utterance: Utterance, text: str, *, final: bool, least: int, goes_on: bool
) -> str | None:
    """Takes the utterance so far. Returns why it won't be searched, if it won't."""
    query = _query(text, prefetch.spoken, utterance.turn_id, utterance.at, utterance.last_at, final)
    query = replace(query, goes_on=True) if final and goes_on else query
    held = _held_back(query, least)
    if not final:
        prefetch.partial = query
    elif prefetch.partial and prefetch.partial.turn_id == utterance.turn_id:
        prefetch.partial = None
    if final and held is None:
        prefetch.spoken = query
    return held


def note_silence(prefetch: Prefetch) -> None:
    if prefetch.spoken:
        prefetch.spoken = replace(prefetch.spoken, goes_on=False)


def note_typed(prefetch: Prefetch, text: str, turn_id: str | None, at: float) -> str | None:
    query = _query(text, prefetch.typed, turn_id, at, at, final=True)
    held = _held_back(query, 0)
    if held is None:
        prefetch.typed = query
    return held


def withdraw(prefetch: Prefetch, turn_id: str | None) -> None:
    """The turn proved sensitive."""
    if prefetch.partial and prefetch.partial.turn_id == turn_id:
        prefetch.partial = None
    if prefetch.spoken and prefetch.spoken.turn_id == turn_id:
        prefetch.spoken = None
    if prefetch.typed and turn_id and prefetch.typed.turn_id == turn_id:
        prefetch.typed = None


def _held_back(query: SpokenQuery, least: int) -> str | None:
    if is_acknowledgement(query.words):
        return "acknowledgement"
    return "threshold" if query.size < least else None


def choose(prefetch: Prefetch, least: int) -> SpokenQuery | None:
    partial, typed = prefetch.partial, prefetch.typed
    speech = partial if partial and _held_back(partial, least) is None else prefetch.spoken
    if speech is None or typed is None:
        return speech or typed
    return typed if typed.at > speech.at and typed.words != speech.words else speech


def schedule(prefetch: Prefetch, query: SpokenQuery | None, now: float, settings: SessionSettings) -> str:
    """Makes `query` the wanted search, and returns the decision taken."""
    before, prefetch.wanted = prefetch.wanted, query
    if query is None:
        discard(prefetch)
        return "nothing"
    if before and (before.previous, before.turn_id) == (query.previous, query.turn_id):
        if before.words == query.words:
            if not query.is_settled or (prefetch.due is None and not prefetch.is_quick):
                return "unchanged"
            prefetch.due = now
            return "final"
        is_shown = prefetch.is_quick and not prefetch.is_searching
        if is_shown and not query.is_settled and _adds_no_topic(before.words, query.words):
            return "no_topic"
    replaced = prefetch.due is not None
    if prefetch.waiting_since is None:
        prefetch.waiting_since = now
    latest = prefetch.waiting_since + settings.debounce_max_ms / 1000
    prefetch.due = now if query.is_settled else min(now + settings.debounce_ms / 1000, latest)
    return "final" if query.is_settled else "debounced" if replaced else "waiting"


def _adds_no_topic(before: str, words: str) -> bool:
    return words.startswith(f"{before} ") and not topic_words(spoken(words[len(before) :]))


def send(prefetch: Prefetch, *, is_quick: bool) -> int:
    prefetch.due = prefetch.waiting_since = None
    prefetch.sent += 1
    prefetch.is_quick = is_quick
    return prefetch.sent


def discard(prefetch: Prefetch) -> None:
    """Drops the hits, and whatever results are still on their way."""
    prefetch.hits, prefetch.answered, prefetch.is_quick = [], prefetch.sent, False
    prefetch.due = prefetch.waiting_since = None


def accept(prefetch: Prefetch, request: int, hits: list[Hit], now: float, *, is_quick: bool = False) -> None:
    """Unless a later search has already been answered."""
    if request > prefetch.answered:
        prefetch.answered = request
        if request == prefetch.sent:
            prefetch.is_quick = is_quick
        if request >= prefetch.previewed:
            _show(prefetch, hits, now)


def preview(prefetch: Prefetch, request: int, hits: list[Hit], now: float) -> None:
    if request > max(prefetch.answered, prefetch.previewed):
        prefetch.previewed = request
        _show(prefetch, hits, now)


def _show(prefetch: Prefetch, hits: list[Hit], now: float) -> None:
    if hits != prefetch.hits:
        prefetch.hits, prefetch.hits_at = hits, now
