import re
from types import SimpleNamespace

import numpy as np

from one_jax import progress


def test_the_estimate_follows_the_measured_rate(monkeypatch, capsys):
    """A slow start and a burst come first, then a second an item, and from halfway three."""
    times = iter(np.cumsum([20] + [0.01] * 20 + [1] * 479 + [3] * 500))
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(times)))
    list(progress.track(range(1000), 1000, "describing", show=True))
    first, *later = re.findall(
        r"other (\d+) images will take about (\d+) min", capsys.readouterr().err
    )
    assert abs(int(first[0]) - 60 * int(first[1])) < 60
    assert later
