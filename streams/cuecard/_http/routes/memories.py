"""Writing, editing, searching, listing and erasing memories."""

import time
from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import PlainTextResponse

from cuecard._config import Role
from cuecard._core.errors import Forbidden, Invalid
from cuecard._core.memory.contracts import MemoryChange, MemoryQuery, NewMemory, describe
from cuecard._core.memory.erasure import memory_subject
from cuecard._core.memory.records import Merge, Owner
from cuecard._core.parsing import check_id, items_of
from cuecard._core.past_calls import PastCall, distil_past_call
from cuecard._http.bodies import Masked, MemoryIds, MemoryPage, Merged, MergeRequest, Remembered, SearchResult
from cuecard._http.context import RequestContext, reply
from cuecard._http.memory_bodies import CallerProfile, EditedMemory
from cuecard._http.openapi import takes
from cuecard._http.routes._route import ApiRoute, parse_body, refuse_misplaced
from cuecard._log.shares import paced
from cuecard._memory import editing, listing, rewriting, writes
from cuecard._memory.merging import merge_users
from cuecard._partition.past_calls import RememberCall
from cuecard._worker.user_tools import UserTools

router = APIRouter(tags=["memories"], route_class=ApiRoute)
PageSize = Annotated[int, Query(ge=1, le=1000)]
_OnlyOwner = Annotated[str | None, Query(min_length=1, description="Lists only this owner's.")]


class MarkdownResponse(PlainTextResponse):
    media_type = "text/markdown"


@router.post("/v1/memories", status_code=201, response_model=MemoryIds, openapi_extra=takes(list[NewMemory]))
async def write_memories(request: Request, count_replaced: bool = False) -> Response:
    """Answers once they are durable and searchable. A duplicate gives the existing id."""
    context = RequestContext.of(request)
    caller, limits, now = context.caller(request), context.worker.config, time.time()
    if "admin" not in caller.roles:
        caller.need("publish")
    records = []
    async for where, item in paced(items_of(await context.json(request), limits)):
        memory = parse_body(request, NewMemory, item, where)
        owner = memory.owner(caller.tenant)
        caller.need("admin" if owner.scope == "global" else "publish")
        records.append((owner, memory.record(now, limits, where)))
    worker = context.worker
    if "admin" not in caller.roles and await writes.would_delete(worker.router, records, now):
        raise Forbidden(
            "a past expires_at would delete the memory with that id or key, which needs the role `admin`; "
            "nothing was stored"
        )
    counted = {"replaced": await writes.count_replaced(worker.router, records)} if count_replaced else {}
    async with worker.memory_quota.admit(caller.tenant, records):
        ids, reasons = await writes.write(worker.router, worker.broadcast, records)
    lost = [{"index": index, "reason": reasons[index]} for index in sorted(reasons)]
    return reply({"ids": ids, **counted} | ({"not_stored": lost} if lost else {}), 201)


@router.post("/v1/calls", status_code=201, response_model=Remembered, openapi_extra=takes(PastCall))
async def remember_past_call(request: Request) -> Response:
    """Stores what the call would have left, had it been live. No session opens. Safe to repeat."""
    context = RequestContext.of(request)
    tenant, worker = context.caller(request, "publish").tenant, context.worker
    call = parse_body(request, PastCall, await context.json(request))
    if worker.policy.is_placeholder(call.user_id):
        raise Invalid.at("user_id", "many callers share this id (placeholder_user_ids)")
    left = await worker.shares.in_thread(
        tenant, partial(distil_past_call, call, tenant, worker.policy, time.time())
    )
    async with worker.memory_quota.admit(
        tenant, [(write.owner, m) for write in left for m in write.memories]
    ):
        for write in left:
            await context.ask(RememberCall(write.owner, write))
    return reply({"session_id": call.session_id}, 201)


@router.post("/v1/memories/search", response_model=SearchResult, openapi_extra=takes(MemoryQuery))
async def search_memories(request: Request) -> Response:
    """Best first."""
    context = RequestContext.of(request)
    tenant = context.caller(request, "read").tenant
    query = parse_body(request, MemoryQuery, await context.json(request))
    return reply({"memories": await context.worker.search.for_api(tenant, query)})


@router.get("/v1/memories", response_model=MemoryPage)
async def list_all_memories(
    request: Request,
    user_id: _OnlyOwner = None,
    project_id: _OnlyOwner = None,
    cursor: str | None = None,
    limit: PageSize = 100,
) -> Response:
    """Every memory of the tenant, owner by owner."""
    context = RequestContext.of(request)
    tenant, worker = context.caller(request, "admin").tenant, context.worker
    if user_id and project_id:
        raise Invalid.at("project_id", "give only one of user_id and project_id")
    if user_id or project_id:
        return reply(await listing.page(worker.router, Owner.of(tenant, user_id, project_id), cursor, limit))
    return reply(await listing.page_of_all(worker.router, worker.runtime.partitions, tenant, cursor, limit))


@router.get("/v1/global/memories", response_model=MemoryPage)
async def list_global_memories(
    request: Request, cursor: str | None = None, limit: PageSize = 100
) -> Response:
    context = RequestContext.of(request)
    owner = Owner(context.caller(request, "read").tenant, "global")
    return reply(await listing.page(context.worker.router, owner, cursor, limit))


async def _edit(request: Request, owner: Owner, encoded_id: str) -> Response:
    context = RequestContext.of(request)
    refuse_misplaced(request, body := await context.json(request))
    change, worker = parse_body(request, MemoryChange, body), context.worker
    change.check_size(worker.config)
    asked = editing.EditMemory(owner, context.path_id(encoded_id), change.text, change.pinned)
    return reply(describe(owner, await editing.edit(worker.router, worker.broadcast, asked)))


