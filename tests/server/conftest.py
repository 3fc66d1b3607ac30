import pytest

from tests.collection.albums import Album
from tests.servers import own_cache, serving  # noqa: F401


@pytest.fixture
def album(tmp_path):
    (album := Album.under(tmp_path, scenes=4, views=3)).update(labels="folders")
    return album
