"""The routes that say where: a thing, or a flaw."""

from typing import Annotated, Any

from fastapi import APIRouter, Query

from one_jax.report.places import Inspection
from one_jax.server.parameters import (
    MAX_RESULTS,
    TAKES_A_PICTURE,
    At,
    BoxedId,
    Corners,
    Count,
    Held,
    OptionalId,
    Picture,
    Selected,
    asked_picture,
    parsed_box,
)
from one_jax.server.replies import Reply

router = APIRouter(prefix="/api", default_response_class=Reply)


@router.post("/locate", openapi_extra=TAKES_A_PICTURE)
async def locate(
    library: Held,
    picture: Picture,
    selection: Selected,
    id: OptionalId = None,
    at: At = None,
    box: Corners = None,
    example: Annotated[list[BoxedId] | None, Query()] = None,
    unwanted: Annotated[list[BoxedId] | None, Query(alias="not")] = None,
    top: Count = 10,
    tiles: Annotated[int, Query(ge=0, le=MAX_RESULTS)] = 0,
    found_only: bool = False,
    exhaustive: bool = False,
) -> Any:
    """As `one-jax locate --json`. Each `example` and `not` is ID[@AT][:X0,Y0,X1,Y1]."""

    def find() -> dict[str, Any]:
        photos = library.photos()

        def boxed(names: list[str] | None) -> list[Any]:
            found = []
            for own, _, corners in (name.partition(":") for name in names or ()):
                number, _, place = own.partition("@")
                file, _ = photos.file_of(int(number), float(place) if place else None)
                found.append((file, parsed_box(corners)))
            return found

        is_first = picture or id is not None or box or not example
        first = [(asked_picture(photos, picture, id, at), parsed_box(box))] if is_first else []
        options = {"top_k": top, "tiles": tiles, "found_only": found_only, "exhaustive": exhaustive}
        things = photos.locate(
            first + boxed(example), unwanted=boxed(unwanted), **options, **vars(selection)
        )
        return things[0].as_json()

    return Reply(await library.questions.run(find))


@router.post("/inspect", openapi_extra=TAKES_A_PICTURE)
async def inspect(
    library: Held, picture: Picture, selection: Selected, id: OptionalId = None
) -> Any:
    """As `one-jax inspect --json`, with the `heat` of each patch, in rows."""

    def find() -> dict[str, Any]:
        [found] = (photos := library.photos()).inspect(
            asked_picture(photos, picture, id), **vars(selection)
        )
        return _with_heat(found)

    return Reply(await library.scans.run(find))


@router.get("/oddest")
async def oddest(library: Held, selection: Selected, top: Count = 24) -> Any:
    """The same for the photos that are the least like the others."""
    found = await library.scans.run(lambda: library.photos().inspect(top_k=top, **vars(selection)))
    return Reply(list(map(_with_heat, found)))


def _with_heat(found: Inspection) -> dict[str, Any]:
    return found.as_json() | {"heat": found.heat.astype(float).round(3).tolist()}
