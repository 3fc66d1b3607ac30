"""Time `one-jax index` on JPEGs of 12 megapixels, beside an indexer made of other tools.

    python -m benchmarks.indexing --data DIR [--images N] [--json]

The photos are those of DIR/cameras, with a camera's grain, at 4032 x 3024. Each contender is a
whole process that has run once before. The peer, `indexing_peer.py`, runs its network in int8 as we
do, and gives SIFT the pixels that we give our details. It also runs on a quarter as many, which is
quicker and finds coarser features.
"""

import argparse
import functools
import itertools
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from benchmarks import runtimes, timing
from benchmarks.peers import torch_backbone
from benchmarks.photographs import add_data_flag, fill_folder, required_data
from one_jax.io.images import read_image

_SIZE, _GRAIN, _FEW = (4032, 3024), 9, 8
_PEERS = {"peer": 4, "peer_on_fewer_pixels": 8}


def measure(options: argparse.Namespace) -> dict[str, Any]:
    pictures = list(map(with_grain, sorted(required_data(options).glob("cameras/*"))))
    with tempfile.TemporaryDirectory() as scratch:
        folder, runs = Path(scratch), itertools.count()
        files = fill_folder(photos := folder / "photos", pictures, options.images)
        fill_folder(few := folder / "few", pictures, _FEW)
        small = np.array([own.resize((224, 224)) for own in pictures[:_FEW]]).transpose(0, 3, 1, 2)
        model = runtimes.openvino_file(
            torch_backbone("dinov2-small"), folder, np.ascontiguousarray(small / 64 - 2, "f4")
        )

        def ours(photos: Path, name: str | None = None) -> None:
            index = folder / (name or f"index-{next(runs)}")
            timing.process(*timing.ONE_JAX, "index", photos, "--index", index)

        def theirs(reduction: int, photos: Path) -> None:
            script, output = Path(__file__).with_name("indexing_peer.py"), folder / "peer.npy"
            timing.process(sys.executable, script, photos, model, output, str(reduction))

        indexers: dict[str, Any] = {"one_jax": ours}
        indexers |= {name: functools.partial(theirs, own) for name, own in _PEERS.items()}
        for indexer in indexers.values():
            indexer(few)
        contenders = {name: functools.partial(own, photos) for name, own in indexers.items()}
        seconds = timing.interleaved(contenders, rounds=options.rounds, warm_up=False)
        seconds["unchanged"] = timing.seconds(lambda: ours(photos, "index-1"))
        return {
            "ratios": {name: seconds[name] / seconds["one_jax"] for name in _PEERS},
            "seconds": seconds,
            "images": len(files),
            "mean_file_bytes": np.mean([file.stat().st_size for file in files]),
        }


def with_grain(photo: Path) -> Image.Image:
    """Decoding takes as long as the file is large, and the shared photos have been compressed."""
    grain = np.random.default_rng(0).integers(-_GRAIN, _GRAIN + 1, (*_SIZE[::-1], 1), np.int16)
    pixels = np.asarray(read_image(photo).image.resize(_SIZE)) + grain
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


if __name__ == "__main__":
    parser = timing.parser(__doc__)
    add_data_flag(parser)
    parser.add_argument("--images", type=timing.positive, default=500)
    parser.add_argument("--rounds", type=timing.positive, default=2, help="the best one counts")
    timing.run_benchmark(measure, parser.parse_args())
