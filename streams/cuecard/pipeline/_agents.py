"""The agents. Each hands its records or jobs to the functions that the embedded runtime calls directly.

None waits for a job that it has started, so a slow model or worker holds up no other session.
"""

from collections.abc import Iterator
from time import perf_counter
from typing import Any, TypeVar

from faust import StreamT

from cuecard._log.tasks import Job
from cuecard.pipeline._clients.records import to_record

T = TypeVar("T")
_TURN_S = 0.003


async def fold_pages(pages: StreamT[bytes]) -> None:
    """The page that the caller is on, and custom values."""
    await _fold(pages, "page")


async def fold_users(users: StreamT[bytes]) -> None:
    """Who the caller is."""
    await _fold(users, "user")


async def fold_transcripts(transcripts: StreamT[bytes]) -> None:
    """Speech. A final asks for a search at once; a partial sets the session's debounce timer."""
    await _fold(transcripts, "transcript")


async def fold_turns(turns: StreamT[bytes]) -> None:
    """History and the session's start and end, which ask for compaction, the HUD and new memories."""
    await _fold(turns, "turn")


async def fold_memories(operations: StreamT[bytes]) -> None:
    """Writes to long-term memory, and erasures."""
    await _fold(operations, "memory")


async def debounce_transcripts(ticks: StreamT[Job]) -> None:
    """A timer has run out (`_sessions/timers.py`): search for paused speech, or close what has gone idle."""
    await _start(ticks)


async def search_memories(searches: StreamT[Job]) -> None:
    """Runs `_sessions/prefetch.py` for speech, and for a caller's profile."""
    await _start(searches)


async def summarise(requests: StreamT[Job]) -> None:
    """Runs `_sessions/summaries.py`: a summary of compacted turns, or the facts in a caller's."""
    await _start(requests)


async def emit_outputs(outputs: StreamT[Job]) -> None:
    """Sends each output to its topic, in order. The next checkpoint waits for the broker's answers."""
    await _start(outputs)


async def _start(stream: StreamT[Job]) -> None:
    async for first in stream:
        for job in _with_waiting(first, stream):
            job.start()


async def _fold(stream: Any, topic: str) -> None:
    gaps = stream.app.runtime.gaps
    async for first in stream.events():
        for event in _with_waiting(first, stream):
            m = event.message
            gaps.fold_if_next(m.partition, to_record(topic, m.offset, m.timestamp, m.key, m.value, m.headers))


def _with_waiting(first: T, stream: Any) -> Iterator[T]:
    """A stream gives one item in each pass of the event loop, so on a busy one a final would fall behind."""
    queue, until = stream.channel.queue, perf_counter() + _TURN_S
    yield first
    while not queue.empty() and perf_counter() < until:
        yield queue.get_nowait()
