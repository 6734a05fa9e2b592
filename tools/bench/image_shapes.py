"""The shapes of published models that read images: a decoder with a vocabulary of bytes, and its tower."""

import copy
from collections.abc import Callable
from dataclasses import dataclass

from tools.bench.published import PUBLISHED
from tools.fixtures.families.gemma import gemma2
from tools.model import Model, Sizes, Tensor

MARKUP = "<pad> <s> </s> <|vision_start|> <|image_pad|> <|vision_end|> <|image|> <|image> <image|>".split()
TEMPLATE = "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>{% endfor %}<s>assistant\n"


@dataclass(frozen=True)
class Shape:
    decoder: Callable[[], Model]
    tower: Callable[[], Model]
    tokens: int  # That both engines are to give an image of a megapixel.


def with_vocabulary(model: Model) -> Model:
    tokens = [*MARKUP, *(f"<0x{byte:02X}>" for byte in range(256))]
    kinds = [3] * len(MARKUP) + [6] * 256
    rest = model.sizes.vocabulary - len(tokens)
    keys = {"model": "llama", "tokens": tokens + [f"word{i}" for i in range(rest)], "token_type": kinds + [1] * rest}
    model = copy.deepcopy(model).key("tokenizer.chat_template", TEMPLATE)
    for name, value in keys.items():
        model.key(f"tokenizer.ggml.{name}", value)  # type: ignore[arg-type]
    return model


def gemma4_e2b() -> Model:
    """With an eighth of the vocabulary, whose tables a prompt hardly reads."""
    local = [layer % 5 != 4 for layer in range(35)]
    widths = [6144] * 15 + [12288] * 20
    model = gemma2(Sizes(35, 1536, 8, 1, 512, 6144, 32768, 131072), "gemma4")
    model.key("attention.sliding_window", 512).key("attention.sliding_window_pattern", local)
    model.key("attention.shared_kv_layers", 20).key("feed_forward_length", widths).rope_factors("rope_freqs")
    for name in ("attention.key_length_swa", "attention.value_length_swa", "rope.dimension_count_swa"):
        model.key(name, 256)
    for index in range(35):
        layer = model.layers([index], head_size=256 if local[index] else 512, ffn_width=widths[index])
        layer.attention().gated_ffn().norms(
            "blk.*.attn_q_norm", "blk.*.attn_k_norm", width=layer.sizes.head_size, gain=0.25
        )
    model.key("embedding_length_per_layer_input", 256).norms("per_layer_proj_norm", width=256)
    model.matrix("per_layer_token_embd", 32768, 35 * 256).matrix("per_layer_model_proj", 35 * 256, 1536)
    return model.matrix("blk.*.inp_gate", 256, 1536).matrix("blk.*.proj", 1536, 256).norms("blk.*.post_norm")


def tower(kind: str, layers: int, outputs: int, mean: float, deviation: float) -> Model:
    """Both towers have the sizes of ViT-Base."""
    model = Model("clip", Sizes(layers, 768, 12, 12, 64, 3072)).without("token_embd")
    sizes = {"block_count": layers, "embedding_length": 768, "feed_forward_length": 3072, "attention.head_count": 12}
    model.keys = {f"vision.{name}": size for name, size in sizes.items()}
    model.key("has_vision_encoder", True).key("projector_type", kind).key("use_gelu", True)
    model.key("vision.image_size", 768).key("vision.patch_size", 16).key("vision.projection_dim", outputs)
    model.key("vision.image_mean", [mean] * 3).key("vision.image_std", [deviation] * 3)
    model.key("vision.attention.layer_norm_epsilon", 1e-6).norms("v.blk.*.ln1", "v.blk.*.ln2")
    model.matrix("v.blk.*.attn_out", 768, 768).matrix("v.blk.*.ffn_up", 3072, 768).matrix("v.blk.*.ffn_down", 768, 3072)
    return model.tensor("v.patch_embd.weight", Tensor((768, 3, 16, 16), 0.0, 768**-0.5))


def qwen35_tower() -> Model:
    model = tower("qwen3vl_merger", 12, 1024, 0.5, 0.5).norms("v.post_ln").matrix("v.position_embd", 48 * 48, 768)
    model.tensor("v.patch_embd.weight.1", model.tensors["v.patch_embd.weight"]).tensor(
        "v.patch_embd.bias", Tensor((768,), 0.0, 0.1)
    )
    model.matrix("v.blk.*.attn_qkv", 3 * 768, 768).matrix("mm.0", 3072, 3072).matrix("mm.2", 1024, 3072)
    sites = "ln1 ln2 attn_qkv attn_out ffn_up ffn_down".split()
    return model.biases(*(f"v.blk.*.{site}" for site in sites), "v.post_ln", "mm.0", "mm.2")


def gemma4_tower() -> Model:
    model = tower("gemma4v", 16, 1536, 0.0, 1.0).matrix("v.position_embd", 2, 10240, 768)
    model.norms("v.blk.*.attn_post_norm", "v.blk.*.ffn_post_norm").norms(
        "v.blk.*.attn_q_norm", "v.blk.*.attn_k_norm", width=64, gain=0.35
    )
    for name in ("attn_q", "attn_k", "attn_v"):
        model.matrix(f"v.blk.*.{name}", 768, 768)
    model.matrix("v.blk.*.ffn_gate", 3072, 768).matrix("mm.input_projection", 1536, 768)
    for site in "attn_q attn_k attn_v attn_out ffn_gate ffn_up ffn_down".split():
        for bound, value in {"input_min": -20.0, "input_max": 20.0, "output_min": -20.0, "output_max": 20.0}.items():
            model.tensor(f"v.blk.*.{site}.{bound}", Tensor((1,), value, 0.0))
    return model


SHAPES = {
    "qwen3.5-0.8b": Shape(lambda: with_vocabulary(PUBLISHED["qwen3.5-0.8b"]), qwen35_tower, 972),
    "gemma-4-e2b": Shape(lambda: with_vocabulary(gemma4_e2b()), gemma4_tower, 280),
}
