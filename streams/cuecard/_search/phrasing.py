"""What the wording of a memory or a search says beyond its topic. Most cues are English."""

import re
from dataclasses import dataclass
from functools import cache, lru_cache

from cuecard._search.dictation import read_dictation
from cuecard._search.languages import ENGLISH, UNKNOWN, Language, language_of, without_accents
from cuecard._search.terms import FRAGMENT, SPEAKER, term, terms, words_of
from cuecard._search.variants import Variants, forget_words, held_variants, sought_variants

_MAX_QUERY_CHARACTERS = 2000
_MAX_PREVIOUS_CHARACTERS = 300

_UNSURE = 0.9
_LONGEST_STOP_WORD = 3

_ROLES = ("user", "agent", "assistant")
_LABEL = re.compile(rf"([A-Z][\w.'-]{{0,30}}(?: [A-Z][\w.'-]{{0,30}})?|{'|'.join(_ROLES)}): ")

_WH = "who|what|where|when|which|why|how"
_AUXILIARY = "am|is|are|was|were|do|does|did|have|has|can|could|will|would|should"
# "Can you leave it at the side door?" tells as much as a statement does.
_FAVOUR = r"(?:can|could|will|would) you (?!tell|remind|check|let me)|did you know"
_QUESTION = re.compile(
    rf"(?:^|(?<=[.!?,;。！？，\n]))(?!\s?(?:{_FAVOUR}))"
    rf"(?:\s?(?:{_WH}|{_AUXILIARY})\b[^.!?\n]{{0,200}}+"  # from its first word to the sentence's end
    r"|[^.!?,;。！？，\n]{0,200}+)"  # or else the last clause
    r"(?:\?(?!\w)|？)",
    re.IGNORECASE,
)
# Speech recognisers often leave the question mark out.
_UNMARKED_QUESTION = re.compile(
    rf"(?!{_FAVOUR})(?:(?:{_WH})(?:['’]s| (?:{_AUXILIARY}))|(?:{_AUXILIARY}) (?:i|you|we))"
    r"\b[\w '’]{0,60}",
    re.IGNORECASE,
)
# In a longer turn with no marks at all, it is usually at the end, and its verb comes before its subject.
_QUESTION_IN_A_RUN = re.compile(
    rf"\b(?!{_FAVOUR})(?:(?:{_WH})(?:['’]?s| \w+ (?:you|about)"
    rf"| (?:(?!(?:i|you|we|they|it|he|she|to|my)\b)\w+ ){{0,3}}?(?:{_AUXILIARY}))"
    rf"|(?<!i )(?<!we )(?:{_AUXILIARY}|got) (?:you|ya|there|any)"
    r"|any(?:thing)? (?:\w+ ){0,3}(?:you|plans|tips|ideas|advice))"
    r"\b(?: [\w'’]+){0,16}$",
    re.IGNORECASE,
)
_MARK = re.compile(r"[.!?。！？]")
_TIME_TERMS = terms(
    "yesterday today tonight tomorrow last next recently since weekend week month year "
    "monday tuesday wednesday thursday friday saturday sunday"
)
_ASKS_WHEN = re.compile(rf"\b(?:when (?:{_AUXILIARY})|how long|(?:what|which) (?:day|date|month|year))\b")
_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
# "May" and "march" are verbs too, so a month needs a preposition or a number beside it.
_MONTH = re.compile(
    rf"(?:\b(?:in|of|on|last|since|during|early|late|mid)|\d(?:st|nd|rd|th)?) ({'|'.join(_MONTHS)})\b"
    rf"|\b({'|'.join(_MONTHS)}),? \d"
)
_YEAR = re.compile(r"\b(?:19|20)\d\d\b")

_ELLIPSIS = re.compile(rf"\b(?:what|how) about\b|^\W*(?:and|or)\b(?!\W+(?:{_WH}|{_AUXILIARY}|i)\b)")
_REFERENCE = re.compile(r"\b(?:it|its|that|this|those|these|they|them|he|him|his|she|her|ones?|else)\b")
_FIRST_PERSON_THING = re.compile(r"\b(?:my|our) ")
_ABOUT_SELF = re.compile(r"\b(?:who|what|where|when|which) (?:\w+ ){0,3}(?:i|me|my|we|our)\b")
_ASKS_MORE = re.compile(rf"\b(?:{_WH}|more|else|other|(?:{_AUXILIARY}) (?:it|that|this|they|there|he|she))\b")
_ASKS = re.compile(rf"\b(?:{_WH}|(?:{_AUXILIARY}) (?:i|you|we|it|that|this|they|there|he|she))\b|\?")
_THE_SUBJECT = re.compile(
    r"\b(?:they|their|its|(?:is|does|has) it(?! (?:possible|true|take|cost))|th(?:at|is) (?:one|place))\b"
)
_ACROSS = re.compile(
    r"\b(?:(?:which|any|all|each|every)(?: one)? of (?:your|the)|which \w+ (?:is|has|have|are)"
    r"|(?:at|in) (?:any |all )?(?:your|other) \w+s|(?:any|some)where else|any other)\b"
)
_HESITATION = re.compile(r"\b(?:u+[hm]+|a+h+|erm?|hh+|h?mm+)\b,? ?")
_SMALL_TALK = {term(word) for word in ENGLISH.small_talk}


