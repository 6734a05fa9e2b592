"""`norma convert` and `norma quantize` on draft heads."""

import json
import re
from pathlib import Path

import gguf
import numpy as np
import pytest

from tools.checkpoints.golden import Golden, write_safetensors

TESTS = Path(__file__).parents[1]


def contents(path):
    reader = gguf.GGUFReader(path)
    prefix = reader.fields["general.architecture"].contents() + "."
    keys = {name.removeprefix(prefix): field.contents() for name, field in reader.fields.items()}
    return keys, {tensor.name: np.array(tensor.data) for tensor in reader.tensors}


@pytest.fixture
def convert(norma, tmp_path):
    def run(config, weights):
        (tmp_path / "config.json").write_text(json.dumps(config))
        write_safetensors(tmp_path / "model.safetensors", weights)
        norma("convert", tmp_path, "--outfile", tmp_path / "out.gguf", "--outtype", "f32")
        return contents(tmp_path / "out.gguf")

    return run


LAYER = {
    "attn_norm": "input_layernorm",
    "attn_norm_2": "hidden_norm",
    "attn_output": "self_attn.o_proj",
    "attn_sinks.weight": "self_attn.attention_sink_bias",
    "ffn_norm": "post_attention_layernorm",
    "layer_output_scale.weight": "layer_scalar",
    **{f"attn_{x}": f"self_attn.{x}_proj" for x in "qkv"},
    **{f"attn_{x}_norm": f"self_attn.{x}_norm" for x in "qk"},
    **{f"ffn_{x}": f"mlp.{x}_proj" for x in ("gate", "up", "down")},
}
ENDS = {"token_embd": "embed_tokens", "output_norm": "norm", "output": "lm_head", "fc": "fc", "d2t": "d2t"}


def as_checkpoint(tensors, layer, names=()):
    """A fixture's tensors under the publisher's names. `layer` has a place for a layer's number."""
    weights = {}
    for name, values in tensors.items():
        number, site = re.fullmatch(r"(?:blk\.(\d+)\.)?(.*)", name).groups()
        known = (ENDS if number is None else LAYER) | dict(names)
        own = known.get(site) or known[site.removesuffix(".weight")] + ".weight"
        weights[own if number is None else layer.format(number) + own] = values
    if "d2t" in weights:
        weights["d2t"] = weights["d2t"] - np.arange(len(weights["d2t"]))
    return weights


def fixture(name):
    """Its draft logits are libllama's, so it shows how llama.cpp lays the head out."""
    keys, tensors = contents(TESTS / f"fixtures/heads/{name}.gguf")
    tensors.pop("rope_freqs.weight", None)
    return keys, tensors


def assert_same(converted, expected, *but):
    (keys, tensors), (expected_keys, expected_tensors) = converted, expected
    for name, value in expected_keys.items():
        if not name.startswith(("GGUF.", "norma.", "tokenizer.ggml.model", *but)):
            assert keys[name] == value, name
    assert tensors.keys() - {"rope_freqs.weight"} == expected_tensors.keys()
    for name, values in expected_tensors.items():
        np.testing.assert_array_equal(tensors[name], values, name, strict=True)


SIZES = {
    "vocab_size": 48,
    "hidden_size": 24,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "rms_norm_eps": 0.03,
    "rope_theta": 100.0,
}


@pytest.mark.parametrize("is_nested", [False, True])
def test_eagle3(convert, is_nested):
    expected = fixture("eagle3-listed-tokens")
    weights = as_checkpoint(expected[1], "layers.{}." if is_nested else "midlayer.") | {"t2d": np.ones(48, np.uint8)}
    for name, rows in weights.items():
        if name.endswith(("q_proj.weight", "k_proj.weight")):  # transformers turns a head's halves.
            weights[name] = rows.reshape(-1, 3, 2, 40).swapaxes(1, 2).reshape(rows.shape)
    layer = SIZES | {"hidden_size": 20, "head_dim": 6, "intermediate_size": 28, "num_hidden_layers": 1}
    config = {"draft_vocab_size": 19, "target_hidden_size": 24, "norm_before_residual": True}
    taps = {"eagle_aux_hidden_state_layer_ids": [0, 2, 3]}
    if is_nested:
        config |= {"architectures": ["Eagle3Speculator"], "transformer_layer_config": layer, **taps}
    else:
        config |= {"architectures": ["LlamaForCausalLM"], "eagle_config": taps, **layer}
    assert_same(convert(config, weights), expected)


def test_dflash(convert):
    expected = fixture("dflash-windowed")
    own = {"mask_token_id": 46, "target_layer_ids": [-1, 0], "attention_value_scale": 0.7, "input_embedding_scale": 2}
    config = SIZES | {"architectures": ["DFlashDraftModel"], "dflash_config": own, "block_size": 5, "head_dim": 10}
    config |= {"num_hidden_layers": 2, "intermediate_size": 12, "is_causal": False, "sliding_window": 7}
    config |= {"layer_types": ["sliding_attention", "full_attention"]}
    weights = as_checkpoint(expected[1], "layers.{}.", {"enc.output_norm": "hidden_norm"})
    assert_same(convert(config, weights), expected, "attention.scale")


