"""One exchange of a call: the caller's words, with what gives them sense, and what their wording shows."""

import math
from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

import numpy as np
from propcache.api import (
    cached_property,
)  # before Python 3.12, that of functools has one lock for all threads

from cuecard._core.memory.records import Memory, Quote
from cuecard._core.recent_text import kept_for_recent
from cuecard._core.speech import turns
from cuecard._core.speech.cues import (
    SINGLE_VALUES,
    SUBJECTS,
    VALUES,
    WORDS,
    figures,
    has,
    holders,
    matching,
    spoken,
    topic_words,
)
from cuecard._recall.excerpts import Pieces
from cuecard._search.terms import terms
from cuecard._search.vectors import Floats, unpack

CALLER, AGENT = "user", "agent"
ROLES = dict.fromkeys(("user", "caller", "customer"), CALLER) | dict.fromkeys(("agent", "assistant"), AGENT)
# What an answer must be about to last. A yes to "Shall I book it?" doesn't.
_LASTING_SUBJECTS = frozenset(SUBJECTS) - {"booking", "payment"}
READ_CHARS = 2000


def role_of(memory: Memory) -> str | None:
    return ROLES.get((memory.speaker or "").lower())


@kept_for_recent(256)
def stems_of(text: str) -> frozenset[int]:
    return frozenset(terms(" ".join(topic_words(spoken(text[:READ_CHARS])))))


class Side(NamedTuple):
    """The caller's part of an exchange, or the agent's."""

    quotes: list[Quote]
    stems: frozenset[int]
    subjects: frozenset[str]
    has_figures: bool

    @classmethod
    def of(cls, quotes: list[Quote]) -> "Side":
        words = spoken(text := " ".join(quote.text for quote in quotes))
        return cls(quotes, stems_of(text), matching(SUBJECTS, words), bool(figures(words)))


