"""What a turn does in a call: it tells, asks, answers or corrects, or only keeps the call going."""

import re
from typing import NamedTuple

from cuecard._core.recent_text import kept_for_recent
from cuecard._core.speech.cues import CUES, WORDS, figures, has, spoken, topic_words

_SENTENCE_END = re.compile(
    r"(?<=[.!?;])(?<!\b[A-Z]\.)(?<!\b(?:Dr|Mr|Ms|St)\.)(?<!Mrs\.)\s+|(?<=[。！？])|\n+"
)
_CONTRAST = re.compile(r",? (?:but|however),? |, so ")
_SHORT_REPLY_WORDS = 4


class AgentTurn(NamedTuple):
    """Its greeting, its sign-off and what it didn't know are in neither part."""

    tells: str
    asks: str
    confirms: bool
    """It reads something back for the caller to check."""


def sentences(text: str) -> list[str]:
    return [sentence for part in _SENTENCE_END.split(text) if (sentence := part.strip())]


@kept_for_recent(64)
def read_agent(text: str) -> AgentTurn:
    tells, asks, confirms = [], [], False
    for sentence in sentences(text):
        clauses = _CONTRAST.split(sentence)
        kept = [clause for clause in clauses if not _is_routine(spoken(clause))]
        sentence = sentence if len(kept) == len(clauses) else ", ".join(kept)
        words = spoken(sentence)
        checks = has("asks_to_confirm", words) and (
            sentence.endswith("?") or not words.endswith(("right", "correct"))
        )
        confirms |= checks
        if not checks and (_is_question(sentence) or has("prompts", words)):
            asks += [sentence] if topic_words(words) or has("asks", words) else []
        elif set(topic_words(words)) - WORDS["framing"] or has("refuses", words):
            tells.append(sentence)
    return AgentTurn(" ".join(tells), " ".join(asks), confirms)


def statements(text: str) -> list[str]:
    """The parts of a caller's turn that tell something, which a bare question doesn't."""
    told = []
    for sentence in sentences(text):
        words = spoken(sentence)
        if has("asks_indirectly", words) and not has("lasting", words) and not figures(words):
            continue
        if _is_question(sentence) and not has("asks_a_favour", words):
            # "I'm allergic to nuts, is the cake safe?"
            clauses = [clause for clause in sentence.split(",") if not has("asks", spoken(clause))]
            sentence = ",".join(clauses) if clauses and len(clauses) <= sentence.count(",") else ""
        if topic_words(spoken(sentence)):
            told.append(sentence)
    return told


def asks(text: str) -> bool:
    """For an answer, and not for something to be done."""
    parts = filter(_is_question, sentences(text))
    direct = any(not has("asks_a_favour", words) or "can i" in words for words in map(spoken, parts))
    return direct or has("asks_indirectly", spoken(text))


def is_short(reply: str) -> bool:
    """Whether it means little without what it replies to."""
    words = spoken(reply)
    told = topic_words(words)
    in_figures = sum(map(bool, map(figures, told)))
    # A number said digit by digit is one word.
    return len(told) - in_figures * (in_figures > _SHORT_REPLY_WORDS) <= _SHORT_REPLY_WORDS or _is_yes_or_no(
        words
    )


def is_correction(reply: str, to: AgentTurn | None) -> bool:
    words = spoken(reply)
    if (
        (slip := CUES["restates"].search(words))
        and topic_words(words[: slip.start()])
        and not (to and to.confirms)
    ):
        return False
    if to and to.confirms:
        return (
            has("refuses", words)
            or has("corrects", words)
            or bool(statements(reply) and not has("agrees", words))
        )
    if to and to.asks:
        # "No" and "actually" are how a question is answered.
        return has("corrects", words.removeprefix("no ").replace("actually", "").strip()) and not has(
            "agrees", words
        )
    return has("corrects", words) or (has("refuses", words) and bool(to and to.tells))


def replied_to(reply: str, agent_text: str) -> str | None:
    """The agent's words that must be kept with a reply for it to mean anything."""
    to, words = read_agent(agent_text), spoken(reply)
    if is_correction(reply, to):
        return None if topic_words(words)[1:] else to.tells or None
    if to.asks and is_short(reply) and (statements(reply) or _is_yes_or_no(words)):
        # "We have a room with a balcony. Would you like it?"
        return to.asks if topic_words(spoken(to.asks)) else f"{to.tells} {to.asks}".strip()
    return None


def _is_yes_or_no(words: str) -> bool:
    opening = words.split()[:3]
    echo = re.match(
        r"(?:\w+ )?(?:i|we|it|he|she) (?:am|are|is|do|does|have|has|did|will|would)(?: not)?(?: \w+)?$", words
    )
    return bool(echo) or has("agrees", words) or not WORDS["no"].isdisjoint(opening) or "not" in opening


def _is_question(sentence: str) -> bool:
    return sentence.endswith(("?", "？")) or (
        not sentence.endswith((".", "!")) and has("asks", spoken(sentence))
    )


def _is_routine(words: str) -> bool:
    return has("opens_or_closes", words) or has("does_not_know", words)
