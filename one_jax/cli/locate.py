"""Find every photo that shows a thing, and every place in each.

Give one or more pictures of it, with a box around it, or boxes of several things in COCO's JSON.
Each match says whether it is likely to be real.
"""

import argparse
import os
import re
from collections.abc import Iterator
from typing import Any

from one_jax.cli import options
from one_jax.cli.output import Forms, add_output_flags, show
from one_jax.collection.asking.requests import LocateRequest
from one_jax.errors import InputError
from one_jax.report.places import Located, check_detections_file

_BOXED = re.compile(r"(.+):((?:[\d.]+,){3}[\d.]+)", re.S)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_query_flags(parser, top=10).required = False
    add = parser.add_argument
    about = "where it is, in upright pixels; repeatable. Or write PHOTO:X0,Y0,X1,Y1"
    add("--box", type=options.box, action="append", metavar="X0,Y0,X1,Y1", help=about)
    add("--examples", metavar="FILE.json", help="boxes in COCO's format, in place of queries")
    about = "pictures of what is not wanted, each perhaps with :X0,Y0,X1,Y1; repeatable"
    add("--not", nargs="+", action="extend", dest="unwanted", metavar="PHOTO", help=about)
    about = "look at the best N photos in nine tiles each, for very small things"
    add("--tiles", type=options.positive_int, default=0, metavar="N", help=about)
    add("--found-only", action="store_true", help="list only the likely matches")
    add("--coco", metavar="FILE.json", help="also write the boxes as COCO's detections")
    options.add_filter_flags(parser)
    add_output_flags(parser, "a thing", _FORMS)


def run(arguments: argparse.Namespace) -> None:
    from one_jax.collection.photos import Collection

    queries = options.read_queries(arguments.queries)
    queries = queries and list(map(_with_box, queries))
    if arguments.box:
        if not queries or len(queries) > 1 or isinstance(queries[0], tuple):
            raise InputError(
                "--box is for one picture; with several, write each as PHOTO:X0,Y0,X1,Y1"
            )
        queries = [(queries[0], box) for box in arguments.box]
    if arguments.unwanted and not (queries or arguments.examples):
        raise InputError("--not takes all the pictures after it; give the wanted ones before it")
    same = {name: getattr(arguments, name) for name in ("examples", "tiles", "found_only")}
    request = LocateRequest.of(
        queries=queries,
        unwanted=arguments.unwanted and list(map(_with_box, arguments.unwanted)),
        top_k=arguments.top,
        exhaustive=arguments.exhaustive,
        **same | options.filters(arguments),
    )
    if arguments.coco:
        check_detections_file(arguments.coco)
    photos = Collection(arguments.index, weights=arguments.weights, max_pixels=arguments.max_pixels)

    def find() -> list[Located]:
        things = photos.answer_locate(request)
        if arguments.coco:
            things.save_coco(arguments.coco)
        return things

    show(arguments, find, _FORMS)


def _with_box(name: Any) -> Any:
    found = isinstance(name, str) and not os.path.exists(name) and _BOXED.fullmatch(name)
    try:
        return (found[1], options.box(found[2])) if found else name
    except argparse.ArgumentTypeError as error:
        raise InputError(str(error)) from error


def _lines(result: Located) -> Iterator[str]:
    yield f"{result.name}: {result.verdict}"
    for match in result.matches:
        boxes = " ".join(",".join(map(str, spot.box)) for spot in match.boxes)
        notes = {"unlikely": not match.likely, "offline": match.offline}
        notes = {"changed since it was indexed": True} if match.changed else notes
        remarks = "".join(f"  ({note})" for note, holds in notes.items() if holds)
        yield f"  {match.score:.3f}  {match.where}  {boxes}{remarks}"
    if result.more:
        yield "  raise --top to list the other likely photos"


_COLUMNS = "thing", "rank", "path", "id", "likely", "score", "x0", "y0", "x1", "y1", "time", "page"
_FORMS = Forms(
    _lines,
    _COLUMNS,
    lambda result: [list(record.values()) for record in result.records()],
    lambda result: dict.fromkeys(match.path for match in result.matches),
)
