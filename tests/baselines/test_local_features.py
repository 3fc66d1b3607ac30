import jax
import numpy as np
import pytest
import skimage.data
from PIL import Image
from sklearn.metrics import pairwise_distances_argmin
from sklearn.metrics.pairwise import cosine_similarity

from one_jax.baselines.bovw import bovw_similarity, build_inverted_file, count_words
from one_jax.baselines.sift import extract_sift, root_sift
from one_jax.baselines.vlad import encode_vlad
from one_jax.baselines.vocabulary import assign_words, fit_vocabulary
from one_jax.errors import InputError

RNG = np.random.default_rng(0)
SIFT = RNG.integers(0, 200, (300, 128), np.uint8)
BLANK = SIFT[:0]
VOCABULARY = root_sift(SIFT[:7])
# Word 11 is in no image, and the last image has no words.
WORDS = [RNG.integers(0, 11, length) for length in (5, 9, 30, 3, 12, 0)]
COUNTS = np.array([np.bincount(words, minlength=12) for words in WORDS])


def test_root_sift_gives_the_hellinger_kernel():
    a, b = SIFT[:2] / SIFT[:2].sum(axis=1, keepdims=True)
    assert np.dot(*root_sift(SIFT[:2])) == pytest.approx(np.sqrt(a * b).sum())


def test_each_descriptor_takes_its_nearest_word():
    expected = pairwise_distances_argmin(root_sift(SIFT), VOCABULARY)
    np.testing.assert_array_equal(assign_words(VOCABULARY, SIFT), expected)


def test_vlad_sums_each_words_residuals():
    rooted = root_sift(SIFT)
    words = pairwise_distances_argmin(rooted, VOCABULARY)
    sums = np.ravel([(rooted[words == n] - word).sum(axis=0) for n, word in enumerate(VOCABULARY)])
    expected = np.sign(sums) * np.sqrt(np.abs(sums) / np.abs(sums).sum())
    np.testing.assert_allclose(encode_vlad(VOCABULARY, SIFT), expected, atol=1e-4)
    assert not encode_vlad(VOCABULARY, BLANK).any()


def test_the_inverted_file_gives_the_cosine_of_tf_idf_vectors():
    holders = (COUNTS > 0).sum(axis=0)
    weighted = COUNTS * np.log(len(COUNTS) / np.maximum(holders, 1))
    counts = count_words(WORDS, 12)
    found = bovw_similarity(build_inverted_file(counts, idf="plain"), counts)
    np.testing.assert_allclose(found, cosine_similarity(weighted), atol=1e-6)


def test_only_the_lp_norm_idf_punishes_a_burst():
    counts = count_words([np.array([0] * 9 + [1]), np.array([0, 1, 2]), np.array([2])], 4)
    plain, lp = (build_inverted_file(counts, idf=kind).idf for kind in ("plain", "lp"))
    assert plain[0] == plain[1]
    assert 0 < lp[0] < lp[1] / 10
    assert plain[3] == lp[3] == 0


def test_the_lp_norm_idf_equals_its_formula():
    counts = np.random.default_rng(0).poisson(0.8, (7, 5))
    found = build_inverted_file(count_words((np.repeat(range(5), row) for row in counts), 5)).idf
    lengths = counts.sum(axis=1) / counts.sum(axis=1).mean()
    for word, column in enumerate(counts.T):
        weights = lengths / np.log(1 + column[column > 0].mean())
        assert np.isclose(found[word], np.log(1 + 7 / (weights * column**3.5).sum()))


def test_a_turned_detail_finds_its_photograph_by_visual_words():
    names = "astronaut", "coffee", "chelsea", "camera"
    photos = [Image.fromarray(getattr(skimage.data, name)()).reduce(2) for name in names]
    details = [photo.crop((40, 20, 190, 140)).rotate(90, expand=True) for photo in photos]
    sifts = list(map(extract_sift, photos + details))
    vocabulary = fit_vocabulary(jax.random.key(0), sifts[:4], words=10_000)
    assert len(vocabulary) == sum(map(len, sifts[:4])) // 8
    counts = count_words((assign_words(vocabulary, sift) for sift in sifts), len(vocabulary))
    similarity = bovw_similarity(build_inverted_file(counts[:4], idf="plain"), counts[4:])
    assert similarity.argmax(axis=1).tolist() == [0, 1, 2, 3]


def test_blank_images_have_no_keypoints_and_so_no_vocabulary():
    sift = extract_sift(Image.new("RGB", (64, 64)))
    assert sift.shape == (0, 128)
    with pytest.raises(InputError, match="no keypoints"):
        fit_vocabulary(jax.random.key(0), [sift], words=4)
