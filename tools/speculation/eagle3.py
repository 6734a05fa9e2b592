"""An EAGLE-3 head in PyTorch, and its GGUF file."""

from pathlib import Path

import gguf
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tools.files import replacing

HEAD_SIZE = 64
ROPE_BASE = 10_000.0
EPSILON = 1e-5


def rotated(x: Tensor, first: int) -> Tensor:
    """Turns adjacent pairs of (batch, head, position, size)."""
    frequencies = ROPE_BASE ** (-torch.arange(0, HEAD_SIZE, 2) / HEAD_SIZE)
    angles = torch.arange(first, first + x.shape[2])[:, None] * frequencies
    pairs = torch.view_as_complex(x.float().unflatten(-1, (-1, 2)))
    return torch.view_as_real(pairs * torch.polar(torch.ones_like(angles), angles)).flatten(-2).to(x.dtype)


class Head(nn.Module):  # type: ignore[misc]
    """It keeps the model's embeddings, and the rows of its output for the `tokens`."""

    def __init__(self, layers: list[int], spreads: Tensor, embeddings: Tensor, output: Tensor, tokens: Tensor) -> None:
        super().__init__()
        width = embeddings.shape[1]
        self.layers, self.spreads, self.embeddings, self.tokens = layers, spreads, embeddings, tokens
        self.output = output[tokens].bfloat16()
        self.heads = width * 4 // 3 // HEAD_SIZE
        inner, hidden = self.heads * HEAD_SIZE, width * 8 // 3 // 256 * 256
        shapes = {"fc": (len(spreads), width), "attn_output": (inner, width), "ffn_down": (hidden, width)}
        shapes |= dict.fromkeys(["attn_q", "attn_k", "attn_v"], (2 * width, inner))
        shapes |= dict.fromkeys(["ffn_gate", "ffn_up"], (width, hidden))
        self.linear = nn.ModuleDict({name: nn.Linear(*shape, bias=False) for name, shape in shapes.items()})
        names = ["attn_norm", "attn_norm_2", "ffn_norm", "output_norm"]
        self.norm = nn.ModuleDict({name: nn.RMSNorm(width, EPSILON) for name in names})
        self._attend_to_self(width)

    def _attend_to_self(self, width: int) -> None:
        """The next token reaches the result only through attention, so most heads start by passing it on."""
        weight = {name: linear.get_parameter("weight").detach() for name, linear in self.linear.items()}
        weight["attn_q"][:width] *= 2
        weight["attn_k"][:width] = weight["attn_q"][:width]
        weight["attn_v"][:width] = torch.eye(width, 2 * width)

    def forward(self, features: Tensor, tokens: Tensor, steps: int) -> list[Tensor]:
        """What the output reads, at each step ahead. Row p of step k has token p + 1 + k, and sees the model's rows
        up to p and its own earlier guesses."""
        length = features.shape[1]
        x = self.linear["fc"](features / self.spreads)
        embedded = self.norm["attn_norm"](self.embeddings[functional.pad(tokens, (0, steps))])
        keys: list[Tensor] = []
        values: list[Tensor] = []
        results = []
        mask = torch.ones(length, length, dtype=torch.bool).tril()
        for step in range(steps):
            x = x.float()
            both = torch.cat([embedded[:, 1 + step : 1 + step + length], self.norm["attn_norm_2"](x)], -1)
            q, k, v = (
                self.linear[f"attn_{part}"](both).unflatten(-1, (-1, HEAD_SIZE)).transpose(1, 2) for part in "qkv"
            )
            keys.append(rotated(k, step))
            values.append(v)
            seen = functional.scaled_dot_product_attention(
                rotated(q, step), torch.cat(keys, 2), torch.cat(values, 2), mask
            )
            mask = torch.cat([mask, torch.eye(length, dtype=torch.bool)], 1)
            x = x + self.linear["attn_output"](seen.transpose(1, 2).flatten(2))
            h = self.norm["ffn_norm"](x)
            x = x + self.linear["ffn_down"](functional.silu(self.linear["ffn_gate"](h)) * self.linear["ffn_up"](h))
            results.append(self.norm["output_norm"](x))
        return results

    def write(self, path: Path, model: Path) -> None:
        """In F16, with the vocabulary of the model's GGUF file."""
        tensors = {
            name: part.get_parameter("weight").detach() for name, part in [*self.linear.items(), *self.norm.items()]
        }
        tensors["fc"] = tensors["fc"] / self.spreads
        tensors["output"] = self.output
        with replacing(path) as partial:
            writer = gguf.GGUFWriter(partial, "eagle3")
            for key, field in gguf.GGUFReader(model).fields.items():
                if key.startswith("tokenizer.ggml."):
                    writer.add_key_value(key, field.contents(), field.types[0], field.types[-1])
            width = self.embeddings.shape[1]
            writer.add_block_count(1)
            writer.add_context_length(8192)
            writer.add_embedding_length(width)
            writer.add_feed_forward_length(len(tensors["ffn_up"]))
            writer.add_head_count(self.heads)
            writer.add_head_count_kv(self.heads)
            writer.add_key_length(HEAD_SIZE)
            writer.add_value_length(HEAD_SIZE)
            writer.add_rope_freq_base(ROPE_BASE)
            writer.add_layer_norm_rms_eps(EPSILON)
            writer.add_array("eagle3.target_layers", self.layers)
            writer.add_uint32("eagle3.target_hidden_size", width)
            writer.add_tensor("d2t", self.tokens.numpy())
            for name, tensor in tensors.items():
                layer = "blk.0." if name.startswith(("attn", "ffn")) else ""
                writer.add_tensor(
                    f"{layer}{name}.weight",
                    tensor.float().numpy().astype(np.float16 if tensor.dim() > 1 else np.float32),
                )
            writer.write_header_to_file()
            writer.write_kv_data_to_file()
            writer.write_tensors_to_file()
            writer.close()
