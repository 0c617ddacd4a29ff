"""What the key in hand may do."""

from fastapi import APIRouter, Request, Response

from cuecard._core.errors import Forbidden
from cuecard._http.context import RequestContext, reply
from cuecard._http.memory_bodies import KeyAccess
from cuecard._http.routes._route import ApiRoute

router = APIRouter(tags=["operations"], route_class=ApiRoute)


@router.get("/v1/key", response_model=KeyAccess)
async def describe_key(request: Request) -> Response:
    """For any key. A server with no keys gives everyone every role."""
    caller = RequestContext.of(request).caller(request)
    if caller.session_id:
        raise Forbidden("this needs an API key, which a session token is not")
    return reply({"tenant": caller.tenant, "roles": sorted(caller.roles)})