@dataclass(eq=False)
class Exchange:
    """Or a single memory that is no turn of a call."""

    memories: list[Memory]
    """All that belong to it, shown or not. A search that matches any of them finds it."""
    question: Quote | None = None
    said: Quote | None = None
    replies: list[Quote] = field(default_factory=list)
    told: str = ""
    """What the caller stated, or the memory's text. Empty for a bare question."""
    corrects: bool = False
    heard_back: str = ""
    """What the agent made of it, new or not."""
    reaction: str = ""
    """All of the agent's next turn, as `spoken` gives it."""
    is_prompted: bool = False
    """The agent had just asked something."""
    pieces: dict[tuple[str, int], Pieces] = field(default_factory=dict, repr=False)
    """Of those of its quotes that were too long to show, by text and limit."""
    sides: "list[Side] | None" = field(default=None, repr=False)
    """Worked out when it is first shown as revised."""

    @cached_property
    def lead(self) -> Memory:
        return self.said.memory if self.said else self.memories[0]

    @cached_property
    def when(self) -> tuple[float, int]:
        return self.lead.when

    @cached_property
    def is_note(self) -> bool:
        return role_of(self.lead) is None

    @property
    def quotes(self) -> list[Quote]:
        return [quote for quote in (self.question, self.said, *self.replies) if quote]

    @property
    def informs(self) -> bool:
        return bool(self.told or self.replies or self.corrects)

    @cached_property
    def words(self) -> str:
        """The caller's own."""
        return spoken(f"{self.lead.key or ''} {self.told[:READ_CHARS]}")

    @cached_property
    def all_words(self) -> str:
        texts = [
            self.lead.key or "",
            *(quote.text[:READ_CHARS] for quote in (self.question, self.said) if quote),
        ]
        return spoken(" ".join([*texts, self.heard_back]))

    @cached_property
    def stems(self) -> frozenset[int]:
        return frozenset(terms(" ".join(set(topic_words(self.all_words)) - WORDS["framing"])))

    @cached_property
    def subjects(self) -> frozenset[str]:
        return matching(SUBJECTS, self.all_words)

    @cached_property
    def values(self) -> dict[str, frozenset[int]]:
        """What it gives for each subject of which a caller has one at a time."""
        found = {
            name: pattern.search(self.all_words)
            for name, pattern in SINGLE_VALUES.items()
            if name in self.subjects
        }
        return {name: stems_of(value[0]) for name, value in found.items() if value}

    @cached_property
    def value_kinds(self) -> frozenset[str]:
        kinds = matching(VALUES, self.words or self.all_words)
        return kinds - {"number"} or kinds

    @cached_property
    def all_value_kinds(self) -> frozenset[str]:
        return matching(VALUES, self.all_words)

    @cached_property
    def shown_stems(self) -> frozenset[int]:
        return (
            stems_of(" ".join(quote.text for quote in (self.quotes if self.told else self.replies)))
            & self.stems
        )

    @cached_property
    def figures(self) -> set[str]:
        return figures(self.all_words)

    @cached_property
    def negates(self) -> bool:
        return has("negates", self.all_words)

    @cached_property
    def adds(self) -> bool:
        return has("adds", self.words)

    @cached_property
    def may_change(self) -> bool:
        return self.announces or has("may_change", self.words)

    @cached_property
    def led_nowhere(self) -> bool:
        return not self.replies and has("does_not_know", self.reaction)

    @cached_property
    def is_taken_up(self) -> bool:
        """Whether the agent's reply has any of the caller's words."""
        return bool(self.own_stems & stems_of(self.reaction))

    @cached_property
    def own_stems(self) -> frozenset[int]:
        return stems_of(self.said.text) if self.said else frozenset()

    @cached_property
    def lasting(self) -> str:
        """What the caller said of themselves that will still hold on another day."""
        if self.question and matching(SUBJECTS, spoken(self.question.text)) & _LASTING_SUBJECTS:
            return "" if has("passing", self.all_words) else self.told
        if self.is_note or not (has("lasting", self.words) or self.subjects & _LASTING_SUBJECTS):
            return ""
        told = turns.statements(self.told)
        parts = [part for part in told if has("lasting", words := spoken(part)) and not has("passing", words)]
        is_news = self.subjects & _LASTING_SUBJECTS and (self.may_change or (told and self.states_value))
        return " ".join(parts) or (self.told if is_news else "")

    @cached_property
    def states_value(self) -> frozenset[str]:
        """The subjects among `values` for which the caller gave it."""
        return frozenset(name for name in self.values if SINGLE_VALUES[name].search(self.words))

    @cached_property
    def surely_replaces(self) -> bool:
        return has("replaces", self.words)

    @cached_property
    def announces(self) -> bool:
        """That something has changed or ended."""
        if not self.told or (self.is_note and not self.lead.dated):
            return False
        is_likely = has("changes", self.words) or (
            has("notes_a_change", self.reaction) and not self.is_prompted
        )
        return self.surely_replaces or (is_likely and not self.adds)

    @cached_property
    def is_news(self) -> bool:
        """It says that something is so from now on, and is not just another of the kind."""
        return bool(self.may_change or self.corrects or self.lead.key or has("lasting", self.words))

    @cached_property
    def holders(self) -> frozenset[str]:
        return holders(self.words)

    @cached_property
    def vector(self) -> Floats | None:
        telling = {quote.memory.id for quote in self.quotes}
        kept = [m for m in self.memories if m.id in telling or stems_of(m.text) & self.stems]
        packed = [m.vector for m in kept if m.vector and m.model == self.lead.model]
        total = reduce(np.add, map(unpack, packed)) if packed else None
        length = 0 if total is None else math.sqrt(total @ total)
        return None if total is None or not length else total / length

    def read(self) -> None:
        """Works out all of the above, so that no search has to."""
        for name in _WORKED_OUT:
            getattr(self, name)

    def similarity(self, other: "Exchange") -> float:
        if self.vector is None or other.vector is None or self.lead.model != other.lead.model:
            return len(self.stems & other.stems) / max(1, len(self.stems | other.stems))
        return float(self.vector @ other.vector)


_WORKED_OUT = [name for name, member in vars(Exchange).items() if isinstance(member, cached_property)]
