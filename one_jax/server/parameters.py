"""What several routes take."""

from typing import Annotated, Any

from fastapi import Depends, Path, Query, Request
from pydantic import Field, StringConstraints

from one_jax.collection.browsing.photos import BrowsedCollection
from one_jax.collection.browsing.views import Kind, Order, Shown, View
from one_jax.errors import InputError
from one_jax.server.library import Library
from one_jax.store.selection import Selection

_MAX_ID, MAX_RESULTS, MAX_GROUP = 2**63 - 1, 1000, 100_000
_BYTES = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
TAKES_A_PICTURE = {"requestBody": {"content": _BYTES}}


def _library(request: Request) -> Any:
    return request.app.state.library


async def _body(request: Request) -> bytes:
    return await request.body()


def _selection(
    under: Annotated[list[str] | None, Query()] = None,
    label: Annotated[list[str] | None, Query()] = None,
    after: str | None = None,
    before: str | None = None,
    name: Annotated[list[str] | None, Query()] = None,
) -> Selection:
    return Selection(under, label, after, before, name)


def _view(
    selection: Annotated[Selection, Depends(_selection)],
    kind: Kind | None = None,
    show: Shown | None = None,
    predicted: str | None = None,
    order: Order = "newest",
    group: Annotated[int | None, Query(le=_MAX_ID, ge=0)] = None,
) -> View:
    return View(selection, kind, show, predicted, order, group)


Held = Annotated[Library, Depends(_library)]
Picture = Annotated[bytes, Depends(_body)]
Selected = Annotated[Selection, Depends(_selection)]
Viewed = Annotated[View, Depends(_view)]
Ids = Annotated[list[Annotated[int, Field(le=_MAX_ID, ge=0)]] | None, Query(max_length=MAX_RESULTS)]
At = Annotated[float | None, Query(ge=0, le=10**6, description="a video's second, or a page")]
Id = Annotated[int, Path(le=_MAX_ID, ge=0)]
OptionalId = Annotated[int | None, Query(le=_MAX_ID, ge=0, description="in place of a body")]
Count = Annotated[int, Query(ge=1, le=MAX_RESULTS)]
Texts = Annotated[list[str] | None, Query()]
Corners = Annotated[str | None, Query(pattern=r"^(-?\d+(\.\d*)?(,|$)){4}$")]
BoxedId = Annotated[
    str, StringConstraints(pattern=r"^\d{1,18}(@\d{1,6}(\.\d*)?)?(:(\d+(\.\d*)?(,|$)){4})?$")
]


def parsed_box(corners: str | None) -> tuple[float, ...] | None:
    return tuple(map(float, corners.rstrip(",").split(","))) if corners else None


def asked_picture(
    photos: BrowsedCollection, picture: bytes, id: int | None, at: float | None = None
) -> Any:
    if bool(picture) == (id is not None):
        raise InputError("send a picture's bytes as the body, or else the id of an indexed photo")
    return picture if id is None else photos.file_of(id, at)[0]
