"""Fixtures that start a real server."""

import asyncio
import contextlib
import socket
import threading

import httpx
import pytest
import uvicorn

from one_jax.server.app import make_app
from one_jax.server.library import Library

TOKEN = "secret"


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("one_jax.store.thumbnails._root", lambda: tmp_path / "thumbnails")
    return tmp_path / "thumbnails"


def slowed(app, seconds):
    """Every reply of the API but a picture is that late."""

    async def late(scope, receive, send):
        if scope.get("path", "").startswith("/api/") and not scope["path"].endswith("thumbnail"):
            await asyncio.sleep(seconds)
        await app(scope, receive, send)

    return late


@pytest.fixture
def serving():
    """`serving(index)` starts a real server on a free port, and gives a client of it."""
    with contextlib.ExitStack() as stack:

        def start(index, delay=0, folder=None, **options):
            listener = socket.create_server(("127.0.0.1", 0))
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            app = slowed(
                make_app(library := Library(index, folder=folder), TOKEN, **options), delay
            )
            server = uvicorn.Server(uvicorn.Config(app, log_level="error"))
            (thread := threading.Thread(target=server.run, args=([listener],))).start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            address = f"http://127.0.0.1:{listener.getsockname()[1]}"
            bearer = {"Authorization": f"Bearer {TOKEN}"}
            client = httpx.Client(base_url=address, headers=bearer, trust_env=False, timeout=120)
            client.library = library
            return stack.enter_context(client)

        yield start
