"""A session learns its secrets as they are said, so that any later text can be masked by itself."""

from bisect import bisect_right
from collections.abc import Sequence
from math import inf
from operator import itemgetter

from cuecard._core import history
from cuecard._core.events import ROLE_OF, Event, Transcript, Turn
from cuecard._core.forgetting.clauses import clauses, gist
from cuecard._core.history import Message
from cuecard._core.secrets.finding import Line
from cuecard._core.secrets.masking import LONG_CHARS, Masker
from cuecard._core.secrets.steps import Steps
from cuecard._core.session.hosted import UNTIMED
from cuecard._core.session.state import Session

_NEIGHBOURS = 8
_NEIGHBOUR_CHARS = 400
_AT = itemgetter(0)


def nearby_speech(
    session: Session, at: float, role: str, turn_id: str | None, most: int = _NEIGHBOURS
) -> tuple[list[Line], list[Line]]:
    """The lines before and after a turn, with the other speaker's unfinished one."""
    recent = session.history.messages[-6 * _NEIGHBOURS :]
    said = [(m.at, m.role, m.turn_id, m.text) for m in recent if m.role in ("user", "assistant")]
    for speaker, track in session.tracks.items():
        if utterance := track.open:
            said.append((utterance.at, ROLE_OF[speaker], utterance.turn_id, utterance.text))
    said = [s for s in said if s[3] and (s[2] != turn_id or s[1] != role or turn_id is None)]
    said.sort(key=_AT)
    place = bisect_right(said, at, key=_AT)
    before = [Line(s[1], s[3][-_NEIGHBOUR_CHARS:]) for s in said[max(0, place - most) : place]]
    return before, [Line(s[1], s[3][:_NEIGHBOUR_CHARS]) for s in said[place : place + most]]


def is_in_doubt(session: Session, message: Message) -> bool:
    """Whether it came with no time, and so may belong to a stretch that is to leave nothing behind."""
    held = session.pending_memories
    is_untimed = session.info.is_hosted and (message.turn_id or "").startswith(UNTIMED)
    return is_untimed and bool(held.private or held.unremembered)


def note_turn(session: Session, message: Message) -> None:
    """Before it is recorded, which may compact it at once."""
    h, masker, text = session.history, session.rules.masker, message.text
    known = h.secrets
    if message.role in ("user", "assistant") and text:
        before, after = nearby_speech(session, message.at, message.role, message.turn_id)
        old = history.find_turn(h, message)
        is_private = message.role == "user" and (message.sensitive or bool(old and old.sensitive))
        may_be_private = is_private or (message.role == "user" and is_in_doubt(session, message))
        lines = [*before, Line(message.role, text), *after]
        known = masker.learn(lines, known, [len(before)] * may_be_private)
        if is_private:  # so that the agent's read-back is left out too
            revised = clauses(old.text) if old and old.sensitive else []
            h.withheld = [clause for clause in h.withheld if clause not in revised]
            standing = old.text if old and message.spoken and not old.spoken else text
            history.withhold(h, session.rules, filter(gist, clauses(standing)))
    for call in message.tool_calls:
        known = masker.learn_tool(call.arguments, call.name, known)
    _keep(session, masker.learn_tool(text, "", known) if message.role == "tool" else known)


def is_long(event: Event) -> bool:
    """Whether it is worth reading ahead."""
    if isinstance(event, Transcript):
        return event.state != "partial" and len(event.text) > LONG_CHARS
    if not isinstance(event, Turn) or event.role in ("system", "developer"):
        return False
    return len(_text_of(event)) + sum(len(call.arguments) for call in event.tool_calls or ()) > LONG_CHARS


def read_ahead(session: Session | None, masker: Masker, event: Event, now: float) -> Steps[None]:
    """Reads what `note_turn` will if nothing else is said first, and what distilling it will later."""
    if isinstance(event, Transcript):
        role, text, turn_id = str(ROLE_OF[event.speaker]), event.text, event.segment
    elif isinstance(event, Turn):
        role, text, turn_id = event.role, _text_of(event), event.turn_id
        for call in event.tool_calls or ():
            yield from masker.read_tool_ahead(call.arguments, call.name)
    else:
        return
    if role == "tool":
        yield from masker.read_tool_ahead(text)
    else:
        before, after = nearby_speech(session, event.at or now, role, turn_id) if session else ([], [])
        yield from masker.read_ahead([*before, Line(role, text), *after])
    if role != "tool" or (isinstance(event, Turn) and event.is_error):
        yield from masker.read_ahead([Line("user", text)])


def _text_of(turn: Turn) -> str:
    return Message(0, turn.role, turn.content, 0, 0).text


def note_inherited(session: Session, messages: Sequence[Message]) -> None:
    lines = [Line(message.role, message.text) for message in messages]
    private = [
        place for place, message in enumerate(messages) if message.sensitive and message.role == "user"
    ]
    _keep(session, session.rules.masker.learn(lines, session.history.secrets, private))
    said = (clause for place in private for clause in clauses(lines[place].text))
    history.withhold(session.history, session.rules, filter(gist, said))


def masked(session: Session, text: str) -> str:
    return session.rules.masker.text(text, session.history.secrets)


def masked_speech(session: Session, line: Line, at: float, turn_id: str | None = None) -> str:
    """For words that aren't in the history, and so have taught it nothing yet."""
    before, _ = nearby_speech(session, at, line.role, turn_id, _NEIGHBOURS // 2 + 1)
    return session.rules.masker.last_line([*before, line], session.history.secrets)


def known_with(session: Session, rejected: Event | None) -> dict[str, str]:
    """Its secrets, and those of speech that it would not take."""
    if not isinstance(rejected, Transcript):
        return session.history.secrets
    line = Line(ROLE_OF[rejected.speaker], rejected.text[:_NEIGHBOUR_CHARS])
    before, _ = nearby_speech(session, rejected.at or inf, line.role, None)
    return session.rules.masker.learn([*before, line], session.history.secrets)


def known_by(session: Session, now: float) -> dict[str, str]:
    """Its secrets, and those of an utterance that is still open, to which a model may already reply."""
    before, after = nearby_speech(session, now, "", None)
    return session.rules.masker.learn([*before, *after], session.history.secrets)


def _keep(session: Session, known: dict[str, str]) -> None:
    if known != session.history.secrets:
        session.history.secrets = known
        session.history.revision += 1
