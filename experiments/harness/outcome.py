"""What running some methods on a data set gives."""

from typing import Any, NamedTuple

import numpy as np

from experiments.harness.intervals import paired_bootstrap


class Outcome(NamedTuple):
    """The method's own row comes last.

    Attributes:
        scores: each row's measures.
        chosen: the settings that were chosen on held-out data.
        answers: each row's score for each query.
        groups: the same for queries that depend on each other, as one image in several splits.
    """

    scores: dict[str, dict[str, Any]]
    chosen: dict[str, Any]
    answers: dict[str, np.ndarray]
    groups: np.ndarray

    def comparisons(self, seed: int) -> dict[str, dict[str, float]]:
        """The lead of the method's own row over each other one."""
        *others, own = self.answers
        return {
            row: paired_bootstrap(self.answers[own], self.answers[row], self.groups, seed)
            for row in others
        }
