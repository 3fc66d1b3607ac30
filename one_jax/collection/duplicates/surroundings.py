"""What ties a file to its place, and would be lost if it went."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from one_jax.collection.duplicates.files import File
from one_jax.io.companions import (
    MAX_COMPANIONS,
    PICASA_LISTS,
    Companions,
    file_tags,
    kind_of,
    notes_elsewhere,
    rank,
)
from one_jax.io.images import UnreadableImageError
from one_jax.io.metadata import Fact

# A program keeps its own list of what is in these, and a file that goes breaks it.
_LIBRARY = re.compile(
    r"\.(photos?library|aplibrary|lrdata|lrlibrary|cocatalog|imovielibrary|fcpbundle|app)[/\\]"
    r"|[/\\](CaptureOne|NKSC_PARAM)[/\\]",
    re.I,
)


class Surroundings(NamedTuple):
    """It `is_bound` if it belongs to one of its companions."""

    facts: set[Fact]
    is_bound: bool


def surroundings(file: File, companions: Companions, gone: Collection[Path] = ()) -> Surroundings:
    """The companions in `gone` do not count."""
    facts, bound = set(file_tags(file.path)), False
    ties = {"a place in a library": bool(_LIBRARY.search(str(file.path)))}
    ties["notes on its folder's photos"] = file.path.name in PICASA_LISTS
    ties["a link to it"] = file.is_linked_to
    try:
        facts.update(notes_elsewhere(file.path))
        beside = companions.of(file.path)
        if len(beside) > MAX_COMPANIONS:
            ties["too many companions to compare"], beside = True, []
        for own in beside:
            if own not in gone and (content := companions.content(own)) != file.content:
                facts.add(Fact(kind_of(own), None, content))
                bound |= rank(own.name, own.stat().st_size) < rank(file.path.name, file.stamp.size)
    except (OSError, UnreadableImageError):
        ties["a companion that cannot be read"] = True
    # No other file has this one's path, and so none can hold these.
    facts.update(Fact(what, None, file.path) for what, holds in ties.items() if holds)
    return Surroundings(facts, bound)
