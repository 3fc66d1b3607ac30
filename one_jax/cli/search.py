"""Find where a picture came from, or the indexed photos that are the most like it.

The picture may be a crop, a screenshot or a photo of a print. It is "found" if it is shown to share
a part with an indexed photo. With --text, it finds the photos that some words describe.
"""

import argparse
from collections.abc import Iterable, Iterator
from typing import Any

from one_jax.cli.options import add_filter_flags, add_query_flags, filters, read_queries
from one_jax.cli.output import Forms, add_output_flags, show
from one_jax.errors import InputError
from one_jax.report.results import SearchResult
from one_jax.settings import SLEM_KINDS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_query_flags(parser, top=10).required = False
    add = parser.add_argument
    add("--text", action="append", default=[], metavar="WORDS", help="what to look for; repeatable")
    about = "what to steer away from; repeatable"
    add("--not", action="append", default=[], dest="avoid", metavar="WORDS", help=about)
    add("--box", type=_box, metavar="X0,Y0,X1,Y1", help="only this part, in upright pixels")
    add("--rerank", choices=SLEM_KINDS, help="re-rank the best results by this kind of SLEM")
    checking = parser.add_mutually_exclusive_group().add_argument
    checking("--found-only", action="store_true", help="list only the verified matches")
    checking("--no-verify", action="store_true", help="only rank, which is quicker")
    add_filter_flags(parser)
    add_output_flags(parser, "a query", _FORMS)


def run(arguments: argparse.Namespace) -> None:
    from one_jax.collection.photos import Collection

    worded = arguments.text or arguments.avoid
    if not (worded or arguments.queries):
        raise InputError("give a picture to search for, or words with --text")
    if worded and (arguments.rerank or arguments.found_only):
        raise InputError("--rerank and --found-only are for pictures alone; leave them out")
    photos = Collection(arguments.index, weights=arguments.weights, max_pixels=arguments.max_pixels)
    queries = read_queries(arguments.queries)
    options = {"top_k": arguments.top, "box": arguments.box, **filters(arguments)}
    results: Iterable[SearchResult]
    if worded:
        like = queries or None
        results = photos.search_words(arguments.text, avoid=arguments.avoid, like=like, **options)
    else:
        results = photos.search_each(
            queries,
            rerank=arguments.rerank,
            exhaustive=arguments.exhaustive,
            verify=not arguments.no_verify,
            found_only=arguments.found_only,
            **options,
        )
    show(arguments, lambda: results, _FORMS)


def _lines(result: SearchResult) -> Iterator[str]:
    verdict = "not in this index" if result.checked else "not verified"
    if result.text is not None:
        yield f"{result.query.name}:"
    elif result.found:
        yield f"{result.query.name}: found"
    else:
        yield f"{result.query.name}: {verdict}{'; nearest look-alikes:' * bool(result.matches)}"
    for match in result.matches:
        note = "  (look-alike)" if result.found and not match.verified else ""
        yield f"  {match.distance:.3f}  {match.path}{'  (offline)' if match.offline else note}"


def _rows(result: SearchResult) -> Iterator[tuple[Any, ...]]:
    for rank, match in enumerate(result.matches, start=1):
        distance = round(match.distance, 6)
        yield (
            result.query.name,
            rank,
            match.path,
            distance,
            match.label,
            match.verified,
            match.offline,
        )


_FORMS = Forms(
    _lines,
    ("query", "rank", "path", "distance", "label", "verified", "offline"),
    _rows,
    lambda result: [match.path for match in result.matches],
)


def _box(text: str) -> tuple[float, ...]:
    try:
        x0, y0, x1, y1 = map(float, text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not four numbers, as in 0,0,400,300"
        ) from None
    return x0, y0, x1, y1
