"""The routes that search and classify. They reply as the commands do."""

from typing import Annotated, Any

from fastapi import APIRouter, Query

from one_jax.collection.asking.requests import ClassifyRequest, SearchRequest
from one_jax.report.results import SearchResult
from one_jax.server.parameters import (
    TAKES_A_PICTURE,
    At,
    Corners,
    Count,
    Held,
    OptionalId,
    Picture,
    Selected,
    Texts,
    asked_picture,
    parsed_box,
)
from one_jax.server.replies import Reply

router = APIRouter(prefix="/api", default_response_class=Reply)


@router.post("/search", openapi_extra=TAKES_A_PICTURE)
async def search(
    library: Held,
    picture: Picture,
    selection: Selected,
    id: OptionalId = None,
    at: At = None,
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
            queries=asked_picture(photos, picture, id, at)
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
    at: At = None,
    top: Count = 3,
    classes: str | None = None,
    exhaustive: bool = False,
    unknown_rate: float | None = None,
    boxes: bool = False,
) -> Any:
    """As `one-jax classify --json`."""

    def verdict() -> dict[str, Any]:
        request = ClassifyRequest(
            queries=asked_picture(photos := library.photos(), picture, id, at),
            classes=None if classes is None else classes.split(","),
            top_k=top,
            unknown_rate=unknown_rate,
            boxes=boxes,
            exhaustive=exhaustive,
            selection=selection,
        )
        return next(photos.answer_classify(request)).as_json()

    return Reply(await library.predictions.run(verdict))
