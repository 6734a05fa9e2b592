"""The installed libraries: what they export, the examples built against them, and the C interface."""

import ctypes
import json
import os
import re
import subprocess
from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    byref,
    c_char,
    c_char_p,
    c_float,
    c_int,
    c_int32,
    c_size_t,
    c_uint64,
    c_void_p,
)
from pathlib import Path

import gguf
import numpy as np
import pytest
from PIL import Image
from server_support import BOS, HELLO, ids_of

from tools.encoders.tiny import PAIRS, TEXTS

ROOT = Path(__file__).parents[3]
FAILED, CONTEXT_EXCEEDED, CANCELLED = 1, 2, 3


def output_of(*command, **options):
    process = subprocess.run(command, capture_output=True, text=True, **options)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


@pytest.fixture(scope="module")
def libraries(prefix):
    return next(prefix.rglob("libnorma.a")).parent


@pytest.mark.parametrize("name", ["libnorma.so", "libnorma.a"])
def test_a_library_exports_the_public_headers_and_nothing_else(libraries, name):
    scope = "--dynamic" if name.endswith(".so") else "--extern-only"
    symbols = output_of("nm", scope, "--defined-only", "--demangle", "--just-symbols", libraries / name).splitlines()
    headers = "".join(path.read_text() for path in (ROOT / "include/norma").iterdir())
    functions = set(re.findall(r"(norma_\w+)\(", headers))
    marked = re.findall(r"NORMA_EXPORT (?:\S+ (?=\w+\())?(\w+)", headers)
    member = r"(::(~?\w+|operator==?))?(\[abi:cxx11\])?(\(|$)"
    public = f"((typeinfo|typeinfo name|vtable) for )?norma::({'|'.join(marked)}){member}"
    assert {symbol for symbol in symbols if not re.match(public, symbol)} == functions


def test_a_separate_project_builds_the_examples(prefix, tmp_path, greeter_file):
    warnings = "-Wall -Wextra -Wpedantic -Werror"
    environment = os.environ | {"CFLAGS": warnings, "CXXFLAGS": warnings}
    output_of(
        "cmake", "-S", ROOT / "examples", "-B", tmp_path, "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}", env=environment
    )
    output_of("cmake", "--build", tmp_path)
    assert re.fullmatch('Grüß dich\nSure: "(yes|no)"\n', output_of(tmp_path / "chat", greeter_file, "Hi"))
    assert output_of(tmp_path / "complete", greeter_file, "Hi") == "Grüß dich"
    assert "libnorma" not in output_of("ldd", tmp_path / "complete")
    for program in ("chat", "complete"):
        process = subprocess.run([tmp_path / program, "missing.gguf", "Hi"], capture_output=True, text=True)
        assert process.returncode == 1 and "missing.gguf" in process.stderr


def test_pkg_config_gives_the_flags(libraries, tmp_path, greeter_file):
    environment = os.environ | {"PKG_CONFIG_PATH": str(libraries / "pkgconfig"), "LD_LIBRARY_PATH": str(libraries)}
    flags = output_of("pkg-config", "--cflags", "--libs", "norma", env=environment).split()
    output_of("cc", "-std=c99", ROOT / "examples/complete.c", "-o", tmp_path / "complete", *flags)
    assert output_of(tmp_path / "complete", greeter_file, "Hi", env=environment) == "Grüß dich"


class Error(Structure):
    _fields_ = [("code", c_int), ("message", c_char_p)]


class Text(Structure):
    _fields_ = [("text", POINTER(c_char)), ("size", c_size_t), ("json", c_char_p)]

    def copy(self):
        return self.text[: self.size].decode(), json.loads(self.json)


class Tokens(Structure):
    _fields_ = [("ids", POINTER(c_int32)), ("count", c_size_t)]

    def copy(self):
        return self.ids[: self.count]


class Matrix(Structure):
    _fields_ = [("values", POINTER(c_float)), ("rows", c_size_t), ("columns", c_size_t)]

    def copy(self):
        return np.ctypeslib.as_array(self.values, (self.rows, self.columns)).copy()


class Callbacks(Structure):
    _fields_ = [
        ("size", c_size_t),
        ("user", c_void_p),
        ("on_chunk", CFUNCTYPE(None, c_void_p, POINTER(Text))),
        ("on_progress", CFUNCTYPE(None, c_void_p, c_char_p, c_uint64, c_uint64)),
        ("on_log", CFUNCTYPE(None, c_void_p, c_char_p)),
        ("is_cancelled", CFUNCTYPE(c_int, c_void_p)),
    ]


