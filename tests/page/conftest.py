"""The page in a real browser, against a server that is made slow."""

import os

import pytest
from playwright.sync_api import expect

from tests.collection.albums import Album
from tests.servers import own_cache, serving  # noqa: F401

expect.set_options(timeout=60_000)


@pytest.fixture
def album(tmp_path):
    (album := Album.under(tmp_path, scenes=3, views=4)).update()
    return album


@pytest.fixture
def long_album(tmp_path):
    """Twenty photos in each of six months, the newest first."""
    album = Album.under(tmp_path, scenes=6, views=20)
    for scene, view in ((scene, view) for scene in range(6) for view in range(20)):
        time = 1_592_222_400 - scene * 30 * 86_400 - view
        os.utime(album.path(scene, view), (time, time))
    album.update(details=False, patches=False)
    return album


@pytest.fixture
def visit(browser, serving):  # noqa: F811
    """`visit(album, "#view")` gives a page, which must have had no fault by the test's end."""
    pages, faults = [], []

    def opened(album, address="", width=1280, height=800, delay=0.25, folder=None, **options):
        client = serving(album.index, delay, folder)
        base, viewport = str(client.base_url), {"width": width, "height": height}
        pages.append(
            page := browser.new_page(viewport=viewport, base_url=base, locale="en-US", **options)
        )
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        page.on(
            "request",
            lambda own: base in own.url or own.url.startswith("data:") or faults.append(own.url),
        )
        page.goto(f"/?token=secret{address}")
        page.library = client.library
        return page

    yield opened
    for page in pages:
        assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]
        assert "--" not in page.evaluate(
            "[...document.querySelectorAll('[role=alert]')].map(e => e.textContent).join()"
        )
        assert (page.title(), faults) == ("one_jax", [])
        page.close()
