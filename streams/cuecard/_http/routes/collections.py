"""Collections: named sets of memories that are kept in step with a source."""

import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from cuecard._core.errors import Invalid
from cuecard._core.memory import syncing
from cuecard._core.memory.contracts import MemoryOrigin, NewMemory
from cuecard._core.memory.records import Owner
from cuecard._core.parsing import check_id, items_of, parse
from cuecard._http.bodies import CollectionChange, MemoryPage, Synced
from cuecard._http.context import RequestContext, reply
from cuecard._http.memory_bodies import CollectionList
from cuecard._http.openapi import takes
from cuecard._http.routes._route import ApiRoute, parse_body, refuse_misplaced, warn
from cuecard._http.routes.memories import PageSize
from cuecard._log.shares import paced
from cuecard._memory import collections

router = APIRouter(tags=["collections"], route_class=ApiRoute)
OwnerId = Annotated[str | None, Query(min_length=1, description="The owner. With neither id, it is global.")]
_PATH = "/v1/collections/{name}"


def _owner(request: Request, user_id: str | None, project_id: str | None) -> Owner:
    context = RequestContext.of(request)
    tenant = context.caller(request, "read" if request.method == "GET" else "admin").tenant
    if user_id and project_id:
        raise Invalid.at("project_id", "give only one of user_id and project_id")
    check_id("id", user_id or project_id or "", context.worker.config)
    return Owner.of(tenant, user_id, project_id)


@dataclass(frozen=True, slots=True)
class _Collection:
    context: RequestContext
    owner: Owner
    name: str

    @staticmethod
    def of(request: Request, name: str, user_id: str | None, project_id: str | None) -> "_Collection":
        context, owner = RequestContext.of(request), _owner(request, user_id, project_id)
        parse(MemoryOrigin, {"collection": (name := context.path_id(name))}, context.worker.config)
        return _Collection(context, owner, name)

    async def entries(self, items: Any, prefix: str = "") -> list[syncing.Entry]:
        limits, now = self.context.worker.config, time.time()
        return [
            syncing.entry_of(item, self.owner, self.name, now, limits, prefix + where)
            async for where, item in paced(items_of(items, limits))
        ]

    def pages(self) -> AsyncIterator[list[dict[str, Any]]]:
        return collections.pages(self.context.worker.router, self.owner, self.name)

    async def change(self, write: list[syncing.Entry], remove: list[str]) -> None:
        worker, memories = self.context.worker, [entry.memory for entry in write]
        request = collections.ChangeCollection(self.owner, self.name, memories, remove)
        await collections.change(worker.router, worker.broadcast, request)


@router.get("/v1/collections", response_model=CollectionList)
async def list_collections(request: Request, user_id: OwnerId = None, project_id: OwnerId = None) -> Response:
    owner = _owner(request, user_id, project_id)
    return reply(
        {"collections": await RequestContext.of(request).ask(collections.DescribeCollections(owner))}
    )


@router.get(_PATH, response_model=MemoryPage)
async def list_collection(
    request: Request,
    name: str,
    user_id: OwnerId = None,
    project_id: OwnerId = None,
    cursor: str | None = None,
    limit: PageSize = 100,
) -> Response:
    """In no particular order. An unknown collection is an empty one."""
    it = _Collection.of(request, name, user_id, project_id)
    return reply(await it.context.ask(collections.ListCollection(it.owner, it.name, cursor, limit)))


@router.put(_PATH, response_model=Synced, openapi_extra=takes(list[NewMemory]))
async def sync_collection(
    request: Request, name: str, user_id: OwnerId = None, project_id: OwnerId = None, dry_run: bool = False
) -> Response:
    """Makes the collection hold just these memories, which need name no owner. Safe to repeat."""
    it = _Collection.of(request, name, user_id, project_id)
    entries = await it.entries(await it.context.json(request))
    warn(request, syncing.warnings(entries, time.time()))
    held = [memory async for page in it.pages() for memory in page]
    worker, tenant = it.context.worker, it.owner.tenant
    plan = await worker.shares.in_thread(tenant, partial(syncing.plan, entries, held, it.owner, time.time()))
    if not dry_run:
        async with worker.memory_quota.admit_count(tenant, plan.counts["added"] - plan.counts["removed"]):
            for step in plan.steps(worker.config):
                await it.change(await it.entries(step["write"], "write"), step["remove"])
    return reply(plan.counts)


@router.patch(_PATH, status_code=204, openapi_extra=takes(CollectionChange))
async def change_collection(
    request: Request, name: str, user_id: OwnerId = None, project_id: OwnerId = None
) -> Response:
    """Writes some memories and removes others, in one instant. Safe to repeat."""
    it = _Collection.of(request, name, user_id, project_id)
    body, limits = await it.context.json(request), it.context.worker.config
    refuse_misplaced(request, body)
    # What is written is checked once it has the collection's owner.
    remove = parse_body(
        request, CollectionChange, body | {"write": None} if isinstance(body, dict) else body
    ).remove
    entries = await it.entries(body.get("write") or [], "write")
    warn(request, syncing.warnings(entries, time.time()))
    removed = [id for _, id in items_of(remove or [], limits)]
    written, in_full = [(it.owner, entry.memory) for entry in entries], [f"{it.name}:{id}" for id in removed]
    async with it.context.worker.memory_quota.admit(it.owner.tenant, written, removed + in_full):
        await it.change(entries, removed)
    return Response(status_code=204)


@router.delete(_PATH, status_code=204)
async def delete_collection(
    request: Request, name: str, user_id: OwnerId = None, project_id: OwnerId = None
) -> Response:
    """Answers once none of its memories can be served. Safe to repeat."""
    it = _Collection.of(request, name, user_id, project_id)
    # Also with none left: an earlier attempt may have failed before every worker had heard.
    async for page in it.pages():
        await it.change([], [memory["id"] for memory in page])
    return Response(status_code=204)