def callbacks(size=None, **functions):
    types = dict(Callbacks._fields_)
    size = ctypes.sizeof(Callbacks) if size is None else size
    return byref(Callbacks(size, 7, **{name: types[name](function) for name, function in functions.items()}))


def as_c(argument):
    if isinstance(argument, dict):
        argument = json.dumps(argument)
    if isinstance(argument, list):
        element = c_char_p if isinstance(argument[0], str) else c_int32
        return (element * len(argument))(*(each.encode() if isinstance(each, str) else each for each in argument))
    if isinstance(argument, int):
        return c_size_t(argument)
    return argument.encode() if isinstance(argument, str) else argument


class Failure(Exception):
    pass


class Library:
    def __init__(self, path):
        self.functions = ctypes.CDLL(path)
        self.models = []

    def call(self, name, *arguments):
        function = self.functions[f"norma_{name}"]
        function.restype = POINTER(Error)
        if error := function(*map(as_c, arguments)):
            failure = Failure(error.contents.code, error.contents.message.decode())
            self.functions.norma_free_error(error)
            raise failure

    def get(self, kind, name, *arguments):
        """Starts from a wild pointer, which a failure must replace with NULL."""
        result = ctypes.cast(1, POINTER(kind))
        try:
            self.call(name, *arguments, byref(result))
            return result.contents.copy()
        finally:
            self.functions[f"norma_free_{kind.__name__.lower()}"](result)

    def load(self, path, watchers=None, **options):
        model = c_void_p()
        self.call("load", str(path), {"threads": 1} | options, watchers, byref(model))
        self.models.append(model)
        return model


@pytest.fixture
def c(libraries):
    library = Library(libraries / "libnorma.so")
    yield library
    for model in library.models:
        library.functions.norma_free_model(model)


def test_metadata_has_its_arrays_only_if_asked(c, greeter_file):
    model = c.load(greeter_file)
    _, brief = c.get(Text, "metadata", model, None)
    _, whole = c.get(Text, "metadata", model, {"arrays": True})
    assert (brief["llama.context_length"], brief["tokenizer.ggml.tokens"]) == (4096, None)
    assert whole["tokenizer.ggml.tokens"][:2] == ["<unk>", "<s>"]


def test_an_image_comes_from_a_file_its_bytes_or_its_pixels(c, tiny_tower):
    model, tower = tiny_tower("gemma3")
    model, path = c.load(model, mmproj=str(tower)), ROOT / "tests/towers/gemma3/picture.png"
    pixels = Image.open(path).tobytes()
    sources = [("file", str(path)), ("bytes", path.read_bytes(), path.stat().st_size)]
    sources += [("pixels", each, 30, 30, 3) for each in (pixels, pixels[::-1])]
    images = (c_void_p * len(sources))()
    for index, (kind, *arguments) in enumerate(sources):
        c.call(f"image_from_{kind}", *arguments, byref(images, index * ctypes.sizeof(c_void_p)))

    def logprobs(index):
        messages = json.dumps([{"role": "user", "content": [{"type": "image", "index": index}]}])
        options = {"temperature": 0, "max_tokens": 1, "logprobs": 0}
        return c.get(Text, "chat_with_images", model, messages, images, len(images), options, None)[1]["outputs"][0][
            "logprobs"
        ]

    assert logprobs(0) == logprobs(1) == logprobs(2) != logprobs(3)
    with pytest.raises(Failure, match="index"):
        logprobs(4)
    with pytest.raises(Failure, match="has 2 channels"):
        c.call("image_from_pixels", pixels, 30, 30, 2, byref(c_void_p()))
    for image in images:
        c.functions.norma_free_image(c_void_p(image))


