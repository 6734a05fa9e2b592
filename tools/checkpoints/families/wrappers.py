"""The classes that put an image tower before one of several decoders."""

from typing import Any

from tools.checkpoints.cases import DELTA_NET, GROUPED, USUAL, VISION, Case
from tools.checkpoints.families import glm, recurrent

PATCHES = VISION | {"image_size": 8, "patch_size": 4}
CLIP = PATCHES | {"model_type": "clip_vision_model"}
PIXTRAL = PATCHES | {"model_type": "pixtral", "head_dim": 8}


def wrapped(family: str, decoder: str, text: dict[str, Any], tower: dict[str, Any], **settings: Any) -> Case:
    parts = {"text_config": text | {"model_type": decoder}, "vision_config": tower}
    return Case(f"{family}ForConditionalGeneration", parts | settings)


CASES = {
    "deepseek2-kimi-k25": wrapped(
        "Kimi_K25",
        "deepseek_v3",
        USUAL | GROUPED,
        VISION | {"patch_size": 2, "pos_emb_height": 2, "pos_emb_width": 2},
        projection_hidden_size=16,
    ),
    "glm4-46v": wrapped("Glm46V", "glm4v_text", USUAL | glm.HALF_TURNED, glm.TOWER),
    "lfm3-vision": wrapped(
        "Lfm3Vl",
        "lfm3",
        recurrent.CASES["lfm3"].settings,
        VISION | {"num_key_value_heads": 2, "patch_size": 2, "layer_types": ["full_attention"]},
        projector_hidden_size=8,
    ),
    "llama-llava": wrapped("Llava", "llama", USUAL, CLIP),
    "llama-llava-next": wrapped("LlavaNext", "llama", USUAL, CLIP),
    "mistral3-pixtral": wrapped("Llava", "mistral", USUAL | {"sliding_window": 5}, PIXTRAL),
    "qwen2-llava": wrapped("LlavaOnevision", "qwen2", USUAL, PATCHES | {"model_type": "siglip_vision_model"}),
    "qwen2-internvl": wrapped("InternVL", "qwen2", USUAL, PATCHES),
    "qwen3-lighton": wrapped("LightOnOcr", "qwen3", USUAL | {"head_dim": 12}, PIXTRAL),
    "qwen35-minicpm": wrapped(
        "MiniCPMV4_6",
        "qwen3_5_text",
        {name: value for name, value in USUAL.items() if name != "rope_theta"} | DELTA_NET,
        PATCHES | {"insert_layer_id": 0},
        insert_layer_id=0,
    ),
}
