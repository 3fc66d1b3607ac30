"""A stored index, opened for questions."""

import functools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from jaxtyping import Float, Int

from one_jax.backbones.backbone import Backbone
from one_jax.collection.asking.classes import class_results
from one_jax.collection.asking.flaws import inspections, make_inspector, oddest_photos
from one_jax.collection.asking.pictures import picture_results
from one_jax.collection.asking.queries import Described, Pictures, in_batches, read_queries
from one_jax.collection.asking.requests import (
    ClassifyRequest,
    InspectRequest,
    LocateRequest,
    SearchRequest,
)
from one_jax.collection.asking.things import Locator
from one_jax.collection.asking.words import name_results, word_results
from one_jax.collection.generations import stored_backbone
from one_jax.collection.labels.accepting import Accepted, accept_predictions
from one_jax.collection.labels.fits import Labelled, labelled_model
from one_jax.collection.limits import DUPLICATE_THRESHOLD, EVALUATED_IMAGES
from one_jax.collection.snapshot import Snapshot
from one_jax.errors import InputError
from one_jax.io.images import Box
from one_jax.io.pictures import PictureFile
from one_jax.model.ask import searched_regions
from one_jax.model.checking import prepared_photos
from one_jax.model.describe import decoded_side, describe
from one_jax.model.patches import describe_patches
from one_jax.model.pictures import QUERY_SIDE
from one_jax.model.rerank import stored_vectors
from one_jax.model.words import WordEncoder
from one_jax.report.places import Inspection, Things
from one_jax.report.results import Classification, Evaluation, Results, SearchResult, Stream
from one_jax.settings import ACCEPTED_CONFIDENCE, UNKNOWN_RATE, check_count, check_rate, check_share
from one_jax.store.selection import Selection

if TYPE_CHECKING:
    from one_jax.collection.duplicates.finding import Duplicates

_WORDS_SIDE = 224


