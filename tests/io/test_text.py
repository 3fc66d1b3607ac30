"""The ids are those that transformers gives, which holds tokenizers below 1.0."""

import unicodedata

import pytest

from one_jax import InputError
from one_jax.io.text import TextEncoder

END, CAT, SPACE_CAT = 1, 4991, 4401


@pytest.fixture(scope="module")
def encoder():
    try:
        return TextEncoder()
    except InputError as error:
        pytest.skip(f"needs published weights: {error}")


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_letters_may_be_composed_or_not(encoder, form):
    for text, ids in ("A cup of  Café", [235250, 7190, 576, 18688, END]), ("새", [239771, END]):
        assert encoder.tokens(unicodedata.normalize(form, text)) == ids + [0] * (64 - len(ids))


@pytest.mark.parametrize("words", [63, 64, 5000])
def test_a_long_text_is_cut_before_its_end_mark(encoder, words, caplog):
    assert encoder.tokens("cat " * words) == [CAT, *[SPACE_CAT] * 62, END]
    assert ("only the first 64 tokens" in caplog.text) == (words > 63)


def test_a_damaged_tokeniser_is_named(tmp_path):
    for name in "model.safetensors", "tokenizer.json":
        (tmp_path / name).write_text("{")
    with pytest.raises(InputError, match=r"tokenizer\.json is not a whole tokeniser"):
        TextEncoder(tmp_path)
