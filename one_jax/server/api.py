"""The routes. Their replies are the command line's JSON."""

import copy
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, Path, Query, Request
from pydantic import BaseModel, StringConstraints, ValidationError
from starlette.responses import Response

from one_jax.collection.asking.requests import ClassifyRequest, SearchRequest
from one_jax.collection.browsing import BrowsedCollection
from one_jax.collection.duplicates.decisions import take_back, tell_apart, told_apart
from one_jax.collection.labels.accepting import Accepted
from one_jax.collection.labels.history import redo_step, undo_step
from one_jax.collection.labels.typed import confirm, label_by_id, merge_classes
from one_jax.collection.summary import summarise
from one_jax.errors import InputError
from one_jax.report.places import Inspection
from one_jax.report.results import SearchResult
from one_jax.report.tables import csv_line
from one_jax.server.library import Library
from one_jax.server.replies import Reply
from one_jax.server.thumbnails import LARGE, as_jpeg, thumbnail
from one_jax.settings import ACCEPTED_CONFIDENCE, UNKNOWN_RATE
from one_jax.store.history import Step, steps
from one_jax.store.selection import Selection
from one_jax.store.values import tidy_label

router = APIRouter(prefix="/api", default_response_class=Reply)

_MAX_ID, _MAX_RESULTS, _MAX_GROUP = 2**63 - 1, 1000, 100_000
_BYTES = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
_TAKES_A_PICTURE = {"requestBody": {"content": _BYTES}}


class _NewLabel(BaseModel):
    label: str | None


_TAKES_A_LABEL = {
    "requestBody": {"content": {"application/json": {"schema": _NewLabel.model_json_schema()}}}
}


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


Held = Annotated[Library, Depends(_library)]
Picture = Annotated[bytes, Depends(_body)]
Selected = Annotated[Selection, Depends(_selection)]
Id = Annotated[int, Path(le=_MAX_ID, ge=0)]
OptionalId = Annotated[int | None, Query(le=_MAX_ID, ge=0, description="in place of a body")]
Count = Annotated[int, Query(ge=1, le=_MAX_RESULTS)]
Texts = Annotated[list[str] | None, Query()]
Corners = Annotated[str | None, Query(pattern=r"^(-?\d+(\.\d*)?(,|$)){4}$")]
_BOXED_ID = Annotated[str, StringConstraints(pattern=r"^\d{1,18}(:(\d+(\.\d*)?(,|$)){4})?$")]


@router.get("/info")
def info(library: Held) -> Any:
    """As `one-jax info --json`."""
    return Reply(summarise(library.catalog()))


@router.get("/folders")
def folders(library: Held, selection: Selected) -> Any:
    """The folders that hold photos, for the filter `under`."""
    return Reply(library.photos().subfolders(selection))


@router.get("/images")
async def images(
    library: Held,
    selection: Selected,
    offset: Annotated[int, Query(ge=0)] = 0,
    limit: Count = 200,
    predict: bool = False,
) -> Any:
    """A page of the photos, the newest first. `predict` adds a class to each unlabelled one."""

    def page() -> dict[str, Any]:
        return library.photos().page(selection, offset, limit, predict)

    return Reply(await (library.predictions if predict else library.pictures).run(page))


@router.get("/images/{id}")
def image(library: Held, id: Id) -> Any:
    photos = library.photos()
    return Reply(photos.details(photos.file_of(id)[1]))


@router.get("/images/{id}/thumbnail", response_class=Response)
async def image_thumbnail(library: Held, id: Id, large: bool = False) -> Response:
    """An upright JPEG."""
    file, entry = await library.pictures.run(lambda: library.photos().file_of(id))
    jpeg = await library.pictures.run(lambda: thumbnail(library.thumbnails, file, entry, large))
    return Response(jpeg, 200, {"Cache-Control": "private, max-age=300"}, "image/jpeg")


@router.post("/preview", response_class=Response, openapi_extra=_TAKES_A_PICTURE)
async def preview(library: Held, picture: Picture) -> Response:
    """An upright JPEG of the body. The header `X-Size` has the picture's own width and height."""
    jpeg, size = await library.pictures.run(
        lambda: as_jpeg(picture, LARGE, library.photos().snapshot.state.max_pixels)
    )
    return Response(jpeg, media_type="image/jpeg", headers={"X-Size": f"{size[0]},{size[1]}"})


