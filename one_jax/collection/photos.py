"""A stored index, opened for questions."""

import dataclasses
import functools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from jaxtyping import Float, Int

from one_jax.backbones.backbone import Backbone
from one_jax.collection import by_words
from one_jax.collection.answers import search_result
from one_jax.collection.classes import (
    classifications,
    labelled_model,
    unlabelled_classifications,
    warn_if_uncalibrated,
)
from one_jax.collection.filters import Date, Folders, Labels, passing, within
from one_jax.collection.generations import stored_backbone
from one_jax.collection.limits import DUPLICATE_THRESHOLD, EVALUATED_IMAGES
from one_jax.collection.queries import Batch, in_batches, list_sources, read_queries
from one_jax.collection.snapshot import Snapshot
from one_jax.collection.text_column import announce_download
from one_jax.errors import InputError, option
from one_jax.io.images import Box
from one_jax.model.describe import decoded_side, describe
from one_jax.model.model import Model
from one_jax.model.recipes import recipe_regions, search_recipe
from one_jax.model.rerank import SlemReranker, fit_slem, gallery_negatives, stored_vectors
from one_jax.model.words import WordEncoder
from one_jax.report.results import Classification, Copies, Evaluation, Query, Results, SearchResult
from one_jax.settings import SLEM_KINDS, check_choice, check_count, check_share, check_words

if TYPE_CHECKING:  # It loads OpenCV, which only a search needs.
    from one_jax.model.pictures import Photos

_WORDS_SIDE = 224


