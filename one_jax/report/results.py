"""What a collection answers. Each result has a JSON form and flat records, and draws itself."""

import dataclasses
import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from one_jax.errors import clock

Corners = tuple[int, int, int, int]
Outline = tuple[tuple[int, int], ...]
Record = dict[str, Any]

KEEP, IDENTICAL, COPY = "keep", "identical", "copy"
VARIANT, CROP, SIMILAR = "variant", "crop", "similar"

_NOTEBOOK_ROWS = 20


class Drawable:
    def save_html(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained page of thumbnails."""
        from one_jax.report.page import write_page

        write_page(self._rows(), path)

    def _repr_html_(self) -> str:
        from one_jax.report.page import fragment

        return fragment(self._rows(), _NOTEBOOK_ROWS)

    def _rows(self) -> list[Any]:
        return [self]


@dataclass(frozen=True)
class Query:
    """What was asked: its path or its number, its upright size, and the part that counted."""

    name: str
    image: Any = field(repr=False, compare=False)
    size: tuple[int, int]
    box: tuple[float, float, float, float] | None = None


@dataclass(frozen=True)
class Spot:
    """A box (x0, y0, x1, y1) in pixels of the upright picture."""

    box: Corners
    score: float


def spots_in_pixels(boxes: Any, scores: Any, size: tuple[int, int]) -> list[Spot]:
    """From arrays, with the boxes as fractions."""
    spots = []
    for (x0, y0, x1, y1), score in zip((boxes * (size * 2)).tolist(), scores.tolist(), strict=True):
        left, top = min(round(x0), size[0] - 1), min(round(y0), size[1] - 1)
        spots.append(
            Spot((left, top, max(round(x1), left + 1), max(round(y1), top + 1)), round(score, 6))
        )
    return spots


def corner_record(box: Corners) -> Record:
    return dict(zip(("x0", "y0", "x1", "y1"), box, strict=True))


class Placed:
    """A picture of a file that may hold several."""

    path: str
    time: float | None
    page: int | None

    @property
    def where(self) -> str:
        """Its path, with the moment or the page."""
        if self.time is None:
            return f"{self.path}, page {self.page}" if self.page else self.path
        return f"{self.path} at {clock(self.time, tenths=True)}"


@dataclass(frozen=True)
class Match(Placed):
    """An indexed photo, frame or page. All places are in pixels of the upright pictures.

    Attributes:
        box: the bounds of the part that it shares with the query or, if it is not verified, its
            region that is the most like one of the query's.
        query_box: the same in the query.
        offline: whether its file cannot be opened just now.
        id: it lasts through updates and renames.
        verified: whether the two pictures were shown to share a part.
        outline: that part's four corners in the photo, if so.
        query_outline: the same corners in the query.
        size: the photo's upright width and height.
        predicted: whether its label is an accepted prediction, which no person has confirmed.
        time: in a video, the seconds to the frame, or to the start of the stretch that a clip is.
        page: in a document, from 1.
        until: where that stretch ends.
        query_time: where it starts in the clip.
        frame_time: the frame within it that the outlines are for.
    """

    path: str
    distance: float
    label: str | None
    box: Corners
    query_box: Corners
    offline: bool = False
    id: int | None = None
    verified: bool = False
    outline: Outline | None = None
    query_outline: Outline | None = None
    size: tuple[int, int] | None = None
    predicted: bool = False
    time: float | None = None
    page: int | None = None
    until: float | None = None
    query_time: float | None = None
    frame_time: float | None = None

    @property
    def where(self) -> str:
        if self.time is None or self.until is None:
            return super().where
        return f"{self.path} from {clock(self.time)} to {clock(self.until)}"


@dataclass(frozen=True)
class Scope:
    """What a search looked at.

    Attributes:
        filtered: whether filters left photos out.
        indexed: whether the query is itself an indexed file, which is left out of its own results.
        coarse: how many photos have no details, so that a small or turned part would be missed.
        unchecked: why a likely photo, or the query itself, could not be compared, by its path.
        unsearched: how many distinct frames of a long clip were not searched for.
    """

    filtered: bool = False
    indexed: bool = False
    coarse: int = 0
    unchecked: dict[str, str] = field(default_factory=dict)
    unsearched: int = 0


@dataclass(frozen=True)
class SearchResult(Drawable):
    """The photos that are nearest to a query, the verified ones first.

    `checked` is false if verification was turned off, or if a likely photo could not be looked at.
    That the query was not found then says little. `text` is None unless words were searched for.
    """

    query: Query
    matches: list[Match]
    checked: bool = True
    text: str | None = None
    scope: Scope = field(default_factory=Scope)

    @property
    def found(self) -> bool:
        return any(match.verified for match in self.matches)

    @property
    def verdict(self) -> str | None:
        """It claims no more than was checked. A search by words has none."""
        scope = self.scope
        if self.text is not None:
            return None
        if self.found:
            return "found"
        if not self.checked:
            causes = (f"{path} {reason}" for path, reason in scope.unchecked.items())
            return ": ".join(["not verified", *itertools.islice(causes, 1)])
        if scope.unsearched:
            return f"not found, but {scope.unsearched:,} of its frames were not searched for"
        if scope.coarse:
            some = "1 photo was" if scope.coarse == 1 else f"{scope.coarse:,} photos were"
            among = " among the filtered photos" * scope.filtered
            return f"not found{among}, but {some} searched only coarsely"
        if scope.indexed:
            return f"no other {'filtered ' * scope.filtered}photo shares it"
        return "not among the filtered photos" if scope.filtered else "not in this index"

    def as_json(self) -> dict[str, Any]:
        matches = list(map(dataclasses.asdict, self.matches))
        verdict = {"found": self.found, "checked": self.checked, "text": self.text}
        verdict |= {"verdict": self.verdict, **dataclasses.asdict(self.scope)}
        return {"query": self.query.name, **verdict, "matches": matches}

    def records(self) -> list[Record]:
        """One for each match, from rank 1; or one without a rank, if there is no match."""
        query = {"query": self.query.name, "found": self.found, "verdict": self.verdict}
        names = "path", "id", "distance", "label", "predicted", "verified", "offline"
        return [
            query
            | {"rank": rank, **{name: getattr(match, name) for name in names}}
            | corner_record(match.box)
            | {"time": match.time, "until": match.until, "page": match.page}
            for rank, match in enumerate(self.matches, 1)
        ] or [dict(query)]


@dataclass(frozen=True)
class ClassMatch:
    """A class, perhaps with one of its photos that is like the query, and the evidence in that."""

    label: str
    distance: float
    example: Match | None = None
    example_boxes: list[Spot] | None = None


@dataclass(frozen=True)
class Classification(Drawable):
    """The classes that are nearest to a query, the nearest first.

    Attributes:
        confidence: the chance that the first class is right, if any class is.
        unknown: whether the picture seems to be of none of the classes.
        boxes: if asked for, where it has what sets the first class apart from the others.

    The first two are None where there are too few labelled photos to calibrate them. Names alone
    give only `unknown`.
    """

    query: Query
    classes: list[ClassMatch]
    confidence: float | None
    unknown: bool | None
    boxes: list[Spot] | None = None

    def as_json(self) -> dict[str, Any]:
        classes = [{"label": c.label, "distance": c.distance} for c in self.classes]
        verdict = {"confidence": self.confidence, "unknown": self.unknown}
        boxes = {} if self.boxes is None else {"boxes": list(map(dataclasses.asdict, self.boxes))}
        return {"query": self.query.name, "classes": classes, **verdict, **boxes}

    def records(self) -> list[Record]:
        """One, whose `label` is None if the picture is unknown. `nearest` is the first class."""
        label, distance = next(((c.label, c.distance) for c in self.classes), (None, None))
        found = {"label": None if self.unknown else label, "nearest": label, "distance": distance}
        return [
            {
                "query": self.query.name,
                **found,
                "confidence": self.confidence,
                "unknown": self.unknown,
            }
        ]


@dataclass(frozen=True)
class Copies(Drawable):
    """Files of one picture, the one to keep first.

    Attributes:
        paths: never two names of one file.
        sizes: upright width and height; zeros for a file that is no picture.
        distance: of the file that is the least like the first.
        kinds: `keep`, and then how each other file stands to that one. It is a spare if it is
            `identical` byte for byte, or a re-encoded, resized or lightly cut `copy`. A `variant`
            is either of those, and no spare. So are a `crop` of it and a `similar` shot.
        reason: why the first is the one to keep.
        ids: as in `Match`; None for a file that is in no index.
        bytes: the files' sizes.
        has: for each file, what it holds that the first is not known to, such as `keywords`.
        lacks: for each file, what the first holds that it is not known to.
    """

    paths: list[str]
    sizes: list[tuple[int, int]]
    distance: float
    kinds: list[str] = field(default_factory=list)
    reason: str = ""
    ids: list[int | None] = field(default_factory=list)
    bytes: list[int] = field(default_factory=list)
    has: list[list[str]] = field(default_factory=list)
    lacks: list[list[str]] = field(default_factory=list)

    @property
    def kind(self) -> str:
        """The loosest of `kinds`."""
        return next((k for k in (SIMILAR, CROP, VARIANT, COPY) if k in self.kinds), IDENTICAL)

    @property
    def spares(self) -> list[str]:
        """The files of which the first holds everything."""
        kinds = zip(self.paths, self.kinds, strict=False)
        return [path for path, kind in kinds if kind in (IDENTICAL, COPY)]

    @property
    def remarks(self) -> list[str]:
        """For each file in words: why it is the one to keep, or why it is no spare."""
        remarks = [self.reason] + [""] * (len(self.paths) - 1)
        for number, (has, lacks) in enumerate(zip(self.has, self.lacks, strict=True)):
            if self.kinds[number] == VARIANT:
                parts = {
                    "has": [what for what in has if what not in lacks],
                    "lacks": [what for what in lacks if what not in has],
                    "differs in": [what for what in has if what in lacks],
                }
                remarks[number] = "; ".join(f"{v} {', '.join(p)}" for v, p in parts.items() if p)
        return remarks

    def as_json(self) -> dict[str, Any]:
        advice = {"kind": self.kind, "keep": self.paths[0], "spares": self.spares}
        return dataclasses.asdict(self) | advice | {"remarks": self.remarks}

    def records(self) -> list[Record]:
        """One for each file. `keep` is the same throughout a group."""
        files = zip(
            self.paths, self.ids, self.kinds, self.sizes, self.bytes, self.remarks, strict=True
        )
        return [
            {"keep": self.paths[0], "path": path, "id": id, "kind": kind}
            | {"spare": kind in (IDENTICAL, COPY), "width": size[0], "height": size[1]}
            | {"bytes": length, "remark": remark}
            for path, id, kind, size, length, remark in files
        ]


@dataclass(frozen=True)
class ClassScore:
    """Of a class's `images`, `tested` were classified and `right` of those came back to it."""

    images: int
    tested: int
    right: int

    @property
    def accuracy(self) -> float | None:
        return self.right / self.tested if self.tested else None


@dataclass(frozen=True)
class Suspect:
    """A photo that is nearer to another class than to its own, by `margin`."""

    path: str
    label: str
    predicted: str
    margin: float


@dataclass(frozen=True)
class Evaluation(Drawable):
    """Leave-one-out results. A class with a single photo cannot be tested.

    Attributes:
        classes: each class's score, by its label.
        confusion: for each label, how many of its photos were taken for each class.
        suspects: the likeliest wrong labels, the likeliest first.
    """

    classes: dict[str, ClassScore]
    confusion: dict[str, dict[str, int]]
    suspects: list[Suspect]

    @property
    def tested(self) -> int:
        return sum(score.tested for score in self.classes.values())

    @property
    def accuracy(self) -> float:
        return sum(score.right for score in self.classes.values()) / self.tested

    @property
    def mean_class_accuracy(self) -> float:
        scores = [s.accuracy for s in self.classes.values() if s.accuracy is not None]
        return sum(scores) / len(scores)

    def as_json(self) -> dict[str, Any]:
        names = "accuracy", "mean_class_accuracy", "tested"
        totals = {name: getattr(self, name) for name in names}
        fields = dataclasses.asdict(self)
        for label, score in self.classes.items():
            fields["classes"][label]["accuracy"] = score.accuracy
        return totals | fields

    def records(self) -> list[Record]:
        """One for each class."""
        scores = self.classes.items()
        return [{"label": label, **vars(own), "accuracy": own.accuracy} for label, own in scores]


class _Recorded(Protocol):
    def records(self) -> list[Record]: ...


Row = TypeVar("Row", bound=_Recorded)


class Results(list[Row], Drawable):
    """A list of results that draws them together."""

    def records(self) -> list[Record]:
        """Those of all the results, as `pandas.DataFrame` takes them."""
        return [record for result in self for record in result.records()]

    def _rows(self) -> list[Any]:
        return self


class Stream(Iterator[Row]):
    """Results that are worked out as they are asked for."""

    def __init__(self, results: Iterator[Row]) -> None:
        self._results: Iterator[Row] = results

    def __next__(self) -> Row:
        return next(self._results)

    def records(self) -> list[Record]:
        """Those of all the results that are still to come."""
        return Results(self).records()
