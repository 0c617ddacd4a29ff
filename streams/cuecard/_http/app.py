"""The ASGI application."""

import contextlib
from collections.abc import AsyncIterator
from functools import cache

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.routing import Route
from starlette.types import ASGIApp

from cuecard._core.errors import Refusal
from cuecard._http import openapi
from cuecard._http.context import RequestContext
from cuecard._http.gate import Gate
from cuecard._http.mcp import McpEndpoint
from cuecard._http.problems import explain
from cuecard._http.routes import (
    agents,
    api_docs,
    calls,
    cards,
    collections,
    events,
    keys,
    memories,
    operations,
    pages,
    sessions,
    webhooks,
    why_not,
)
from cuecard._http.source_check import SourceCheck

_FAMILIES = (
    cards, sessions, events, memories, calls, why_not, collections, agents, webhooks, keys, operations, pages,
    api_docs,
)  # fmt: skip


def build_api() -> FastAPI:
    api = FastAPI(
        title="cuecard", version="1", description="Live context for voice agents.",
        docs_url=None, redoc_url=None, redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )  # fmt: skip
    for family in _FAMILIES:
        api.router.routes += family.router.routes
    for kind in (Refusal, RequestValidationError, HTTPException, Exception):
        api.add_exception_handler(kind, explain)
    api.openapi = cache(lambda: openapi.describe(api))  # type: ignore[method-assign]
    return api


@contextlib.asynccontextmanager
async def application(context: RequestContext) -> AsyncIterator[ASGIApp]:
    api, mcp = build_api(), McpEndpoint(context)
    api.state.context = context
    api.router.routes.append(Route("/mcp", mcp, methods=["POST"]))
    app: ASGIApp = Gate(SourceCheck(api, context.access), context)
    if origins := context.access.origins:
        app = CORSMiddleware(
            app, origins, ["GET", "POST"], ["Authorization", "Content-Type"], expose_headers=["Retry-After"]
        )
    async with mcp.sessions.run():
        yield app
