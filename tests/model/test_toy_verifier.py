"""A new verifier is `prepare` and `compare`. Caching, threads and ordering come with it."""

import dataclasses

import jax
import numpy as np
import pytest

import one_jax as oj
from one_jax.model.proposers import Proposal
from tests.tiny import photo

PHOTOS = [photo(scene) for scene in range(8)]
WHOLE = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class SameLevels(oj.Verifier):
    """Sees through any shuffling of the pixels, which no backbone does."""

    tolerance: float = 0.01

    def prepare(self, picture):
        return np.sort(np.asarray(picture.convert("L")).ravel())[::64] / 255

    def compare(self, query, photo):
        gap = np.abs(query - photo).max()
        return oj.Evidence(WHOLE / 2, WHOLE, closeness=1 - gap) if gap < self.tolerance else None


@pytest.fixture(scope="module")
def model(tiny_backbone):
    recipe = oj.preset(backbone="tiny")
    gallery = oj.describe(tiny_backbone, PHOTOS[:7], oj.recipe_regions(recipe))
    return dataclasses.replace(oj.fit_model(gallery, recipe=recipe), verification=SameLevels())


def shuffled(picture):
    pixels = np.asarray(picture)
    return np.random.default_rng(0).permutation(pixels.reshape(-1, 3)).reshape(pixels.shape)


def test_its_matches_come_first_with_their_outlines(model, tiny_backbone, monkeypatch):
    prepared, prepare = [], SameLevels.prepare
    monkeypatch.setattr(SameLevels, "prepare", lambda s, p: (prepared.append(p), prepare(s, p))[1])
    *findings, absent = oj.search_pictures(
        model, tiny_backbone, [*map(shuffled, PHOTOS)], PHOTOS[:7]
    )
    assert [f.ids[f.verified].tolist() for f in findings] == [[n] for n in range(7)]
    assert not absent.found
    np.testing.assert_array_equal(findings[3].outlines[0], WHOLE / 2)
    assert len(prepared) == 8 + 7


def test_it_is_saved_with_the_model(model):
    oj.save_checkpoint("toy", dataclasses.replace(model, verification=SameLevels(5, 0.2)))
    assert oj.load_checkpoint("toy", classes=[SameLevels]).verification == SameLevels(5, 0.2)


def test_a_proposer_brings_what_the_ranking_lacks(model, tiny_backbone):
    def every_image(query):
        rows = np.flatnonzero(query.mask).tolist()
        return Proposal(rows, tried=len(rows))

    def found(proposers, **options):
        own = dataclasses.replace(model, verification=SameLevels(depth=1), proposers=proposers)
        queries = [*map(shuffled, PHOTOS[:7])]
        findings = oj.search_pictures(own, tiny_backbone, queries, PHOTOS[:7], top_k=1, **options)
        return [int(f.ids[0]) for f in findings if f.found]

    assert found(()) == []
    assert found((every_image,)) == list(range(7))
    assert found((every_image,), candidates=np.arange(7) > 3) == [4, 5, 6]
