"""Puts the application together, and runs it."""

import logging
import mimetypes
import secrets
import socket
import webbrowser
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from starlette.staticfiles import StaticFiles

from one_jax.errors import InputError, option
from one_jax.server.api import router
from one_jax.server.guard import Guard
from one_jax.server.library import Library
from one_jax.server.replies import BoundedBodies, explain_errors

log = logging.getLogger(__name__)

_LOOPBACK, _USUAL_PORT = "127.0.0.1", 8765


def make_app(library: Library, host: str | None = None, token: str | None = None) -> FastAPI:
    # FastAPI's own pages for the schema load scripts from elsewhere.
    app = FastAPI(title="one_jax", version=version("one-jax"), docs_url=None, redoc_url=None)
    app.state.library = library
    app.include_router(router)
    # Windows' registry may call scripts plain text, which a browser will not run.
    mimetypes.add_type("text/javascript", ".js")
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    app.add_middleware(BoundedBodies)
    app.add_middleware(Guard, host=host, token=token)
    explain_errors(app)
    return app


def serve(
    index: Path, *, host: str | None, port: int | None, browser: bool, weights: str | None
) -> None:
    library, token = Library(index, weights), secrets.token_urlsafe(24) if host else None
    with _listen(host or _LOOPBACK, port) as listener:
        library.photos().warm_up()
        name = _LOOPBACK if host in (None, "0.0.0.0") else f"[{host}]" if ":" in str(host) else host
        address = f"http://{name}:{listener.getsockname()[1]}/" + (
            f"?token={token}" if token else ""
        )
        print(f"serving at {address}", flush=True)
        if browser:
            webbrowser.open(address)
        options = uvicorn.Config(
            make_app(library, host, token),
            log_level="warning",
            proxy_headers=False,
            timeout_graceful_shutdown=2,
        )
        with suppress(KeyboardInterrupt):  # That is how it is meant to be stopped.
            uvicorn.Server(options).run([listener])


def _listen(host: str, port: int | None) -> socket.socket:
    """Without a port, the usual one or else any that is free."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server(
            (host, _USUAL_PORT if port is None else port), family=family
        )
    except (OSError, OverflowError) as error:
        if port is None:
            return _listen(host, 0)
        raise InputError(
            f"cannot listen on {host}, port {port} ({error}); check {option('host')}, or give "
            f"another {option('port')}"
        ) from error
    # Connections inherit this. Without it, a reply's body waits for its headers' acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
