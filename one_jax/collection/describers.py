"""Reads and describes an index's files. It writes nothing, so any process can do it."""

import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from one_jax.collection.generations import stored_backbone
from one_jax.errors import InputError, option, spelt
from one_jax.io.images import UnreadableImageError, content_hash, read_image
from one_jax.lazy import LazySequence
from one_jax.model.describe import decoded_side, describe_stream, half_precision
from one_jax.model.overlay import sketch
from one_jax.model.recipes import recipe_regions
from one_jax.store.state import State

# Arrays, or values that arrays can hold, by name.
Description: TypeAlias = dict[str, Any]
Descriptions: TypeAlias = Iterator[Description | UnreadableImageError]


class RegionDescriber:
    """Gives `descriptors`, `sketch`, `content`, `size`, and `taken`, which may be empty."""

    def __init__(self, state: State) -> None:
        self.state, self.backbone = state, stored_backbone(state)

    def __call__(self, files: Sequence[Path]) -> Descriptions:
        regions, noted = recipe_regions(self.state.recipe), {}
        side, limit = decoded_side(self.backbone, regions), self.state.max_pixels

        def decode(number: int) -> object:
            content = content_hash(files[number])
            image, size, notes = read_image(files[number], at_least=side, max_pixels=limit)
            facts = {"content": content, "size": size, "taken": notes.taken or ""}
            noted[number] = facts | {"sketch": sketch(image)}
            return image

        results = describe_stream(self.backbone, LazySequence(len(files), decode), regions)
        for number, result in enumerate(results):
            if isinstance(result, UnreadableImageError):
                yield result
            else:
                yield noted.pop(number) | {"descriptors": half_precision(result)}


class MeaningDescriber:
    """Gives `meaning`, which words can be compared with."""

    def __init__(self, state: State) -> None:
        from one_jax.model.words import WordEncoder

        self.encoder = WordEncoder(state.text_weights)
        self.backbone = self.encoder.backbone
        if state.text_hash not in (None, self.backbone.fingerprint):
            remedy = spelt("text=False", "--no-text")
            raise InputError(
                "this index's words were made with other weights; give those with "
                f"{option('text_weights')}, or drop them first with {remedy}"
            )

    def __call__(self, files: Sequence[Path]) -> Descriptions:
        # They passed the index's own limit on pixels when they were added.
        read = functools.partial(read_image, at_least=self.backbone.size, max_pixels=float("inf"))
        for result in self.encoder.stream(LazySequence(len(files), lambda n: read(files[n]).image)):
            yield result if isinstance(result, UnreadableImageError) else {"meaning": result}


Describer: TypeAlias = RegionDescriber | MeaningDescriber
DESCRIBERS: dict[str, type[Describer]] = {
    kind.__name__: kind for kind in (RegionDescriber, MeaningDescriber)
}
