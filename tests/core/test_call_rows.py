"""What a call's record takes on disk, and that all of it goes."""

import pytest

from cuecard._core.calls.recorder import Recorder, Served
from cuecard._core.calls.records import MOST_BYTES
from cuecard._core.calls.review import Review
from cuecard._core.calls.rows import CallRows, hours_from, place_at
from cuecard._core.memory.erasure import session_subject, user_subject
from cuecard._core.session import card
from cuecard._log.staged_rows import StagedRows, by_key
from tests.support.api import ENDED, said, turn
from tests.support.driver import START, Driver, hit
from tests.support.rows import NoRows

DAY_S = 86_400


class Recorded(Driver):
    def __init__(self, **settings):
        super().__init__(**settings)
        self.policy.keep_calls_days = 2
        self.rows = StagedRows(NoRows())
        self.calls = CallRows(self.rows)
        self.recorder = Recorder(self.calls)

    def step(self, given):
        done = len(self.effects)
        super().step(given)
        self.recorder.note_effects(self.session, self.effects[done:], self.now)

    def serve(self, *texts):
        hits = list(map(hit, texts))
        layout = card.lay_out(self.session, hits, card.SECTIONS, "detailed")
        self.recorder.note_card(self.session, Served("read", layout, hits, [], False), self.now)

    def sealed(self):
        self.send(ENDED)
        self.recorder.seal(self.session, [], self.now)
        call = self.session.info.incarnation
        return Review(self.calls.head(call), self.calls.items(call))

    @property
    def stored(self):
        return {key: value for key, value in by_key(self.rows.seal()).items() if value is not None}


@pytest.fixture
def call():
    made = Recorded().send(said("My kettle leaks", user_id="ada"))
    made.serve("Owns a blue kettle")
    return made


@pytest.mark.parametrize("subject", [user_subject("default", "ada"), session_subject("default", "call")])
def test_an_erased_record_leaves_no_row(call, subject):
    call.sealed()
    assert len(call.stored) > 8
    call.calls.erase(subject)
    assert call.stored == {}


def test_a_record_that_is_never_sealed_leaves_no_row(call):
    call.recorder.abandon(call.session)
    assert call.stored == {}


def test_a_record_is_deleted_when_it_expires_and_not_before(call):
    call.sealed()
    before = call.stored
    list(call.calls.expire(call.now + 2 * DAY_S - 1))
    assert call.stored == before
    list(call.calls.expire(call.now + 2 * DAY_S + 60))
    assert call.stored == {}


def test_cards_stop_at_the_size_limit_and_the_transcript_goes_on(call):
    for number in range(1500):
        call.serve(f"Note {number} " + "of some length " * 40)
    review = call.send(said("Goodbye then, and mend it")).sealed()
    assert review.head.is_cut and 100 < len(review.cards) < 1500
    assert review.turns[-1].text == "Goodbye then, and mend it"
    assert MOST_BYTES / 2 < sum(map(len, call.stored.values())) < MOST_BYTES


def test_turns_stop_at_the_size_limit_and_a_long_one_is_marked_as_cut():
    call = Recorded(search_limit=0)
    call.send(*(turn("assistant", f"Part {n}. " + "So it goes on. " * 1500) for n in range(60)))
    review = call.sealed()
    assert review.head.is_cut and 40 < len(review.turns) < 60
    assert review.turns[0].text.startswith("Part 0.") and review.turns[0].text.endswith("…")


@pytest.mark.parametrize(("seconds", "is_listed"), [(7200, True), (0, True), (-7200, False)])
def test_listing_from_a_place_skips_later_hours_and_keeps_its_own(call, seconds, is_listed):
    call.sealed()
    assert bool(list(hours_from(call.rows, "default", place_at(START + seconds)))) is is_listed
