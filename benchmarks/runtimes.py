"""The ways in which ONNX Runtime and OpenVINO can run a network on normalised pixels."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.peers import Run, Settings
from one_jax.lazy import cores

# They would report their use to their makers. OpenVINO's only switch for a process is `CI`.
os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "NNCF_CI": "1", "CI": "true"}

import nncf
import onnxruntime
import openvino
from onnxruntime.quantization import QuantType, quantize_dynamic

_BATCHES = 1, 4


def export(model: Any, folder: Path) -> Path:
    """As an ONNX file whose batch may have any size."""
    path, axes = folder / "model.onnx", {"pixels": {0: "batch"}}
    example = (torch.zeros(2, 3, 224, 224),)
    torch.onnx.export(model, example, path, input_names=["pixels"], dynamic_axes=axes, dynamo=False)
    return path


def openvino_file(model: Any, folder: Path, calibration: np.ndarray) -> Path:
    """In OpenVINO's own format and in int8, for one picture at a time."""
    converted = _calibrated(export(model, folder), calibration)
    converted.reshape([1, 3, 224, 224])
    openvino.save_model(converted, path := folder / "model.xml")
    return path


def onnxruntime_settings(path: Path, precisions: list[str]) -> Settings:
    """It has no bfloat16 on x86. Its int8 is dynamic, as ours is."""

    def at(file: Path) -> dict[str, Run]:
        def in_streams(streams: int, batch: int) -> Run:
            session = sessions[streams]
            return _batched(lambda some: session.run(None, {"pixels": some})[0], batch, streams)

        sessions = {}
        for streams in {1, cores()}:
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = cores() // streams
            sessions[streams] = onnxruntime.InferenceSession(file, options)
        return _each_shape(in_streams)

    files = {"float32": path}
    if "int8" in precisions:
        files["int8"] = path.with_stem("int8")
        quantize_dynamic(path, files["int8"], ["MatMul"], weight_type=QuantType.QInt8)
    return {precision: at(file) for precision, file in files.items()}


def openvino_settings(path: Path, precisions: list[str], calibration: Any = None) -> Settings:
    """Each setting is compiled for its own fixed shape.

    NNCF gives two kinds of int8: with the activations' scales calibrated, and with the weights
    alone rounded, so that OpenVINO scales the activations as it runs.
    """
    core, hints = openvino.Core(), {"float32": "f32", "bfloat16": "bf16"}
    models = {name: core.read_model(path) for name in precisions if name in hints}
    if "int8" in precisions:
        models["int8_calibrated"] = _calibrated(path, calibration)
        models["int8_dynamic"] = nncf.compress_weights(core.read_model(path))

    def in_streams(precision: str, streams: int, batch: int) -> Run:
        (model := models[precision].clone()).reshape([batch, 3, 224, 224])
        options: dict[str, Any] = {"NUM_STREAMS": streams}
        # It rounds activations as it runs only beside float32.
        if hint := "f32" if precision == "int8_dynamic" else hints.get(precision):
            options["INFERENCE_PRECISION_HINT"] = hint
        queue = openvino.AsyncInferQueue(core.compile_model(model, "CPU", options))

        def run(pixels: np.ndarray) -> np.ndarray:
            found: dict[int, np.ndarray] = {}
            queue.set_callback(
                lambda done, n: found.update({n: done.get_output_tensor().data.copy()})
            )
            for start in range(0, len(pixels), batch):
                queue.start_async([pixels[start : start + batch]], start)
            queue.wait_all()
            return np.concatenate([found[start] for start in sorted(found)])

        return run

    return {name: _each_shape(functools.partial(in_streams, name)) for name in models}


def _calibrated(path: Path, pixels: np.ndarray) -> Any:
    model, examples = openvino.Core().read_model(path), nncf.Dataset(list(pixels[:, None]))
    kind = nncf.ModelType.TRANSFORMER
    return nncf.quantize(model, examples, model_type=kind, subset_size=len(pixels))


def _each_shape(make: Callable[[int, int], Run]) -> dict[str, Run]:
    """All the cores on one batch, or each core on its own."""
    shapes = [(streams, batch) for streams in {1, cores()} for batch in _BATCHES]
    return {f"streams_{s}_batch_{b}": make(s, b) for s, b in shapes}


def _batched(one_batch: Run, batch: int, streams: int) -> Run:
    def run(pixels: np.ndarray) -> np.ndarray:
        with ThreadPoolExecutor(streams) as pool:
            batches = np.split(pixels, range(batch, len(pixels), batch))
            return np.concatenate(list(pool.map(one_batch, batches)))

    return run
