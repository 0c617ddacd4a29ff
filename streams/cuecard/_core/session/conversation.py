"""What speech and turns set off: history, searches, fact extraction and completion."""

from collections.abc import Generator, Iterator
from dataclasses import replace

from cuecard._core import events, history
from cuecard._core.events import ROLE_OF, Speaker
from cuecard._core.history import Call, Message, Speech
from cuecard._core.secrets.finding import Line
from cuecard._core.session import catching_up, forgetting, prefetch, searching, secrets, stretches, transcript
from cuecard._core.session.deadlines import silent_at
from cuecard._core.session.distil import is_speech
from cuecard._core.session.effects import Effect
from cuecard._core.session.emitting import absorb, append_recent
from cuecard._core.session.memory_writer import MemoryWriter
from cuecard._core.session.state import Session
from cuecard._core.session.transcript import Utterance

_MASKED_CHARS = 1200  # a little more than is searched


def hear(session: Session, event: events.Transcript, at: float, now: float) -> Iterator[Effect]:
    track, most = session.tracks[event.speaker], session.policy.limits.max_utterance_chars
    if transcript.is_forgotten(track, event, session.history.messages):
        return
    if session.info.is_hosted and catching_up.is_repeat(track, event, at, now):
        return
    if not event.sensitive and stretches.is_private(session, at, is_speech=True):
        event = event.model_copy(update={"sensitive": True})
    for utterance in transcript.hear(track, event, at, now, session.settings.utterance_idle_ms / 1000, most):
        utterance.caught_up |= catching_up.is_caught_up(event) and utterance is track.utterances[-1]
        utterance.sensitive |= (
            f"{event.speaker}:{utterance.turn_id}" in session.pending_memories.sensitive_turns
        )
        goes_on = event.state == "partial" and utterance is track.utterances[-1]
        yield from spoke(session, event.speaker, utterance, now, goes_on=goes_on)


def close_silent(session: Session, now: float) -> Iterator[Effect]:
    for speaker, track in session.tracks.items():
        if (silence := silent_at(session, speaker)) is None or now < silence:
            continue
        prefetch.note_silence(session.prefetch[speaker])
        if said := track.open:
            said.closed = True
            yield from spoke(session, speaker, said, now)
        else:
            yield from searching.reconsider(session, speaker, now)


def spoke(
    session: Session, speaker: Speaker, utterance: Utterance, now: float, *, goes_on: bool = False
) -> Iterator[Effect]:
    yield from _prefetch_speech(session, speaker, utterance, now, goes_on)
    # The end is on another topic, and may overtake speech, which is recorded as it stands and left open.
    if utterance.closed or session.info.ended is not None:
        speech = Speech(
            role=ROLE_OF[speaker],
            turn_id=utterance.turn_id,
            text=utterance.text,
            at=utterance.at,
            logged=utterance.logged,
            interrupted=utterance.interrupted,
            sensitive=utterance.sensitive,
            after=_turn_of(session, utterance.after),
        )
        heard = Message(0, speech.role, speech.text, speech.at, speech.logged, speech.turn_id)
        yield from _screen(session, replace(heard, spoken=True, sensitive=speech.sensitive), now)
        changes = history.record_speech(session.history, speech, session.rules)
        if speaker == "user":
            yield from _user_spoke(session, utterance.turn_id, utterance.logged)
        elif utterance.interrupted or utterance.sensitive:
            yield from MemoryWriter(session).doubt_claim(utterance.turn_id)
        yield from absorb(session, changes, now, utterance.turn_id)


def _screen(session: Session, message: Message, now: float) -> list[Effect]:
    secrets.note_turn(session, message)
    return forgetting.hear(session, message, now)


def _prefetch_speech(
    session: Session, speaker: Speaker, utterance: Utterance, now: float, goes_on: bool
) -> list[Effect]:
    side, is_latest = session.prefetch[speaker], utterance is session.tracks[speaker].utterances[-1]
    held: str | None = "sensitive"
    if utterance.sensitive:
        prefetch.withdraw(side, utterance.turn_id)
    elif not is_latest and prefetch.is_outdated(side, utterance):
        return []
    else:
        final = utterance.closed or utterance.segments[-1].final
        least = 0 if final and speaker == "user" else prefetch.threshold(speaker, session.settings)
        line = Line(ROLE_OF[speaker], utterance.text[-_MASKED_CHARS:])
        text = secrets.masked_speech(session, line, utterance.at, utterance.turn_id)
        goes_on &= not utterance.segments[-1].final
        held = prefetch.note_speech(side, utterance, text, final=final, least=least, goes_on=goes_on)
    return searching.reconsider(session, speaker, now, held)


def _turn_of(session: Session, segment_id: str | None) -> str | None:
    for track in session.tracks.values() if segment_id else ():
        if found := track.find(segment_id or ""):
            return found[0].turn_id
    return segment_id


def take_turn(session: Session, turn: events.Turn, at: float, now: float) -> Iterator[Effect]:
    speaker: Speaker = "user" if turn.role == "user" else "agent"
    side, heard = session.prefetch[speaker], session.tracks[speaker].find(turn.turn_id or "")
    is_private = turn.role not in ("system", "developer") and stretches.is_private(session, at)
    if is_private or (heard and heard[0].sensitive and turn.role in ("user", "assistant")):
        turn = turn.model_copy(update={"sensitive": True})
    if turn.sensitive and turn.turn_id and turn.role in ("user", "assistant"):
        append_recent(session.pending_memories.sensitive_turns, f"{speaker}:{turn.turn_id}")
        prefetch.withdraw(side, turn.turn_id)
        if speaker == "agent":
            yield from MemoryWriter(session).doubt_claim(turn.turn_id)
    calls = tuple(Call(call.id, call.name, call.arguments) for call in turn.tool_calls or ())
    given = Message(0, turn.role, turn.content, at, now, turn.turn_id, calls, sensitive=turn.sensitive)
    yield from _screen(session, given, now)
    changes = history.record_turn(session.history, turn, at, now, session.rules)
    message = (yield from _user_spoke(session, turn.turn_id, now)) if turn.role == "user" else None
    if turn.sensitive or message:
        held: str | None = "sensitive"
        if message and not message.sensitive:
            held = prefetch.note_typed(
                side, secrets.masked(session, message.text[-_MASKED_CHARS:]), turn.turn_id, at
            )
        yield from searching.reconsider(session, speaker, now, held)
    yield from absorb(session, changes, now, turn.turn_id)


def _user_spoke(
    session: Session, turn_id: str | None, logged: float
) -> Generator[Effect, None, Message | None]:
    """Finds the user's turn in history, and queues it for fact extraction."""
    if not session.history.completed:
        session.pending_memories.claim = None
        if session.info.status == "completed":
            session.info.status = "active"
    messages = session.history.messages
    for index in range(len(messages) - 1, max(-1, len(messages) - 50), -1):
        message = messages[index]
        if message.role == "user" and message.turn_id == turn_id and (turn_id or message.logged == logged):
            if session.policy.extracts_facts and not secrets.is_in_doubt(session, message):
                before = next(filter(is_speech, reversed(messages[:index])), None)
                yield from MemoryWriter(session).queue_for_facts(message, before)
            return message
    return None


def finish(session: Session, event: events.TaskFinished, now: float) -> Iterator[Effect]:
    if session.pending_memories.claim:
        # The call says more than the closing words did.
        yield from MemoryWriter(session).withdraw_claim()
        session.history.completed = False
    summary, blockers = ("", []) if event.sensitive else (event.summary, event.blockers)
    yield from absorb(session, history.finish_task(session.history, summary, blockers), now)