class Collection:
    """The photos that `index_folder` has indexed, as they were when this was opened or refreshed.

    A query is a path to a photo or a folder, a file's bytes, a Pillow image, an array, or a list
    of these. An indexed file is left out of its own results. Results draw themselves in a notebook.

    Every question takes the filters: `under` a folder or any of several, with a `label` or any of
    several, from the date `after` up to `before`, such as `2019-07`, and with some text in the
    file's `name`.

    Args:
        index: the index's folder. It may be read-only, except for `accept_predictions`.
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
        self._inspecting: tuple[Any, Any] = None, None

    @property
    def has_patches(self) -> bool:
        """Whether `locate` and the `boxes` of `classify` have anything to look in."""
        return self._snapshot.patches is not None

    def __len__(self) -> int:
        return self._snapshot.catalog.count()

    def __repr__(self) -> str:
        return f"<Collection of {len(self):,} images in {self._snapshot.catalog.folder}>"

    def refresh(self) -> Self:
        """Take in what has been indexed since. The backbone stays loaded."""
        old, self._snapshot = self._snapshot.state, self._snapshot.latest()
        new = self._snapshot.state
        vars(self).pop("_labelled", None)
        if (old.recipe, old.weights_hash) != (new.recipe, new.weights_hash):
            vars(self).pop("_backbone", None)
            vars(self).pop("_locator", None)
        if old.text_weights != new.text_weights:
            vars(self).pop("_words", None)
        return self

    def count(self, **filters: Any) -> int:
        """How many photos pass the filters."""
        return self._snapshot.catalog.count(self._snapshot.condition(Selection(**filters)))

    def ids(self) -> Int[np.ndarray, " images"]:
        """Each photo's id, rising. A photo keeps its id through updates and renames."""
        return self._snapshot.rows.files()[0].copy()

    def paths(self) -> list[str]:
        """Each photo's path, in the order of `ids`."""
        entries = sorted(self._snapshot.entries().values(), key=lambda entry: entry.id)
        return [self._snapshot.roots.printed(entry.path) for entry in entries]

    def vectors(self) -> Float[np.ndarray, "images dim"]:
        """One unit vector for each photo, in the order of `ids`. An update may change them all."""
        snapshot = self._snapshot
        return np.asarray(stored_vectors(snapshot.model.index, snapshot.rows.files()[1]))

    def search(self, queries: Any, **options: Any) -> Results[SearchResult]:
        """The nearest photos to each query. The options are those of `search_each`."""
        return Results(self.search_each(queries, **options))

    def search_each(self, queries: Any, **options: Any) -> Stream[SearchResult]:
        """Yield each query's result as soon as it is known. Besides the filters, it takes:

        Args:
            top_k: how many photos to return for each; 10 by default.
            box: look only for this part, (x0, y0, x1, y1) in pixels of the upright picture.
            rerank: `linear`, `gaussian` or `polynomial` SLEM, with the collection as negatives.
            exhaustive: scan every image, even in a collection that is large enough to shortlist.
            verify: False skips the geometric check that says whether the query is `found`.
            found_only: keep only the verified matches.
        """
        return self.answer_search(SearchRequest.of(queries=queries, **options))

    def search_words(
        self, text: str | Sequence[str] = (), *, like: Any = None, **options: Any
    ) -> Results[SearchResult]:
        """The photos that some words describe. The index must have been made with `text=True`.

        Args:
            text: what to look for, in any of many languages. Several texts count alike.
            like: example pictures. Each is combined with the words, for a result of its own.
            options: words to `avoid`; `top_k` and `box`, as in `search_each`; and the filters.
        """
        if not (request := SearchRequest.of(queries=like, text=text, **options)).has_words:
            raise InputError("there are no words; give some, or search by the picture alone")
        return Results(self.answer_search(request))

    def classify(self, queries: Any, **options: Any) -> Results[Classification]:
        """The nearest classes to each query. The options are those of `classify_each`."""
        return Results(self.classify_each(queries, **options))

    def classify_each(
        self, queries: Any, *, examples: bool = True, **options: Any
    ) -> Stream[Classification]:
        """Yield each query's `top_k` classes, 3 by default. The filters choose the examples.

        Each class comes with a photo like the query, unless `examples` is false. `unknown_rate`
        is the share of the classes' own photos that may be called `unknown`; 0.05 by default.
        With `boxes`, each result says where the picture has what sets its class apart.
        """
        request = ClassifyRequest.of(queries=queries, examples=examples, **options)
        return self.answer_classify(request)

    def classify_unlabelled(self, **options: Any) -> Stream[Classification]:
        """The same for each photo that passes the filters and has no label, from what is stored."""
        return self.answer_classify(ClassifyRequest.of(unlabelled=True, **options))

    def classify_by_names(
        self, classes: Sequence[str], queries: Any = None, **options: Any
    ) -> Stream[Classification]:
        """Yield the `top_k` names that fit each query or else each photo that passes the filters.

        No example is used. With `unlabelled`, photos that have a label are passed over.
        """
        return self.answer_classify(ClassifyRequest.of(classes=classes, queries=queries, **options))

    def accept_predictions(
        self,
        confidence: float = ACCEPTED_CONFIDENCE,
        *,
        unknown_rate: float = UNKNOWN_RATE,
        **filters: Any,
    ) -> Accepted:
        """Label each unlabelled photo that passes the filters, if its class is at least that sure.

        An `unknown` photo gets no label. It is one step of the history. The labels are marked as
        predicted, and are no examples until `confirm_labels`. The collection is refreshed.
        """
        check_share("confidence", confidence)
        check_rate(unknown_rate)
        snapshot, selection = self.refresh()._snapshot, Selection(**filters)
        snapshot.mask(selection)  # A slip in a filter need not wait for a fit.
        options = selection, confidence, unknown_rate, self._progress
        outcome = accept_predictions(snapshot, lambda: self._labelled, *options)
        self.refresh()
        return outcome

    def locate(self, queries: Any = None, **options: Any) -> Things:
        """The photos that show a thing, and each place in them. Besides the filters, it takes:

        Args:
            queries: pictures of one thing. Each may be a pair of a picture and its box.
            box: (x0, y0, x1, y1) in pixels, for those that have none; by default the whole picture.
            examples: in place of those, COCO's JSON. Each category gets a result of its own.
            unwanted: pictures, or pairs, of what is not wanted.
            top_k: how many photos to return for each thing; 10 by default.
            found_only: keep only the likely ones.
            tiles: how many of the best photos to look at in nine tiles each, for very small things.
            exhaustive: compare every photo, even in a collection that is large enough to shortlist.
        """
        return self.answer_locate(LocateRequest.of(queries=queries, **options))

    def inspect(self, queries: Any = None, **options: Any) -> Results[Inspection]:
        """Where each query is unlike the photos that pass the filters, which are taken to be sound.

        With no queries, those are compared with each other, and the oddest `top_k` come back. Of
        more than 256, only the least alike are inspected, unless `exhaustive`.
        """
        return Results(self.answer_inspect(InspectRequest.of(queries=queries, **options)))

    def duplicates(
        self,
        *,
        threshold: float = DUPLICATE_THRESHOLD,
        similar: bool = False,
        prefer: Any = None,
        against: Any = None,
        **filters: Any,
    ) -> "Duplicates":
        """Groups of identical files and of resized, recompressed, turned or lightly cut copies.

        A file is a spare only if the first of its group holds everything that it holds. If a spare
        has a typed label, the index notes that the label is to pass to that file.

        Args:
            threshold: how much two pictures of a group may differ once they are laid over each
                other, from 0 for not at all to 1 for entirely.
            similar: also group bursts of similar shots, and crops with their sources.
            prefer: files, or folders of them, that come first, and are never spares of others.
            against: folders to look in for copies of these photos. Only these can be spares.
        """
        from one_jax.collection.duplicates.indexed import indexed_duplicates

        return indexed_duplicates(
            self._snapshot,
            Selection(**filters),
            threshold=threshold,
            similar=similar,
            prefer=prefer,
            against=against,
            progress=self._progress,
        )

    def evaluate(
        self,
        *,
        sample: int = EVALUATED_IMAGES,
        test: str | os.PathLike[str] | None = None,
        **filters: Any,
    ) -> Evaluation:
        """Classify up to `sample` labelled photos that pass the filters, each by all the others.

        Its copies are left out with it. With `test`, a folder with a subfolder for each class, its
        photos are classified instead, and the filters choose the examples.
        """
        from one_jax.collection.asking.evaluation import evaluate_on_folder, evaluate_on_itself

        check_count("sample", sample)
        snapshot, selection = self._snapshot, Selection(**filters)
        if test is None:
            return evaluate_on_itself(snapshot, self._labelled, selection, sample, self._progress)
        described = functools.partial(self._described, labelled := self._by_examples(selection))
        return evaluate_on_folder(snapshot, labelled, Path(test).expanduser(), sample, described)

    def answer_search(self, request: SearchRequest) -> Stream[SearchResult]:
        snapshot, queries, box = self._snapshot, request.queries, request.box
        if request.has_words:
            like = None if queries is None else self._read(queries, _WORDS_SIDE, box)
            return Stream(word_results(snapshot, self._words, request, like))
        snapshot.mask(request.selection)  # A slip in a filter need not wait for the backbone.
        side = max(QUERY_SIDE, decoded_side(self._backbone, searched_regions(snapshot.model)))
        pictures = self._read(queries, side, box)
        return Stream(
            picture_results(
                snapshot, self._backbone, self._prepared, request, pictures, self._progress
            )
        )

    def answer_classify(self, request: ClassifyRequest) -> Stream[Classification]:
        snapshot, queries = self._snapshot, request.queries
        if request.classes:
            pictures = None if queries is None else self._read(queries, _WORDS_SIDE, None)
            return Stream(name_results(snapshot, self._words, request, pictures))
        if queries is None:
            return Stream(class_results(snapshot, self._labelled, request, ()))
        labelled = self._by_examples(request.selection)
        return Stream(
            class_results(
                snapshot, labelled, request, self._described(labelled, queries, request.boxes)
            )
        )

    def answer_locate(self, request: LocateRequest) -> Things:
        snapshot = self._snapshot
        limit = self._max_pixels or snapshot.state.max_pixels
        return self._locator.locate(snapshot, request, limit, self._progress)

    def answer_inspect(self, request: InspectRequest) -> Stream[Inspection]:
        snapshot, selection = self._snapshot, request.selection
        # Labels may have changed which photos pass.
        key = snapshot.rows, snapshot.mask(selection).tobytes(), len(snapshot.roots.offline)
        if self._inspecting[0] != key:
            self._inspecting = (
                key,
                make_inspector(snapshot, self._backbone, selection, self._progress),
            )
        if request.queries is None:
            return Stream(oddest_photos(snapshot, self._inspecting[1], request, self._progress))
        pictures = self._read(request.queries, 2 * self._backbone.size, None)
        return Stream(inspections(snapshot, self._inspecting[1], pictures))

    @functools.cached_property
    def _locator(self) -> Locator:
        return Locator(self._backbone)

    @functools.cached_property
    def _backbone(self) -> Backbone:
        return stored_backbone(self._snapshot.state, self._weights)

    @functools.cached_property
    def _words(self) -> WordEncoder:
        state = self._snapshot.state
        return WordEncoder(state.text_weights, precision=state.text_precision)

    @functools.cached_property
    def _labelled(self) -> Labelled:
        return labelled_model(self._snapshot, self._words, self._progress)

    def _by_examples(self, selection: Selection) -> Labelled:
        if not selection:
            return self._labelled
        return labelled_model(self._snapshot, self._words, self._progress, selection)

    @functools.cached_property
    def _prepared(self) -> Any:
        """By file and content, so that it outlasts a refresh."""
        return prepared_photos(self._snapshot.model.verification, PictureFile.read)

    def _read(self, queries: Any, side: int, box: Box | None) -> Pictures:
        limit = self._max_pixels or self._snapshot.state.max_pixels
        return read_queries(self._snapshot, queries, side, box, limit, self._progress)

    def _described(
        self, labelled: Labelled, queries: Any, boxes: bool = False
    ) -> Iterator[Described]:
        regions, classifier = labelled.model.regions, labelled.model.classifier
        read = self._read(queries, decoded_side(self._backbone, regions), None)
        for some, images, leave_out in in_batches(read):
            meanings = self._words.pictures(images) if classifier and classifier.words else None
            descriptors = np.asarray(describe(self._backbone, images, regions))
            patches = describe_patches(self._backbone, images) if boxes else None
            yield Described(some, descriptors, leave_out, meanings, patches)
