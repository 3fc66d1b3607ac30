import numpy as np
import pytest
from PIL import Image, ImageDraw

from one_jax import InputError
from one_jax.baselines.selective_search import propose_boxes
from tests.tiny import photo


def overlap(a, b):
    width, height = (max(0, min(a[n + 2], b[n + 2]) - max(a[n], b[n])) for n in (0, 1))
    areas = sum((x1 - x0) * (y1 - y0) for x0, y0, x1, y1 in (a, b))
    return width * height / (areas - width * height)


def test_an_object_is_among_the_proposals():
    image = Image.new("RGB", (600, 300), "navy")
    ImageDraw.Draw(image).ellipse((300, 60, 540, 240), fill="orange")
    assert max(overlap(box, (0.5, 0.2, 0.9, 0.8)) for box in propose_boxes(image, 10)) > 0.7


def test_proposals_are_distinct_ordered_by_size_and_repeatable():
    boxes = propose_boxes(photo(0), 12)
    assert len(boxes) == 12
    assert boxes[0].tolist() == [0, 0, 1, 1]
    assert (np.diff((boxes[:, 2:] - boxes[:, :2]).prod(axis=1)) < 1e-6).all()
    assert max(overlap(a, b) for n, a in enumerate(boxes) for b in boxes[:n]) < 0.7001
    np.testing.assert_array_equal(propose_boxes(photo(0), 12), boxes)


def test_a_tiny_image_has_its_whole_self():
    assert propose_boxes(Image.new("RGB", (2, 1)), 5)[0].tolist() == [0, 0, 1, 1]


def test_the_plain_build_of_opencv_names_the_extra(monkeypatch):
    monkeypatch.delattr("cv2.ximgproc")
    with pytest.raises(InputError, match=r"pip install '\.\[selective-search\]'"):
        propose_boxes(photo(0), 5)
