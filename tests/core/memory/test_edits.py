"""Edits and times of sync, as they are folded into rows."""

import pytest
from msgspec.structs import replace

from cuecard._core.memory import membership
from cuecard._core.memory.editing import reworded
from cuecard._core.memory.erasure import memory_subject, session_subject
from cuecard._core.memory.records import Edit, Memory, Origin, Owner, Revise, Source, Write
from cuecard._core.memory.rows import MemoryRows, memories_in
from cuecard._core.secrets.masking import Masker
from cuecard.pipeline._store.rows import TopicRows

ADA = Owner("t", "user", "ada")
SAID = Memory("", "I live in Leeds", "happened", 1, True, (Source("conversation", 1, "call", "ada"),))
ID = SAID.fingerprint
EDIT = Edit(ADA, (replace(SAID, id=ID, text="I live in York"),), was=(SAID.wording,))
ENTRY = Memory("kb:1", "Open at nine", "is", 1, False, (Source("api", 0),), origin=Origin("kb"))


@pytest.fixture
def rows():
    return TopicRows()


@pytest.fixture
def fold(rows):
    (fold := MemoryRows(rows)).write(Write(ADA, (SAID,)), 1)
    return fold


def texts(rows):
    return [memory.text for memory in memories_in(rows.scan(ADA.group))]


@pytest.mark.parametrize("subject", [ADA.group, memory_subject(ADA.group, ID), session_subject("t", "call")])
def test_an_edit_brings_back_nothing_that_was_erased(rows, fold, subject):
    fold.erase(subject, 2)
    assert fold.write(EDIT, 3).refused and texts(rows) == []


def test_an_edit_leaves_a_write_that_overtook_it(rows, fold):
    fold.write(Write(ADA, (replace(SAID, id=ID, text="I live in Hull"),)), 2)
    fold.write(EDIT, 3)
    assert texts(rows) == ["I live in Hull"]


def test_a_turn_that_is_taken_back_takes_its_edit(rows, fold):
    fold.write(EDIT, 2)
    assert texts(rows) == ["I live in York"]
    fold.write(Write(ADA, (), (SAID,)), 3)
    assert texts(rows) == []


def test_a_reply_to_the_same_question_in_another_turn_stays():
    lines = ["Two nights. Is that right?", "Yes.", "One dog. Is that right?", "No."]
    call = [
        replace(SAID, id=text, text=text, at=n, speaker="user", reply_to="Is that right?")
        if n % 2
        else replace(SAID, id=text, text=text, at=n, speaker="agent")
        for n, text in enumerate(lines)
    ]
    changed = [new for _, new in reworded(call[2], "Is the cat coming?", call, Masker())]
    assert [(m.text, m.reply_to) for m in changed] == [
        ("Is the cat coming?", None),
        ("No.", "Is the cat coming?"),
    ]


@pytest.mark.parametrize("subject", [ADA.group, memory_subject(ADA.group, "kb:1"), None])
def test_the_time_of_a_sync_goes_with_the_collection(rows, fold, subject):
    fold.write(Revise(ADA, (ENTRY,), collection="kb"), 2)
    fold.write(Revise(ADA, (), collection="kb"), 3)
    assert membership.synced_at(rows, ADA.group, "kb") == 3
    fold.erase(subject, 4) if subject else fold.write(Revise(ADA, (), removed=("kb:1",), collection="kb"), 4)
    assert not any(map(rows.scan, rows.groups("in/")))
