"""JSON in and out on uvicorn, with no framework."""

import gc
import json
from collections.abc import Awaitable, Callable
from typing import Any

import uvicorn


def serve(port: str, answer: Callable[[str, Any], Awaitable[Any]]) -> None:
    """`answer` takes the path and the body."""

    async def app(scope: dict[str, Any], receive: Any, send: Any) -> None:
        body, more = b"", True
        while more:
            message = await receive()
            body, more = body + message.get("body", b""), message.get("more_body", False)
        content = json.dumps(await answer(scope["path"], json.loads(body or b"{}"))).encode()
        headers = [(b"content-length", str(len(content)).encode())]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": content})

    gc.freeze()
    uvicorn.run(app, port=int(port), interface="asgi3", lifespan="off", access_log=False)
