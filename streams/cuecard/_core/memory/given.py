"""The memories that a session gave, as they stand."""

from collections.abc import Iterator

from cuecard._core.memory.records import Memory, Owner
from cuecard._core.memory.rows import _LINK, OWNER, get_memory
from cuecard._core.rows import ReadableRows


def given_by(rows: ReadableRows, subject: str) -> Iterator[tuple[Owner, Memory]]:
    for link in rows.scan(f"from/{subject}").values():
        group, memory_id = _LINK.decode(link)
        if (owner := OWNER.get(rows, group, "owner")) and (memory := get_memory(rows, group, memory_id)):
            yield owner, memory
