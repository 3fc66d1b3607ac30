"""Maps the tensors of Hugging Face's DINOv2 and SigLIP models to the parameters of `vit.py`."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from one_jax.backbones.backbone import Params, ReadTensor

_ATTENTION_INPUTS = "query", "key", "value"


class Layout(NamedTuple):
    read: ReadTensor
    width: int
    depth: int

    def dinov2(self, patch: int, grid: int, registers: int) -> Params:
        positions = self.read("embeddings.position_embeddings", (1, grid**2 + 1, self.width))[0]
        leading = [self.read("embeddings.cls_token", (1, 1, self.width)) + positions[0]]
        if registers:
            leading.append(self.read("embeddings.register_tokens", (1, registers, self.width)))
        return {
            "patches": self._patches("embeddings.patch_embeddings.projection", patch),
            "class_token": np.concatenate(leading, axis=1),
            "positions": positions[1:].reshape(grid, grid, self.width),
            "blocks": self._stacked(self._dinov2_block, "encoder.layer"),
            "norm": self._norm("layernorm"),
        }

    def siglip_vision(self, patch: int, grid: int) -> Params:
        positions = self._siglip_positions("vision_model", grid**2)
        return {
            "patches": self._patches("vision_model.embeddings.patch_embedding", patch),
            "positions": positions.reshape(grid, grid, self.width),
            "blocks": self._stacked(self._siglip_block, "vision_model.encoder.layers"),
            "norm": self._norm("vision_model.post_layernorm"),
            "pool": self._attention_pool("vision_model.head"),
        }

    def siglip_text(self, tokens: int) -> Params:
        return {
            "positions": self._siglip_positions("text_model", tokens),
            "blocks": self._stacked(self._siglip_block, "text_model.encoder.layers"),
            "norm": self._norm("text_model.final_layer_norm"),
            "head": self._linear("text_model.head"),
        }

    def _dinov2_block(self, block: str) -> Params:
        def scaled(layer: Params, name: str) -> Params:
            # Layer scale follows a linear layer, so it folds into it.
            scale = self.read(f"{block}.{name}.lambda1", (self.width,))
            return {"kernel": layer["kernel"] * scale[:, None], "bias": layer["bias"] * scale}

        return {
            "norm1": self._norm(f"{block}.norm1"),
            **{n: self._linear(f"{block}.attention.attention.{n}") for n in _ATTENTION_INPUTS},
            "merge": scaled(self._linear(f"{block}.attention.output.dense"), "layer_scale1"),
            **(perceptron := self._perceptron(block, "norm2")),
            "fc2": scaled(perceptron["fc2"], "layer_scale2"),
        }

    def _siglip_block(self, block: str) -> Params:
        return {
            "norm1": self._norm(f"{block}.layer_norm1"),
            **{n: self._linear(f"{block}.self_attn.{n[0]}_proj") for n in _ATTENTION_INPUTS},
            "merge": self._linear(f"{block}.self_attn.out_proj"),
            **self._perceptron(block, "layer_norm2"),
        }

    def _attention_pool(self, head: str) -> Params:
        kernels = self.read(f"{head}.attention.in_proj_weight", (3 * self.width, self.width))
        biases = self.read(f"{head}.attention.in_proj_bias", (3 * self.width,))
        parts = zip(_ATTENTION_INPUTS, np.split(kernels, 3), np.split(biases, 3), strict=True)
        return {
            "probe": self.read(f"{head}.probe", (1, 1, self.width)),
            **{name: {"kernel": kernel, "bias": bias} for name, kernel, bias in parts},
            "merge": self._linear(f"{head}.attention.out_proj"),
            **self._perceptron(head, "layernorm"),
        }

    def _siglip_positions(self, tower: str, count: int) -> np.ndarray:
        return self.read(f"{tower}.embeddings.position_embedding.weight", (count, self.width))

    def _stacked(self, block: Callable[[str], Params], prefix: str) -> Params:
        blocks = (block(f"{prefix}.{number}") for number in range(self.depth))
        return dict(jax.tree.map(lambda *layers: np.stack(layers), *blocks))

    def _patches(self, name: str, patch: int) -> Params:
        kernel = self.read(f"{name}.weight", (self.width, 3, patch, patch)).transpose(0, 2, 3, 1)
        bias = self.read(f"{name}.bias", (self.width,))
        return {"kernel": kernel.reshape(self.width, -1), "bias": bias}

    def _perceptron(self, block: str, norm: str) -> Params:
        return {
            "norm2": self._norm(f"{block}.{norm}"),
            "fc1": self._linear(f"{block}.mlp.fc1", outputs=4),
            "fc2": self._linear(f"{block}.mlp.fc2", inputs=4),
        }

    def _linear(self, name: str, inputs: int = 1, outputs: int = 1) -> Params:
        """Sizes are in widths."""
        kernel = self.read(f"{name}.weight", (outputs * self.width, inputs * self.width))
        return {"kernel": kernel, "bias": self.read(f"{name}.bias", (outputs * self.width,))}

    def _norm(self, name: str) -> Params:
        scale, bias = (self.read(f"{name}.{part}", (self.width,)) for part in ("weight", "bias"))
        return {"scale": scale, "bias": bias}