class Collection:
    """The photos that `index_folder` has indexed, as they were when this was opened or refreshed.

    A query is a path to a photo or a folder, a file's bytes, a Pillow image, an array, or a list
    of these. An indexed file is left out of its own results. Results draw themselves in a notebook.

    Args:
        index: the index's folder. It is only read.
        weights: the backbone's weights, if they are no longer where the index found them.
        progress: whether long jobs show progress on standard error.
        max_pixels: larger queries are refused; by default, the index's limit.

    >>> from one_jax import index_folder
    >>> _ = index_folder("photos", "photos.index", labels="folders", progress=False)
    >>> Collection("photos.index").search("detail.jpg")[0].matches[0].label
    'cat'
    """

    def __init__(
        self,
        index: str | os.PathLike[str],
        *,
        weights: str | os.PathLike[str] | None = None,
        progress: bool = True,
        max_pixels: int | None = None,
    ) -> None:
        self._snapshot = Snapshot.open(Path(index).expanduser())
        self._weights, self._progress, self._max_pixels = weights, progress, max_pixels

    def __len__(self) -> int:
        return int(self._snapshot.live.sum())

    def __repr__(self) -> str:
        return f"<Collection of {len(self):,} images in {self._snapshot.catalog.folder}>"

    def refresh(self) -> Self:
        """Take in what has been indexed since. The backbone stays loaded."""
        fresh = Snapshot.open(self._snapshot.catalog.folder)
        old, self._snapshot = self._snapshot.state, fresh
        vars(self).pop("_labelled", None)
        vars(self).pop("_photos", None)
        if (old.recipe, old.weights_hash) != (fresh.recipe, fresh.state.weights_hash):
            vars(self).pop("_backbone", None)
        if old.text_weights != fresh.state.text_weights:
            vars(self).pop("_words", None)
        return self

    def ids(self) -> Int[np.ndarray, " images"]:
        """Each photo's id, rising. A photo keeps its id through updates and renames."""
        return np.array(list(self._snapshot.ids().values()))

    def paths(self) -> list[str]:
        """Each photo's path, in the order of `ids`."""
        entries = self._snapshot.entries()
        return [self._snapshot.printed(entries[image].path) for image in self._snapshot.ids()]

    def vectors(self) -> Float[np.ndarray, "images dim"]:
        """One unit vector for each photo, in the order of `ids`. An update may change them all."""
        images = np.array(list(self._snapshot.ids()))
        return np.asarray(stored_vectors(self._snapshot.model.index, images))

    def search(self, queries: Any, **options: Any) -> Results[SearchResult]:
        """The nearest photos to each query. The options are those of `search_each`."""
        return Results(self.search_each(queries, **options))

    def search_each(
        self,
        queries: Any,
        *,
        top_k: int = 10,
        box: Box | None = None,
        rerank: str | None = None,
        exhaustive: bool = False,
        verify: bool = True,
        found_only: bool = False,
        under: Folders = None,
        label: Labels = None,
        after: Date = None,
        before: Date = None,
    ) -> Iterator[SearchResult]:
        """Yield each query's result as soon as it is known.

        Args:
            queries: what to look for.
            top_k: how many photos to return for each.
            box: look only for this part, (x0, y0, x1, y1) in pixels of the upright picture.
            rerank: `linear`, `gaussian` or `polynomial` SLEM, with the collection as negatives.
            exhaustive: scan every image, even in a collection that is large enough to shortlist.
            verify: check the best results geometrically, which says whether the query is `found`.
            found_only: keep only the verified matches.
            under: only photos in this folder, or in any of these.
            label: only photos with this label, or with any of these.
            after: only photos from this date on, such as `2019-07`: by EXIF, or else the file's.
            before: only photos from before this date.
        """
        from one_jax.model.pictures import QUERY_SIDE, PictureSearch

        check_count("top_k", top_k)
        if found_only and not verify:
            raise InputError(f"{option('found_only')} needs verification; leave one of the two out")
        if rerank is not None:
            check_choice("rerank", rerank, SLEM_KINDS)
        snapshot, model = self._snapshot, self._snapshot.model
        entries = passing(snapshot, under, label, after, before)
        candidates = None if entries is None else np.array(sorted(entries), np.int32)
        if rerank is not None:
            stage = SlemReranker(fit_slem(rerank, gallery_negatives(model.index)))
            model = dataclasses.replace(model, rerankers=(stage,))
        if not verify:
            model = dataclasses.replace(model, verification=None)
        regions = recipe_regions(search_recipe(model.recipe))
        read = self._read(queries, max(QUERY_SIDE, decoded_side(self._backbone, regions)), box)
        described = functools.partial(describe, self._backbone, regions=regions)
        searcher = PictureSearch(model, described, self._photos, top_k, candidates, exhaustive)
        for query, image, itself in read:
            if entries == {}:
                yield SearchResult(query, [], verify)
                continue
            finding, descriptors = searcher.find(image, itself)
            result = search_result(snapshot, query, descriptors, finding, verify)
            kept = [match for match in result.matches if match.verified or not found_only]
            yield dataclasses.replace(result, matches=kept)

    def search_words(
        self,
        text: str | Sequence[str] = (),
        *,
        avoid: str | Sequence[str] = (),
        like: Any = None,
        top_k: int = 10,
        box: Box | None = None,
        under: Folders = None,
        label: Labels = None,
        after: Date = None,
        before: Date = None,
    ) -> Results[SearchResult]:
        """The photos that some words describe. The index must have been made with `text=True`.

        Args:
            text: what to look for, in any of many languages. Several texts count alike.
            avoid: what to steer away from.
            like: example pictures. Each is combined with the words, for a result of its own.
            top_k: as in `search_each`, and so are the rest.
        """
        check_count("top_k", top_k)
        wanted, avoided = ([words] if isinstance(words, str) else words for words in (text, avoid))
        if like is None and (box or not wanted):
            raise InputError(f"give words with {option('text')}, and a box only with a picture")
        for words in (*wanted, *avoided):
            check_words(words)
        if not (wanted or avoided):
            raise InputError("there are no words; give some, or search by the picture alone")
        snapshot, candidates = self._snapshot, by_words.worded_images(self._snapshot)
        if (entries := passing(snapshot, under, label, after, before)) is not None:
            candidates = candidates[np.isin(candidates, list(entries))]
        model = dataclasses.replace(snapshot.model, meanings=snapshot.meanings)
        pictures = None if like is None else self._read(like, _WORDS_SIDE, box)
        asked = self._words, wanted, avoided, pictures
        return Results(by_words.word_results(snapshot, model, *asked, top_k, candidates))

    def classify_by_names(
        self,
        classes: Sequence[str],
        queries: Any = None,
        *,
        top_k: int = 3,
        unlabelled: bool = False,
    ) -> Iterator[Classification]:
        """Yield which of these names fit each query or, without queries, each indexed photo.

        No example is used. With `unlabelled`, photos that have a label are passed over.
        """
        check_count("top_k", top_k)
        names = by_words.checked_names(classes)
        if queries is None:
            return by_words.named_photos(self._snapshot, self._words, names, top_k, unlabelled)
        announce_download(self._snapshot.state.text_weights)
        pictures = self._read(queries, _WORDS_SIDE, None)
        return by_words.named_pictures(self._words, names, pictures, top_k)

    def classify(self, queries: Any, **options: Any) -> Results[Classification]:
        """The nearest classes to each query. The options are those of `classify_each`."""
        return Results(self.classify_each(queries, **options))

    def classify_each(
        self, queries: Any, *, top_k: int = 3, examples: bool = True, exhaustive: bool = False
    ) -> Iterator[Classification]:
        """Yield each query's classes. With `examples`, each comes with a photo like the query."""
        check_count("top_k", top_k)
        snapshot, (model, names) = self._snapshot, self._labelled
        warn_if_uncalibrated(model)
        for batch in self._described(queries):
            yield from classifications(
                snapshot, model, names, batch, top_k=top_k, examples=examples, exhaustive=exhaustive
            )

    def classify_unlabelled(
        self, *, top_k: int = 3, examples: bool = False
    ) -> Iterator[Classification]:
        """Yield the classes of each indexed photo that has no label. None is described again."""
        check_count("top_k", top_k)
        warn_if_uncalibrated(self._labelled[0])
        return unlabelled_classifications(self._snapshot, *self._labelled, top_k, examples)

    def duplicates(
        self,
        *,
        threshold: float = DUPLICATE_THRESHOLD,
        similar: bool = False,
        prefer: Folders = None,
        under: Folders = None,
        label: Labels = None,
        after: Date = None,
        before: Date = None,
    ) -> Results[Copies]:
        """Groups of identical files and of resized, recompressed, turned or lightly cut copies.

        Args:
            threshold: how much two pictures may differ once they are laid over each other, from 0
                for not at all to 1 for entirely.
            similar: also group bursts of similar shots, and crops with their sources.
            prefer: folders whose files are the ones to keep, whatever their quality.
            under: as in `search_each`, and so are the other filters.
        """
        from one_jax.collection.duplicates import CopyFinder, find_duplicates

        check_share("threshold", threshold)
        snapshot, every = self._snapshot, self._snapshot.entries()
        if len(snapshot.roots.offline) == len(snapshot.roots.folders):
            raise InputError("copies are confirmed on the photos themselves; mount their drive")
        preferred = within(snapshot, every, prefer, "prefer")
        entries = passing(snapshot, under, label, after, before)
        finder = CopyFinder(
            snapshot, every if entries is None else entries, threshold, self._progress
        )
        groups, kept = find_duplicates(finder, preferred)
        if similar:
            from one_jax.collection.similar import find_similar

            groups += find_similar(finder, kept, preferred)
        finder.disk.warn_of_changes()
        return Results(
            sorted((g for g in groups if len(g.paths) > 1), key=lambda group: group.paths)
        )

    def evaluate(
        self, *, sample: int = EVALUATED_IMAGES, test: str | os.PathLike[str] | None = None
    ) -> Evaluation:
        """Classify up to `sample` labelled photos, each by all the others but its copies.

        With `test`, a folder with a subfolder for each class, its photos are classified instead.
        """
        from one_jax.collection.evaluation import evaluate_on_folder, evaluate_on_itself

        check_count("sample", sample)
        if test is None:
            return evaluate_on_itself(self._snapshot, *self._labelled, sample, self._progress)
        model, names = self._labelled
        return evaluate_on_folder(
            self._snapshot, model, names, Path(test).expanduser(), sample, self._described
        )

    @functools.cached_property
    def _backbone(self) -> Backbone:
        return stored_backbone(self._snapshot.state, self._weights)

    @functools.cached_property
    def _words(self) -> WordEncoder:
        return WordEncoder(self._snapshot.state.text_weights)

    @functools.cached_property
    def _labelled(self) -> tuple[Model, list[str]]:
        return labelled_model(self._snapshot, self._words, self._progress)

    @functools.cached_property
    def _photos(self) -> "Photos":
        from one_jax.model.pictures import Photos

        snapshot = self._snapshot
        return Photos(lambda image: snapshot.roots.file(snapshot.entry(image).path))

    def _read(self, queries: Any, side: int, box: Box | None) -> Iterator[tuple[Query, Any, int]]:
        sources = list_sources(queries, avoid=self._snapshot.catalog.folder)
        limit = self._max_pixels or self._snapshot.state.max_pixels
        return read_queries(self._snapshot, sources, side, box, limit, self._progress)

    def _described(self, queries: Any) -> Iterator[Batch]:
        regions = self._snapshot.model.regions
        read = self._read(queries, decoded_side(self._backbone, regions), None)
        classifier = self._labelled[0].classifier
        for some, images, leave_out in in_batches(read):
            meanings = self._words.pictures(images) if classifier and classifier.words else None
            yield Batch(
                some, np.asarray(describe(self._backbone, images, regions)), leave_out, meanings
            )
