"""The models to record. Settings differ from their defaults wherever a conversion could overlook them."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from tools.checkpoints.cases import DELTA_NET, GEMMA, GEMMA4, USUAL
from tools.checkpoints.golden import Golden

FOLDER = Path(__file__).resolve().parents[2] / "tests" / "towers"

MARKUP = [
    *"<pad> <s> </s> <|video|> <|video_pad|> <|vision_start|> <|image_pad|> <|vision_end|>".split(),
    *"<start_of_image> <image_soft_token> <end_of_image> <|image|> <|image> <image|>".split(),
    *"[IMG] [IMG_BREAK] [IMG_END] <|patch|> <|image_start|> <|image_end|>".split(),
    *"<image> <fake_token_around_image> <global-img> <end_of_utterance>".split(),
    *(f"<row_{row}_col_{column}>" for row in (1, 2, 3) for column in (1, 2, 3)),
]
LETTERS = [*"abcdefghijklmnopqrstuvwxyz:?<>|_[]", "Ġ", "Ċ", "ĊĊ"]  # With a space, a line break and two of those.
TOKEN = {name: index for index, name in enumerate(MARKUP + LETTERS)}
TEXT = USUAL | {"vocab_size": len(TOKEN), "max_position_embeddings": 4096, "pad_token_id": 0}

# llama.cpp rounds pixels to 16 bits, in which these leave them exact.
COLOURS = {"image_mean": [120 / 255, 128 / 255, 136 / 255], "image_std": [64 / 255, 128 / 255, 256 / 255]}


@dataclass(frozen=True)
class Case:
    family: str  # Of transformers' classes for the model.
    processor: str  # The same for the processor.
    mark: str  # What the template writes for an image.
    settings: dict[str, Any]
    image_settings: dict[str, Any]
    size: tuple[int, int]  # Of a picture that llama.cpp prepares as transformers does.
    processor_settings: dict[str, Any] = field(default_factory=dict)

    @property
    def template(self) -> str:
        parts = "{% for p in m.content %}{{ '" + self.mark + "' if p.type == 'image' else p.text }}{% endfor %}"
        content = "{% if m.content is string %}{{ m.content }}{% else %}" + parts + "{% endif %}"
        return "{% for m in messages %}<s>{{ m.role }}:\n" + content + "</s>{% endfor %}<s>assistant:"


class TowerGolden(Golden):
    def tensor(self, name: str, shape: list[int]) -> NDArray[Any]:
        values = super().tensor(name, shape)
        if name.endswith("_min"):  # A bound of Gemma 4's products.
            values = -values
        if self.config["model_type"].startswith("gemma4") and name.endswith("q_norm.weight"):
            values = values / 3  # Its scores are not scaled, and large ones would magnify the oracle's own rounding.
        return np.asarray(values.astype(np.float16), np.float32)  # llama.cpp rounds the patches' kernel.


def write_checkpoint(case: Case, golden: Golden, folder: Path) -> Path:
    golden.write_checkpoint(folder)
    tokenizer = Tokenizer(models.BPE(TOKEN, [("Ċ", "Ċ")]))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(MARKUP)
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"bos_token": "<s>", "eos_token": "</s>", "pad_token": "<pad>", "chat_template": case.template}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    (folder / "preprocessor_config.json").write_text(json.dumps(case.image_settings))
    return folder


def picture(width: int, height: int) -> Image.Image:
    """Noise over slopes, so that both near and far patches differ."""
    noise = np.random.RandomState(width * 1000 + height).randint(0, 96, (height, width, 3))
    y, x = np.indices((height, width))
    slopes = np.stack([160 * x // width, 160 * y // height, 80 * ((x // 5 + y // 3) % 3)], axis=2)
    return Image.fromarray((noise + slopes).astype(np.uint8))


def conversation() -> list[dict[str, Any]]:
    """With a picture that must grow or shrink a little, and one that is tall and must shrink a lot."""
    first, second = ({"type": "image", "image": picture(*size)} for size in [(61, 43), (37, 150)])
    words = [{"type": "text", "text": text} for text in ("is this\n", "the same?")]
    return [
        {"role": "user", "content": [first, {"type": "text", "text": "what is it?"}]},
        {"role": "assistant", "content": "a cat"},
        {"role": "user", "content": [words[0], second, words[1]]},
    ]


def model(text: dict[str, Any], tower: dict[str, Any], **more: Any) -> dict[str, Any]:
    return {"text_config": TEXT | text, "vision_config": tower, **more}


def qwen(family: str, processor: str, text: dict[str, Any], size: tuple[int, int] = (56, 40), **tower: Any) -> Case:
    sizes = {"hidden_size": 32, "intermediate_size": 24, "num_heads": 2, "out_hidden_size": 32, "patch_size": 4}
    names = {"image": "image_pad", "video": "video_pad", "vision_start": "vision_start", "vision_end": "vision_end"}
    tokens = {f"{role}_token_id": TOKEN[f"<|{name}|>"] for role, name in names.items()}
    limits = {"patch_size": 4, "size": {"shortest_edge": 12 * 64, "longest_edge": 48 * 64}}
    mark = "<|vision_start|><|image_pad|><|vision_end|>"
    return Case(family, processor, mark, model(text, sizes | tower, **tokens), COLOURS | limits, size)


def gemma4(family: str, text: dict[str, Any], tower: dict[str, Any]) -> Case:
    text = GEMMA4 | {"sliding_window": 96, "vocab_size_per_layer_input": len(TOKEN)} | text
    settings = model(text, tower | {"patch_size": 2, "rms_norm_eps": 0.01}, image_token_id=TOKEN["<|image|>"])
    del settings["text_config"]["rope_theta"]
    colours = {"do_normalize": True, "image_mean": [0, 0, 0], "image_std": [256 / 255] * 3}
    return Case(family, family, "<|image|>", settings, colours | {"patch_size": 2, "max_soft_tokens": 70}, (60, 42))


VIT = {"hidden_size": 32, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 4}
SIGLIP = VIT | {"image_size": 16, "layer_norm_eps": 0.01}
GEMMA4_VIT = VIT | {"num_key_value_heads": 2, "head_dim": 16, "position_embedding_size": 64}
WHOLE_IMAGES = {"hidden_size_per_layer_input": 0, "use_bidirectional_attention": "vision"}
SECTIONS = {"head_dim": 16, "rope_parameters": {"rope_theta": 30.0, "mrope_section": [4, 2, 2]}}
MUSE = {"head_dim": 12, "sliding_window": 24, "num_hidden_layers": 4, "output_multiplier": 0.8}

CASES = {
    "idefics3": Case(
        "Idefics3",
        "Idefics3",
        "<image>",
        model(
            {"model_type": "llama"},
            SIGLIP | {"tie_word_embeddings": False},  # As SmolVLM's tower says, which has no embedding.
            scale_factor=2,
            image_token_id=TOKEN["<image>"],
            pad_token_id=0,
        ),
        COLOURS | {"size": {"longest_edge": 48}, "max_image_size": {"longest_edge": 16}},
        (50, 27),
        {"image_seq_len": 4},
    ),
    "qwen3vl": qwen(
        "Qwen3VL",
        "Qwen3VL",
        SECTIONS | {"num_hidden_layers": 3},
        depth=3,
        num_position_embeddings=25,
        deepstack_visual_indexes=[0, 1],
    ),
    "qwen35": qwen("Qwen3_5", "Qwen3VL", DELTA_NET, depth=2, num_position_embeddings=25),
    "qwen25vl": qwen(
        "Qwen2_5_VL",
        "Qwen2_5_VL",
        {"rope_parameters": {"rope_theta": 30.0, "mrope_section": [2, 1, 1]}},
        (128, 24),  # Wider than a window of 112 pixels, which is the only size that llama.cpp has.
        depth=2,
        fullatt_block_indexes=[1],
    ),
    "gemma3": Case(
        "Gemma3",
        "Gemma3",
        "<start_of_image>",
        model(
            GEMMA | {"sliding_window": 24, "layer_types": ["sliding_attention", "full_attention"]},
            SIGLIP | {"image_size": 24},
            mm_tokens_per_image=9,
            image_token_index=TOKEN["<image_soft_token>"],
        ),
        COLOURS | {"size": {"height": 24, "width": 24}},
        (30, 30),
        {"image_seq_length": 9},
    ),
    "gemma4": gemma4("Gemma4", WHOLE_IMAGES, GEMMA4_VIT | {"standardize": True}),
    "gemma4-small": gemma4("Gemma4", {"hidden_size_per_layer_input": 6}, GEMMA4_VIT | {"use_clipped_linears": True}),
    "gemma4-unified": gemma4(
        "Gemma4Unified",
        {"use_bidirectional_attention": "vision"},
        {"mm_embed_dim": 24, "output_proj_dims": 24, "mm_posemb_size": 32},
    ),
    "pixtral": Case(
        "Mistral3",
        "Pixtral",
        "[IMG]",
        model(
            {"model_type": "mistral", "head_dim": 12, "sliding_window": None, "rms_norm_eps": 1e-5},
            VIT | {"image_size": 64, "hidden_act": "silu"},
            image_token_index=TOKEN["[IMG]"],
        ),
        COLOURS | {"size": {"longest_edge": 64}, "patch_size": 4},
        (40, 24),
        {"patch_size": 4, "spatial_merge_size": 2},
    ),
    "muse-glimmer": Case(
        "MuseGlimmer",
        "MuseGlimmer",
        "<|patch|>",
        model(
            MUSE,
            VIT | {"pos_emb_height": 4, "pos_emb_width": 4},
            out_hidden_size=128,
            projector_hidden_size=24,
            image_token_id=TOKEN["<|patch|>"],
        ),
        COLOURS | {"patch_size": 4},
        (40, 24),
    ),
}
