"""Show where pictures are unlike the indexed ones, such as a flaw in a part.

The indexed photos, or those that pass the filters, are taken for sound examples. With no queries,
each of them is compared with the others, and the oddest come first. Of more than 256, only
the least alike are then inspected, unless --exhaustive.
"""

import argparse
from collections.abc import Iterator

from one_jax.cli import options
from one_jax.cli.output import Forms, add_output_flags, show
from one_jax.collection.asking.requests import InspectRequest
from one_jax.report.places import Inspection


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_query_flags(parser, top=None).required = False
    options.add_filter_flags(parser, "They choose the examples. ")
    add_output_flags(parser, "a picture", _FORMS)


def run(arguments: argparse.Namespace) -> None:
    from one_jax.collection.photos import Collection

    request = InspectRequest.of(
        queries=options.read_queries(arguments.queries),
        top_k=arguments.top,
        exhaustive=arguments.exhaustive,
        **options.filters(arguments),
    )
    photos = Collection(arguments.index, weights=arguments.weights, max_pixels=arguments.max_pixels)
    show(arguments, lambda: photos.answer_inspect(request), _FORMS)


def _lines(result: Inspection) -> Iterator[str]:
    where = f"  unusual at {','.join(map(str, result.boxes[0].box))}" * bool(result.unusual)
    yield f"{result.score:.3f}  {result.query.name}{where}"


_FORMS = Forms(
    _lines,
    ("query", "score", "unusual", "x0", "y0", "x1", "y1"),
    lambda result: [list(record.values()) for record in result.records()],
)
