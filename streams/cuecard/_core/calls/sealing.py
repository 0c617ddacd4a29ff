"""A record as it is kept, from what was noted during the call and all that its session knows by now."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from cuecard._core.calls import erasing
from cuecard._core.calls.records import AnyItem, Distilled, Head, Items, Told, Turn
from cuecard._core.calls.rows import is_erased
from cuecard._core.calls.words import Words, with_subjects
from cuecard._core.forgetting.standing_requests import Asked
from cuecard._core.history import Message
from cuecard._core.memory.erasure import session_subject, user_subject
from cuecard._core.rows import ReadableRows
from cuecard._core.session.state import Session


def described(head: Head | None, session: Session) -> Head:
    info = session.info
    head = head or Head(info.tenant, info.id, info.incarnation, info.opened)
    owners = [*(owner.group for owner in session.own_scopes), *dict(info.left_projects)]
    return replace(
        head,
        status=info.status,
        user_id=info.user_id,
        project_id=info.project_id,
        platform=info.platform,
        feature=info.feature,
        language=info.language,
        ended=info.ended,
        end_reason=info.end_reason,
        subjects=(session_subject(info.tenant, info.id), *dict.fromkeys(owners)),
    )


def turn_name(place: int) -> str:
    return f"turn/{place:06}"


def turns_of(session: Session, compacted: Items, told: Iterable[Told]) -> Iterator[Turn]:
    """In order. A parent's turns are in the parent's record."""
    words = Words(session)
    earlier = [item for item in compacted.values() if isinstance(item, Turn)]
    messages = (m for m in session.history.messages if not (m.inherited or m.is_blank))
    said: list[Turn | Message] = [*earlier, *(m for m in messages if turn_name(m.seq) not in compacted)]
    if earlier:
        said.sort(key=lambda each: each.at)
    return with_subjects((words.turn_again(s) if isinstance(s, Turn) else words.turn(s) for s in said), told)


def fit_to_keep(
    session: Session, head: Head, noted: Items, *, is_final: bool
) -> Iterator[tuple[str, AnyItem]]:
    """The turns come first."""
    told = [each for item in noted.values() if isinstance(item, Distilled) for each in item.told]
    reported = (item for item in noted.values() if isinstance(item, Turn))
    turns: list[Turn] = []
    for turn in reported if head.is_reported else turns_of(session, noted, told):
        if (
            is_final and session.info.is_hosted and not head.is_reported
        ):  # cut anywhere, so it can't be masked
            turn = replace(turn, text="", tool_calls=(), left_out="not_reported", is_altered=True)
        turns.append(turn)
        yield turn_name(len(turns)), turn
    yield from Words(session).others(noted, turns)


def standing(rows: ReadableRows, head: Head, requests: Sequence[Asked], item: AnyItem) -> AnyItem | None:
    """Without what was erased or forgotten before the record held it."""
    for asked in requests:
        item = erasing.forgotten(item, head.session_id, user_subject(head.tenant, head.user_id or ""), asked)
    return erasing.erased(item) if is_erased(rows, item.subjects, item.logged) else item
