"""The routes for copies. None of them moves a file."""

import re
import shlex
import sys
from typing import Annotated, Any

from fastapi import APIRouter, Body

from one_jax.collection.duplicates.decisions import take_back, tell_apart, told_apart
from one_jax.collection.duplicates.indexed import indexed_duplicates
from one_jax.collection.limits import DUPLICATE_THRESHOLD
from one_jax.server.parameters import MAX_GROUP, Held, Ids, Selected
from one_jax.server.replies import Reply

router = APIRouter(prefix="/api", default_response_class=Reply)


@router.get("/duplicates")
async def duplicates(
    library: Held, selection: Selected, similar: bool = False, keep: Ids = None, id: Ids = None
) -> Any:
    """The lines of `one-jax duplicates --json`, as a list.

    The photos in `keep` are preferred. With some of `id`, only those are compared.
    """

    def find() -> list[Any]:
        photos = library.photos()
        options: Any = {"threshold": DUPLICATE_THRESHOLD, "against": None, "progress": False}
        options |= {"similar": similar, "prefer": _files(photos, keep), "ids": id}
        return [own.as_json() for own in indexed_duplicates(photos.snapshot, selection, **options)]

    return Reply(await (library.questions if id else library.scans).run(find))


@router.get("/duplicates/command")
def command(library: Held, selection: Selected, keep: Ids = None) -> Any:
    """What moves those spares into the folder `spares`."""
    flags = [("prefer", own) for own in _files(library.photos(), keep)]
    for name, given in vars(selection).items():
        flags += [(name, own) for own in (given if isinstance(given, tuple) else [given]) if own]
    words = ["one-jax", "duplicates", str(library.index.absolute()), "--move-to", "spares"]
    words += [f"--{name}={own}" for name, own in flags]
    if sys.platform != "win32":
        return Reply({"command": shlex.join(words)})
    # PowerShell takes curly quotes for straight ones too.
    quoted = (re.sub("(['\u2018-\u201b])", r"\1\1", word) for word in words[2:])
    return Reply({"command": " ".join([*words[:2], *(f"'{own}'" for own in quoted)])})


@router.post("/not-duplicates")
async def not_duplicates(
    library: Held, ids: Annotated[list[int], Body(embed=True, min_length=2, max_length=MAX_GROUP)]
) -> Any:
    """No two of these photos are grouped again, here or by the command."""
    decision = await library.write(lambda: tell_apart(library.index, ids))
    return Reply({"ids": ids, "decision": decision})


@router.get("/not-duplicates")
async def decisions(library: Held) -> Any:
    """The lines of `one-jax duplicates --told-apart --json`, as a list, with the photos' `ids`."""

    def listed() -> list[Any]:
        paths, files = told_apart(library.index), library.catalog().told_apart()
        ids = {number: [id for _, id in own if id] for number, own in files.items()}
        return [{"decision": n, "paths": own, "ids": ids.get(n, [])} for n, own in paths.items()]

    return Reply(await library.pictures.run(listed))


@router.delete("/not-duplicates/{decision}")
async def undo_decision(library: Held, decision: int) -> Any:
    await library.write(lambda: take_back(library.index, decision))
    return Reply({"decision": decision})


def _files(photos: Any, ids: list[int] | None) -> list[str]:
    """Of those that are still there."""
    return [
        str(photos.file_of(own["id"])[0])
        for own in photos.by_ids(ids or [], False)
        if not own["offline"]
    ]
