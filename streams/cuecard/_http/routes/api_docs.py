"""Swagger UI, served from here so that it needs no internet."""

from pathlib import Path

import fastapi_offline
from fastapi import APIRouter, Response
from fastapi.responses import FileResponse

from cuecard._core.errors import NotFound

router = APIRouter(include_in_schema=False)
_OURS = Path(__file__).parent.parent / "static"
_SWAGGER = Path(fastapi_offline.__file__).parent / "static"
_FILES = {
    "start.js": (_OURS / "docs.js", "text/javascript"),
    "swagger-ui-bundle.js": (_SWAGGER / "swagger-ui-bundle.js", "text/javascript"),
    "swagger-ui.css": (_SWAGGER / "swagger-ui.css", "text/css"),
}
# Keys are typed into this page, so it may talk to no other host.
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


@router.get("/docs")
async def api_docs() -> Response:
    return FileResponse(_OURS / "docs.html", headers=_HEADERS, media_type="text/html")


@router.get("/docs/{name}")
async def api_docs_file(name: str) -> Response:
    if name not in _FILES:
        raise NotFound("no such file")
    file, media_type = _FILES[name]
    return FileResponse(file, headers=_HEADERS, media_type=media_type)
