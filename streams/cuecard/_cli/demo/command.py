"""Finds or starts a server, plays the story, and leaves nothing behind."""

import asyncio
import contextlib
import signal
import sys
import threading
import webbrowser
from urllib.parse import quote

import click
from yarl import URL

from cuecard._cli.demo.own_server import own_server
from cuecard._cli.demo.story import Story
from cuecard._cli.remote import Remote, api_key_option
from cuecard._cli.terminal import Failure, say

_BROWSER_OPENS_S = 2


@click.command()
@click.option("--url", metavar="URL", help="Use this running server instead of starting one.")
@click.option("--broker", metavar="HOST:PORT", help="Start the server on Kafka, with topics of its own.")
@click.option(
    "--watch", is_flag=True, help="Play at speaking pace in the inspector, and stay up until Ctrl-C."
)
@api_key_option
def demo(url: str | None, broker: str | None, watch: bool, api_key: str | None) -> None:
    """Play two calls through a real server, and show each stage."""
    if url and broker:
        raise Failure("give --url or --broker, not both: a running server already has its runtime")
    try:
        asyncio.run(_run(url, broker, watch, api_key))
    except asyncio.CancelledError:
        raise click.Abort from None


async def _run(url: str | None, broker: str | None, watch: bool, api_key: str | None) -> None:
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(task.cancel))
    async with (
        contextlib.nullcontext(url) if url else own_server(broker) as address,
        Remote(address, api_key if url else None) as remote,
    ):
        base = str(URL(address.strip()).with_user(None)).rstrip("/")

        async def show_inspector(session_id: str, lead: str = "Watch it at") -> None:
            link = f"{base}/?session={quote(session_id, safe='')}"
            say((f"  {lead} ", "dim"), (link, "underline"))
            say()
            if sys.stdout.isatty():
                threading.Thread(target=_open, args=[link], daemon=True).start()
                await asyncio.sleep(_BROWSER_OPENS_S)

        story = Story(remote, show_inspector if watch else None)
        await story.prepare()
        try:
            await story.play(base if url else f"a real server on {'Kafka' if broker else 'SQLite'}")
            if watch:
                finished, is_recorded = await story.finished_call()
                say()
                say(("4. Review the first call, and ask why a memory was not on a card.", "bold"))
                say()
                if not is_recorded:
                    say(("  This server keeps no cards. Set keep_calls_days to step through them.", "yellow"))
                say(("  In a terminal: ", "dim"), f"cuecard inspect {finished} --transcript --url {base}")
                await show_inspector(finished, "Review it at")
                say(("Still running, so you can look around and type as the caller. Ctrl-C stops.", "bold"))
                with contextlib.suppress(asyncio.CancelledError):
                    await asyncio.Event().wait()
                task.uncancel()
            else:
                say(("Next: ", "dim"), "cuecard demo --watch", (" plays this live in the inspector.", "dim"))
        finally:
            if url:
                await story.erase()


def _open(link: str) -> None:
    with contextlib.suppress(webbrowser.Error):
        # A text browser would take over the terminal.
        if type(browser := webbrowser.get()) not in (webbrowser.GenericBrowser, webbrowser.Elinks):
            browser.open(link)
