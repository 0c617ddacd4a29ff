"""Drives the pure session core on a clock of the test's own."""

from cuecard._core.limits import Limits
from cuecard._core.memory.records import Hit, Memory, Owner, Source
from cuecard._core.parsing import parse_event
from cuecard._core.session import card
from cuecard._core.session.context import Rejected
from cuecard._core.session.deadlines import is_over, next_deadline
from cuecard._core.session.effects import Emit, LoadProfile, Reject, Remember, Search
from cuecard._core.session.inputs import ProfileRead, SearchAnswered, Tick
from cuecard._core.session.policy import Policy
from cuecard._core.session.state import Session, SessionInfo
from cuecard._core.session.step import step
from cuecard._core.settings import SessionSettings

START = 1_772_442_900.0  # 2026-03-02T09:15:00Z


def hit(text, score=0.5, **fields):
    memory = Memory(text, text, "is", START, False, (Source("api", START),), **fields)
    return Hit(Owner("default", "user", "ada"), memory, score, score)


class Driver:
    def __init__(self, limits=None, extracts_facts=False, **settings):
        self.limits = limits or Limits()
        self.policy = Policy(SessionSettings(**settings), self.limits, extracts_facts=extracts_facts)
        self.session = Session(SessionInfo("default", "call", opened=START, active=START), self.policy)
        self.now = START
        self.effects = []
        self.profile = []
        """What a request for the profile is answered with at once. None leaves it waiting."""

    def step(self, given):
        self.effects += (effects := step(self.session, given, self.now))
        if effects and isinstance(effects[-1], Reject):
            raise Rejected(effects[-1].reason, effects[-1].detail)
        for effect in effects:
            if isinstance(effect, LoadProfile) and self.profile is not None:
                self.step(ProfileRead(effect.request, self.profile))

    @property
    def is_over(self):
        return is_over(self.session, self.now)

    def send(self, *events):
        for fields in events:
            self.now += 0.001
            event = parse_event({"session_id": "call", **fields}, self.limits)
            self.step(event)
        return self

    def wait(self, seconds):
        end = self.now + seconds
        while self.session.info.ended is None and (due := next_deadline(self.session, self.now)) <= end:
            self.now = max(self.now, due)
            self.step(Tick())
        self.now = end
        return self

    def answer(self, search, *hits, is_quick=False):
        found = [hit(each) if isinstance(each, str) else each for each in hits]
        before = self.session.prefetch[search.speaker].answered
        self.step(SearchAnswered(search.speaker, search.request, found, is_quick))
        return self.session.prefetch[search.speaker].answered != before

    def of_kind(self, kind):
        return [effect for effect in self.effects if isinstance(effect, kind)]

    @property
    def searches(self):
        return self.of_kind(Search)

    @property
    def searched(self):
        return [search.lookup.text for search in self.searches]

    @property
    def outputs(self):
        return [effect.output for effect in self.of_kind(Emit)]

    @property
    def remembered(self):
        """What was written, and neither withdrawn nor replaced under its key."""
        kept = {}
        for effect in self.of_kind(Remember):
            for memory in effect.write.withdrawn:
                kept.pop(memory.fingerprint, None)
            kept |= {memory.key or memory.fingerprint: memory for memory in effect.write.memories}
        return list(kept.values())

    @property
    def turns(self):
        return [(message.role, message.text) for message in self.session.history.messages]

    def card(self, form="detailed"):
        hits = card.first_distinct(card.prefetched_hits(self.session), 3)
        return card.render(self.session, hits, card.SECTIONS, form)[0]
