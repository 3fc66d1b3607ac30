"""A stand-in for SigLIP that knows colours."""

import numpy as np
import pytest
from PIL import ImageColor

from one_jax.backbones.backbone import Backbone, Features
from one_jax.model.words import WordEncoder


def spread(colours):
    return (colours - colours.mean(axis=-1, keepdims=True)).repeat(256, axis=-1)


def mean_colour(_, pixels):
    colours = spread(pixels.mean(axis=(1, 2)))
    return Features(colours, colours[:, None, None])


def colour_words(texts):
    named = [[w for w in text.strip(".").split() if w in ImageColor.colormap] for text in texts]
    vectors = spread(np.array([ImageColor.getrgb([*words, "tan"][0]) for words in named], "f4"))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@pytest.fixture
def colours(monkeypatch):
    backbone = Backbone(apply=mean_colour, size=8, mean=(0,) * 3, std=(1,) * 3, fingerprint="rgb")
    monkeypatch.setattr(WordEncoder, "backbone", backbone)
    monkeypatch.setattr(WordEncoder, "_text_encoder", staticmethod(colour_words))
