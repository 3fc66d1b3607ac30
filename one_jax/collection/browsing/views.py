"""Which photos a page lists, and in what order."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from one_jax.store import selection as store
from one_jax.store.selection import EVERYTHING, Condition, Selection

Kind: TypeAlias = Literal["photos", "videos", "documents"]
Shown: TypeAlias = Literal["unlabelled", "labelled", "accepted", "cleared", "unknown"]
Order: TypeAlias = Literal["newest", "surest", "doubtful"]

_CONDITIONS = {"photos": store.PHOTOS, "videos": store.TIMED, "documents": store.PAGED}
_CONDITIONS |= {"unlabelled": store.UNANSWERED, "labelled": store.EXAMPLES}
_CONDITIONS |= {"accepted": store.PREDICTIONS, "cleared": store.CLEARED}


@dataclass(frozen=True)
class View:
    """The filters, and what only a page narrows by.

    Attributes:
        show: the photos with no answer yet, a label, an accepted prediction, a label taken away,
            or no likely class.
        predicted: a class. Like an `order` by confidence, it leaves only the unlabelled.
        group: the id of a photo, for its group of like photos.
    """

    selection: Selection = EVERYTHING
    kind: Kind | None = None
    show: Shown | None = None
    predicted: str | None = None
    order: Order = "newest"
    group: int | None = None

    @property
    def needs_predictions(self) -> bool:
        return self.show == "unknown" or self.predicted is not None or self.order != "newest"

    @property
    def conditions(self) -> list[Condition]:
        names = self.kind, self.show, "unlabelled" if self.needs_predictions else None
        return [_CONDITIONS[name] for name in names if name in _CONDITIONS]
