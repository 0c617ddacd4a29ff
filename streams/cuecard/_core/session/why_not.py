"""Why a memory is not on a card, read off what the real search did with one constraint relaxed at a time."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

from msgspec import Struct

from cuecard._core.lines import one_line
from cuecard._core.memory.records import Hit, Memory, Owner
from cuecard._core.session.card_facts import CardFacts
from cuecard._core.session.effects import Lookup
from cuecard._core.timestamps import format_time

# Of two searches, the one that brought it closer to the card explains it: the earlier in this list.
Reason = Literal[
    "on_card",
    "over_budget",
    "repeats",
    "pending",
    "changed",
    "replaced",
    "below_cut",
    "own_turn",
    "lapsed",
    "other_subject",
    "no_substance",
    "gated",
    "under_threshold",
    "not_searched",
    "other_feature",
    "expired",
    "stored_later",
    "global_only",
    "no_user",
    "other_owner",
    "erased",
    "unknown",
]
_QUOTED_CHARS = 80
_AS_NOW = " The search was run again on the memories as they are now."


class Verdict(NamedTuple):
    reason: Reason
    detail: str


class Held(Struct, frozen=True):
    """What an owner has under an id."""

    owner: Owner
    memory: Memory | None = None
    is_erased: bool = False
    successor: Memory | None = None
    """What superseded it under its key."""


class Trial(Struct, frozen=True):
    """How a memory fared in one search of its owner's memories."""

    similarity: float
    matches: bool
    """The index gives it, or another turn of its exchange, however far down."""
    matches_without_subject: bool
    passes_threshold: bool
    is_small_talk: bool
    is_own_turn: bool
    tells_nothing: bool
    feature: str | None = None
    """That of another turn of its exchange, if that keeps the whole from the session."""
    has_expired_turn: bool = False
    revision: str | None = None
    """The words that revised it."""
    is_revision_shown: bool = False
    repeated: str | None = None
    """The words on the card that it says again."""
    is_look_alike: bool = False
    is_chosen_alone: bool = False
    """Selection takes it when nothing else matches."""
    has_lapsed: bool = False


class Rerun(NamedTuple):
    lookup: Lookup
    entries: list[Hit]
    with_more_places: list[Hit]
    trial: Trial


def owners(facts: CardFacts, tenant: str) -> list[Owner]:
    """Those that the session names."""
    user = [Owner(tenant, "user", facts.user_id)] if facts.user_id else []
    project = [Owner(tenant, "project", facts.project_id)] if facts.project_id else []
    return [*user, *project, Owner(tenant, "global")]


def meant(facts: CardFacts, held: Sequence[Held]) -> Held:
    """Of the owners that might have the id."""
    return max(
        held,
        key=lambda each: (
            bool(each.memory and facts.shows(each.owner.scope, each.memory.id)),
            bool(each.memory),
            bool(each.successor) or each.is_erased,
        ),
    )


def before_searching(facts: CardFacts, memory_id: str, held: Held, now: float) -> Verdict | None:
    """None if only a search can tell."""
    owner, memory = held.owner, held.memory
    is_known = bool(memory or held.successor or held.is_erased)
    if owner not in owners(facts, owner.tenant):
        if owner.scope == "user" and not facts.user_id:
            return _NO_USER
        return _other_owner(facts, owner) if is_known else _UNKNOWN
    if facts.shows(owner.scope, memory_id):
        has_changed = memory is None or _is_later(memory, facts)
        return Verdict("on_card", "It is on the card." + " It has changed or gone since." * has_changed)
    if memory is None:
        return _gone(facts, held)
    if facts.at is not None and _is_later(memory, facts):
        when = f"{_time(_written(memory))}, after this card was served at {_time(facts.at)}"
        return Verdict("stored_later", f"It was said, stored or last changed at {when}.")
    if memory.expires_at is not None and memory.expired(now):
        if memory.expired(facts.at or now):
            return Verdict("expired", f"It expired at {_time(memory.expires_at)}. Store it again to keep it.")
        return Verdict("changed", "It has expired since this card was served, so no search can try it again.")
    is_unsearched = any(owner not in lookup.owners for lookup in facts.lookups)
    if owner.scope != "global" and (facts.is_global_only or is_unsearched):
        return Verdict("global_only", "Only global memories were searched. Turn search_global_only off.")
    feature = facts.lookups[0].feature if facts.lookups else facts.feature
    if memory.feature and feature not in (None, memory.feature):
        return _other_feature("It is", memory.feature, feature)
    return None


