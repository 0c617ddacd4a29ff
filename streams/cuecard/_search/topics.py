"""The names of an index's topics, and which of them a turn mentions, in part or misheard."""

import re
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Container, Sequence
from itertools import pairwise
from typing import NamedTuple

from cuecard._search.dictation import in_figures
from cuecard._search.languages import ENGLISH
from cuecard._search.sounds import LONG_KEY, blurred, pieced_together, sound
from cuecard._search.terms import term, words_of

_MOST_WORDS = 12
_MOST_NAMES_WITH_A_WORD = 200
_CACHED_TURNS = 4096
_BYTES_PER_TOPIC = 1600
_BYTES_PER_TURN = 300

_BY_SOUND = 0.85
_BY_SHORT_SOUND = 0.6
_LEAST_SOUND = 3
_LATER_WORD = 0.8  # a name is cut short at its end: "Hotel Vitale" for "Hotel Vitale, a Joie de Vivre Hotel"
_QUALIFIER_WEIGHT = 0.4
_FULL_LETTERS = 7
_NUMBER_WEIGHT = 0.5
_LEAST_SHARE = 0.45
_SURE_EVIDENCE = 0.7
_LEAST_STRENGTH = 0.35
_WHEREABOUTS = 0.6  # "the Rotunda in Union Square" is about the Rotunda
_OUT_OF_ORDER = 0.7
_GAP = 1
_EVERYDAY_SHARE = 0.15  # of its memories

_GAP_IN_A_NUMBER = re.compile(r"(?<=\d) (?=\d)")
_QUALIFIER = re.compile(r", | [-–—|] | by | \(")
# Deal and Reading are towns, but not after these.
_BEFORE_A_VERB = frozenset(
    {"i", "me", "we", "you", "a", "good", "am", "m", "was", "been", "will", "ll", "can"}
)


class Mention(NamedTuple):
    topic: int
    strength: float
    """Up to 1. Higher for more of the name, and for rarer words."""
    evidence: float
    start: int
    end: int


class _Word(NamedTuple):
    term: int
    keys: tuple[int, ...]
    weight: float
    """Short words and numbers are often said by chance."""
    need: float
    """How surely it is said when the name is."""


class _Weights(NamedTuple):
    """Of a name's words, by how rare the index has them."""

    worth: list[float]
    needed: list[float]
    total: float


def _plain_words(text: str) -> list[str]:
    text = in_figures(text.lower().replace("'s ", "s ").replace("’s ", "s "), ENGLISH)
    return words_of(_GAP_IN_A_NUMBER.sub("", text))


