"""Label pictures by the labelled photos of an index."""

import argparse
from collections.abc import Iterator

from one_jax.cli.options import add_query_flags
from one_jax.cli.output import add_output_flags, show
from one_jax.report.results import Classification


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_query_flags(parser, top=3)
    add_output_flags(parser, "a query")


def run(arguments: argparse.Namespace) -> None:
    from one_jax.collection.photos import Collection

    results = Collection(arguments.index, weights=arguments.weights).classify_each(
        arguments.queries,
        top_k=arguments.top,
        examples=bool(arguments.html),
        exhaustive=arguments.exhaustive,
    )
    show(arguments, lambda: results, _lines)


def _lines(result: Classification) -> Iterator[str]:
    doubt = "" if result.confidence is None else f"  (confidence {result.confidence:.2f})"
    yield result.query.name + ("  (unknown: of none of the classes)" if result.unknown else doubt)
    yield from (f"  {match.distance:.3f}  {match.label}" for match in result.classes)
