"""A time limit on something that a connection's peer has yet to do."""

import asyncio
from collections.abc import Callable


class Deadline:
    __slots__ = ("_seconds", "_timer")

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._timer: asyncio.TimerHandle | None = None

    def start(self, when_late: Callable[[], None]) -> None:
        """Unless it is running."""
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(self._seconds, when_late)

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