class Topics:
    """It holds hashes, and no names."""

    def __init__(self) -> None:
        self._words: dict[int, list[_Word]] = {}
        self._memories: Counter[int] = Counter()
        self._total = 0
        self._names: set[int] | None = None
        self._weighed: dict[int, _Weights] = {}
        self._given: Counter[int] = Counter()
        self._everyday: Counter[int] = Counter()
        self._named_with: dict[int, set[int]] = defaultdict(set)
        self._heard: OrderedDict[int, list[Mention]] = OrderedDict()

    def __len__(self) -> int:
        return len(self._words)

    @property
    def nbytes(self) -> int:
        return _BYTES_PER_TOPIC * len(self._words) + _BYTES_PER_TURN * len(self._heard)

    def add(self, name: str, *, is_given: bool, is_everyday: bool) -> int:
        """Counts a memory. Returns its topic's number, which is never 0."""
        topic = hash(name.casefold()) | 1
        if topic not in self._words:
            self._words[topic] = _read_name(name)
            for word in self._words[topic]:
                for key in word.keys:
                    self._named_with[key].add(topic)
        self._total += 1
        self._memories[topic] += 1
        self._given[topic] += is_given
        self._everyday[topic] += is_everyday
        return topic

    def remove(self, topic: int, *, is_given: bool, is_everyday: bool) -> None:
        self._total -= 1
        self._memories[topic] -= 1
        self._given[topic] -= is_given
        self._everyday[topic] -= is_everyday
        if not self._memories[topic]:
            del self._memories[topic], self._given[topic], self._everyday[topic]
            for key in {key for word in self._words.pop(topic) for key in word.keys}:
                self._named_with[key].remove(topic)
                if not self._named_with[key]:
                    del self._named_with[key]

    def changed(self) -> None:
        self._heard.clear()
        self._weighed.clear()
        self._names = None

    @property
    def names(self) -> set[int]:
        if self._names is None:
            self._names = set(filter(self.is_name, self._words))
        return self._names

    def is_topic(self, topic: int) -> bool:
        """One read from the text may be just a sentence, or a word such as "Question" that all start with."""
        return bool(self._given[topic]) or 1 < self._memories[topic] <= max(2, self._total / 2)

    def is_name(self, topic: int) -> bool:
        """Of a place or a product. An everyday word comes up in passing, and shows less."""
        return self.is_topic(topic) and self._everyday[topic] < _EVERYDAY_SHARE * self._memories[topic]

    def mentions(self, turn: str, rarities: Callable[[Sequence[int]], dict[int, float]]) -> list[Mention]:
        """Each search reads the same earlier turns, so results are kept."""
        if (known := self._heard.get(hash(turn))) is None:
            known = self._heard[hash(turn)] = self._find(turn, rarities)
            if len(self._heard) > _CACHED_TURNS:
                self._heard.popitem(last=False)
        return known

    def _find(self, turn: str, rarities: Callable[[Sequence[int]], dict[int, float]]) -> list[Mention]:
        words = _plain_words(turn)
        said = list(map(term, words))
        own = rarities(said)
        heard = _heard_keys(words, [not each or own[each] < 1 for each in said], self._named_with)
        named = (self._named_with[key] for key in heard)
        candidates = {
            t for each in named if len(each) <= _MOST_NAMES_WITH_A_WORD for t in each if self.is_topic(t)
        }
        if unweighed := [topic for topic in candidates if topic not in self._weighed]:
            rarity = rarities([word.term for topic in unweighed for word in self._words[topic]])
            self._weighed.update((topic, _weigh(self._words[topic], rarity)) for topic in unweighed)
        found = [self._mention(topic, said, heard) for topic in candidates]
        kept: list[Mention] = []
        # The same words mean one thing: "Hyde Street Pier" doesn't also mention Hyde Street.
        for mention in sorted(filter(None, found), key=lambda each: (-each.evidence, each.start)):
            if self.is_name(mention.topic) and _is_ordinary_word(mention, words, turn):
                continue
            over = [other for other in kept if other.start < mention.end and mention.start < other.end]
            if all(mention.evidence >= 0.9 * other.evidence for other in over):
                kept.append(mention)
        first = min((each.end for each in kept if each.strength > _WHEREABOUTS), default=len(words))
        return [
            each._replace(strength=each.strength * _WHEREABOUTS)
            if (
                each.start > first and not {"in", "at", "near"}.isdisjoint(words[each.start - 2 : each.start])
            )
            or re.fullmatch(r"\d\d+", "".join(words[each.start - 1 : each.start]))  # a street address
            else each
            for each in kept
        ]

    def _mention(
        self, topic: int, said: list[int], heard: dict[int, list[tuple[int, int, float]]]
    ) -> Mention | None:
        words, (worth, weights, total) = self._words[topic], self._weighed[topic]
        is_missing, most = heard.keys().isdisjoint, 0.0
        for word, weight in zip(words, weights, strict=True):
            most += 0 if is_missing(word.keys) else weight
        if most / total < _LEAST_SHARE - 1e-9:  # as for most, which share just one common word with the turn
            return None
        places = [(*at, n) for n, word in enumerate(words) for key in word.keys for at in heard.get(key, ())]
        places.sort(key=lambda place: (place[0], -place[2], place[1], place[3]))
        found = []
        for first, (start, _, _, _) in enumerate(places):
            sure: dict[int, float] = {}
            end = start
            for begins, ends, quality, n in places[first : first + 4 * len(words)]:
                gap = sum(map(bool, said[end:begins]))
                if begins >= end and n not in sure and gap <= _GAP and begins <= end + 3:
                    sure[n], end = quality * (_OUT_OF_ORDER if n < max(sure, default=0) else 1), ends
            share = sum(weights[n] * quality for n, quality in sure.items()) / total
            evidence = sum(worth[n] * quality for n, quality in sure.items())
            strength = min(1, share * (evidence / _SURE_EVIDENCE if share < 1 else 0.5 + evidence))
            is_word = any(words[n].weight != _NUMBER_WEIGHT for n in sure) or len(sure) > 1
            if is_word and share >= _LEAST_SHARE and strength >= _LEAST_STRENGTH:
                found.append(Mention(topic, strength, share * evidence, start, end))
        return max(found, key=lambda each: each.evidence, default=None)


