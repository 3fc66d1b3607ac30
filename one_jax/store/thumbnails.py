"""An index's thumbnails. They lie in the user's own cache, since the index may be read-only."""

import hashlib
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

import platformdirs

from one_jax.io.files import replacing
from one_jax.settings import READING_VERSION
from one_jax.store.catalog import CATALOG, Catalog

_OWNER_ONLY_FOLDER, _OWNER_ONLY_FILE = 0o700, 0o600
# In each index's folder of thumbnails, this file holds the path of that index.
_INDEX = "index"


class Thumbnails:
    """They are named by content and any `@place`, and only their owner can read them."""

    def __init__(self, index: Path) -> None:
        self._index = os.fsencode(index.resolve())
        self._folder = _root() / hashlib.sha256(self._index).hexdigest()[:16]

    def read(self, content: str) -> bytes | None:
        try:
            return self._file(content).read_bytes()
        except OSError:
            return None

    def keep(self, content: str, jpeg: bytes) -> None:
        """A cache that cannot be written is no error."""
        with suppress(OSError):
            for folder in self._folder.parent, self._folder, self._file(content).parent:
                folder.mkdir(_OWNER_ONLY_FOLDER, parents=True, exist_ok=True)
            if not (self._folder / _INDEX).exists():
                _write(self._folder / _INDEX, self._index)
            _write(self._file(content), jpeg)

    def sweep(self, catalog: Catalog) -> None:
        """Delete those of photos that have left this index, and those of indexes that are gone."""
        sweep_orphans()
        if self._folder.is_dir():
            wanted = set(map(_name, catalog.contents()))
            for file in self._folder.glob("*/*"):
                if re.sub("@[^-]*", "", file.name) not in wanted:
                    with suppress(OSError):
                        file.unlink()

    def _file(self, content: str) -> Path:
        return self._folder / content[:2] / _name(content)


def sweep_orphans() -> None:
    """Delete the thumbnails of every index that has been deleted or moved."""
    with suppress(OSError):
        for folder in _root().iterdir():
            if not _has_its_index(folder):
                shutil.rmtree(folder, ignore_errors=True)
        _root().chmod(_OWNER_ONLY_FOLDER)


def _has_its_index(folder: Path) -> bool:
    try:
        return Path(os.fsdecode((folder / _INDEX).read_bytes()), CATALOG).is_file()
    except OSError:
        return False


def _root() -> Path:
    return platformdirs.user_cache_path("one_jax") / "thumbnails"


def _name(content: str) -> str:
    return f"{content}-{READING_VERSION}.jpg"


def _write(file: Path, data: bytes) -> None:
    with replacing(file, _OWNER_ONLY_FILE) as stream:
        stream.write(data)
