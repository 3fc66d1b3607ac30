"""Turns the backbone's maps into an index's patch codes, and fits the coder if it has none."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from typing import Any, TypeAlias

import numpy as np

from one_jax.collection.columns import Patches
from one_jax.collection.roots import Roots
from one_jax.collection.updating.describer import Describer, Description, Job, is_long
from one_jax.io.decoding import Place
from one_jax.io.folders import Listing
from one_jax.io.images import UnreadableImageError
from one_jax.store.spool import transformed
from one_jax.store.writer import Writer

Results: TypeAlias = Iterator[tuple[str, Description | UnreadableImageError]]


class PatchCoding:
    """For one run over some paths. Describe those of its `sample` first, so that none is twice."""

    def __init__(
        self, writer: Writer, roots: Roots, describer: Describer, paths: Sequence[str], on: Listing
    ) -> None:
        from one_jax.model.patches import FITTED_IMAGES

        self._writer, self._roots, self._describer = writer, roots, describer
        known = []
        if not writer.state.patch_coder:
            known = sorted({*paths, *on.images.keys() & set(writer.catalog.paths())})
        order = np.random.default_rng(0).permutation(len(known))
        self.sample, self._files = [known[number] for number in order[:FITTED_IMAGES]], len(known)
        # A long file is committed as soon as it is described, so it cannot wait for the others.
        self._awaited = sum(not is_long(path) for path in set(paths).intersection(self.sample))

    def coded(self, results: Results) -> Results:
        early, coder = dict(itertools.islice(results, self._awaited)), None
        for path, found in itertools.chain(early.items(), results):
            if isinstance(found, Description):
                coder = coder or self._coder(early | {path: found})
                found.columns.update(self._codes(coder, found.columns[Patches.name]))
            yield path, found

    def _codes(self, coder: Any, maps: Any) -> Mapping[str, Any]:
        return transformed(lambda own: {Patches.name: coder.encode(own)}, maps, self._writer.folder)

    def _coder(self, described: Mapping[str, Description | UnreadableImageError]) -> Any:
        from one_jax.collection.generations import load_model, store_model
        from one_jax.model.patches import FITTED_IMAGES, fit_patch_coder

        if stored := self._writer.state.patch_coder:
            self._writer.check_files([(stored.folder, None)])
            return load_model(self._writer.catalog, stored)["coder"]
        each = FITTED_IMAGES // len(self.sample)
        jobs = [self._start_of(path, each) for path in self.sample if path not in described]
        found = *described.values(), *self._describer(jobs, [Patches.name])
        maps = (own.columns[Patches.name] for own in found if isinstance(own, Description))
        sample = np.concatenate([own[:: -(-len(own) // each)] for own in maps])[:FITTED_IMAGES]
        coder = fit_patch_coder(sample)
        covers = self._files if self._files > FITTED_IMAGES else len(sample)
        store_model(self._writer, "patch_coder", {"coder": coder}, covers)
        return coder

    def _start_of(self, path: str, pictures: int) -> Job:
        file = self._roots.file(path)
        if pictures > 1 and is_long(file):
            with (
                suppress(UnreadableImageError),
                closing(self._describer.pictures(file, at_least=1)) as own,
            ):
                return Job(file, [place for place, _ in itertools.islice(own, pictures)])
        return Job(file, [Place()])
