"""The sessions that a partition has in memory, and their rows."""

from collections.abc import Callable, Iterator

from cuecard._core.rows import Rows
from cuecard._core.session.policy import Policy
from cuecard._core.session.state import Session
from cuecard._sessions import erasure, storage
from cuecard._sessions.live_session import LiveSession
from cuecard._telemetry.logs import Log

_log = Log("cuecard.sessions")


class OpenSessions:
    def __init__(self, rows: Rows, policy: Policy, on_dropped: Callable[[Session], None]) -> None:
        self._rows = rows
        self._live: dict[tuple[str, str], LiveSession] = {}
        self._unsaved: set[LiveSession] = set()
        for group in rows.groups(storage.PREFIX):
            stored = rows.scan(group)
            live = LiveSession(*storage.load(stored, policy)) if storage.is_whole(stored) else None
            if live and not erasure.is_revived(rows, live.session):
                self._live[live.key] = live
            else:
                _log.warning("dropped a session that had been deleted before", rows=len(stored))
                storage.delete(rows, group)
                if live:
                    on_dropped(live.session)

    def __len__(self) -> int:
        return len(self._live)

    def __iter__(self) -> Iterator[LiveSession]:
        return iter(list(self._live.values()))

    def get(self, tenant: str, session_id: str) -> LiveSession | None:
        return self._live.get((tenant, session_id))

    def add(self, session: Session) -> LiveSession:
        live = self._live[session.info.tenant, session.info.id] = LiveSession(session)
        return live

    def changed(self, live: LiveSession) -> None:
        self._unsaved.add(live)

    def remove(self, live: LiveSession) -> None:
        del self._live[live.key]
        self._unsaved.discard(live)
        storage.delete(self._rows, storage.group_of(*live.key))

    def save(self) -> Iterator[None]:
        """Stages the changed sessions' rows. The caller may pause after each, and let sessions change."""
        for live in list(self._unsaved):
            if live in self._unsaved:
                self._unsaved.remove(live)
                storage.save(self._rows, live.session, live.saved)
                yield
