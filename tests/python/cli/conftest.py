"""A tiny model with a vocabulary of bytes and a chat template."""

import gguf
import numpy as np
import pytest

TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
SPECIAL = ["<unk>", "<s>", "<|im_end|>", "<|im_start|>"]


def write_model(path, architecture="llama", template=TEMPLATE, seed=0, special=SPECIAL, sampling=()):
    """Byte b is token 4 + b. It writes lower-case letters, and never ends a reply by itself."""
    width, hidden = 32, 64
    tokens = special + [f"<0x{byte:02X}>" for byte in range(256)]
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_context_length(1 << 16)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(hidden)
    writer.add_block_count(1)
    writer.add_head_count(2)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    writer.add_token_types([2, 3, 3, 3] + [6] * 256)
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)
    writer.add_add_space_prefix(False)
    for key, value in sampling:
        getattr(writer, f"add_sampling_{key}")(value)
    if template:
        writer.add_chat_template(template)

    random = np.random.default_rng(seed)
    shapes = {"token_embd": (len(tokens), width), "output": (len(tokens), width), "blk.0.ffn_down": (width, hidden)}
    shapes |= {f"blk.0.ffn_{name}": (hidden, width) for name in ("gate", "up")}
    shapes |= {f"blk.0.attn_{name}": (width, width) for name in ("q", "k", "v", "output")}
    weights = {name: random.normal(0, 0.4, shape) for name, shape in shapes.items()}
    weights |= {name: np.ones(width) for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm")}
    # Only letters have logits other than 0, in opposite pairs, so some are always far ahead.
    letters = 8 * weights["output"][:13]
    weights["output"][:] = 0
    weights["output"][4 + ord("a") : 4 + ord("z") + 1] = np.concatenate([letters, -letters])
    for name, values in weights.items():
        writer.add_tensor(f"{name}.weight", values.astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


@pytest.fixture(scope="session")
def make_model(tmp_path_factory):
    return lambda **options: write_model(tmp_path_factory.mktemp("model") / "tiny.gguf", **options)


@pytest.fixture(scope="session")
def tiny(make_model):
    return make_model()


@pytest.fixture(scope="session")
def refusal(norma):
    """Runs a command that must fail with one line on stderr and nothing on stdout, and returns the line."""

    def run(*args, **options):
        process = norma(*args, check=False, **options)
        assert (process.returncode, process.stdout) == (1, "")
        [line] = process.stderr.splitlines()
        return line

    return run
