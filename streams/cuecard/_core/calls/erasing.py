"""What is left of a record's item after an erasure, a request to forget or a merge."""

from msgspec.structs import replace

from cuecard._core.calls.records import AnyItem, Distilled, Search, ToolUse, Turn
from cuecard._core.digest import digest
from cuecard._core.forgetting.standing_requests import Asked, without_asked


def erased(item: AnyItem) -> AnyItem | None:
    """A turn, a search and a tool call keep their place, without their words."""
    match item:
        case Turn():
            return replace(item, text="", tool_calls=(), left_out="erased", is_altered=True, subjects=())
        case Search():
            return replace(item, lookup=replace(item.lookup, text=""), subjects=())
        case ToolUse():
            return replace(item, arguments="{}", subjects=())
    return None


def forgotten(item: AnyItem, session_id: str, user: str, asked: Asked) -> AnyItem:
    """For a request made in another call. The memories that it means are erased by themselves."""
    if item.logged > asked.at or asked.call == digest(session_id):
        return item

    def is_meant(text: str) -> bool:
        return without_asked(user, text, asked) != text

    match item:
        case Turn() if not item.left_out:
            text = without_asked(user, item.text, asked)
            calls = tuple((name, "{}" if is_meant(given) else given) for name, given in item.tool_calls)
            if (text, calls) != (item.text, item.tool_calls):
                left_out = None if text or calls else "erased"
                return replace(item, text=text, tool_calls=calls, left_out=left_out, is_altered=True)
        case Search() if is_meant(item.lookup.text):
            return erased(item) or item
        case ToolUse() if is_meant(item.arguments):
            return erased(item) or item
    return item


def merged(item: AnyItem, guest: str, user: str) -> AnyItem:
    """The guest's memories keep their ids under the user that the guest became."""

    def moved(subject: str) -> str:
        return user + subject.removeprefix(guest) if subject.partition("#")[0] == guest else subject

    if isinstance(item, Distilled):
        return replace(item, told=tuple(replace(each, subject=moved(each.subject)) for each in item.told))
    return replace(item, subjects=tuple(map(moved, item.subjects)))
