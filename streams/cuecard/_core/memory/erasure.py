"""Cutoffs: whatever a subject gave up to a log time stays erased, however late it turns up."""

from cuecard._core.digest import digest
from cuecard._core.memory.records import Erase, Hit, Memory, Owner, Retire, Source
from cuecard._core.rows import NUMBER, ReadableRows, Rows

_GROUP = "erased"


def session_subject(tenant: str, session_id: str) -> str:
    return f"session/{digest(tenant, session_id)}"


def user_subject(tenant: str, user_id: str) -> str:
    return Owner(tenant, "user", user_id).group


def memory_subject(group: str, memory_id: str) -> str:
    return f"{group}#{memory_id}"


def source_subjects(tenant: str, source: Source) -> list[str]:
    subjects = []
    if source.session_id is not None:
        subjects.append(session_subject(tenant, source.session_id))
    if source.user_id is not None:
        subjects.append(user_subject(tenant, source.user_id))
    if source.left_project is not None:
        subjects.append(source.left_project)
    return subjects


def set_cutoff(rows: Rows, subject: str, logged: float) -> None:
    rows.put(_GROUP, digest(subject), NUMBER.encode(max(logged, cutoff(rows, subject))))
    rows.put("meta", "erased", NUMBER.encode(max(logged, latest_cutoff(rows))))


def latest_cutoff(rows: ReadableRows) -> float:
    """Nothing logged after this is erased, which spares nearly every look-up."""
    return NUMBER.get(rows, "meta", "erased") or 0.0


def cutoff(rows: ReadableRows, subject: str) -> float:
    return NUMBER.get(rows, _GROUP, digest(subject)) or 0.0


def is_erased(rows: ReadableRows, owner: Owner, memory_id: str, source: Source) -> bool:
    if source.logged > latest_cutoff(rows):
        return False
    group = owner.group
    subjects = {group, memory_subject(group, memory_id), *source_subjects(owner.tenant, source)}
    return any(source.logged <= cutoff(rows, subject) for subject in subjects)


def unerased(rows: ReadableRows, hits: list[Hit]) -> list[Hit]:
    latest = latest_cutoff(rows) if hits else 0

    def is_gone(owner: Owner, memory: Memory) -> bool:
        return all(s.logged <= latest and is_erased(rows, owner, memory.id, s) for s in memory.sources)

    return [hit for hit in hits if not (latest and any(is_gone(hit.owner, m) for m in hit.memories))]


def concerns(hit: Hit, subject: str) -> bool:
    group, tenant = hit.owner.group, hit.owner.tenant
    return subject == group or any(
        subject == memory_subject(group, memory.id)
        or any(subject in source_subjects(tenant, s) for s in memory.sources)
        for memory in hit.memories
    )


def removes(operation: Erase | Retire, hit: Hit) -> bool:
    if isinstance(operation, Erase):
        return concerns(hit, operation.subject)
    return hit.owner == operation.owner and any(
        (m.id, m.fingerprint) in operation.memories for m in hit.memories
    )
