"""Bodies of the routes with which an operator looks after callers and knowledge."""

from cuecard._config import Role
from cuecard._core.events import Contract
from cuecard._core.memory.contracts import StoredMemory
from cuecard._http.bodies import Answer


class CallerProfile(Answer):
    text: str
    """The card of a call that has named this user, and in which nothing has been said."""
    lines: list[str]
    """Those under its Caller Profile. Empty if it has none."""


class EditedMemory(StoredMemory, Answer):
    pass


class CollectionFile(Contract):
    name: str
    memories: int


class Collection(Contract):
    name: str
    memories: int
    synced_at: str | None
    """When it was last synced or changed. Null if that was before such times were kept."""
    files: list[CollectionFile]
    """The first 1,000 by name, from its memories' `origin.file`."""
    file_count: int


class CollectionList(Answer):
    collections: list[Collection]


class KeyAccess(Answer):
    tenant: str
    roles: list[Role]
