"""The routes that list the photos, and show each."""

from typing import Annotated, Any

from fastapi import APIRouter, Query
from starlette.responses import FileResponse, Response

from one_jax.errors import InputError, NoSuchPhotoError
from one_jax.server.parameters import (
    TAKES_A_PICTURE,
    At,
    Count,
    Held,
    Id,
    Ids,
    Picture,
    Selected,
    Viewed,
)
from one_jax.server.replies import Reply
from one_jax.server.thumbnails import FULL, LARGE, SMALL, as_jpeg, thumbnail

router = APIRouter(prefix="/api", default_response_class=Reply)

_VIDEO_TYPES = {".webm": "video/webm", ".mkv": "video/x-matroska", ".avi": "video/x-msvideo"}


@router.get("/folders")
def folders(library: Held, selection: Selected) -> Any:
    """The folders that hold photos, for the filter `under`."""
    return Reply(library.photos().subfolders(selection))


@router.get("/ids")
async def listing(library: Held, view: Viewed) -> Any:
    """Every photo's id in order, and how many in turn are of each month."""
    return Reply(await library.queue_for(view).run(lambda: library.photos().listing(view)))


@router.get("/groups")
async def groups(library: Held, view: Viewed) -> Any:
    """The ids of each group of like photos, the most typical first."""
    return Reply(await library.predictions.run(lambda: library.photos().groups(view)))


@router.get("/images")
async def images(
    library: Held,
    view: Viewed,
    offset: Annotated[int, Query(ge=0)] = 0,
    limit: Count = 200,
    id: Ids = None,
    predict: bool = False,
) -> Any:
    """A page of the photos, or those with some ids. `predict` adds a class to the unlabelled."""

    def page() -> dict[str, Any]:
        if not id:
            return library.photos().page(view, offset, limit, predict)
        return {"total": len(found := library.photos().by_ids(id, predict)), "images": found}

    return Reply(await (library.predictions if predict else library.queue_for(view)).run(page))


@router.get("/images/{id}")
def image(library: Held, id: Id) -> Any:
    if not (found := library.photos().by_ids([id], False)):
        raise NoSuchPhotoError(id)
    return Reply(found[0])


@router.get("/images/{id}/thumbnail", response_class=Response)
async def image_thumbnail(
    library: Held,
    id: Id,
    large: bool = False,
    full: bool = False,
    at: At = None,
    version: Annotated[str | None, Query(description="lets a browser keep it")] = None,
) -> Response:
    """An upright JPEG. If it was read from the file just now, `X-Size` has the full size."""

    def made() -> tuple[bytes, Any]:
        side = FULL if full else LARGE if large else SMALL
        return thumbnail(library.thumbnails, *library.photos().file_of(id, at), side)

    # A large one may be a small one that stands in for an offline photo.
    kept = "private, max-age=300" if version and not (large or full) else "no-store"
    jpeg, size = await library.pictures.run(made)
    sized = {"X-Size": f"{size[0]},{size[1]}"} if size else {}
    return Response(jpeg, 200, {"Cache-Control": kept, **sized}, "image/jpeg")


@router.get("/images/{id}/video", response_class=Response)
def video(library: Held, id: Id) -> Response:
    """The file itself, with ranges."""
    file, entry = library.photos().file_of(id, 0)
    if entry.place.time is None or not file.file.is_file():
        raise InputError("that is no video, or its file is not there now")
    return FileResponse(
        file.file, media_type=_VIDEO_TYPES.get(file.file.suffix.lower(), "video/mp4")
    )


@router.post("/preview", response_class=Response, openapi_extra=TAKES_A_PICTURE)
async def preview(library: Held, picture: Picture) -> Response:
    """An upright JPEG of the body. The header `X-Size` has the picture's own width and height."""
    jpeg, size = await library.pictures.run(
        lambda: as_jpeg(picture, LARGE, library.photos().snapshot.state.max_pixels)
    )
    return Response(jpeg, media_type="image/jpeg", headers={"X-Size": f"{size[0]},{size[1]}"})
