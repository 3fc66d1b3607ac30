import pytest

from one_jax.collection import limits
from tests.collection.albums import Album


@pytest.fixture
def album(tmp_path):
    return Album.under(tmp_path)


@pytest.fixture
def indexed(album):
    album.update()
    return album


@pytest.fixture
def lower(monkeypatch):
    """Lowers limits, so that a dozen photos act like a large collection."""

    def set_limits(**values):
        for name, value in values.items():
            monkeypatch.setattr(limits, name, value)

    return set_limits
