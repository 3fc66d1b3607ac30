"""Geometric verification: whether two pictures show one thing, and where.

Keypoints propose a homography, and the pixels then have to agree under it. That second test lets
a handful of keypoints suffice, and turns down a shared caption or logo, which has many.
"""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass

import cv2
import jax
import numpy as np
from PIL import Image

from one_jax.pixels.keypoints import Look, Sift
from one_jax.pixels.likeness import Likeness, compare_pixels, refined_warp, repetition
from one_jax.pixels.matching import Guess, Matcher, by_template
from one_jax.pixels.verifier import Evidence, Verifier
from one_jax.pixels.warps import Points, Warp, area, corners, cut, in_pixels, mapped, overlap
from one_jax.pixels.windows import inset_photos

# How well a picture fits itself elsewhere, and the correlation that a query then needs with it.
_BEYOND_REPETITION = (0, 0.35, 0.55, 1), (0.2, 0.55, 0.85, 1)
_PLAIN_CORRELATION = (0.1, 0.4), (0.89, 0.96)


@jax.tree_util.register_static
@dataclass(frozen=True)
class Verification(Verifier):
    """The default verifier, by SIFT and then by the pixels.

    Attributes:
        correlation: of fine detail, from which two pictures are the same whatever the keypoints.
        inliers: from which they show the same thing, if these are spread out and some of the
            pixels agree too. Depth and changes of light keep that correlation low.
        ample_closeness: from which a guess needs no keypoints.
        usual_repetition: a picture that repeats itself more, as bricks and text do, needs more.
        min_spread: the inliers' narrower extent, as a share of the overlap's.
        min_agreement: the share of the pixels that must agree with them.
        query_detectors: a query gets more pixels than a photo, since its subject may be small.
        few_keypoints: with fewer, a query is also tried as a template.
        template_caution: how much more a template must correlate, having been tried everywhere.
        ample_cells: a smaller overlap must correlate more too.
        plain_agreement: two pages of one form agree in most places, so these must in nearly all.
        min_side: of the overlap, in pixels.
        max_stretch: of a warp, in one direction against the other.
    """

    correlation: float = 0.35
    inliers: int = 9
    _: KW_ONLY
    ample_closeness: float = 0.96
    usual_repetition: float = 0.15
    min_spread: float = 0.2
    min_agreement: float = 0.12
    detector: Sift = Sift()
    query_detectors: tuple[Sift, ...] = Sift(120_000), Sift(400_000, 1500)
    matcher: Matcher = Matcher()
    few_keypoints: int = 150
    template_caution: float = 1.4
    ample_cells: int = 16
    plain_agreement: float = 0.9
    min_side: int = 24
    max_stretch: float = 4

    def prepare(self, picture: Image.Image) -> Look:
        return Look(picture, self.detector)

    def looks(self, query: Image.Image) -> Iterator[Look]:
        insets = inset_photos(query)
        for detector in self.query_detectors:
            yield Look(query, detector, insets)
            if query.width * query.height <= detector.pixels:
                return

    def compare(self, query: Look, photo: Look) -> Evidence | None:
        pair = photo.keypoints, query.keypoints  # Another thread may be finding the query's.
        found = self._confirmed(query, photo, self.matcher(pair[1], pair[0]))
        if found or len(query.keypoints.places) >= self.few_keypoints:
            return found
        return self._confirmed(query, photo, by_template(pair[1], pair[0]))

    def confirm(self, query: Look, photo: Look, guess: Warp) -> Evidence | None:
        warp = in_pixels(photo.size) @ guess @ np.linalg.inv(in_pixels(query.size))
        found = self._confirmed(query, photo, Guess(warp, np.zeros((0, 2))))
        if found and found.closeness >= self.ample_closeness:
            return found
        # Keypoints allow for perspective, which the guess does not.
        both = filter(None, [found, self.compare(query, photo)])
        return max(both, key=lambda one: one.correlation, default=None)

    def _confirmed(self, query: Look, photo: Look, guess: Guess | None) -> Evidence | None:
        if guess is None or (shared := self._shared(query, photo, guess.warp)) is None:
            return None
        warp, greys = guess.warp, (query.grey, photo.grey)
        pixels = compare_pixels(*greys, warp, shared)
        # Keypoints give a rough warp, which the pixels can mend unless it is hopeless or exact.
        mendable, askew = 0.08 < pixels.correlation < 0.99, len(guess.inliers) >= self.inliers
        better = refined_warp(*greys, warp, shared, askew) if mendable else None
        if better is not None and (part := self._shared(query, photo, better)) is not None:
            again = compare_pixels(*greys, better, part)
            if again.correlation > pixels.correlation:
                warp, shared, pixels = better, part, again
        if not self._accepts(pixels, guess.inliers, shared):
            return None
        outline = _four_corners(shared, pixels.bounds, mapped(warp, corners(query.size)))
        own = mapped(np.linalg.inv(warp), outline)
        fractions = (outline + 0.5) / photo.size, (own + 0.5) / query.size
        # A corner near the warp's horizon lies far outside the query.
        seen = min(area(own), area(mapped(np.linalg.inv(warp), shared)))
        explained = seen * pixels.agreement * min(1, pixels.cells / self.ample_cells)
        return Evidence(*fractions, pixels.closeness, pixels.correlation, explained)

    def _accepts(self, pixels: Likeness, inliers: Points, shared: Points) -> bool:
        needed = self.correlation * max(1, (self.ample_cells / max(pixels.cells, 1)) ** 0.5)
        needed *= 1 if len(inliers) else self.template_caution
        if pixels.plain and pixels.agreement < self.plain_agreement:
            return False
        another_view = self._is_another_view(pixels, inliers, shared)
        if pixels.correlation < needed and not another_view:
            return False
        repeats = repetition(pixels.detail) if pixels.correlation < 0.98 else 0
        if another_view and len(inliers) >= self.inliers * repeats / self.usual_repetition:
            return True
        if pixels.plain:
            # Noise lowers closeness along with correlation, and other words only the correlation.
            exact = float(np.interp(repeats, *_PLAIN_CORRELATION))
            needed = max(needed, exact - 2 * (1 - pixels.closeness))
        unlike_a_repeat = float(np.interp(repeats, *_BEYOND_REPETITION))
        return pixels.correlation >= max(needed, unlike_a_repeat)

    def _is_another_view(self, pixels: Likeness, inliers: Points, shared: Points) -> bool:
        if pixels.plain or len(inliers) < max(self.inliers, 3):
            return False
        spread = 12 * np.linalg.eigvalsh(np.cov(inliers.T))[0] >= self.min_spread**2 * area(shared)
        return bool(spread) and pixels.agreement >= self.min_agreement

    def _shared(self, query: Look, photo: Look, warp: Warp) -> Points | None:
        """The query's outline within the photo; None if the warp folds, crushes or misses it."""
        if not np.isfinite(warp).all() or abs(np.linalg.det(warp)) < 1e-9:
            return None
        if len(polygon := overlap(warp, query.size, photo.size)) < 3:
            return None
        back = np.linalg.inv(warp)
        steps = mapped(back, polygon.mean(axis=0) + np.array([(0, 0), (1, 0), (0, 1)]))
        longer, shorter = np.linalg.svd(steps[1:] - steps[0], compute_uv=False)
        own = mapped(back, polygon).astype(np.float32)
        narrowest = min(*cv2.minAreaRect(polygon)[1], *cv2.minAreaRect(own)[1])
        sound = narrowest >= self.min_side and longer < self.max_stretch * shorter
        return polygon if sound else None


def _four_corners(shared: Points, bounds: Points, query_corners: Points) -> Points:
    """The query's corners or those of the bounds, whichever is nearer to the overlap's shape."""
    for axis, line in np.ndindex(2, 2):
        shared = cut(shared, (1 - 2 * line) * np.r_[np.eye(2)[axis], -bounds[line, axis]])
    if len(shared) < 3:
        shared = bounds
    near, far = shared.min(axis=0), shared.max(axis=0)
    choices = near + (corners((1, 1)) + 0.5) * (far - near), query_corners.clip(near, far)
    fitting = [own for own in choices if np.allclose(np.ptp(own, axis=0), far - near)]
    return min(fitting, key=lambda own: abs(area(own) - area(shared)))
