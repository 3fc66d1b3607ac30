"""What a collection answers. Each result has a JSON form, and draws itself in a notebook."""

import dataclasses
import os
from dataclasses import dataclass, field
from typing import Any, TypeVar

Corners = tuple[int, int, int, int]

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
class Match:
    """An indexed photo. `box` in it is the most like `query_box` in the query; both in pixels."""

    path: str
    distance: float
    label: str | None
    box: Corners
    query_box: Corners


@dataclass(frozen=True)
class SearchResult(Drawable):
    """The photos that are nearest to a query, the nearest first."""

    query: Query
    matches: list[Match]

    def as_json(self) -> dict[str, Any]:
        return {"query": self.query.name, "matches": list(map(dataclasses.asdict, self.matches))}


@dataclass(frozen=True)
class ClassMatch:
    """A class, perhaps with one of its photos that is like the query."""

    label: str
    distance: float
    example: Match | None = None


@dataclass(frozen=True)
class Classification(Drawable):
    """The classes that are nearest to a query, the nearest first.

    Attributes:
        confidence: the chance that the first class is right, if any class is.
        unknown: whether the picture seems to be of none of the classes.

    Both are None where there are too few labelled photos to calibrate them.
    """

    query: Query
    classes: list[ClassMatch]
    confidence: float | None
    unknown: bool | None

    def as_json(self) -> dict[str, Any]:
        return {
            "query": self.query.name,
            "classes": [{"label": c.label, "distance": c.distance} for c in self.classes],
            "confidence": self.confidence,
            "unknown": self.unknown,
        }


@dataclass(frozen=True)
class Copies(Drawable):
    """Copies of one picture, the largest first. `distance` is that of the loosest link."""

    paths: list[str]
    sizes: list[tuple[int, int]]
    distance: float

    def as_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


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
        totals = {
            name: getattr(self, name) for name in ("accuracy", "mean_class_accuracy", "tested")
        }
        fields = dataclasses.asdict(self)
        for label, score in self.classes.items():
            fields["classes"][label]["accuracy"] = score.accuracy
        return totals | fields


Row = TypeVar("Row", SearchResult, Classification, Copies)


class Results(list[Row], Drawable):
    """A list of results that draws them together."""

    def _rows(self) -> list[Any]:
        return self
