"""The routes that say how the index stands, and update it."""

import os
from typing import Annotated, Any

from fastapi import APIRouter, Query

from one_jax.collection.summary import summarise
from one_jax.server.parameters import Held
from one_jax.server.replies import Reply

router = APIRouter(prefix="/api", default_response_class=Reply)


@router.get("/info")
def info(library: Held) -> Any:
    """As `one-jax info --json`."""
    return Reply(summarise(library.catalog()))


@router.get("/state")
def state(library: Held) -> Any:
    """What a page polls. `layout` changes with the photos, and `history` with what was typed."""
    found = library.state() | {"update": library.updates.status, "watching": library.is_watching}
    return Reply(found | {"working_folder": os.path.join(os.getcwd(), "")})


@router.get("/update")
async def update(library: Held) -> Any:
    """Whether an update is `running`, how far it is, and then its `result` or `error`."""
    return Reply(library.updates.status)


@router.post("/update", status_code=202)
async def start_update(
    library: Held,
    drop: Annotated[int, Query(ge=0, description="agrees to the last update's `would_drop`")] = 0,
    videos: bool = False,
    documents: bool = False,
    text: bool = False,
    patches: bool = False,
) -> Any:
    """As `one-jax index` with the index's own folders, and with any of those flags."""
    flags = {"videos": videos, "documents": documents, "text": text, "patches": patches}
    library.updates.start(drop=drop, **{name: True for name, given in flags.items() if given})
    return Reply(library.updates.status, 202)
