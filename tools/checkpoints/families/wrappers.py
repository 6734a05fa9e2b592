"""The classes that put an image tower or an audio encoder before one of several decoders."""

from typing import Any

from tools.checkpoints.cases import DELTA_NET, GRANITE, GROUPED, USUAL, VISION, Case
from tools.checkpoints.families import glm, qwen, recurrent

PATCHES = VISION | {"image_size": 8, "patch_size": 4}
CLIP = PATCHES | {"model_type": "clip_vision_model"}
PIXTRAL = PATCHES | {"model_type": "pixtral", "head_dim": 8}

WHISPER = {"d_model": 16, "encoder_layers": 1, "encoder_attention_heads": 2, "encoder_ffn_dim": 8, "num_mel_bins": 8}
SOUND = VISION | {"num_mel_bins": 8, "max_source_positions": 4}
QWEN_SOUND = WHISPER | {"max_source_positions": 4, "output_dim": 32, "downsample_hidden_size": 4}


def wrapped(family: str, decoder: str, text: dict[str, Any], tower: dict[str, Any], **settings: Any) -> Case:
    parts = {"text_config": text | {"model_type": decoder}, "vision_config": tower}
    return Case(f"{family}ForConditionalGeneration", parts | settings)


def hearing(family: str, decoder: str, text: dict[str, Any], encoder: dict[str, Any]) -> Case:
    parts = {"text_config": USUAL | text | {"model_type": decoder}, "audio_config": encoder}
    return Case(f"{family}ForConditionalGeneration", parts)


def omni(family: str, text: dict[str, Any], tower: dict[str, Any]) -> Case:
    thinker = {"text_config": USUAL | text, "vision_config": tower, "audio_config": QWEN_SOUND}
    return Case(f"{family}ForConditionalGeneration", {"thinker_config": thinker, "enable_audio_output": False})


CASES = {
    "deepseek2-kimi-k25": wrapped(
        "Kimi_K25",
        "deepseek_v3",
        USUAL | GROUPED,
        VISION | {"patch_size": 2, "pos_emb_height": 2, "pos_emb_width": 2},
        projection_hidden_size=16,
    ),
    "glm4-46v": wrapped("Glm46V", "glm4v_text", USUAL | glm.HALF_TURNED, glm.TOWER),
    "granite-speech": Case(
        "GraniteSpeechForConditionalGeneration",
        {
            "text_config": USUAL | GRANITE | {"model_type": "granite"},
            "encoder_config": {"num_layers": 1, "hidden_dim": 16, "num_heads": 2, "dim_head": 8, "max_pos_emb": 200},
            "projector_config": VISION | {"model_type": "blip_2_qformer", "encoder_hidden_size": 16},
            "has_lora_adapter": False,
        },
    ),
    "granite-vision": wrapped(
        "Granite4Vision",
        "granite4_vision_text",
        USUAL | GRANITE,
        CLIP | {"hidden_size": 64},
        qformer_config={"model_type": "blip_2_qformer", "intermediate_size": 8, "num_hidden_layers": 1},
        downsample_rate="1/2",
        deepstack_layer_map=[[-1, 0]],
    ),
    "llama-glm-asr": hearing("GlmAsr", "llama", {"head_dim": 12}, SOUND),
    "llama-voxtral": hearing("Voxtral", "llama", {"head_dim": 12}, SOUND),
    "qwen2-audio": hearing("Qwen2Audio", "qwen2", {}, WHISPER | {"max_source_positions": 4}),
    "qwen2-flamingo": hearing("AudioFlamingo3", "qwen2", {}, SOUND),
    "qwen2vl-omni": omni(
        "Qwen2_5Omni", {"rope_scaling": {"rope_type": "default", "mrope_section": [2, 1, 1]}}, qwen.TOWER
    ),
    "qwen3-asr": hearing("Qwen3ASR", "qwen3", {"head_dim": 12}, QWEN_SOUND),
    "qwen3vlmoe-omni": omni("Qwen3OmniMoe", qwen.INTERLEAVED | qwen.ROUTED, qwen.DEEP_STACK),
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
