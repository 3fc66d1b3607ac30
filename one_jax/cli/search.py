"""Find the indexed photos that are nearest to a picture, or to a detail of one."""

import argparse
from collections.abc import Iterator

from one_jax.cli.options import add_query_flags
from one_jax.cli.output import add_output_flags, show
from one_jax.report.results import SearchResult
from one_jax.settings import SLEM_KINDS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_query_flags(parser, top=10)
    add = parser.add_argument
    add("--box", type=_box, metavar="X0,Y0,X1,Y1", help="only this part, in upright pixels")
    add("--rerank", choices=SLEM_KINDS, help="re-rank the best results by this kind of SLEM")
    add_output_flags(parser, "a query")


def run(arguments: argparse.Namespace) -> None:
    from one_jax.collection.photos import Collection

    results = Collection(arguments.index, weights=arguments.weights).search_each(
        arguments.queries,
        top_k=arguments.top,
        box=arguments.box,
        rerank=arguments.rerank,
        exhaustive=arguments.exhaustive,
    )
    show(arguments, lambda: results, _lines)


def _lines(result: SearchResult) -> Iterator[str]:
    yield result.query.name
    yield from (f"  {match.distance:.3f}  {match.path}" for match in result.matches)


def _box(text: str) -> tuple[float, ...]:
    try:
        x0, y0, x1, y1 = map(float, text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not four numbers, as in 0,0,400,300"
        ) from None
    return x0, y0, x1, y1