def test_texts_chats_and_lists_come_with_their_details(c, greeter_file):
    seen = []
    watchers = callbacks(
        on_chunk=lambda user, chunk: seen.append(chunk.contents.copy()[0]),
        on_progress=lambda user, *progress: seen.append((user, *progress)),
        on_log=lambda user, line: seen.append(line[:8]),
    )
    model = c.load(greeter_file, watchers, context=200)
    size = sum(tensor.n_bytes for tensor in gguf.GGUFReader(greeter_file).tensors)
    assert [seen[0], *seen[-2:]] == [(7, b"Loading", 0, size), (7, b"Loading", size, size), b"1 thread"]
    assert c.get(Text, "describe", model)[1]["context"] == 200

    seen.clear()
    text, details = c.get(Text, "chat", model, json.dumps(HELLO), {"temperature": 0}, watchers)
    assert seen == ["Gr", "", "ü", "ß dich", "", "", b"prompt: ", (7, b"Generating", 1, 1)]
    assert (text, details["outputs"][0]["finish_reason"]) == ("Grüß dich", "end_token")

    replies = (POINTER(Text) * 3)()
    c.call("complete_all", model, ['"Hi"', "[1]", json.dumps(HELLO)], 3, {"max_tokens": 1}, None, replies)
    assert [reply.contents.copy()[1]["usage"]["prompt_tokens"] for reply in replies] == [3, 1, 25]
    for reply in replies:
        c.functions.norma_free_text(reply)

    tokens = c.get(Tokens, "tokenize", model, "a\0b!", 3, None)
    assert tokens == [BOS, *ids_of("a\0b")]
    assert c.get(Text, "detokenize", model, tokens, 4, {"show_special": True})[0] == "<s>a\0b"


def test_numbers_are_those_of_the_oracles(c, tiny_encoder):
    file = ROOT / "tests/fixtures/llama.gguf"
    tokens = gguf.GGUFReader(file).fields["norma.fixture.tokens"].contents()
    logits = c.get(Matrix, "logits", c.load(file, key_type="f32", value_type="f32"), tokens, len(tokens), None)
    np.testing.assert_allclose(logits, np.load(file.with_suffix(".npy")), rtol=0, atol=1e-4)

    file, vectors = tiny_encoder("bert-mean")
    got = c.get(Matrix, "embed", c.load(file), list(TEXTS), len(TEXTS), {"truncate": True}, None)
    np.testing.assert_allclose(got, vectors, rtol=0, atol=5e-6)
    file, scores = tiny_encoder("bert-cross")
    got = c.get(Matrix, "rerank", c.load(file), PAIRS[0][0], [PAIRS[0][1]], 1, None, None)
    np.testing.assert_allclose(got.ravel(), scores.ravel()[:1], rtol=0, atol=5e-6)

    for name, expected in ("rms_norm", [0.6, 2.4]), ("layer_norm", [-3, 0]):
        x, weight, bias = (c_float * 2)(1, 7), (c_float * 2)(3, 1), (c_float * 2)(0, 1 if name == "rms_norm" else -1)
        c.call(name, x, 1, 2, weight, bias, c_float(0), x)
        assert list(x) == pytest.approx(expected, abs=1e-6)


def test_a_callback_may_call_the_model_and_free_it(c, greeter_file):
    model = c.load(greeter_file)
    inner = []

    def on_chunk(*_):
        if c.models:
            inner.append(c.get(Text, "complete", model, "Hi", {"temperature": 0}, None)[0])
            c.functions.norma_free_model(c.models.pop())

    assert [c.get(Text, "complete", model, "Hi", {"temperature": 0}, callbacks(on_chunk=on_chunk))[0]] == inner


def test_every_failure_is_a_value(c, random_file):
    model = c.load(random_file)
    short = c.load(random_file, context=4)
    chunks = []
    impatient = callbacks(on_chunk=lambda *_: chunks.append(1), is_cancelled=lambda _: len(chunks) > 2)
    failures = [
        (CANCELLED, "cancelled", "complete", model, "a", {"ignore_eos": True}, impatient),
        (CONTEXT_EXCEEDED, "6 tokens", "complete", short, "abcde", None, None),
        (FAILED, "'model' is NULL", "complete", None, "a", None, None),
        (FAILED, "'prompt' is NULL", "complete", model, None, None, None),
        (FAILED, "'options'", "complete", model, "a", "{", None),
        (FAILED, "'options'", "complete", model, "a", "[]", None),
        (FAILED, "did you mean 'max_tokens'", "complete", model, "a", {"max_token": 1}, None),
        (FAILED, "sizeof", "complete", model, "a", None, callbacks(size=0)),
        (FAILED, "'messages'", "chat", model, '"Hello"', None, None),
        (FAILED, "'ids' is NULL", "detokenize", model, None, 1, None),
    ]
    for code, cause, *call in failures:
        with pytest.raises(Failure, match=rf"\({code}, .*{cause}"):
            c.get(Text, *call)
    with pytest.raises(Failure, match="is NULL"):
        c.call("describe", model, None)
    with pytest.raises(Failure, match="too many"):
        c.call("rms_norm", None, 1 << 62, 8, None, None, c_float(0), None)
    assert c.get(Text, "complete", short, "a", None, None)[1]["usage"]["prompt_tokens"] == 2
