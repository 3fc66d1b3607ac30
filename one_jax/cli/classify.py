"""Label pictures by the labelled photos of an index, or by the names of classes."""

import argparse
from collections.abc import Iterator
from typing import Any

from one_jax.cli.options import add_query_flags, class_names, read_queries
from one_jax.cli.output import Forms, add_output_flags, show
from one_jax.errors import InputError
from one_jax.report.results import Classification


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_query_flags(parser, top=3).required = False
    parser.add_argument(
        "--unlabelled",
        action="store_true",
        help="classify the indexed photos that have no label, in place of queries",
    )
    parser.add_argument(
        "--classes",
        metavar="A,B,...|FILE",
        help="classify by these names alone, or those on a file's lines; by default every photo",
    )
    add_output_flags(parser, "a query", _FORMS)


def run(arguments: argparse.Namespace) -> None:
    from one_jax.collection.photos import Collection

    named = arguments.classes is not None
    if bool(arguments.queries) == arguments.unlabelled and (arguments.queries or not named):
        raise InputError("give either pictures to classify or --unlabelled")
    photos = Collection(arguments.index, weights=arguments.weights, max_pixels=arguments.max_pixels)
    options = {"top_k": arguments.top, "examples": bool(arguments.html)}
    if named:
        names, pictures = class_names(arguments.classes), read_queries(arguments.queries) or None
        results = photos.classify_by_names(
            names, pictures, top_k=arguments.top, unlabelled=arguments.unlabelled
        )
    elif arguments.unlabelled:
        results = photos.classify_unlabelled(**options)
    else:
        queries = read_queries(arguments.queries)
        results = photos.classify_each(queries, exhaustive=arguments.exhaustive, **options)
    show(arguments, lambda: results, _FORMS)


def _lines(result: Classification) -> Iterator[str]:
    sure = "" if result.confidence is None else f"  (confidence {result.confidence:.2f})"
    yield result.query.name + ("  (unknown: of none of the classes)" if result.unknown else sure)
    yield from (f"  {match.distance:.3f}  {match.label}" for match in result.classes)


def _rows(result: Classification) -> Iterator[tuple[Any, ...]]:
    """The best class alone, so that `one-jax label` can read the file."""
    confidence = result.confidence and round(result.confidence, 4)
    for best in result.classes[:1]:
        yield result.query.name, best.label, round(best.distance, 6), confidence, result.unknown


_FORMS = Forms(_lines, ("path", "label", "distance", "confidence", "unknown"), _rows)
