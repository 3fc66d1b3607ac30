"""Answers that say where: a thing's places, and a picture's flaws."""

import dataclasses
import json
import logging
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from one_jax.errors import InputError, counted
from one_jax.report.results import Drawable, Placed, Query, Record, Results, Spot, corner_record

log = logging.getLogger(__name__)

_OWN_DETECTIONS = re.compile(rb'\Z|\[\]\Z|\[\{"image_id": .*?, "likely": (true|false)[,}]')


@dataclass(frozen=True)
class Sighting(Placed):
    """An indexed photo, frame or page that may show a thing.

    Attributes:
        score: the mean cosine of the examples' patches with their nearest in the photo.
        likely: whether that is high enough for a real match.
        boxes: each place, the best first.
        changed: whether its file is no longer what was searched. It is then not `likely`.
        time: as in `Match`, and so is `page`.
    """

    id: int
    path: str
    score: float
    likely: bool
    boxes: list[Spot]
    size: tuple[int, int]
    label: str | None = None
    offline: bool = False
    changed: bool = False
    time: float | None = None
    page: int | None = None


@dataclass(frozen=True)
class Located(Drawable):
    """The photos that are the likeliest to show one thing. Its examples' photos are left out.

    Attributes:
        name: of its category, or of its first example.
        category: its id in COCO's JSON.
        unsearched: how many photos pass the filters, but have no patches yet.
        searched: how many were searched.
        more: whether the list ends while the matches are still likely.
    """

    name: str
    examples: list[Query]
    matches: list[Sighting]
    category: Any = 1
    unsearched: int = 0
    searched: int = 0
    more: bool = False

    @property
    def found(self) -> bool:
        return any(match.likely for match in self.matches)

    @property
    def verdict(self) -> str:
        rest = f"; {self.unsearched:,} were not searched, as they have no patches yet"
        count = sum(match.likely for match in self.matches)
        likely = f"likely in {count:,}" + " and more" * self.more if count else "no likely match"
        return f"{likely}, among {counted(self.searched, 'photo')}" + rest * bool(self.unsearched)

    def as_json(self) -> dict[str, Any]:
        thing = {"thing": self.name, "category_id": self.category, "found": self.found}
        matches = list(map(dataclasses.asdict, self.matches))
        return thing | {
            "more": self.more,
            "searched": self.searched,
            "unsearched": self.unsearched,
            "matches": matches,
        }

    def records(self) -> list[Record]:
        """One for each box."""
        return [
            {"thing": self.name, "rank": rank, "path": match.path, "id": match.id}
            | {"likely": match.likely, "score": spot.score, **corner_record(spot.box)}
            | {"time": match.time, "page": match.page}
            for rank, match in enumerate(self.matches, 1)
            for spot in match.boxes
        ]


class Things(Results[Located]):
    """A result for each thing.

    Attributes:
        listed: by each photo's id, the id and any size that it has in the examples' JSON.
    """

    def __init__(
        self, results: Iterable[Located], listed: Mapping[int, Any], used_ids: Any
    ) -> None:
        super().__init__(results)
        self.listed, self._used_ids = dict(listed), set(used_ids)

    def detections(self) -> list[dict[str, Any]]:
        """In COCO's format for results.

        A photo that the JSON does not list has its own id, or minus that if the JSON has used it.
        """
        from one_jax.io.coco import detection

        def placed(match: Sighting, category: Any, spot: Spot) -> dict[str, Any]:
            own_id = -match.id if match.id in self._used_ids else match.id
            image, size = self.listed.get(match.id, (own_id, None))
            scales = [
                given / own for given, own in zip(size or match.size, match.size, strict=True)
            ]
            box: Any = [corner * scale for corner, scale in zip(spot.box, scales * 2, strict=True)]
            return detection(image, category, box, spot.score)

        return [
            placed(match, result.category, spot)
            | {"file_name": match.path, "likely": match.likely}
            | {name: own for name in ("time", "page") if (own := getattr(match, name)) is not None}
            for result in self
            for match in result.matches
            for spot in match.boxes
            if not match.changed
        ]

    def save_coco(self, path: str | os.PathLike[str]) -> None:
        from one_jax.io.files import replacing

        check_detections_file(path)
        strays = {
            match.path for own in self for match in own.matches if match.id not in self.listed
        }
        if self._used_ids and strays:
            log.warning(
                "the JSON does not list %s with detections, such as %s; pycocotools needs them all",
                *(counted(len(strays), "photo"), min(strays)),
            )
        with replacing(Path(path)) as file:
            file.write(json.dumps(self.detections()).encode())


def check_detections_file(path: str | os.PathLike[str]) -> None:
    """Only earlier detections are overwritten, and never the boxes that someone has drawn."""
    file = Path(path)
    if file.suffix.lower() != ".json" or not file.parent.is_dir() or file.is_dir():
        raise InputError(
            f"{file} is no place for detections; give a .json file in a folder that exists"
        )
    if file.exists():
        with file.open("rb") as stream:
            if not _OWN_DETECTIONS.match(stream.read(2**14)):
                raise InputError(
                    f"{file} holds something other than our detections; give another name"
                )


@dataclass(frozen=True)
class Inspection(Drawable):
    """Where a picture is unlike the examples.

    Attributes:
        score: how far its worst patches are from the examples'.
        unusual: whether few examples would score as high; None if there are fewer than eight.
        boxes: the worst places, the worst first. Every picture has one.
        heat: each patch's distance, as rows.
        id: None unless it is an indexed photo.
    """

    query: Query
    score: float
    unusual: bool | None
    boxes: list[Spot]
    heat: Any = field(repr=False, compare=False)
    id: int | None = None

    def as_json(self) -> dict[str, Any]:
        verdict = {"score": self.score, "unusual": self.unusual}
        boxes = list(map(dataclasses.asdict, self.boxes))
        return {"query": self.query.name, "id": self.id, **verdict, "boxes": boxes}

    def records(self) -> list[Record]:
        """One, with the first box."""
        verdict = {"score": self.score, "unusual": self.unusual}
        return [{"query": self.query.name, **verdict, **corner_record(self.boxes[0].box)}]