@router.post("/search", openapi_extra=_TAKES_A_PICTURE)
async def search(
    library: Held,
    picture: Picture,
    selection: Selected,
    id: OptionalId = None,
    top: Count = 10,
    box: Corners = None,
    no_verify: bool = False,
    found_only: bool = False,
    rerank: str | None = None,
    exhaustive: bool = False,
    text: Texts = None,
    avoid: Annotated[list[str] | None, Query(alias="not")] = None,
) -> Any:
    """As `one-jax search --json`. With `text`, the body may be empty."""

    def find() -> SearchResult:
        photos = library.photos()
        request = SearchRequest(
            queries=_query(photos, picture, id) if picture or id is not None or not text else None,
            text=text,
            avoid=avoid,
            top_k=top,
            box=_box(box),
            rerank=rerank,
            verify=not no_verify,
            found_only=found_only,
            exhaustive=exhaustive,
            selection=selection,
        )
        return next(photos.answer_search(request))

    return Reply((await library.questions.run(find)).as_json())


@router.post("/classify", openapi_extra=_TAKES_A_PICTURE)
async def classify(
    library: Held,
    picture: Picture,
    selection: Selected,
    id: OptionalId = None,
    top: Count = 3,
    classes: str | None = None,
    exhaustive: bool = False,
    unknown_rate: float | None = None,
    boxes: bool = False,
) -> Any:
    """As `one-jax classify --json`."""

    def verdict() -> dict[str, Any]:
        request = ClassifyRequest(
            queries=_query(photos := library.photos(), picture, id),
            classes=None if classes is None else classes.split(","),
            top_k=top,
            unknown_rate=unknown_rate,
            boxes=boxes,
            exhaustive=exhaustive,
            selection=selection,
        )
        return next(photos.answer_classify(request)).as_json()

    return Reply(await library.predictions.run(verdict))


@router.post("/locate", openapi_extra=_TAKES_A_PICTURE)
async def locate(
    library: Held,
    picture: Picture,
    selection: Selected,
    id: OptionalId = None,
    box: Corners = None,
    example: Annotated[list[_BOXED_ID] | None, Query()] = None,
    unwanted: Annotated[list[_BOXED_ID] | None, Query(alias="not")] = None,
    top: Count = 10,
    tiles: Annotated[int, Query(ge=0, le=_MAX_RESULTS)] = 0,
    found_only: bool = False,
    exhaustive: bool = False,
) -> Any:
    """As `one-jax locate --json`. Each `example` and `not` is a photo's ID or ID:X0,Y0,X1,Y1."""

    def find() -> dict[str, Any]:
        photos = library.photos()

        def boxed(names: list[str] | None) -> list[Any]:
            parts = (name.partition(":") for name in names or ())
            return [(photos.file_of(int(own))[0], _box(corners)) for own, _, corners in parts]

        is_first = picture or id is not None or box or not example
        first = [(_query(photos, picture, id), _box(box))] if is_first else []
        options = {"top_k": top, "tiles": tiles, "found_only": found_only, "exhaustive": exhaustive}
        things = photos.locate(
            first + boxed(example), unwanted=boxed(unwanted), **options, **vars(selection)
        )
        return things[0].as_json()

    return Reply(await library.questions.run(find))


@router.post("/inspect", openapi_extra=_TAKES_A_PICTURE)
async def inspect(
    library: Held, picture: Picture, selection: Selected, id: OptionalId = None
) -> Any:
    """As `one-jax inspect --json`, with the `heat` of each patch, in rows."""

    def find() -> dict[str, Any]:
        [found] = (photos := library.photos()).inspect(
            _query(photos, picture, id), **vars(selection)
        )
        return _with_heat(found)

    return Reply(await library.scans.run(find))


@router.get("/oddest")
async def oddest(library: Held, selection: Selected, top: Count = 24) -> Any:
    """The same for the photos that are the least like the others."""
    found = await library.scans.run(lambda: library.photos().inspect(top_k=top, **vars(selection)))
    return Reply(list(map(_with_heat, found)))


@router.put("/images/{id}/label", openapi_extra=_TAKES_A_LABEL)
async def put_label(library: Held, id: Id, request: Request) -> Any:
    """Null removes the label. The reply follows the commit."""
    # Whatever its Content-Type, which `curl -d` gets wrong.
    try:
        label = _NewLabel.model_validate_json(await request.body()).label
    except ValidationError as error:
        raise InputError(
            'the body is no label; send {"label": "name"} or {"label": null}'
        ) from error
    saved = _saved(*await library.write(lambda: label_by_id(library.index, {id: label})))
    own = {"id": id, "label": label and tidy_label(label), "previous": saved["previous"][id]}
    return Reply(saved | own)


@router.put("/labels")
async def put_labels(library: Held, labels: Annotated[dict[int, str | None], Body()]) -> Any:
    """A label or null for each id, as one `step` of the history."""
    return Reply(_saved(*await library.write(lambda: label_by_id(library.index, labels))))