def test_gemma4_assistant(convert):
    expected = fixture("gemma4-assistant")
    names = {
        "post_attention_norm": "post_attention_layernorm",
        "ffn_norm": "pre_feedforward_layernorm",
        "post_ffw_norm": "post_feedforward_layernorm",
        "nextn.pre_projection": "pre_projection",
        "nextn.post_projection": "post_projection",
    }
    weights = as_checkpoint(expected[1], "model.layers.{}.", names)
    weights["masked_embedding.token_ordering"] = np.arange(48)
    text = SIZES | {"hidden_size": 14, "intermediate_size": 12, "num_hidden_layers": 3, "sliding_window": 5}
    text |= {"head_dim": 6, "global_head_dim": 10, "attention_k_eq_v": True, "num_global_key_value_heads": 1}
    text["layer_types"] = ["sliding_attention", "sliding_attention", "full_attention"]
    text["rope_parameters"] = {
        "full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.4, "rope_theta": 10000.0},
        "sliding_attention": {"rope_type": "default", "rope_theta": 30.0},
    }
    config = {"architectures": ["Gemma4AssistantForCausalLM"], "backbone_hidden_size": 24, "text_config": text}
    keys, tensors = convert(config, weights)
    assert_same((keys, tensors), expected, "feed_forward_length", "rope.freq_base")
    assert keys["rope.freq_base_swa"] == 30 and "rope_freqs.weight" in tensors


def under_mtp(depth):
    names = {"eh_proj": "fc", "enorm": "pre_fc_norm_embedding", "hnorm": "pre_fc_norm_hidden"}
    return "mtp.layers.0.", {
        f"nextn.{to}": f"mtp.{name}" for to, name in (names | {"shared_head_norm": "norm"}).items()
    }


def numbered(final_norm="shared_head.norm", to="nextn.shared_head_norm", start="model.layers.{}."):
    def layout(depth):
        layer = start.format(depth)
        return layer, {f"nextn.{name}": layer + name for name in ("eh_proj", "enorm", "hnorm")} | {
            to: layer + final_norm
        }

    return layout


@pytest.mark.parametrize(
    ("golden", "like", "layout", "offset"),
    [
        ("qwen35", 1, under_mtp, 1),
        ("qwen35moe", 1, under_mtp, 1),
        ("qwen3next", 1, under_mtp, 1),
        ("mellum", 0, under_mtp, 0),
        ("glm4moe", 1, numbered(), 0),
        ("deepseek2-v3", 1, numbered(), 0),
        ("deepseek32", 1, numbered(), 0),
        ("glm-dsa", 1, numbered(), 0),
        ("hy_v3", 1, numbered("final_layernorm"), 0),
        ("bailingmoe3", 1, numbered("final_layernorm", "layer_output_norm"), 0),
        ("mimo2", 1, numbered("final_layernorm", "layer_output_norm", "model.mtp.layers.0."), 0),
        ("step35", 1, numbered("transformer.shared_head.norm"), 1),
    ],
)
def test_an_mtp_layer_converts_as_the_decoders_layers_do(convert, golden, like, layout, offset):
    recorded = Golden.load(TESTS / f"checkpoints/{golden}.npz")
    weights = recorded.weights()
    keys, expected = convert(recorded.config, weights)
    depth, width = keys["block_count"], keys["embedding_length"]
    assert "nextn_predict_layers" not in keys

    layer, own = layout(depth)
    source = re.compile(rf"^(model\.|language_model\.)+layers\.{like}\.")
    weights |= {source.sub(layer, name): values for name, values in weights.items() if source.match(name)}
    expected |= {name.replace(f"blk.{like}.", f"blk.{depth}."): values for name, values in expected.items()}
    for number, (to, name) in enumerate(own.items()):
        weights[f"{name}.weight"] = np.full((width, 2 * width) if "proj" in to else width, number, np.float32)
        expected[f"blk.{depth}.{to}.weight"] = weights[f"{name}.weight"] + (0 if "proj" in to else offset)
    for name, value in keys.items():
        if isinstance(value, list) and len(value) == depth and not name.startswith("rope."):
            keys[name] = [*value, 0 if "clamp" in name else True if "indexer" in name else value[like]]
    keys |= {"block_count": depth + 1, "nextn_predict_layers": 1}
    expected.pop("rope_freqs.weight", None)
    assert_same(convert(recorded.config, weights), (keys, expected))


def test_an_mtp_layers_tables_are_kept_unless_they_are_the_models(convert):
    recorded = Golden.load(TESTS / "checkpoints/deepseek2-v3.npz")
    weights = recorded.weights()
    weights["model.layers.2.eh_proj.weight"] = np.ones((32, 64), np.float32)
    for factor in 1, 2:
        weights["model.layers.2.embed_tokens.weight"] = factor * weights["model.embed_tokens.weight"]
        weights["model.layers.2.shared_head.head.weight"] = factor * weights["lm_head.weight"]
        kept = {name.split(".")[3] for name in convert(recorded.config, weights)[1] if name.startswith("blk.2.")}
        assert kept == ({"eh_proj"} if factor == 1 else {"eh_proj", "embed_tokens", "shared_head_head"})


@pytest.mark.parametrize("name", ["eagle3-listed-tokens", "dflash-windowed", "gemma4-assistant", "mtp-qwen35"])
def test_quantizing_keeps_a_heads_tensors_and_its_list_of_tokens(norma, tmp_path, name):
    path = TESTS / f"fixtures/heads/{name}.gguf"
    norma("quantize", path, tmp_path / "out.gguf", "Q8_0")
    before, after = contents(path)[1], contents(tmp_path / "out.gguf")[1]
    assert list(after) == list(before) and after["blk.0.ffn_up.weight"].dtype == np.float16
    if "d2t" in before:
        np.testing.assert_array_equal(after["d2t"], before["d2t"], strict=True)
