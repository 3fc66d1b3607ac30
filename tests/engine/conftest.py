import pytest

import one_jax.engine.pages
import one_jax.engine.scan


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    """A small database then takes several pages, and a page several steps."""
    monkeypatch.setattr(one_jax.engine.pages, "SMALL_PAGE_IMAGES", 16)
    monkeypatch.setattr(one_jax.engine.scan, "_CPU_ROWS", 32)
