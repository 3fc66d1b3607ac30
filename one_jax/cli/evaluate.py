"""Measure how well a labelled index classifies, and find its likeliest wrong labels.

Each labelled photo is classified by all the others, with its copies left out too.
"""

import argparse
from collections.abc import Iterator

from one_jax.cli import options
from one_jax.cli.output import Forms, add_output_flags, show
from one_jax.collection.limits import EVALUATED_IMAGES
from one_jax.errors import counted
from one_jax.report.results import Evaluation

# A wider confusion matrix would wrap, so its entries are listed beside each class.
_MATRIX_CLASSES = 24


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_index_argument(parser)
    add, about = parser.add_argument, "test at most this many photos; default: %(default)s"
    add("--sample", type=options.positive_int, default=EVALUATED_IMAGES, metavar="N", help=about)
    parser.add_argument("--test", metavar="FOLDER", help="score these, with a subfolder a class")
    options.add_weights_flag(parser)
    options.add_filter_flags(
        parser, "They choose the photos to test or, with --test, the examples. "
    )
    add_output_flags(parser, "in all", Forms(_lines))


def run(arguments: argparse.Namespace) -> None:
    from one_jax.collection.photos import Collection

    photos = Collection(arguments.index, weights=arguments.weights)
    given = {"sample": arguments.sample, "test": arguments.test, **options.filters(arguments)}
    show(arguments, lambda: [photos.evaluate(**given)], Forms(_lines))


def _lines(result: Evaluation) -> Iterator[str]:
    yield (
        f"{result.accuracy:.1%} of {counted(result.tested, 'photo')} right; "
        f"{result.mean_class_accuracy:.1%} as a mean over classes"
    )
    yield ""
    labels, width = list(result.classes), max(len("class"), *map(len, result.classes))
    matrix = len(labels) <= _MATRIX_CLASSES
    columns = "".join(f"{number:>5}" for number in range(1, len(labels) + 1)) if matrix else ""
    yield f"{'':4} {'class':{width}} photos    right  taken for{columns}"
    for number, (label, score) in enumerate(result.classes.items(), start=1):
        taken = result.confusion.get(label, {})
        if matrix:
            cells = " " * 9 + "".join(f"{taken.get(other, '.'):>5}" for other in labels)
        else:
            cells = ", ".join(f"{other} ({n})" for other, n in taken.items() if other != label)
        right = "untested" if score.accuracy is None else f"{score.accuracy:.1%}"
        yield f"{number:>4} {label:{width}} {score.images:>6} {right:>8}  {cells}".rstrip()
    if result.suspects:
        yield from ("", "likeliest wrong labels:")
    for suspect in result.suspects:
        yield f"  {suspect.path}: labelled {suspect.label}, looks like {suspect.predicted}"
