"""Starts a real server for the demo, and stops it."""

import asyncio
import contextlib
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from typing import IO

import aiohttp

from cuecard._cli.terminal import Failure, console, note

# How to reach the model and the broker is the user's to say. Keys, models and limits would change the story.
_INHERITED = ("CUECARD_EMBEDDING_", "CUECARD_KAFKA_", "CUECARD_REPLICATION_FACTOR")
_STARTING = "Starting a server; a first run also downloads a 23 MB model"
_REMIND_S = 15
_STOP_S = 40


@contextlib.asynccontextmanager
async def own_server(broker: str | None) -> AsyncIterator[str]:
    """Gives its URL."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    variables = {
        name: value
        for name, value in os.environ.items()
        if not name.upper().startswith("CUECARD_") or name.upper().startswith(_INHERITED)
    }
    variables |= {"CUECARD_PORT": str(port), "CUECARD_LOG_LEVEL": "error", "CUECARD_KEEP_CALLS_DAYS": "1"}
    if broker:
        prefix = f"cuecard-demo-{secrets.token_hex(6)}"
        variables |= {"CUECARD_BROKER": broker, "CUECARD_TOPIC_PREFIX": prefix, "CUECARD_PARTITIONS": "1"}
    command = [sys.executable, "-P", "-m", "cuecard._cli.demo.server_process"]
    with tempfile.TemporaryFile() as log:
        # In a session of its own, so that Ctrl-C reaches the demo alone.
        process = subprocess.Popen(
            command, env=variables, stdin=subprocess.PIPE, stdout=log, stderr=log, start_new_session=True
        )
        ready = False
        try:
            url = f"http://127.0.0.1:{port}"
            if not (ready := await _became_ready(process, url)):
                raise Failure(f"the server did not start: {_last_line(log)}")
            yield url
        finally:
            try:
                process.communicate(timeout=_STOP_S)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
            if ready and process.returncode:
                note(f"The server did not stop cleanly: {_last_line(log)}")


async def _became_ready(process: subprocess.Popen[bytes], url: str) -> bool:
    screen, began, reminders = console(stderr=True), time.monotonic(), 0
    if not screen.is_terminal:
        note(f"{_STARTING}.")
    with screen.status(_STARTING) if screen.is_terminal else contextlib.nullcontext() as status:
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=2)) as http:
            while process.poll() is None:
                with contextlib.suppress(aiohttp.ClientError, TimeoutError):
                    async with http.get(f"{url}/readyz") as response:
                        if response.ok:
                            return True
                waited = int(time.monotonic() - began)
                if status:
                    status.update(f"{_STARTING} ({waited} s)")
                elif waited // _REMIND_S > reminders:
                    reminders += 1
                    note(f"Still starting, after {waited} s.")
                await asyncio.sleep(0.05)
    return False


def _last_line(log: IO[bytes]) -> str:
    log.seek(0)
    return log.read().decode(errors="replace").strip().rpartition("\n")[2] or "it gave no reason"
