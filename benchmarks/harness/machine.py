"""What the machine is, and what processes take of it."""

import contextlib
import os
import platform
import re
import resource
import signal
import time
from collections.abc import Iterable
from pathlib import Path

import psutil

MIB = 2**20


def describe() -> str:
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    model = re.search(r"model name\s*: (.+)", text)
    vnni = "with VNNI" if re.search(r"\bavx(512)?_vnni\b", text) else "no VNNI" if text else "VNNI unknown"
    return (
        f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}, {vnni}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()}, "
        f"Python {platform.python_version()}"
    )


def prepare_process() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that servers are stopped
    files, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError):  # an overloaded server leaves many connections open
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(files, 10_000), most_files))


def rss_mib(pid: int) -> float:
    return psutil.Process(pid).memory_info().rss / MIB


def disk_mib(folders: Iterable[Path]) -> float:
    """Blocks in use, since Kafka's index files are sparse."""
    blocks = 0
    for folder in folders:
        for file in folder.iterdir():
            with contextlib.suppress(FileNotFoundError):
                blocks += file.stat().st_blocks
    return blocks * 512 / MIB


class CpuMeter:
    """The cores that the load generator and the named processes and their children have used so far."""

    def __init__(self, **pids: int) -> None:
        self._processes = {name: psutil.Process(pid) for name, pid in {"generator": None, **pids}.items()}
        self._before, self._started = self._seconds(), time.monotonic()

    def cores(self) -> dict[str, float]:
        elapsed = time.monotonic() - self._started
        return {name: round((now - self._before[name]) / elapsed, 4) for name, now in self._seconds().items()}

    def _seconds(self) -> dict[str, float]:
        return {
            name: sum(
                sum(each.cpu_times()[:2])
                for each in (process, *(() if name == "generator" else process.children(recursive=True)))
            )
            for name, process in self._processes.items()
        }
