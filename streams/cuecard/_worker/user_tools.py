"""The card and the tools for a user who has no live session."""

import dataclasses
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

from msgspec.structs import replace

from cuecard._core.errors import Invalid
from cuecard._core.forgetting.standing_requests import survivors
from cuecard._core.memory.erasure import user_subject
from cuecard._core.memory.records import Hit, Kind
from cuecard._core.secrets.finding import Line
from cuecard._core.session import card, forgetting, searching, stretches
from cuecard._core.session.distil import Distiller
from cuecard._core.session.effects import LoadProfile
from cuecard._core.session.hosted import Standing
from cuecard._core.session.state import Session, SessionInfo
from cuecard._memory.search import ReadProfile
from cuecard._memory.writes import WriteMemories
from cuecard._sessions.forgetting import Forgetter, what_went
from cuecard._worker.worker import Worker


@dataclass(frozen=True, slots=True)
class PastCall:
    """The call that the tools are used in, whose session has ended or never opened."""

    info: SessionInfo
    standing: Standing
    began: float | None = None
    said: Sequence[Line] = ()


class UserTools:
    """Works on a session that lasts for one request, so that the rules are those of a live one."""

    def __init__(
        self, worker: Worker, tenant: str, user_id: str | None, call: PastCall | None = None
    ) -> None:
        """Erasing the call's session removes what is remembered here."""
        self._worker, self._now = worker, time.time()
        self._call = call or PastCall(SessionInfo(tenant, ""), Standing("unknown"))
        info = dataclasses.replace(
            self._call.info, user_id=user_id, active=self._now, ended=None, awaits_parent=False
        )
        self._session = Session(info, worker.policy)
        self._session.pending_memories.private = self._call.standing.private

    def blank_card(self) -> str:
        return card.render(self._session, [], (), "detailed")[0]

    async def card(self, query: str) -> str:
        session, route = self._session, card.route(query, card.SECTIONS)
        hits: list[Hit] = []
        for load in searching.load_profile(session) if "profile" in route.sections else ():
            assert isinstance(load, LoadProfile)
            asked = ReadProfile(load.owner, load.feature, load.occasion)
            session.profile.accept(load.request, await self._worker.router.ask(asked))
        if route.search and (limit := session.settings.search_limit):
            found = await self._worker.search.query(searching.lookup(session, route.search, limit), "query")
            hits = card.first_distinct(found.hits, limit)
        return card.render(session, hits, route.sections, "detailed")[0]

    async def greeting(self, feature: str | None) -> tuple[str, list[str]]:
        """The card before a word is said, and the lines of the profile, which is its only section."""
        self._session.info.feature = feature
        text = await self.card("")
        return text, [line.lstrip(" ") for line in text.split("\n") if line.startswith(" ")]

    async def remember(self, text: str, kind: Kind, key: str | None) -> bool | str:
        distiller = Distiller(self._session)
        standing, began = self._call.standing, self._call.began or self._now
        if standing.state == "erased" or began <= standing.erased_at:
            return "this conversation, or its user, was erased"
        if distiller.owner is None or stretches.is_private(self._session, self._now, is_speech=True):
            return False
        await self._learn_secrets()
        note = distiller.note(text, kind, key, self._now)
        # It may be a repeat of a request from any time in the call.
        as_early = replace(note, sources=(replace(note.sources[0], logged=began),))
        user = user_subject(distiller.owner.tenant, self._session.info.user_id or "")
        if list(survivors(user, [as_early], standing.requests)) != [as_early]:
            return "the user has asked for this to be forgotten"
        source = replace(note.sources[0], session_id=self._session.info.id or None)
        write = WriteMemories(distiller.owner, [replace(note, sources=(source,))], explains=True)
        async with self._worker.memory_quota.admit(distiller.owner.tenant, [(write.owner, note)]):
            (outcome,) = await self._worker.router.ask(write)
        await self._worker.broadcast.announce([distiller.owner])
        return isinstance(outcome, str) or outcome[1]

    async def _learn_secrets(self) -> None:
        session, standing, said = self._session, self._call.standing, self._call.said
        session.history.secrets = standing.secrets
        if said:
            private = {n for n, line in enumerate(said) if standing.private and line.role == "user"}
            learn = partial(session.rules.masker.learn, said, standing.secrets, private)
            session.history.secrets = await self._worker.shares.in_thread(session.info.tenant, learn)

    async def forget(self, topic: str) -> list[str] | None:
        session, worker = self._session, self._worker
        if not session.settings.forget_tool:
            return None
        forgetting.forget_named(session, topic, self._now)
        forgetter = Forgetter(worker.router, worker.broadcast, worker.runtime.partitions)
        asked = session.pending_memories.forgetting if session.own_scopes else []
        gone = [what_went(session, each, await forgetter.forget(session, each)) for each in asked]
        return list(dict.fromkeys(chain(*gone)))

    async def finish(self, summary: str, blockers: list[str]) -> None:
        raise Invalid.at("finish_task", "there is no live session, and so no task to finish")
