"""The routes that give, predict, undo and export labels."""

import copy
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from fastapi import APIRouter, Body, Query, Request
from pydantic import BaseModel, ValidationError
from starlette.responses import Response

from one_jax.collection.labels.accepting import Accepted
from one_jax.collection.labels.history import redo_step, undo_step
from one_jax.collection.labels.typed import confirm, label_by_id, merge_classes
from one_jax.errors import InputError
from one_jax.report.tables import csv_line
from one_jax.server.parameters import (
    Count,
    Held,
    Id,
    Selected,
    Viewed,
)
from one_jax.server.replies import Reply
from one_jax.settings import ACCEPTED_CONFIDENCE, UNKNOWN_RATE
from one_jax.store.history import Step, steps
from one_jax.store.values import tidy_label

router = APIRouter(prefix="/api", default_response_class=Reply)


class _NewLabel(BaseModel):
    label: str | None


_TAKES_A_LABEL = {
    "requestBody": {"content": {"application/json": {"schema": _NewLabel.model_json_schema()}}}
}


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


@router.get("/classes")
def classes(library: Held, selection: Selected) -> Any:
    """Each class, with how many of its photos pass the filters."""
    catalog = (snapshot := library.photos().snapshot).catalog
    return Reply(
        dict.fromkeys(catalog.classes(), 0) | catalog.classes(snapshot.condition(selection))
    )


@router.get("/history")
def history(library: Held, last: Annotated[int | None, Query(ge=1)] = None) -> Any:
    """The lines of `one-jax label --history --json`, as a list, or only the `last` so many."""
    return Reply([step._asdict() for step in steps(library.catalog())[-(last or 0) :]])


@router.post("/undo")
async def undo(library: Held, step: int | None = None) -> Any:
    """Take back that step, or the last that stands. The reply is that step."""
    return Reply((await library.write(lambda: undo_step(library.index, step)))._asdict())


@router.post("/redo")
async def redo(library: Held, step: int | None = None) -> Any:
    """Restore that step, or the last that was undone."""
    return Reply((await library.write(lambda: redo_step(library.index, step)))._asdict())


@router.get("/review")
async def review(library: Held, view: Viewed, limit: Count = 24) -> Any:
    """The least certain predictions, and the examples' leave-one-out accuracy."""
    return Reply(await library.predictions.run(lambda: library.photos().review(view, limit)))


@router.get("/labels.csv", response_class=Response)
async def labels_csv(library: Held, view: Viewed) -> Response:
    """Each photo's label or, if it has none and is not unknown, its predicted class."""

    def lines() -> Iterator[str]:
        yield csv_line(["path", "label", "predicted", "confidence", "unknown", "origin"])
        yield from map(csv_line, library.photos().labels_and_predictions(view))

    text = await library.predictions.run(lambda: "\r\n".join([*lines(), ""]))
    attachment = {"Content-Disposition": 'attachment; filename="labels.csv"'}
    return Response(text.encode("utf-8-sig", "backslashreplace"), 200, attachment, "text/csv")


def _saved(step: Step | None, previous: Mapping[int, str | None]) -> dict[str, Any]:
    return {"previous": previous, "step": step and step.number, "summary": step and step.summary}
