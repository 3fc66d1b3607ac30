"""The routes for browsing, searching, duplicates and updates. They reply as the commands do."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Query
from starlette.responses import Response

from one_jax.collection.asking.requests import ClassifyRequest, SearchRequest
from one_jax.collection.duplicates.decisions import take_back, tell_apart, told_apart
from one_jax.collection.summary import summarise
from one_jax.report.results import SearchResult
from one_jax.server.parameters import (
    MAX_GROUP,
    TAKES_A_PICTURE,
    Corners,
    Count,
    Held,
    Id,
    OptionalId,
    Picture,
    Selected,
    Texts,
    asked_picture,
    parsed_box,
)
from one_jax.server.replies import Reply
from one_jax.server.thumbnails import LARGE, as_jpeg, thumbnail

router = APIRouter(prefix="/api", default_response_class=Reply)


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


@router.post("/preview", response_class=Response, openapi_extra=TAKES_A_PICTURE)
async def preview(library: Held, picture: Picture) -> Response:
    """An upright JPEG of the body. The header `X-Size` has the picture's own width and height."""
    jpeg, size = await library.pictures.run(
        lambda: as_jpeg(picture, LARGE, library.photos().snapshot.state.max_pixels)
    )
    return Response(jpeg, media_type="image/jpeg", headers={"X-Size": f"{size[0]},{size[1]}"})


@router.post("/search", openapi_extra=TAKES_A_PICTURE)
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
            queries=asked_picture(photos, picture, id)
            if picture or id is not None or not text
            else None,
            text=text,
            avoid=avoid,
            top_k=top,
            box=parsed_box(box),
            rerank=rerank,
            verify=not no_verify,
            found_only=found_only,
            exhaustive=exhaustive,
            selection=selection,
        )
        return next(photos.answer_search(request))

    return Reply((await library.questions.run(find)).as_json())


@router.post("/classify", openapi_extra=TAKES_A_PICTURE)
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
            queries=asked_picture(photos := library.photos(), picture, id),
            classes=None if classes is None else classes.split(","),
            top_k=top,
            unknown_rate=unknown_rate,
            boxes=boxes,
            exhaustive=exhaustive,
            selection=selection,
        )
        return next(photos.answer_classify(request)).as_json()

    return Reply(await library.predictions.run(verdict))


@router.get("/duplicates")
async def duplicates(library: Held, selection: Selected, similar: bool = False) -> Any:
    """The lines of `one-jax duplicates --json`, as a list."""
    groups = await library.scans.run(
        lambda: library.photos().duplicates(similar=similar, **vars(selection))
    )
    return Reply([group.as_json() for group in groups])


@router.post("/not-duplicates")
async def not_duplicates(
    library: Held, ids: Annotated[list[int], Body(embed=True, min_length=2, max_length=MAX_GROUP)]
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