@router.post("/classes/merge")
async def merge(library: Held, old: Annotated[str, Body()], new: Annotated[str, Body()]) -> Any:
    """Join a class to another, or rename it."""
    return Reply(_saved(*await library.write(lambda: merge_classes(library.index, old, new))))


@router.post("/accept")
async def accept(
    library: Held,
    selection: Selected,
    confidence: float = ACCEPTED_CONFIDENCE,
    unknown_rate: float = UNKNOWN_RATE,
) -> Any:
    """As `one-jax label --accept --json`."""

    def accepted() -> Accepted:
        photos = copy.copy(library.photos())
        return photos.accept_predictions(confidence, unknown_rate=unknown_rate, **vars(selection))

    return Reply(vars(await library.write(accepted, library.predictions)))


@router.post("/confirm")
async def confirm_predictions(library: Held, selection: Selected) -> Any:
    """As `one-jax label --confirm`, with the filters."""
    step, count = await library.write(lambda: confirm(library.index, None, selection))
    return Reply({"confirmed": count, "step": step and step.number})


@router.get("/history")
def history(library: Held) -> Any:
    """The lines of `one-jax label --history --json`, as a list."""
    return Reply([step._asdict() for step in steps(library.catalog())])


@router.post("/undo")
async def undo(library: Held, step: int | None = None) -> Any:
    """Take back that step, or the last that stands. The reply is that step."""
    return Reply((await library.write(lambda: undo_step(library.index, step)))._asdict())


@router.post("/redo")
async def redo(library: Held, step: int | None = None) -> Any:
    """Restore that step, or the last that was undone."""
    return Reply((await library.write(lambda: redo_step(library.index, step)))._asdict())


@router.get("/review")
async def review(library: Held, selection: Selected, limit: Count = 24) -> Any:
    """The least certain predictions, and the examples' leave-one-out accuracy."""
    return Reply(await library.predictions.run(lambda: library.photos().review(selection, limit)))


@router.get("/labels.csv", response_class=Response)
async def labels_csv(library: Held, selection: Selected) -> Response:
    """Each photo's label or, if it has none and is not unknown, its predicted class."""

    def lines() -> Iterator[str]:
        yield csv_line(["path", "label", "predicted", "confidence", "unknown", "origin"])
        yield from map(csv_line, library.photos().labels_and_predictions(selection))

    text = await library.scans.run(lambda: "\r\n".join([*lines(), ""]))
    attachment = {"Content-Disposition": 'attachment; filename="labels.csv"'}
    return Response(text.encode("utf-8-sig", "backslashreplace"), 200, attachment, "text/csv")


@router.get("/duplicates")
async def duplicates(library: Held, selection: Selected, similar: bool = False) -> Any:
    """The lines of `one-jax duplicates --json`, as a list."""
    groups = await library.scans.run(
        lambda: library.photos().duplicates(similar=similar, **vars(selection))
    )
    return Reply([group.as_json() for group in groups])


@router.post("/not-duplicates")
async def not_duplicates(
    library: Held, ids: Annotated[list[int], Body(embed=True, min_length=2, max_length=_MAX_GROUP)]
) -> Any:
    """No two of these photos are grouped again, here or by the command."""
    decision = await library.write(lambda: tell_apart(library.index, ids))
    return Reply({"ids": ids, "decision": decision})


@router.get("/not-duplicates")
async def decisions(library: Held) -> Any:
    """The lines of `one-jax duplicates --told-apart --json`, as a list."""
    found = await library.scans.run(lambda: told_apart(library.index))
    return Reply([{"decision": number, "paths": paths} for number, paths in found.items()])


@router.delete("/not-duplicates/{decision}")
async def undo_decision(library: Held, decision: int) -> Any:
    await library.write(lambda: take_back(library.index, decision))
    return Reply({"decision": decision})


@router.get("/update")
async def update(library: Held) -> Any:
    """Whether an update is `running`, how far it is, and then its `result` or `error`."""
    return Reply(library.update)


@router.post("/update", status_code=202)
async def start_update(library: Held) -> Any:
    """As `one-jax index` with the index's own folders."""
    library.start_update()
    return Reply(library.update, 202)


def _box(corners: str | None) -> tuple[float, ...] | None:
    return tuple(map(float, corners.rstrip(",").split(","))) if corners else None


def _with_heat(found: Inspection) -> dict[str, Any]:
    return found.as_json() | {"heat": found.heat.astype(float).round(3).tolist()}


def _saved(step: Step | None, previous: Mapping[int, str | None]) -> dict[str, Any]:
    return {"previous": previous, "step": step and step.number}


def _query(photos: BrowsedCollection, picture: bytes, id: int | None) -> Any:
    if bool(picture) == (id is not None):
        raise InputError("send a picture's bytes as the body, or else the id of an indexed photo")
    return picture if id is None else photos.file_of(id)[0]
