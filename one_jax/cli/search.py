"""Find where a picture came from, or the indexed photos that are the most like it.

The picture may be a crop, a screenshot, a photo of a print, or a clip. It is "found" if it is shown
to share a part with an indexed photo, frame or page. With --text, it finds
the photos that some words describe.
"""

import argparse
import logging
from collections.abc import Iterator
from typing import Any

from one_jax.cli.options import add_filter_flags, add_query_flags, box, filters, read_queries
from one_jax.cli.output import Forms, add_output_flags, show
from one_jax.collection.asking.requests import SearchRequest
from one_jax.report.results import SearchResult
from one_jax.settings import SLEM_KINDS

log = logging.getLogger(__name__)

_OPTIONS = "text", "avoid", "box", "rerank", "exhaustive", "found_only"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_query_flags(parser, top=10).required = False
    add = parser.add_argument
    add("--text", action="append", default=[], metavar="WORDS", help="what to look for; repeatable")
    about = "what to steer away from; repeatable"
    add("--not", action="append", default=[], dest="avoid", metavar="WORDS", help=about)
    add("--box", type=box, metavar="X0,Y0,X1,Y1", help="only this part, in upright pixels")
    add("--rerank", choices=SLEM_KINDS, help="re-rank the best results by this kind of SLEM")
    checking = parser.add_mutually_exclusive_group().add_argument
    checking("--found-only", action="store_true", help="list only the verified matches")
    checking("--no-verify", action="store_true", help="only rank, which is quicker")
    add_filter_flags(parser)
    add_output_flags(parser, "a query", _FORMS)


def run(arguments: argparse.Namespace) -> None:
    from one_jax.collection.photos import Collection

    same = {name: getattr(arguments, name) for name in _OPTIONS} | filters(arguments)
    queries, verify = read_queries(arguments.queries), not arguments.no_verify
    request = SearchRequest.of(queries=queries, top_k=arguments.top, verify=verify, **same)
    photos = Collection(arguments.index, weights=arguments.weights, max_pixels=arguments.max_pixels)
    is_list = arguments.csv or arguments.paths or arguments.null

    def results() -> Iterator[SearchResult]:
        for result in photos.answer_search(request):
            if is_list and result.verdict and not result.matches:
                log.info("%s: %s", result.query.name, result.verdict)
            yield result

    show(arguments, results, _FORMS)


def _lines(result: SearchResult) -> Iterator[str]:
    others = "; nearest look-alikes:" if result.matches and not result.found else ""
    if result.found and (first := result.matches[0]).where != first.path:
        others = f": {first.where}"
    yield f"{result.query.name}:{f' {result.verdict}{others}' if result.verdict else ''}"
    for match in result.matches:
        note = "  (look-alike)" if result.found and not match.verified else ""
        yield f"  {match.distance:.3f}  {match.where}{'  (offline)' if match.offline else note}"
    if result.found:
        yield from (f"  not checked: {' '.join(own)}" for own in result.scope.unchecked.items())
    elif result.scope.coarse:
        yield "  to find small parts in all photos, run index with --details"


def _rows(result: SearchResult) -> Iterator[tuple[Any, ...]]:
    for rank, match in enumerate(result.matches, start=1):
        name, distance = result.query.name, round(match.distance, 6)
        place = match.time, match.until, match.page
        yield name, rank, match.path, distance, match.label, match.verified, match.offline, *place


_FORMS = Forms(
    _lines,
    ("query", "rank", "path", "distance", "label", "verified", "offline", "time", "until", "page"),
    _rows,
    lambda result: dict.fromkeys(match.path for match in result.matches),
)
