"""Keeps out whoever lacks the token, other sites' pages, and floods."""

import ipaddress
import secrets
import socket
from contextlib import suppress

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from one_jax.server.replies import refusal

MAX_REQUESTS = 128
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob: data:; "
        "media-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    """Even without a `host`, which lets other machines in, this machine may have other users."""

    def __init__(self, app: ASGIApp, host: str | None, token: str) -> None:
        self._app, self._host, self._token, self._requests = app, host, token, 0
        # A browser sends a cookie to every port of a host, so it must not be a token that lasts.
        self._session = secrets.token_urlsafe(24)
        machine = socket.gethostname().lower()
        own = (host.lower(), machine, f"{machine}.local") if host else ()
        self._names = {"localhost", "127.0.0.1", "::1", *own}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
                # After an upgrade, old scripts must not meet new ones.
                MutableHeaders(scope=message).setdefault("Cache-Control", "no-cache")
            await send(message)

        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        answer = self._answer_at_the_door(Request(scope)) or self._app
        self._requests += 1
        try:
            return await answer(scope, receive, send_with_headers)
        finally:
            self._requests -= 1

    def _answer_at_the_door(self, request: Request) -> Response | None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        if not self._is_own(host):
            return refusal(400, "that Host is not this server's; use the address that it printed")
        if request.method not in ("GET", "HEAD") and origin not in (None, f"http://{host}"):
            return refusal(403, "another site's page may not write here; use this server's own")
        if self._requests >= MAX_REQUESTS:
            return refusal(503, "too many requests are waiting; try again in a moment")
        return self._check_token(request)

    def _is_own(self, host: str) -> bool:
        name, colon, port = host.lower().rpartition(":")
        name = (name if colon and port.isdigit() else host.lower()).strip("[]")
        # A page can point a name of its own at this machine, but it cannot own an address.
        with suppress(ValueError):
            return name in self._names or bool(self._host and ipaddress.ip_address(name))
        return False

    def _check_token(self, request: Request) -> Response | None:
        cookie = f"one_jax_{request.scope['server'][1]}"
        in_address = _is_same(request.query_params.get("token", ""), self._token)
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        if in_address and request.scope["path"] == "/":  # The token leaves the address bar.
            response = RedirectResponse("/")
            response.set_cookie(cookie, self._session, httponly=True, samesite="lax")
            return response
        if (
            in_address
            or (scheme.lower() == "bearer" and _is_same(bearer.strip(), self._token))
            or _is_same(request.cookies.get(cookie, ""), self._session)
        ):
            return None
        denial = refusal(
            401,
            "this server needs its token, which it printed or took from ONE_JAX_TOKEN; add "
            "?token=TOKEN to the address, or send the header Authorization: Bearer TOKEN",
        )
        denial.headers["WWW-Authenticate"] = "Bearer"
        return denial


def _is_same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(), secret.encode())
