"""An indexer made of other tools: Pillow's reduced decoding, OpenVINO, and OpenCV's SIFT.

    python indexing_peer.py PHOTOS MODEL OUTPUT REDUCTION

Each core takes one photo at a time through all three, so none waits for another. It imports nothing
of one_jax, and neither hashes the files nor fits a model.
"""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# OpenVINO would report its use to its makers, and this is its only switch for a process.
os.environ["CI"] = "true"

import cv2
import numpy as np
import openvino
from PIL import Image

_FEATURES, _SIDE = 2200, 224


def index(photos: Path, model: Path, output: Path, reduction: int) -> None:
    workers, own = len(os.sched_getaffinity(0)), threading.local()
    options = {"NUM_STREAMS": workers, "CACHE_DIR": str(model.with_name("compiled"))}
    network = openvino.Core().compile_model(model, "CPU", options)
    cv2.setNumThreads(1)

    def start() -> None:
        own.request, own.sift = network.create_infer_request(), cv2.SIFT.create(_FEATURES)

    def describe(file: Path) -> list[np.ndarray]:
        with Image.open(file) as image:
            image.draft("RGB", (image.width // reduction, image.height // reduction))
            small = np.asarray(image.resize((_SIDE, _SIDE), reducing_gap=2), np.float32)
            points, found = own.sift.detectAndCompute(np.asarray(image.convert("L")), None)
        vector = own.request.infer([small.transpose(2, 0, 1)[None] / 64 - 2])[0]
        return [vector, np.array(cv2.KeyPoint_convert(points)), found.astype(np.uint8)]

    with ThreadPoolExecutor(workers, initializer=start) as pool, output.open("wb") as stored:
        for arrays in pool.map(describe, sorted(photos.iterdir())):
            for array in arrays:
                np.save(stored, array)


if __name__ == "__main__":
    index(Path(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3]), int(sys.argv[4]))
