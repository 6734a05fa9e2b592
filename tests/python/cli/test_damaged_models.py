"""Damaged files are refused with their cause, and odd ones run, all within 4 GiB of address space."""

import resource
import struct
import subprocess
from dataclasses import dataclass, field, replace

import gguf
import numpy as np
import pytest

UP, EMBEDDING = "blk.0.ffn_up.weight", "token_embd.weight"
FORMATS = {0: "B", 2: "H", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
U8, U16, U32, I32, F32, BOOL, STRING, ARRAY, U64, I64, F64 = 0, 2, 4, 5, 6, 7, 8, 9, 10, 11, 12
NAN, INFINITY = float("nan"), float("inf")


def encoded(kind, value):
    """Bytes stand for themselves, and an array is its type and its values."""
    if isinstance(value, bytes):
        return value
    if kind == STRING:
        return struct.pack("<Q", len(value.encode())) + value.encode()
    if kind == ARRAY:
        return struct.pack("<IQ", value[0], len(value[1])) + b"".join(encoded(value[0], each) for each in value[1])
    return struct.pack(f"<{FORMATS[kind]}", value)


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: list
    kind: int
    data: bytes
    offset: int | None = None


@dataclass(frozen=True)
class Model:
    """A GGUF file in parts, which need not make sense."""

    keys: list
    tensors: list
    header: dict = field(default_factory=dict)

    @classmethod
    def read(cls, path):
        reader = gguf.GGUFReader(path)
        fields = [each for each in reader.fields.values() if not each.name.startswith("GGUF.")]
        keys = [(f.name, f.types[0], (f.types[1], f.contents()) if f.types[1:] else f.contents()) for f in fields]
        return cls(keys, [Tensor(t.name, t.shape.tolist(), t.tensor_type, t.data.tobytes()) for t in reader.tensors])

    def key(self, name, kind=None, value=None):
        """Replaces a key, or with no value removes it."""
        others = [key for key in self.keys if key[0] != name]
        return replace(self, keys=others + [(name, kind, value)] * (value is not None))

    def tensor(self, which, /, **changes):
        return replace(self, tensors=[replace(t, **changes) if t.name == which else t for t in self.tensors])

    def values(self, name):
        [tensor] = [tensor for tensor in self.tensors if tensor.name == name]
        return np.frombuffer(tensor.data, np.float32).reshape(tensor.shape[::-1]).copy()

    def weight(self, name, place, value):
        values = self.values(name)
        values[place] = value
        return self.tensor(name, data=values.tobytes())

    def stored_as(self, kind, last_bytes=b"", at=0):
        """With UP in another type, and some bytes of its last block replaced."""
        kind = gguf.GGMLQuantizationType[kind]
        data = bytearray(gguf.quants.quantize(self.values(UP), kind).tobytes())
        start = len(data) - gguf.GGML_QUANT_SIZES[kind][1] + at
        data[start : start + len(last_bytes)] = last_bytes
        return self.tensor(UP, kind=kind, data=bytes(data))

    def template(self, source):
        return self.key("tokenizer.chat_template", STRING, source)

    def __bytes__(self):
        header = {"version": 3, "tensors": len(self.tensors), "keys": len(self.keys), "alignment": 32} | self.header
        start = b"GGUF" + struct.pack("<IQQ", header["version"], header["tensors"], header["keys"])
        start += b"".join(encoded(STRING, n) + struct.pack("<I", kind) + encoded(kind, v) for n, kind, v in self.keys)
        data = b""
        for t in self.tensors:
            data += bytes(-len(data) % header["alignment"])
            place = len(data) if t.offset is None else t.offset
            start += encoded(STRING, t.name) + struct.pack(
                f"<I{len(t.shape)}qIQ", len(t.shape), *t.shape, t.kind, place
            )
            data += t.data
        return start + bytes(-len(start) % header["alignment"]) + data


def zeroed(model, first, end):
    whole = bytes(model)
    return whole[:first] + bytes(len(whole[first:end])) + whole[first + len(whole[first:end]) :]


def with_a_gap(model):
    """Zeros from within a row of one matrix, over a layer's norms, and into the next."""
    last = [tensor for tensor in model.tensors if tensor.name in (UP, "output_norm.weight")]
    model = replace(model, tensors=[tensor for tensor in model.tensors if tensor not in last] + last)
    norm = bytes(model).index(np.ones(32, np.float32).tobytes())
    return zeroed(model, norm - 1000, norm + 1000)


def first_shard(model):
    return model.key("split.count", U16, 2).key("split.no", U16, 0)


def with_experts(model, count):
    model = model.key("llama.expert_count", U32, count).key("llama.expert_used_count", U32, 1)
    shapes = {
        "gate_inp": [32, count],
        "gate_exps": [32, 1, count],
        "up_exps": [32, 1, count],
        "down_exps": [1, 32, count],
    }
    ones = np.ones(32 * count, np.float32).tobytes()
    experts = [Tensor(f"blk.0.ffn_{name}.weight", shape, 0, ones) for name, shape in shapes.items()]
    others = [tensor for tensor in model.tensors if "ffn" not in tensor.name or "norm" in tensor.name]
    return replace(model.key("llama.feed_forward_length", U32, 1), tensors=others + experts)


ENDLESS = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"
DOUBLING = "{% set n = namespace(s='a') %}{% for i in range(99) %}{% set n.s = n.s ~ n.s %}{% endfor %}"

# How to damage a model, and what the message must say.
DAMAGED = {
    "empty": (lambda m: b"", "is empty"),
    "cut off in the header": (lambda m: bytes(m)[:300], "cut off"),
    "cut off in the weights": (lambda m: bytes(m)[:-1], "cut off"),
    "all zeros": (lambda m: bytes(len(bytes(m))), "unfinished download"),
    "zeros from the header on": (lambda m: zeroed(m, 24, None), "zero-filled"),
    "zeros at the end": (lambda m: zeroed(m, 50001, None), "zero-filled"),
    "zeros in the middle": (with_a_gap, "zero-filled"),
    "an HTML page": (lambda m: b"\n<!DOCTYPE html><title>404</title>", "HTML page"),
    "a Git LFS pointer": (lambda m: b"version https://git-lfs.github.com/spec/v1\nsize 9\n", "Git LFS"),
    "a missing shard": (first_shard, "shard 2 of 2 is missing"),
    "a later shard": (lambda m: first_shard(m).key("split.no", U16, 1), "open the first"),
    "a future version": (lambda m: replace(m, header={"version": 4}), "version 4"),
    "big-endian": (lambda m: replace(m, header={"version": 3 << 24}), "big-endian"),
    "too many tensors": (lambda m: replace(m, header={"tensors": 2**62}), f"{2**62} tensors"),
    "too many keys": (lambda m: replace(m, header={"keys": 2**32}), f"{2**32} keys"),
    "a huge string": (lambda m: m.key("a", STRING, struct.pack("<Q", 2**33)), "key 'a'"),
    "a huge array": (lambda m: m.key("a", ARRAY, struct.pack("<IQ", STRING, 2**40)), "no room for an array"),
    "nested arrays": (lambda m: m.key("a", ARRAY, struct.pack("<IQ", ARRAY, 1) * 9999), "arrays of arrays"),
    "an unknown kind of value": (lambda m: m.key("a", 77, b""), "type of value 77"),
    "a key twice": (lambda m: replace(m, keys=m.keys + m.keys[:1]), "appears twice"),
    "no alignment": (lambda m: m.key("general.alignment", U32, 0), "general.alignment"),
    "five dimensions": (lambda m: m.tensor(UP, shape=[1] * 5), "5 dimensions"),
    "a negative size": (lambda m: m.tensor(UP, shape=[32, -64]), "impossible shape"),
    "sizes that overflow": (lambda m: m.tensor(UP, shape=[2**32, 2**32]), "impossible shape"),
    "a wrong shape": (lambda m: m.tensor(UP, shape=[64, 32]), f"'{UP}' has shape"),
    "part of a block": (lambda m: m.tensor(UP, kind=gguf.GGMLQuantizationType.Q4_K), "whole Q4_K blocks"),
    "an unknown type": (lambda m: m.tensor(UP, kind=999), "type 999"),
    "an offset that wraps": (lambda m: m.tensor(UP, offset=2**64 - 32), "past its end"),
    "a misaligned offset": (lambda m: m.tensor(UP, offset=3), "multiple of the alignment"),
    "overlapping tensors": (lambda m: m.tensor(UP, offset=0), "overlap"),
    "a tensor twice": (lambda m: replace(m, tensors=m.tensors[:1] + m.tensors), "appears twice"),
    "a missing tensor": (lambda m: m.tensor(UP, name="other"), f"no tensor '{UP}'"),
    "a name that moves the cursor": (lambda m: m.key("general.architecture", STRING, "a\n\x1b[2J"), r"a\n\x1b[2J"),
    "a numeric architecture": (lambda m: m.key("general.architecture", U32, 1), "general.architecture"),
    "a count as text": (lambda m: m.key("llama.block_count", STRING, "1"), "llama.block_count"),
    "an epsilon as a flag": (lambda m: m.key("llama.attention.layer_norm_rms_epsilon", BOOL, True), "rms_epsilon"),
    "tokens as numbers": (lambda m: m.key("tokenizer.ggml.tokens", ARRAY, (U8, [1] * 260)), "ggml.tokens"),
    "scores as bytes": (lambda m: m.key("tokenizer.ggml.scores", ARRAY, (U8, [1] * 260)), "ggml.scores"),
    "a template as a number": (lambda m: m.key("tokenizer.chat_template", U32, 1), "chat_template"),
    "no layers": (lambda m: m.key("llama.block_count", U32, 0), "llama.block_count"),
    "too many layers": (lambda m: m.key("llama.block_count", U32, 1025), "1025 layers"),
    "too many experts": (lambda m: with_experts(m, 2049), "2049 experts"),
    "too long a context": (lambda m: m.key("llama.context_length", U32, 2**24 + 1), "context_length"),
    "no heads": (lambda m: m.key("llama.attention.head_count", U32, 0), "head_count"),
    "heads that do not group": (lambda m: m.key("llama.attention.head_count_kv", U32, 3), "head"),
    "a huge width": (lambda m: m.key("llama.embedding_length", U32, 2**31 - 1), "embedding_length"),
    "a huge head": (lambda m: m.key("llama.attention.key_length", U32, 2**24), "head"),
    "no context": (lambda m: m.key("llama.context_length", U32, 0), "context_length"),
    "rotation past the head": (lambda m: m.key("llama.rope.dimension_count", U32, 2**24), "rotates"),
    "a RoPE base of 0": (lambda m: m.key("llama.rope.freq_base", F32, 0), "RoPE"),
    "a negative RoPE factor": (lambda m: m.key("llama.rope.scaling.factor", F32, -2), "RoPE"),
    "an epsilon of NaN": (lambda m: m.key("llama.attention.layer_norm_rms_epsilon", F32, NAN), "epsilon"),
    "a negative epsilon": (lambda m: m.key("llama.attention.layer_norm_rms_epsilon", F32, -1), "epsilon"),
    "no tokens": (lambda m: m.key("tokenizer.ggml.tokens", ARRAY, (STRING, [])), "no tokens"),
    "too few token types": (lambda m: m.key("tokenizer.ggml.token_type", ARRAY, (I32, [1])), "1 token types"),
    "too few scores": (lambda m: m.key("tokenizer.ggml.scores", ARRAY, (F32, [1])), "scores"),
    "scores of NaN": (lambda m: m.key("tokenizer.ggml.scores", ARRAY, (F32, [NAN] * 260)), "score"),
    "a BOS past the vocabulary": (lambda m: m.key("tokenizer.ggml.bos_token_id", U32, 260), "bos_token_id"),
    "an EOS past the vocabulary": (lambda m: m.key("tokenizer.ggml.eos_token_id", U32, 10**6), "eos_token_id"),
    "tokens with no embedding": (
        lambda m: m.tensor(EMBEDDING, shape=[32, 10]).tensor("output.weight", shape=[32, 10]),
        "vocabulary of 10",
    ),
    "a broken template": (lambda m: m.template("{% for m in messages %}"), "template"),
    "a template that says nothing": (lambda m: m.template("{# #}"), "template"),
    "an endless template": (lambda m: m.template(ENDLESS), "steps"),
    "a template that recurs": (lambda m: m.template("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}"), "deeper"),
    "a template that doubles": (lambda m: m.template(DOUBLING), "template"),
    "a norm with NaN": (lambda m: m.weight("output_norm.weight", 3, NAN), "'output_norm.weight'"),
    "a weight of NaN": (lambda m: m.weight(UP, (63, 31), NAN), f"'{UP}'"),
    "an infinite weight": (lambda m: m.weight("blk.0.attn_k.weight", (0, 0), INFINITY), "'blk.0.attn_k.weight'"),
    "an infinite half": (lambda m: m.stored_as("F16", b"\x00\xfc"), f"'{UP}'"),
    "a scale of NaN": (lambda m: m.stored_as("Q8_0", b"\x01\x7e"), f"'{UP}'"),
    "an infinite offset": (lambda m: m.stored_as("Q4_1", b"\x00\x7c", at=2), f"'{UP}'"),
    "an embedding with NaN": (lambda m: m.weight(EMBEDDING, 4 + ord("H"), NAN), f"'{EMBEDDING}'"),
    "logits that overflow": (lambda m: m.weight("output.weight", ..., 3e38), "output is not finite"),
}

ODD = {
    "version 2": lambda m: replace(m, header={"version": 2}),
    "a large alignment": lambda m: replace(m.key("general.alignment", U32, 4096), header={"alignment": 4096}),
    "bytes after the end": lambda m: bytes(m) + b"\x00more\x00",
    "tensors in reverse": lambda m: replace(m, tensors=m.tensors[::-1]),
    "a dimension of 1": lambda m: m.tensor(UP, shape=[32, 64, 1, 1]),
    "other widths of number": lambda m: m.key("llama.block_count", I64, 1).key("llama.rope.freq_base", F64, 1e4),
    "unknown keys": lambda m: m.key("a\x00b", ARRAY, (U64, [])).key(
        "general.name", STRING, b"\x01" + bytes(7) + b"\xff"
    ),
    "a context of millions": lambda m: m.key("llama.context_length", U32, 2**24),
    "one shard": lambda m: m.key("split.count", U16, 1),
    "a padding token of -1": lambda m: m.key("tokenizer.ggml.padding_token_id", U32, 2**32 - 1),
    "NaN in an embedding that is not used": lambda m: m.weight(EMBEDDING, 4 + ord("~"), NAN),
}


@pytest.fixture(scope="module")
def sound(tiny):
    return Model.read(tiny)


@pytest.fixture
def answer(build_dir, tmp_path):
    def run(model, *flags):
        path = tmp_path / "model-00001-of-00002.gguf"
        path.write_bytes(bytes(model))
        return subprocess.run(
            [build_dir / "norma", "run", "-m", path, "-p", "Hi", "-n", "8", "--temp", "0", "-t", "2", *flags],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30)),
        )

    return run


@pytest.mark.parametrize("name", DAMAGED)
def test_a_damaged_model_is_refused_with_the_cause(answer, sound, name):
    damage, cause = DAMAGED[name]
    process = answer(damage(sound))
    assert (process.returncode, process.stdout.strip()) == (1, "")
    assert cause in process.stderr.splitlines()[-1]


@pytest.mark.parametrize("name", ODD)
def test_an_odd_model_gives_the_same_answer(answer, sound, name):
    expected, process = answer(sound), answer(ODD[name](sound))
    assert process.returncode == 0, process.stderr
    assert process.stdout == expected.stdout and len(process.stdout.strip()) == 8


def test_a_layer_of_zeros_is_no_gap(answer, sound):
    model = sound.weight("blk.0.attn_output.weight", ..., 0).weight("blk.0.attn_norm.weight", ..., 0)
    assert answer(model).returncode == 0


def test_a_broken_template_can_be_replaced(answer, sound):
    assert answer(sound.template("{% if"), "--chat-template", "chatml").stdout == answer(sound).stdout
