"""Small folders of synthetic photographs, and their indexes."""

import dataclasses
import os
from pathlib import Path

from one_jax import Collection, index_folder
from one_jax.collection.summary import summarise
from one_jax.store.catalog import Catalog
from tests.tiny import photo, save_photo

TINY = {"backbone": "tiny", "segments": 4, "codewords": 16}


@dataclasses.dataclass
class Album:
    photos: Path
    index: Path

    @classmethod
    def under(cls, folder, scenes=3, views=2):
        album = cls(folder / "photos", folder / "index")
        for scene in range(scenes):
            album.add(scene, range(views))
        return album

    def add(self, scene, views):
        for view in views:
            save_photo(self.path(scene, view), scene, view)

    def path(self, scene, view):
        return self.photos / f"scene{scene}" / f"{view}.png"

    def update(self, **options):
        return index_folder(self.photos, self.index, progress=False, **TINY | options)

    def open(self):
        return Collection(self.index, progress=False)

    def info(self, verify=False):
        return summarise(self.index, verify=verify)

    def ranking(self, query=None, **options):
        """Every indexed photo's distance from a query, by its relative path."""
        [result] = self.open().search(query or photo(0, 99), **{"top_k": 1000} | options)
        return {self.relative(match.path): match.distance for match in result.matches}

    def relative(self, printed):
        return os.path.relpath(printed, self.photos)

    def files(self):
        return {self.relative(path) for path in self.photos.rglob("*.png")}

    def labels(self):
        """By relative path, of the photos that have one."""
        entries = Catalog.copy_of(self.index).entries()
        return {path[2:]: entry.label for path, entry in entries.items() if entry.label}

    def waiting(self):
        return sorted(own["label"] for own in self.info()["waiting_labels"])
