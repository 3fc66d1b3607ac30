"""Time `one-jax index --text` beside rclip, on JPEGs of 12 megapixels.

    python -m benchmarks.words --data DIR --peer PYTHON [--seeded-peer] [--images N] [--json]

PYTHON is an interpreter that has rclip 3.3. The photos are those of `benchmarks.indexing`. Each
contender is a whole process that has run once before. `--seeded-peer` gives rclip a network of the
same shape as its own, ViT-B/32 at 256 pixels, in float32. That times it without its download.
"""

import argparse
import functools
import itertools
import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

from benchmarks import timing
from benchmarks.indexing import with_grain
from benchmarks.photographs import add_data_flag, fill_folder, required_data
from one_jax.errors import InputError

_FEW = 8
_RCLIP = "import sys, rclip.main; rclip.main.init_rclip(sys.argv[1], indexing_batch_size=8)"


def measure(options: argparse.Namespace) -> dict[str, Any]:
    pictures = list(map(with_grain, sorted(required_data(options).glob("cameras/*"))))
    with tempfile.TemporaryDirectory() as scratch:
        folder, runs = Path(scratch), itertools.count()
        fill_folder(few := folder / "few", pictures, _FEW)
        files = fill_folder(photos := folder / "photos", pictures, options.images)
        # rclip would describe identical files only once.
        for number, file in enumerate(files):
            content = file.read_bytes()
            file.unlink()
            file.write_bytes(content + bytes(number))
        os.environ["RCLIP_DATADIR"] = str(state := folder / "rclip")
        if options.seeded_peer:
            _seed_rclip(state)

        def ours(preset: str, photos: Path) -> None:
            flags = "--index", folder / f"index-{next(runs)}", "--text", "--preset", preset
            timing.process(*timing.ONE_JAX, "index", photos, *flags)

        def rclip(photos: Path) -> None:
            for file in state.glob("db.sqlite3*"):
                file.unlink()
            timing.process(options.peer, "-c", _RCLIP, photos)
            # It ends well even if every photo has failed.
            with closing(sqlite3.connect(state / "db.sqlite3")) as stored:
                [(count,)] = stored.execute("SELECT count(*) FROM images")
            if count != len(list(photos.iterdir())):
                raise InputError(f"rclip indexed only {count} photos; its messages say why")

        presets = {name: functools.partial(ours, name) for name in ("fast", "quick")}
        indexers: dict[str, Any] = {**presets, "rclip": rclip}
        for indexer in indexers.values():
            indexer(few)
        contenders = {name: functools.partial(own, photos) for name, own in indexers.items()}
        seconds = timing.interleaved(contenders, rounds=options.rounds, warm_up=False)
    ratios = {name: seconds["rclip"] / seconds[name] for name in presets}
    return {"ratios": ratios, "seconds": seconds, "seeded_peer": options.seeded_peer}


def _seed_rclip(state: Path) -> None:
    import torch
    from transformers import CLIPVisionConfig, CLIPVisionModelWithProjection

    class Embedding(CLIPVisionModelWithProjection):
        def forward(self, pixels: Any) -> Any:
            return super().forward(pixels).image_embeds

    # Indexing reads neither of these, but would download them.
    models = state / "ViT-B-32-256-datacomp_s34b_b86k"
    for unused in models / "textual.onnx", state / "tokenizer/bpe_simple_vocab_16e6.txt.gz":
        unused.parent.mkdir(parents=True)
        unused.touch()
    torch.manual_seed(0)
    network = Embedding(CLIPVisionConfig(image_size=256, patch_size=32, hidden_act="gelu")).eval()
    names: Any = {"input_names": ["input"], "dynamic_axes": {"input": {0: "batch"}}}
    example = (torch.zeros(2, 3, 256, 256),)
    torch.onnx.export(network, example, models / "visual.onnx", dynamo=False, **names)


if __name__ == "__main__":
    parser = timing.parser(__doc__)
    add_data_flag(parser)
    add = parser.add_argument
    add("--peer", required=True, metavar="PYTHON", help="an interpreter that has rclip")
    add("--seeded-peer", action="store_true", help="download no weights for rclip")
    add("--images", type=timing.positive, default=500)
    add("--rounds", type=timing.positive, default=2, help="the best one counts")
    timing.run_benchmark(measure, parser.parse_args())
