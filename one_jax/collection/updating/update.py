"""Brings an index up to date with its folders."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

from one_jax.collection.columns import Descriptors, Meanings
from one_jax.collection.roots import agree_roots, no_folder
from one_jax.collection.updating.exclusions import agree_exclusions
from one_jax.collection.updating.index_run import IndexRun, Update
from one_jax.collection.updating.plan import AtMost
from one_jax.collection.updating.sharing import WorkQueue
from one_jax.collection.updating.terms import agreed_recipe, with_sources
from one_jax.errors import InputError, import_extra, option
from one_jax.store.catalog import CATALOG, no_index
from one_jax.store.selection import listed
from one_jax.store.thumbnails import Thumbnails
from one_jax.store.writer import Writer

Folder: TypeAlias = str | os.PathLike[str]


def index_folder(
    folder: Folder | Sequence[Folder] | None,
    index: Folder,
    *,
    preset: str | None = None,
    labels: str | os.PathLike[str] | None = None,
    exclude: Sequence[str] | None = None,
    unexclude: Sequence[str] = (),
    prune: bool | AtMost = False,
    forget: Folder | Sequence[Folder] = (),
    rehash: bool = False,
    max_pixels: int | None = None,
    weights: str | os.PathLike[str] | None = None,
    details: bool | None = None,
    patches: bool | None = None,
    videos: bool | None = None,
    documents: bool | None = None,
    text: bool | None = None,
    text_weights: str | os.PathLike[str] | None = None,
    shared: bool = False,
    progress: bool = True,
    **settings: Any,
) -> Update:
    """Index the photos under one or more folders, or bring an index of them up to date.

    Args:
        folder: the photos, which are only read. Of several folders, one that is absent keeps its
            photos while the others are updated. None is for those that the index remembers.
        index: the folder to keep the index in. Open it with `Collection`.
        preset: the recipe of a new index.
        labels: `folders`, `xmp`, `none`, or a CSV file with the columns `path` and `label`.
        exclude: globs of names or paths to leave out, besides those given before.
        unexclude: globs that were given before, to take back.
        prune: allows dropping all of a folder's images, or more than ten and over a fifth of them.
        forget: folders to take out of the index, with their photos.
        rehash: read every photo and stored file, to find changes that kept its size and date.
        max_pixels: larger pictures are skipped; 300 million by default.
        weights: the backbone's weights, in place of the published ones.
        details: whether to keep the local features that small parts and turned pictures are found
            by. Every preset but `quick` does; False drops them.
        patches: the same for what `locate` searches. `quick` and `paper` do without.
        videos: whether to take in videos too, which needs the `videos` extra; False drops them.
        documents: the same for PDFs, and the further pages of TIFFs.
        text: whether to keep a column for words, by SigLIP 2; False drops it.
        text_weights: its weights, as `WordEncoder` takes them.
        shared: describe together with the other processes that are given this, on any machines
            that share the disk. One commits, and the rest report only what they described.
        progress: whether to show progress on standard error.
        settings: parts of the recipe to override, as in `layers=3`.

    The index remembers all of these but `forget`, `prune`, `rehash`, `shared` and `progress`.

    >>> index_folder("photos", "photos.index", labels="folders", progress=False).images
    6
    """
    named, store = _listed(folder), Path(index).expanduser()
    _check_folders(named, store, remembered=folder is None)
    if not (store / CATALOG).exists():
        agreed_recipe(None, preset, settings)  # A slip is refused before anything is made.
    if videos:
        import_extra("av", extra="videos")
    sources: dict[str, Any] = {"labels": labels, "weights": weights, "max_pixels": max_pixels}
    sources |= {"details": details, "patches": patches, "text": text, "text_weights": text_weights}
    sources |= {"videos": videos, "documents": documents}
    folders = list(map(Path.absolute, named)), _listed(forget), exclude, unexclude
    prune = prune if isinstance(prune, AtMost) else bool(prune)
    request = folders, preset, prune, rehash, sources, settings
    queue = WorkQueue(store, ascii(request), shared)
    with queue.turn_to_write() as catalog:
        if queue.is_finished():
            return _helped(queue, catalog.count())
        catalog.check()
        last = catalog.state()
        # Settings bind only once something has been described with them. Exclusions do at once.
        stored = last if last and last.weights_hash else None
        state = with_sources(agreed_recipe(stored, preset, settings), **sources)
        roots = agree_roots(catalog, state.roots, named, _listed(forget), prune is True)
        if not roots.roots:
            raise InputError("that would leave the index no folder; name one to keep in it")
        globs = agree_exclusions(last, roots, exclude, unexclude)
        state = dataclasses.replace(state, roots=roots.roots, exclude=globs)
        with queue.writing():
            run = IndexRun(Writer(catalog, stored or state), state, roots, queue, prune, progress)
            run.settle(labels_given=labels is not None, rehash=rehash)
            # Twice, since describing may take hours, and replaces the photos that were edited.
            Thumbnails(store).sweep(catalog)
            run.describe()
            update = run.finish()
            Thumbnails(store).sweep(catalog)
            return update


def _helped(queue: WorkQueue, images: int) -> Update:
    own, for_text = (queue.described[kind] for kind in (Descriptors.name, Meanings.name))
    return Update(images, own, reused=max(images - own, 0), described_for_text=for_text)


def _listed(folders: Folder | Sequence[Folder] | None) -> list[Path]:
    return [Path(folder).expanduser() for folder in listed(folders)]


def _check_folders(named: list[Path], store: Path, remembered: bool) -> None:
    if remembered and not (store / CATALOG).exists():
        raise no_index(store)
    if not (named or remembered):
        raise InputError("there are no folders to index; give at least one")
    for root in named:
        # A folder that the index knows may be offline.
        if not root.is_dir() and not (store / CATALOG).exists():
            raise no_folder(root)
        if root.resolve().is_relative_to(store.resolve()):
            raise InputError(
                "the index needs a folder of its own, not the photos'; "
                f"try {option('index', str(store / 'index'))}"
            )
        if root.is_dir():
            os.scandir(root).close()  # One that cannot be read is an error, and not empty.