def _weigh(words: list[_Word], rarity: dict[int, float]) -> _Weights:
    worth = [rarity[word.term] * word.weight for word in words]
    needed = [each * rarity[word.term] * word.need for word, each in zip(words, worth, strict=True)]
    return _Weights(worth, needed, sum(needed) or 1)


def _is_ordinary_word(mention: Mention, words: list[str], turn: str) -> bool:
    """As "well" is, beside a branch in Wells, and "deal" in "Let me deal with that"."""
    word = words[mention.start]
    if mention.end - mention.start > 1 or len(word) > _FULL_LETTERS:
        return False
    is_lower_case = not turn.islower() and re.search(rf"(?<![/-])\b{re.escape(word)}\b", turn)
    return not term(word) or bool(is_lower_case) or not _BEFORE_A_VERB.isdisjoint(words[: mention.start][-1:])


def _read_name(name: str) -> list[_Word]:
    main = len(_plain_words(_QUALIFIER.split(name)[0]))
    words = list(enumerate(_plain_words(name)[:_MOST_WORDS]))
    telling = [(place, word) for place, word in words if term(word)]
    if sum(len(word) for _, word in telling) < _LEAST_SOUND:  # "On the Go"
        telling = words if len(words) > 2 else []
    return [
        _read_word(word, _LATER_WORD**n * (1 if place < main else _QUALIFIER_WEIGHT))
        for n, (place, word) in enumerate(telling)
    ]


def _read_word(word: str, need: float) -> _Word:
    key = sound(word)
    sounds = [key, *blurred(key)] if len(key) > 1 else []
    weight = _NUMBER_WEIGHT if word.isdigit() else min(1, len(word) / _FULL_LETTERS)
    keys = (hash(ENGLISH.stem(word)), *(hash(f"~{each}") for each in sounds))
    return _Word(term(word), keys, weight, need)


def _heard_keys(
    words: list[str], is_known: list[bool], sought: Container[int]
) -> dict[int, list[tuple[int, int, float]]]:
    """Where each key was heard, and how surely. A word that the memories use was probably heard right."""
    heard = defaultdict(list)
    pairs = [first + second for first, second in pairwise(words)]
    stems = list(map(hash, ENGLISH.stems([*words, *pairs])))
    for place, word in enumerate(words):
        if stems[place] in sought:
            heard[stems[place]].append((place, place + 1, 1.0))
        if place and (joined := stems[len(words) + place - 1]) in sought and len(pairs[place - 1]) > LONG_KEY:
            heard[joined].append((place - 1, place + 1, 1.0))
        if not is_known[place] and len(key := sound(word)) > 1 and hash(f"~{key}") in sought:
            quality = _BY_SOUND if len(key) > _LEAST_SOUND else _BY_SHORT_SOUND
            heard[hash(f"~{key}")].append((place, place + 1, quality))
    for start, end, key in pieced_together(words):
        if hash(f"~{key}") not in sought:
            continue
        is_long, unknown = len(key) > LONG_KEY, is_known[start:end].count(False)
        if unknown or is_long:
            is_sure = is_long or (unknown == end - start and len(key) > _LEAST_SOUND)
            heard[hash(f"~{key}")].append((start, end, _BY_SOUND if is_sure else _BY_SHORT_SOUND))
    return heard