def after_searching(facts: CardFacts, owner: Owner, memory: Memory, reruns: Sequence[Rerun]) -> Verdict:
    is_found = any(_place(run.entries, owner, memory) for run in reruns)
    if memory.id in facts.found and memory.id not in facts.shown:
        return _over_budget(facts, owner, is_found)
    if memory.id in facts.overridden and owner.scope == "user" and not is_found:
        return Verdict(
            "replaced", "A `user` event of this call gave that detail afresh, and it shows instead."
        )
    unsearched = facts.unsearched.removeprefix("not searched: ")
    if not reruns:
        advice = " A user's pinned memories show without a search." * (owner.scope == "user")
        why = f": {unsearched}" if unsearched else ""
        none = "Nothing was searched for this card" if facts.at is None else "No search can be run again"
        return Verdict("not_searched", f"{none}{why}.{advice}")
    verdicts = (_in_search(facts, owner, memory, run, reruns) for run in reruns)
    reason, detail = min(verdicts, key=lambda verdict: get_args(Reason).index(verdict.reason))
    if unsearched:
        detail += f" The caller's latest words were not searched: {unsearched}."
    return Verdict(reason, detail + _AS_NOW * (facts.at is not None))


def _over_budget(facts: CardFacts, owner: Owner, is_found: bool) -> Verdict:
    if is_found or owner.scope != "user":
        detail = "A search found it, but the card ran out of card_tokens. Raise that, or send less context."
    elif facts.at is None or not facts.lookups:
        detail = "It belongs in the profile, which ran out of room. Raise profile_tokens."
    else:  # a search may have found it then
        detail = "It was meant for the card, and didn't fit. Raise profile_tokens, or else card_tokens."
    return Verdict("over_budget", detail)


def _in_search(facts: CardFacts, owner: Owner, memory: Memory, run: Rerun, every: Sequence[Rerun]) -> Verdict:
    trial, lookup, search = run.trial, run.lookup, f"the search for {_quoted(run.lookup.text)}"
    if place := _place(run.entries, owner, memory):
        return _found_now(facts, run.entries[place - 1], search, every)
    if trial.revision and trial.is_revision_shown:
        return _revised(trial.revision)
    if trial.repeated:
        return Verdict("repeats", f"It adds nothing to {_quoted(trial.repeated)}, which is on the card.")
    if place := _place(run.with_more_places, owner, memory):
        score, scores = run.with_more_places[place - 1].score, [f"{hit.score:.2f}" for hit in run.entries]
        return Verdict(
            "below_cut",
            f"It is relevant, and ranks {place} with a score of {score:.2f} in {search}. Others took the "
            f"places, scoring {', '.join(scores)}. Raise search_limit from {lookup.limit}.",
        )
    if trial.is_own_turn:
        return Verdict(
            "own_turn", "It was said in the very turn that was searched, which the model has heard."
        )
    if trial.feature:
        return _other_feature("Another turn of its exchange is", trial.feature, lookup.feature)
    if trial.has_expired_turn:
        return Verdict("expired", "Another turn of its exchange has expired, and they show only together.")
    if trial.tells_nothing:
        return Verdict(
            "no_substance",
            "It tells nothing by itself, like a greeting, a bare question or a read-back.",
        )
    return _passed_over(trial, search) if trial.matches else _unmatched(trial, lookup, search)


def _found_now(facts: CardFacts, entry: Hit, search: str, every: Sequence[Rerun]) -> Verdict:
    entries = [hit for run in every for hit in run.entries]
    shown = {hit.text for hit in entries if facts.shows(hit.owner.scope, hit.memory.id) and hit is not entry}
    if entry.text in shown and not facts.shows(entry.owner.scope, entry.memory.id):
        return Verdict("repeats", "Another memory with the same words is on the card.")
    if facts.pending:
        return Verdict("pending", f"It is found by {search}, which had not finished. Raise wait_ms.")
    if len(every) > 1 and len(shown) >= (limit := every[0].lookup.limit):
        return Verdict(
            "below_cut",
            f"It scores {entry.score:.2f} in {search}, but the card's searches share its places, and "
            f"they were taken. Raise search_limit from {limit}.",
        )
    if facts.at is None:
        return Verdict("changed", f"It is found by {search} now: the memories changed after that search ran.")
    return Verdict(
        "changed",
        f"It is found by {search} now, and was not then: it or its rivals have changed. "
        "What is said in a call is only stored at a compaction or at the end.",
    )