@dataclass(frozen=True, slots=True)
class Statement:
    """A memory's wording."""

    terms: set[int]
    has_speaker: bool
    asks: bool
    question_share: float
    """How much of it is questions: 1 when it states nothing."""
    tells_time: bool


@dataclass(frozen=True, slots=True)
class Request:
    """A search's wording."""

    text: str
    """As it is embedded."""
    language: Language
    terms: set[int]
    fillers: set[int]
    """Those of the terms that give no topic."""
    variants: Variants
    small_talk: bool
    asks: bool
    refers: bool
    """It asks something of "them" or "it"."""
    asks_when: bool
    month: int | None
    """From 0."""
    year: int | None


def text_to_embed(text: str, speaker: str | None) -> str:
    """A name would drown the topic, so the speaker is matched as a field instead."""
    return text.removeprefix(f"{speaker}: ") if speaker else text


def query_to_embed(text: str, previous: str | None) -> str:
    text = text[:_MAX_QUERY_CHARACTERS]
    if previous and _follows_up(text.lower()):
        text = f"{previous[-_MAX_PREVIOUS_CHARACTERS:]} {text}"
    return _HESITATION.sub("", text) or text


def read_statement(text: str, speaker: str | None) -> Statement:
    if speaker is None and (label := _LABEL.match(text)):
        speaker = label[1]
    text = text_to_embed(text, speaker)
    words = words_of(text)
    found = set(map(term, words)) - {0}
    share, asks = 0.0, "?" in text or "？" in text
    if asks:
        topic = found - _SMALL_TALK
        share = len(topic - terms(_QUESTION.sub(" ", text))) / len(topic) if topic else 1.0
    elif _UNMARKED_QUESTION.fullmatch(text):
        share, asks = 1.0, True
    elif not _MARK.search(text) and (question := _QUESTION_IN_A_RUN.search(text[-200:])):
        topic, asks = found - _SMALL_TALK, True
        share = _UNSURE * len(topic - terms(text[: -len(question[0])])) / max(1, len(topic))
    tells_time = not found.isdisjoint(_TIME_TERMS) or " ago" in text
    found |= held_variants(text, words)
    if speaker and speaker not in _ROLES:
        found.update([term | SPEAKER for term in terms(speaker)])
    return Statement(found, bool(speaker), asks, share, tells_time)


@lru_cache(maxsize=32)  # a search reads each of its owners' indexes, and others run while its model does
def read_request(text: str, previous: str | None, language_tag: str | None = None) -> Request:
    typed = query_to_embed(text, previous)
    text = typed.lower()
    month, year = _MONTH.search(text), _YEAR.search(text)
    language = language_of(words_of(text), language_tag)
    dictation = read_dictation(typed, language)
    words = _without_pleasantries(dictation.text, language)
    found = {term(word, language) for word in words} - {0}
    fillers = found & _small_talk(language)
    if language is UNKNOWN:  # short words stand in for its stop words
        short = {term(word, language) for word in words if len(word) <= _LONGEST_STOP_WORD}
        fillers = {each for each in found & short if not each & FRAGMENT}
    return Request(
        text=typed,
        language=language,
        terms=found,
        fillers=fillers,
        variants=sought_variants(words, dictation.codes, language),
        small_talk=found == fillers and not _ABOUT_SELF.search(text),
        asks=bool(_ASKS.search(text)),
        refers=bool(_ASKS.search(text) and _THE_SUBJECT.search(text)),
        asks_when=bool(_ASKS_WHEN.search(text)),
        month=_MONTHS.index(month[1] or month[2]) if month else None,
        year=int(year[0]) if year else None,
    )


def forget_wording() -> None:
    """Empties this package's caches of callers' words, which must not outlast an erasure."""
    read_request.cache_clear()
    forget_words()


def asks_across(text: str) -> bool:
    """Whether it asks about any place or product, and not the one that was being talked about."""
    return bool(_ACROSS.search(text.lower())) and not _THE_SUBJECT.search(text.lower())


def topic_terms(text: str) -> set[int]:
    return set(map(term, _without_pleasantries(text, ENGLISH))) - {0} - _SMALL_TALK


@cache
def _small_talk(language: Language) -> set[int]:
    return {term(word, language) for word in language.small_talk}


def _without_pleasantries(text: str, language: Language) -> list[str]:
    words = words_of(text)
    if language.pleasantries is None:
        return words
    return language.pleasantries.sub(" ", without_accents(" ".join(words))).split()


def _follows_up(text: str) -> bool:
    topic = topic_terms(text)
    if len(topic) > 2:
        return False
    if _ELLIPSIS.search(text):
        return True
    if not topic:  # "why?" does, and "that's great, thanks" doesn't
        return bool(
            _ASKS_MORE.search(" ".join(_without_pleasantries(text, ENGLISH)))
        ) and not _ABOUT_SELF.search(text)
    return bool(_REFERENCE.search(text)) and not _FIRST_PERSON_THING.search(text)
