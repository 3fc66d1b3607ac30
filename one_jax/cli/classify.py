"""Label pictures by the labelled photos of an index, or by the names of classes."""

import argparse
import dataclasses
from collections.abc import Iterator
from typing import Any

from one_jax.cli import options
from one_jax.cli.output import Forms, add_output_flags, show
from one_jax.collection.asking.requests import ClassifyRequest
from one_jax.errors import InputError
from one_jax.report.results import Classification


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_query_flags(parser, top=3).required = False
    about = "classify the indexed photos that have no label, in place of queries"
    parser.add_argument("--unlabelled", action="store_true", help=about)
    about = "classify by these names alone, or those on a file's lines; by default every photo"
    parser.add_argument("--classes", metavar="A,B,...|FILE", help=about)
    options.add_unknown_rate_flag(parser)
    about = "say where each picture has what sets its class apart"
    parser.add_argument("--boxes", action="store_true", help=about)
    options.add_filter_flags(
        parser, "They choose the photos to classify or, with queries, the examples. "
    )
    add_output_flags(parser, "a query", _FORMS)


def run(arguments: argparse.Namespace) -> None:
    from one_jax.collection.photos import Collection

    request = ClassifyRequest.of(
        queries=options.read_queries(arguments.queries),
        classes=None if arguments.classes is None else options.class_names(arguments.classes),
        unlabelled=arguments.unlabelled,
        top_k=arguments.top,
        examples=bool(arguments.html),
        boxes=arguments.boxes,
        unknown_rate=arguments.unknown_rate,
        exhaustive=arguments.exhaustive,
        **options.filters(arguments),
    )
    if arguments.boxes and arguments.csv:
        raise InputError("the CSV has no boxes; use --json with --boxes")
    photos = Collection(arguments.index, weights=arguments.weights, max_pixels=arguments.max_pixels)
    if arguments.html and photos.has_patches and not request.classes:
        request = dataclasses.replace(request, boxes=True)
    show(arguments, lambda: photos.answer_classify(request), _FORMS)


def _lines(result: Classification) -> Iterator[str]:
    sure = "" if result.confidence is None else f"  (confidence {result.confidence:.2f})"
    yield result.query.name + ("  (unknown: of none of the classes)" if result.unknown else sure)
    yield from (f"  {match.distance:.3f}  {match.label}" for match in result.classes)
    yield from (f"  evidence at {','.join(map(str, spot.box))}" for spot in result.boxes or ())


def _rows(result: Classification) -> Iterator[tuple[Any, ...]]:
    """The best class alone, so that `one-jax label` can read the file. A stranger has none."""
    confidence = result.confidence and round(result.confidence, 4)
    for best in result.classes[:1]:
        label = None if result.unknown else best.label
        yield result.query.name, label, round(best.distance, 6), confidence, result.unknown


_FORMS = Forms(_lines, ("path", "label", "distance", "confidence", "unknown"), _rows)
