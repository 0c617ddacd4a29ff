"""Static files. None holds data, so none needs a key."""

from pathlib import Path

from fastapi import APIRouter, Response
from fastapi.responses import FileResponse

from cuecard._core.errors import NotFound

router = APIRouter(include_in_schema=False)
_STATIC = Path(__file__).parent.parent / "static"
_INSPECTOR = _STATIC / "inspector"
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml", ".html": "text/html"}


@router.get("/")
async def inspector() -> Response:
    return await inspector_file("index.html")


@router.get("/inspector/{name}")
async def inspector_file(name: str) -> Response:
    file = next((file for file in _INSPECTOR.glob("*.*") if file.name == name), None)
    if file is None:
        raise NotFound("no such file")
    return FileResponse(file, headers=_PAGE_HEADERS, media_type=_TYPES.get(file.suffix))


@router.get("/cuecard.js")
async def browser_module() -> Response:
    # A page imports it across origins, and it holds no data.
    return FileResponse(
        _STATIC / "cuecard.js", headers={"Access-Control-Allow-Origin": "*"}, media_type=_TYPES[".js"]
    )
