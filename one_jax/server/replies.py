"""JSON in both directions, and errors as statuses."""

import json
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from one_jax.errors import BusyError, InputError, NoSuchPhotoError
from one_jax.io.images import UnreadableImageError

MAX_BODY_BYTES = 2**26


class Reply(JSONResponse):
    """In ASCII, as the command line's is, since a file's name need not be valid text."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content).encode()


def refusal(status: int, message: str) -> Reply:
    return Reply({"error": message}, status, {"Retry-After": "1"} if status == 503 else None)


class BoundedBodies:
    """Refuses a body by its declared length, or as soon as it grows past the limit."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        declared, received = int(dict(scope.get("headers", ())).get(b"content-length", 0)), 0
        cause = f"the body is above the limit of {MAX_BODY_BYTES >> 20} MB; send a smaller picture"

        async def counted() -> Message:
            nonlocal received
            received += len((message := await receive()).get("body", b""))
            if received > MAX_BODY_BYTES:
                raise HTTPException(413, cause)
            return message

        app = refusal(413, cause) if declared > MAX_BODY_BYTES else self._app
        await app(scope, counted, send)


def explain_errors(app: FastAPI) -> None:
    async def explain(_: Request, error: Exception) -> Reply:
        match error:
            case HTTPException():
                return refusal(error.status_code, error.detail)
            case RequestValidationError():
                causes = (f"{own['loc'][-1]}: {own['msg']}" for own in error.errors())
                return refusal(422, "; ".join(causes))
            case UnreadableImageError():
                return refusal(400, f"cannot read the picture: {error.reason}")
            case NoSuchPhotoError():
                return refusal(404, str(error))
            case BusyError():
                return refusal(409, str(error))
            case OSError():
                remedy = "check the index's permissions and the free space"
                return refusal(409, f"nothing was saved ({error.strerror or error}); {remedy}")
        return refusal(400, str(error))

    for kind in HTTPException, RequestValidationError, InputError, OSError:
        app.add_exception_handler(kind, explain)
