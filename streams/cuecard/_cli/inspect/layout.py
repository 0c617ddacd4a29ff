"""The lines that every view is made of."""

from cuecard._cli.remote import Json
from cuecard._cli.terminal import line, say

CHARS = 160
_OWNERS = ("user_id", "project_id", "platform", "feature", "language", "parent_session_id")


def heading(text: str) -> None:
    say()
    say((text, "bold"))


def answer(good: bool, text: str, advice: str = "") -> None:
    say(("  ✓ ", "green") if good else ("  ✗ ", "red"), text, ("" if good else f" {advice}".rstrip(), "dim"))


def field(name: str, value: object) -> None:
    say((f"  {name:<9} ", "dim"), line(value) if value else "none")


def owners(session: Json) -> str:
    return ", ".join(
        f"{name.removesuffix('_id')} {line(session[name])}" for name in _OWNERS if session.get(name)
    )


def hit_line(hit: Json) -> str:
    return f"similarity {hit['similarity']:.2f}  {hit['scope']:<7} {line(hit['text'], CHARS)}"