@router.patch("/v1/global/memories/{memory}", response_model=EditedMemory, openapi_extra=takes(MemoryChange))
async def edit_global_memory(request: Request, memory: str) -> Response:
    """It keeps its id, date and sources. Answers once the old words can no longer be served."""
    owner = Owner(RequestContext.of(request).caller(request, "admin").tenant, "global")
    return await _edit(request, owner, memory)


@router.delete("/v1/global/memories/{memory}", status_code=204)
async def delete_global_memory(request: Request, memory: str) -> Response:
    context = RequestContext.of(request)
    owner = Owner(context.caller(request, "admin").tenant, "global")
    await context.worker.broadcast.erase(owner.tenant, memory_subject(owner.group, context.path_id(memory)))
    return Response(status_code=204)


@router.get("/v1/users/{id}/profile", response_model=CallerProfile)
async def read_profile(
    request: Request,
    id: str,
    feature: Annotated[str | None, Query(description="The feature that the call would name.")] = None,
) -> Response:
    """What the card of this user's next call will show before a word is said. No session opens."""
    context = RequestContext.of(request)
    tenant, user_id, worker = context.caller(request, "read").tenant, context.path_id(id), context.worker
    tools = UserTools(worker, tenant, None if worker.policy.is_placeholder(user_id) else user_id)
    text, lines = await tools.greeting(check_id("feature", feature or "", worker.config) or None)
    return reply({"text": text, "lines": lines})


@router.post("/v1/users/{id}/merge", response_model=Merged, openapi_extra=takes(MergeRequest))
async def merge_user(request: Request, id: str) -> Response:
    """Gives this user's memories and live sessions to another, as when a guest signs in. Safe to repeat."""
    context = RequestContext.of(request)
    tenant, user_id, worker = context.caller(request, "admin").tenant, context.path_id(id), context.worker
    refuse_misplaced(request, body := await context.json(request))
    into = check_id("into", parse_body(request, MergeRequest, body).into, worker.config)
    for field, name in (("id", user_id), ("into", into)):
        if worker.policy.is_placeholder(name):
            raise Invalid.at(
                field, "many callers share this id (placeholder_user_ids), so it can't be merged"
            )
    if into == user_id:
        raise Invalid.at("into", "a user can't be merged into themselves")
    moved = await merge_users(worker.runtime, worker.router, worker.broadcast, Merge(tenant, user_id, into))
    return reply({"moved": moved})


def _add_owner_routes(scope: Literal["user", "project"]) -> None:
    path = f"/v1/{scope}s/{{id}}"

    def owner_of(request: Request, role: Role, encoded_id: str) -> tuple[RequestContext, Owner]:
        context = RequestContext.of(request)
        return context, Owner(context.caller(request, role).tenant, scope, context.path_id(encoded_id))

    @router.get(f"{path}/memories", response_model=MemoryPage, name=f"list_{scope}_memories")
    async def list_memories(
        request: Request, id: str, cursor: str | None = None, limit: PageSize = 100
    ) -> Response:
        """Oldest first."""
        context, owner = owner_of(request, "read", id)
        return reply(await listing.page(context.worker.router, owner, cursor, limit))

    @router.get(f"{path}/memory.md", response_class=MarkdownResponse, name=f"read_{scope}_markdown")
    async def read_markdown(request: Request, id: str) -> Response:
        """What Is, What Has Happened and What Is Done."""
        context, owner = owner_of(request, "read", id)
        text = await context.ask(listing.ReadMarkdown(owner))
        return MarkdownResponse(text, headers={"X-Content-Type-Options": "nosniff"})

    @router.patch(
        f"{path}/memories/{{memory}}",
        response_model=EditedMemory,
        openapi_extra=takes(MemoryChange),
        name=f"edit_{scope}_memory",
    )
    async def edit_memory(request: Request, id: str, memory: str) -> Response:
        """It keeps its id, date and sources. Answers once the old words can no longer be served."""
        return await _edit(request, owner_of(request, "admin", id)[1], memory)

    @router.delete(f"{path}/memories/{{memory}}", status_code=204, name=f"delete_{scope}_memory")
    async def delete_memory(request: Request, id: str, memory: str) -> Response:
        """Answers once it can no longer be served."""
        context, owner = owner_of(request, "admin", id)
        await context.worker.broadcast.erase(
            owner.tenant, memory_subject(owner.group, context.path_id(memory))
        )
        return Response(status_code=204)

    @router.post(f"{path}/mask", response_model=Masked, name=f"mask_{scope}_memories")
    async def mask(request: Request, id: str, dry_run: bool = False) -> Response:
        """Rewrites for good the memories that calls left with a secret in them. Safe to repeat."""
        context, owner = owner_of(request, "admin", id)
        rewrites = await context.ask(rewriting.FindUnmasked(owner))
        if not dry_run:
            await rewriting.rewrite(context.worker.router, context.worker.broadcast, owner, rewrites)
        return reply({"masked": [{"id": old.id, "text": new.text} for old, new in rewrites if new]})

    @router.delete(path, status_code=204, name=f"erase_{scope}")
    async def erase(request: Request, id: str) -> Response:
        """Erases the memories and empties the live sessions. Answers once nothing can be served."""
        context, owner = owner_of(request, "admin", id)
        await context.worker.broadcast.erase(owner.tenant, owner.group)
        return Response(status_code=204)


_add_owner_routes("user")
_add_owner_routes("project")
