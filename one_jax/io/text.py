"""Turns words into vectors, by SigLIP 2's tokeniser and text tower."""

import functools
import logging
import os
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Float
from tokenizers import Tokenizer

from one_jax.backbone_specs import SIGLIP
from one_jax.backbones.layers import with_precision
from one_jax.backbones.vit import TEXT_TOKENS, TextTower
from one_jax.core.linalg import unit_length
from one_jax.engine.blocks import map_rows
from one_jax.engine.devices import Precision, choose_precision
from one_jax.errors import InputError
from one_jax.io.weights import locate_weights, opened_weights, read_params
from one_jax.settings import check_words

log = logging.getLogger(__name__)

TOKENIZER = "tokenizer.json"
# No 64 tokens are longer than this, so the rest of a long text need not be tokenised.
_MAX_CHARACTERS = 4096
_TEXTS_AT_ONCE = 4
_PADDING = 0
_TOWER = TextTower(SIGLIP.descriptor_width, 12)


class TextEncoder:
    """`weights` is a folder with `model.safetensors` and `tokenizer.json`, or `hf:OWNER/NAME`."""

    def __init__(
        self, weights: str | os.PathLike[str] | None = None, precision: Precision = "auto"
    ) -> None:
        source = f"hf:{SIGLIP.repository}" if weights is None else weights
        self._file, self._precision = locate_weights(source), choose_precision(precision)
        self._tokenize = _load_tokenizer(locate_weights(source, name=TOKENIZER))
        params = read_params(_TOWER, SIGLIP, self._file)
        self._params = jax.device_put(with_precision(params, self._precision, ()))

    def tokens(self, text: str) -> list[int]:
        """In lower case and with composed letters, as it was trained. A Mac decomposes them."""
        check_words(text)
        composed = unicodedata.normalize("NFC", text[:_MAX_CHARACTERS])
        plain = " ".join(composed.lower().split()).encode(errors="replace").decode()
        *words, end = self._tokenize(plain).ids
        if len(words) >= TEXT_TOKENS:
            log.warning("only the first %d tokens count of: %.40s...", TEXT_TOKENS, plain)
        return [*words[: TEXT_TOKENS - 1], end, *[_PADDING] * TEXT_TOKENS][:TEXT_TOKENS]

    def __call__(self, texts: Sequence[str]) -> Float[np.ndarray, "texts dim"]:
        used, places = np.unique(list(map(self.tokens, texts)), return_inverse=True)
        with opened_weights(self._file) as file:
            table = file.get_slice("text_model.embeddings.token_embedding.weight")
            rows = np.vstack([table[token : token + 1] for token in used.tolist()], dtype="f4")
        encode = functools.partial(_encode, exact=self._precision == "float32")
        tokens = rows[places.reshape(len(texts), -1)]
        size = _TEXTS_AT_ONCE if texts[1:] else 1
        return np.asarray(map_rows(encode, self._params, tokens, size))


def _load_tokenizer(file: Path) -> Callable[[str], Any]:
    """A function that neither pads nor cuts, whatever the file asks for."""
    try:
        tokenizer: Any = Tokenizer.from_file(str(file))
    except Exception as error:  # The library has no error of its own.
        raise InputError(f"{file} is not a whole tokeniser ({error}); download it again") from error
    # Since tokenizers 1.0, only a compiled one encodes. Colab has an earlier release.
    if hasattr(tokenizer, "compile"):
        return functools.partial(tokenizer.compile().encode, padding=None, truncation=None)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer.encode


@functools.partial(jax.jit, static_argnames="exact")
def _encode(params: dict, tokens: jax.Array, exact: bool) -> jax.Array:
    with jax.default_matmul_precision("highest" if exact else "default"):
        return unit_length(_TOWER.apply({"params": params}, tokens))
