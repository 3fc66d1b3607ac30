"""A peer that is timed must be doing the same job."""

import numpy as np
import torch
from torch import nn

from benchmarks import peers, runtimes


def test_every_runtime_and_setting_gives_the_networks_answers(tmp_path):
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Conv2d(3, 4, 32, 32), nn.GELU(), nn.Flatten(), nn.Linear(196, 5)
    ).eval()
    pixels = np.random.default_rng(0).normal(size=(8, 3, 224, 224)).astype("f4")
    expected, file = model(torch.from_numpy(pixels)).detach(), runtimes.export(model, tmp_path)
    for settings in (
        peers.pytorch_settings(model, ["float32"]),
        runtimes.onnxruntime_settings(file, ["float32"]),
        runtimes.openvino_settings(file, ["float32"]),
    ):
        assert len(settings["float32"]) >= 2
        for run in settings["float32"].values():
            np.testing.assert_allclose(run(pixels), expected, atol=1e-3)
