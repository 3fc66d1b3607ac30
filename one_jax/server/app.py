"""Puts the application together, and runs it."""

import html
import mimetypes
import os
import re
import secrets
import socket
import threading
import urllib.parse
import webbrowser
from importlib.metadata import version
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from starlette.staticfiles import StaticFiles

from one_jax.errors import InputError, option
from one_jax.io.files import replacing
from one_jax.server import (
    browse_routes,
    duplicate_routes,
    label_routes,
    place_routes,
    search_routes,
    status_routes,
)
from one_jax.server.guard import Guard
from one_jax.server.library import Library
from one_jax.server.replies import BoundedBodies, explain_errors

_ROUTES = status_routes, browse_routes, search_routes, label_routes, place_routes, duplicate_routes
_LOOPBACK, _USUAL_PORT = "127.0.0.1", 8765
# On Windows, a signal is handled only once a wait is over.
_SIGNAL_SECONDS = 0.2
_FORWARDING_PAGE = """<!doctype html>
<meta charset="utf-8"><meta http-equiv="refresh" content="0; url={link}">
<title>one_jax</title><a href="{link}">Open one_jax</a>
"""


def make_app(library: Library, token: str, host: str | None = None) -> FastAPI:
    # FastAPI's own pages for the schema load scripts from elsewhere.
    app = FastAPI(title="one_jax", version=version("one-jax"), docs_url=None, redoc_url=None)
    app.state.library = library
    for routes in _ROUTES:
        app.include_router(routes.router)
    # Windows' registry may call scripts plain text, which a browser will not run.
    mimetypes.add_type("text/javascript", ".js")
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    app.add_middleware(BoundedBodies)
    app.add_middleware(Guard, host=host, token=token)
    explain_errors(app)
    return app


def serve(
    index: Path,
    private: Path,
    *,
    host: str | None,
    port: int | None,
    browser: bool,
    weights: str | None,
    folder: Path | None = None,
    watch: bool = False,
) -> None:
    """Until the process ends. `private` is a folder that only this user can enter.

    With a `folder` of photos, the index is made or updated while it is served.
    """
    chosen = _chosen_token()
    library, token = Library(index, weights, folder), chosen or secrets.token_urlsafe(24)
    with _listen(host or _LOOPBACK, port) as listener:
        if folder:
            library.updates.start()
        else:
            library.photos().warm_up()
        if watch:
            library.watch(threading.Event())
        name = _LOOPBACK if host in (None, "0.0.0.0") else f"[{host}]" if ":" in str(host) else host
        address = f"http://{name}:{listener.getsockname()[1]}/"
        entrance = f"{address}?{urllib.parse.urlencode({'token': token})}"
        # Whoever chose the token knows it, and it would outlast this server in a log.
        print(f"serving at {address if chosen else entrance}", flush=True)
        if browser:
            _open_browser(entrance, private)
        app = make_app(library, token, host)
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning", proxy_headers=False))
        # Off the main thread it leaves signals to the caller, and does not wait for slow requests.
        (thread := threading.Thread(target=server.run, args=([listener],), daemon=True)).start()
        while thread.is_alive():
            thread.join(_SIGNAL_SECONDS)
        raise InputError("the server stopped on an error, which is shown above; start it again")


def _chosen_token() -> str:
    token = os.environ.get("ONE_JAX_TOKEN", "").strip()
    if not re.fullmatch("[!-~]*", token):
        raise InputError(
            "ONE_JAX_TOKEN cannot be sent in a header; use only ASCII letters, digits and "
            "punctuation, with no spaces"
        )
    return token


def _open_browser(address: str, private: Path) -> None:
    """By way of a file, since every user can read a command's arguments."""
    page, link = private / "open.html", html.escape(address)
    with replacing(page, 0o600) as file:
        file.write(_FORWARDING_PAGE.format(link=link).encode())
    # Some browsers do not return until they are closed.
    threading.Thread(target=webbrowser.open, args=(page.as_uri(),), daemon=True).start()


def _listen(host: str, port: int | None) -> socket.socket:
    """Without a port, the usual one or else any that is free."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        address = host, _USUAL_PORT if port is None else port
        listener = socket.create_server(address, family=family)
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