def _passed_over(trial: Trial, search: str) -> Verdict:
    matches = f"It matches {search}, with a similarity of {trial.similarity:.2f}, but"
    if trial.revision:
        return _revised(trial.revision)
    if trial.is_look_alike:
        return Verdict("other_subject", f"{matches} is about another order, person or product.")
    if trial.is_chosen_alone:
        return Verdict(
            "below_cut",
            f"{matches} others match far better or say the same, so a higher search_limit won't bring it in.",
        )
    if trial.has_lapsed:
        return Verdict("lapsed", f"{matches} is about a day that has passed, and the caller looks ahead.")
    return Verdict("other_subject", f"{matches} the caller asks about another call.")


def _unmatched(trial: Trial, lookup: Lookup, search: str) -> Verdict:
    similarity = f"Its similarity to {search} is {trial.similarity:.2f}"
    if trial.matches_without_subject:
        return Verdict(
            "other_subject",
            f"{similarity}, but its topic is not what the call is about.",
        )
    if trial.is_small_talk:
        return Verdict("gated", f"{similarity}, but those words were judged small talk, which finds nothing.")
    if trial.passes_threshold:
        return Verdict(
            "gated",
            f"{similarity}, which passes similarity_threshold ({lookup.threshold:g}). But none of its "
            "owner's memories matched well enough to rule out chance, so the search was judged off topic. "
            "Word it as callers speak, or lower the threshold.",
        )
    return Verdict(
        "under_threshold",
        f"{similarity}, under similarity_threshold ({lookup.threshold:g}). "
        "Word it as callers speak, or lower the threshold.",
    )


_NO_USER = Verdict(
    "no_user", "No event has named the caller, so no user's memories were searched. Send a user_id."
)
_UNKNOWN = Verdict(
    "unknown",
    "No memory has this id: it never did, or it expired, was replaced, or went with its session or owner.",
)


def _gone(facts: CardFacts, held: Held) -> Verdict:
    if new := held.successor:
        by = f"{_quoted(new.text)} (id {one_line(new.id, _QUOTED_CHARS)})"
        if _is_later(new, facts):
            return Verdict(
                "changed", f"It is no longer stored: since this card was served, {by} took its key."
            )
        return Verdict("replaced", f"It was superseded under its key by {by}.")
    if held.is_erased:
        return Verdict("erased", "It has been erased.")
    if not facts.user_id:
        return Verdict("no_user", f"None of the memories that were searched has this id. {_NO_USER.detail}")
    return _UNKNOWN


def _other_owner(facts: CardFacts, owner: Owner) -> Verdict:
    own = facts.user_id if owner.scope == "user" else facts.project_id
    names = f"is for {_quoted(own)}" if own else "names none: give project_id in session.started"
    return Verdict(
        "other_owner", f"It belongs to {owner.scope} {_quoted(owner.id)}, and the session {names}."
    )


def _other_feature(subject: str, feature: str, wanted: str | None) -> Verdict:
    return Verdict(
        "other_feature",
        f"{subject} for the feature {_quoted(feature)}, and the session's is {_quoted(wanted or '')}. "
        "Store it with no feature, or turn use_feature_filter off.",
    )


def _revised(revision: str) -> Verdict:
    return Verdict(
        "replaced", f"Something later revised it: {_quoted(revision)}. If that is wrong, erase it."
    )


def _place(entries: Sequence[Hit], owner: Owner, memory: Memory) -> int | None:
    """From 1."""
    quoting = (
        place
        for place, hit in enumerate(entries, 1)
        if hit.owner == owner and any(each.id == memory.id for each in hit.memories)
    )
    return next(quoting, None)


def _written(memory: Memory) -> float:
    first = min(source.logged for source in memory.sources)
    return (
        first if memory.dated else min(first, memory.at)
    )  # a repeat moves `logged`, and not an undated `at`


def _is_later(memory: Memory, facts: CardFacts) -> bool:
    return facts.at is not None and _written(memory) > facts.at


def _time(when: float) -> str:
    return format_time(int(when))


def _quoted(text: str) -> str:
    return f'"{one_line(text, _QUOTED_CHARS)}"'
