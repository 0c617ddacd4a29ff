"""`cuecard memories`."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import click

from cuecard._cli.imports.command import import_
from cuecard._cli.imports.files import FORMATS
from cuecard._cli.imports.memory_rows import exported
from cuecard._cli.owners import id_option, not_empty, owner_path
from cuecard._cli.remote import Remote, with_remote
from cuecard._cli.terminal import Failure, count, line, note, say, write_json


@click.group()
def memories() -> None:
    """Import, export, search, merge, mask and erase long-term memories."""


memories.add_command(import_)


@memories.command()
@click.argument("file", default="-")
@id_option("--user", "Only this user's.")
@id_option("--project", "Only this project's.")
@click.option("--global", "is_global", is_flag=True, help="Only the global ones.")
@with_remote
async def export(remote: Remote, file: str, user: str | None, project: str | None, is_global: bool) -> None:
    """Write memories as JSON Lines that `import` takes back whole.

    With no owner, all of them. With no FILE, to standard output.
    """
    if file != "-" and Path(file).suffix.lower() in (*FORMATS["csv"], ".xlsx", *FORMATS["markdown"]):
        raise Failure(f"an export is JSON Lines: name it {Path(file).with_suffix('.jsonl')}")
    path, written = owner_path(user, project, is_global), 0
    with contextlib.nullcontext(sys.stdout.buffer) if file == "-" else _replacing(Path(file)) as output:
        async for memory in remote.items("memories", *path, "memories"):
            write_json(exported(memory), output)
            written += 1
    note(f"Exported {count(written, 'memory', 'memories')}.")


@contextlib.contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    """An export that fails halfway leaves the last good one in place."""
    try:
        if path.exists() and not path.is_file():  # a device or a pipe
            with path.open("wb") as output:
                yield output
            return
        target = path.resolve()
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".export-") as folder:
            partial = Path(folder, "partial")
            partial.touch(0o600)
            with partial.open("wb") as output:
                yield output
            os.replace(partial, target)
    except OSError as error:
        raise Failure(f"can't write {path}: {error.strerror}") from None


@memories.command()
@click.argument("query", nargs=-1, required=True)
@id_option("--user", "Also search this user's.")
@id_option("--project", "Also search this project's.")
@id_option("--feature", "Leave out other features' memories.")
@click.option("--limit", type=click.IntRange(1, 100), default=10, show_default=True)
@click.option("--threshold", type=click.FloatRange(-1, 1), help="The least similarity. 0 shows weak matches.")
@click.option("--json", "as_json", is_flag=True, help="One JSON object a line.")
@with_remote
async def search(
    remote: Remote,
    query: tuple[str, ...],
    user: str | None,
    project: str | None,
    as_json: bool,
    **fields: Any,
) -> None:
    """Search the global memories, and a user's or project's. Best first."""
    body = {"query": " ".join(query), "user_id": user, "project_id": project, **fields}
    found = (await remote.call("POST", "memories", "search", body=body))["memories"]
    for memory in found:
        if as_json:
            write_json(memory)
            continue
        speaker = f"{line(memory['speaker'])}: " if memory["speaker"] else ""
        about = [
            memory["scope"],
            *([memory["at"][:10]] if memory["dated"] else []),
            f"id {line(memory['id'])}",
            *(line(part) for name, part in (memory.get("origin") or {}).items() if part and name == "file"),
        ]
        say((f"{memory['score']:.2f}  ", "cyan"), speaker, line(memory["text"], 1000))
        say((f"      {', '.join(about)}", "dim"))
    if not found:
        searched = "" if user or project else " among the global memories; --user and --project add others"
        note(f"Nothing relevant{searched}. --threshold 0 shows weak matches.")


@memories.command()
@id_option("--user", "This user's, instead of the global ones.")
@id_option("--project", "This project's.")
@with_remote
async def collections(remote: Remote, user: str | None, project: str | None) -> None:
    """List the collections that `import --sync` has made."""
    found = (await remote.call("GET", "collections", user_id=user, project_id=project))["collections"]
    for collection in found:
        say(line(collection["name"]), (f"  {count(collection['memories'], 'memory', 'memories')}", "dim"))
    if not found:
        note("No collections. `cuecard memories import --sync NAME` makes one.")


@memories.command()
@id_option("--user", "This user's memories, call records and live sessions.")
@id_option("--project", "This project's memories, call records and live sessions.")
@id_option("--session", "This session, its record and the memories it left.")
@id_option("--id", "Only this memory of the --user, --project or --global.")
@id_option("--collection", "Only this collection of the --user, --project or --global.")
@click.option("--global", "is_global", is_flag=True, help="With --id or --collection.")
@click.option("--yes", "-y", is_flag=True, help="Don't ask. It asks only on a terminal.")
@with_remote
async def erase(
    remote: Remote,
    user: str | None,
    project: str | None,
    session: str | None,
    id: str | None,
    collection: str | None,
    is_global: bool,
    yes: bool,
) -> None:
    """Erase a user, a project, a session, a collection or one memory, for good."""
    path = owner_path(user, project, is_global)
    part = id or collection
    if bool(session) == bool(path) or (session and part) or (is_global and not part) or (id and collection):
        raise Failure(
            "give one of --user, --project and --session, "
            "or --id or --collection with --user, --project or --global"
        )
    what = f"user {user}" if user else f"project {project}" if project else f"session {session}"
    if part:
        part = f"{'memory' if id else 'collection'} {part}"
        what = f"global {part}" if is_global else f"{part} of {what}"
    if not yes:
        _confirm(f"Erase {line(what)}?")
    if collection:
        await remote.call("DELETE", "collections", collection, user_id=user, project_id=project)
    else:
        await remote.call(
            "DELETE", *(("sessions", session) if session else path), *(("memories", id) if id else ())
        )
    say(f"Erased {line(what)}.")


@memories.command()
@click.argument("user", callback=not_empty)
@click.argument("into", callback=not_empty)
@click.option("--yes", "-y", is_flag=True, help="Don't ask. It asks only on a terminal.")
@with_remote
async def merge(remote: Remote, user: str, into: str, yes: bool) -> None:
    """Give USER's memories, call records and live sessions to the user INTO."""
    if not yes:
        _confirm(f"Merge {line(user)} into {line(into)}?")
    moved = (await remote.call("POST", "users", user, "merge", body={"into": into}))["moved"]
    say(f"Moved {count(moved, 'memory', 'memories')} from {line(user)} to {line(into)}.")


