"""Any experiment, from Python."""

import os
from typing import Any

from experiments.harness import command
from experiments.harness.catalogue import find_benchmark
from experiments.harness.options import as_arguments


def run(dataset: str, data: str | os.PathLike[str] | None = None, **options: Any) -> dict[str, Any]:
    """What `python -m experiments.DATASET --json` prints.

    Args:
        dataset: such as `holidays` or `folder`.
        data: its folder; downloaded if not given.
        options: the command's flags, as in `method="fused"` or `baselines=[]`. `backbone` may also
            be a `Backbone`, or a pair of a function `(params, pixels)` and its parameters.
    """
    benchmark = find_benchmark(dataset)
    return command.run(benchmark, as_arguments(command.parser(benchmark), data=data, **options))
