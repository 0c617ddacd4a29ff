"""Gives a hosted call's record the transcript of its platform's report."""

from msgspec.structs import replace

from cuecard._calls.reading import latest_record
from cuecard._calls.requests import KeepReport
from cuecard._core.calls.rows import is_erased
from cuecard._core.calls.sealing import described
from cuecard._sessions.table import SessionTable


async def keep_report(request: KeepReport, table: SessionTable) -> None:
    ref, given = request.ref, request.head
    await table.progress.wait_for_offsets({}, latest=True)
    found = await latest_record(table, ref)
    calls = table.recorder.calls
    if live := table.get(ref.tenant, ref.id):
        head = described(calls.head(live.session.info.incarnation), live.session)
    else:
        head = (found and calls.head(found.call)) or given
    subjects = (*head.subjects, *given.subjects)
    if is_erased(table.rows, subjects, min((turn.logged for turn in request.turns), default=given.started)):
        return
    if not head.is_reported:
        head = replace(head, started=min(head.started, given.started))
        if head.sealed is not None and head.user_id is None:  # the report may be the first to name the caller
            head = replace(head, user_id=given.user_id, subjects=tuple(dict.fromkeys(subjects)))
        table.recorder.note_report(head, request.turns, table.requests_to_forget(head.tenant, head.user_id))