@memories.command()
@id_option("--user", "Only this user's.")
@id_option("--project", "Only this project's.")
@click.option("--dry-run", is_flag=True, help="Show what they would become, and change nothing.")
@click.option("--yes", "-y", is_flag=True, help="Don't ask. It asks only on a terminal.")
@with_remote
async def mask(remote: Remote, user: str | None, project: str | None, dry_run: bool, yes: bool) -> None:
    """Rewrite for good the memories that calls left with a secret in them."""
    owners = {path} if (path := owner_path(user, project, False)) else set()
    if not (dry_run or yes):
        _confirm("Rewrite them?")
    if not owners:
        async for memory in remote.items("memories", "memories"):
            if memory["scope"] != "global" and all(source["via"] != "api" for source in memory["sources"]):
                owners.add(owner_path(memory["user_id"], memory["project_id"], False))
    total = 0
    for owner in sorted(owners):
        for memory in (await remote.call("POST", *owner, "mask", dry_run=str(dry_run).lower()))["masked"]:
            say((f"{line(owner[1])}  ", "dim"), line(memory["text"], 1000))
            total += 1
    note(f"{'Would mask' if dry_run else 'Masked'} {count(total, 'memory', 'memories')}.")


def _confirm(question: str) -> None:
    if sys.stdin and sys.stdin.isatty():
        click.confirm(f"{question} This can't be undone", abort=True, err=True)
