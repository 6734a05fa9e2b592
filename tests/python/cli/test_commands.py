"""`norma tokenize`, `logits` and `bench`, and what every command says about a bad model."""

import json
import os
import re
import struct
from pathlib import Path

import gguf
import numpy as np
import pytest

from tools.quantize import samples

FIXTURES = Path(__file__).resolve().parents[2] / "fixtures"


def test_tokenize_prints_a_json_array(norma, tiny):
    def tokens(*flags):
        return json.loads(norma("tokenize", "-m", tiny, "--ids", "--stdin", *flags, input="é<|im_end|>").stdout)

    assert tokens() == [1, 4 + 0xC3, 4 + 0xA9, 2]
    assert tokens("--no-bos", "--no-parse-special") == [4 + byte for byte in "é<|im_end|>".encode()]


def test_tokenize_reads_escapes_in_a_prompt_as_run_does(norma, tiny):
    for flags, text in ([], b"a\nb"), (["--no-escape"], rb"a\nb"):
        output = norma("tokenize", "-m", tiny, "--ids", "--no-bos", "-p", r"a\nb", *flags).stdout
        assert json.loads(output) == [4 + byte for byte in text]


@pytest.mark.parametrize("command", ["tokenize", "perplexity", "imatrix"])
def test_a_text_past_a_gibibyte_is_refused(refusal, tiny, tmp_path, command):
    with (tmp_path / "text").open("wb") as sparse:
        sparse.truncate((1 << 30) + 1)
    output = ["-o", tmp_path / "out"] * (command == "imatrix")
    assert "text' is longer than 1024 MiB" in refusal(command, "-m", tiny, "-f", tmp_path / "text", *output)


def test_without_a_gpu_only_asking_for_one_fails(norma, refusal):
    hidden = {"CUDA_VISIBLE_DEVICES": "", "VK_ICD_FILENAMES": "no-such-driver.json"}
    for command in (["--list-devices"], ["run", "--list-devices"]):
        processor, gpu, other = norma(*command, env=hidden).stdout.splitlines()
        assert processor.startswith("cpu:") and gpu.startswith("cuda: not available: ")
        assert other.startswith("vulkan: not available: ")
    bench = ["bench", "-m", FIXTURES / "llama.gguf", "-p", 4, "-n", 0, "-r", 1, "-o", "json"]
    assert json.loads(norma(*bench, "-ngl", 99, env=hidden).stdout)[0]["backends"] == "CPU"
    assert gpu.removeprefix("cuda: not available: ") in refusal(*bench, "--device", "cuda", env=hidden)
    assert other.removeprefix("vulkan: not available: ") in refusal(*bench, "--device", "vulkan", env=hidden)


@pytest.mark.parametrize("flags", [["--backend", "reference"], ["-ub", 1, "-t", 1], ["-ub", 5, "-t", 2]])
def test_logits_are_those_of_llama_cpp(norma, tmp_path, flags):
    model = FIXTURES / "olmo-clamped.gguf"
    tokens = ",".join(map(str, gguf.GGUFReader(model).fields["norma.fixture.tokens"].contents()))
    norma("logits", "-m", model, "--tokens", tokens, "-ctk", "f32", "-ctv", "f32", "-o", tmp_path / "a.npy", *flags)
    logits = np.load(tmp_path / "a.npy")
    assert logits.dtype == np.float32
    np.testing.assert_allclose(logits, np.load(FIXTURES / "olmo-clamped.npy"), rtol=0, atol=1e-4)


def test_bench_gives_llama_benchs_fields(norma):
    def results(*flags):
        return json.loads(norma("bench", "-m", FIXTURES / "llama.gguf", "-r", 2, "-t", 1, "-o", "json", *flags).stdout)

    both = results("-p", 8, "-n", 4, "-d", 3, "-npl", 2)
    assert [(test["n_prompt"], test["n_gen"], test["n_depth"]) for test in both] == [(8, 0, 3), (0, 4, 3)]
    for test, tokens in zip(both, (16, 8), strict=True):
        assert test["avg_ts"] == pytest.approx(np.mean([1e9 * tokens / ns for ns in test["samples_ns"]]), rel=1e-3)
    assert [test["n_gen"] for test in results("-p", 0, "-n", 4)] == [4]
    listed = results("-p", "8,0,2", "-n", 4, "-n", 1, "-d", "0,70", "-npl", "1,3")
    assert [(test["n_depth"], test["n_parallel"], test["n_prompt"], test["n_gen"]) for test in listed] == [
        (depth, streams, *size) for depth in (0, 70) for streams in (1, 3) for size in ((8, 0), (2, 0), (0, 4), (0, 1))
    ]


def test_there_are_no_more_threads_than_processors(norma):
    output = norma("bench", "-m", FIXTURES / "llama.gguf", "-p", 4, "-n", 0, "-r", 1, "-t", 1024, "-o", "json").stdout
    assert 1 <= json.loads(output)[0]["n_threads"] <= len(os.sched_getaffinity(0))


@pytest.fixture(scope="module")
def bad_models(tiny, make_model, tmp_path_factory):
    """Each file, by what the message about it must say."""
    folder = tmp_path_factory.mktemp("bad")
    whole = tiny.read_bytes()
    type_at = whole.index(b"token_embd.weight") + len(b"token_embd.weight") + 4 + 2 * 8
    contents = {
        "cut off": whole[:-100],
        "not a GGUF": b"PK\x03\x04" + bytes(100),
        "type 999": whole[:type_at] + struct.pack("<I", 999) + whole[type_at + 4 :],
    }
    for number, content in enumerate(contents.values()):
        (folder / f"{number}.gguf").write_bytes(content)
    files = {cause: folder / f"{number}.gguf" for number, cause in enumerate(contents)}
    return files | {"No such file": folder / "missing.gguf", "'perceptron'": make_model(architecture="perceptron")}


@pytest.mark.parametrize("command", ["run", "logits", "bench"])
def test_a_bad_model_gets_one_line(refusal, bad_models, tmp_path, command):
    flags = {"run": ["-p", "Hi"], "logits": ["--tokens", 1, "-o", tmp_path / "a.npy"], "bench": []}[command]
    for cause, path in bad_models.items():
        assert cause in refusal(command, "-m", path, *flags)
    assert not list(tmp_path.iterdir())


def test_other_mistakes_get_one_line(refusal, tiny, tmp_path):
    logits = ["logits", "-m", tiny, "-o", tmp_path / "a.npy", "--tokens"]
    assert "context size of 2" in refusal(*logits, "1,2,3", "-c", 2)
    assert "token 260" in refusal(*logits, "260")
    assert "'x'" in refusal(*logits, "1,x")
    assert "context size of 8" in refusal("bench", "-m", tiny, "-c", 8)
    assert "-p is '8k'" in refusal("bench", "-m", tiny, "-p", "4,8k")
    assert "-n lists no number" in refusal("bench", "-m", tiny, "-n", ",")
    assert "-npl must be 1 or more" in refusal("bench", "-m", tiny, "-npl", "2,0")
    assert "-t is repeated" in refusal("bench", "-m", tiny, "-t", 1, "-t", 2, "-p", 4, "-n", 0)
    assert "vocabulary" in refusal("run", "-m", FIXTURES / "llama.gguf", "-p", "Hi")
    assert "vocabulary" in refusal("tokenize", "-m", FIXTURES / "llama.gguf", "-p", "Hi")
    assert "unknown command" in refusal("walk")


@pytest.mark.parametrize(
    ("words", "meant"),
    [
        (["rnu"], "run"),
        (["quant"], "quantize"),
        (["--verison"], "--version"),
        (["run", "--temprature=0"], "--temperature"),
        (["run", "--topk", 5], "--top-k"),
        (["run", "-seed", 5], "--seed"),
        (["serve", "--prot", 1], "--port"),
        (["convert", "folder", "--outfiel", "a.gguf"], "--outfile"),
        (["quantize", "a.gguf", "b.gguf", "Q8_0", "--imatrx", "c.gguf"], "--imatrix"),
        (["walk"], None),
        (["run", "--colour"], None),
        (["run", "-z"], None),
    ],
)
def test_a_slip_gets_a_suggestion(refusal, words, meant):
    line = refusal(*words)
    assert line.endswith(f"; did you mean '{meant}'?") if meant else "unknown" in line and "mean" not in line


def test_habits_from_llama_cpp_and_ollama_work_or_get_a_hint(norma, refusal, tiny, make_model, tmp_path):
    run = ["--temp", 0, "-n", 9]
    expected = norma("run", "-m", tiny, "-p", r"Is a\\n blue?", *run).stdout
    assert norma("run", tiny, r"Is a\n blue?", *run, "--nowordwrap").stdout == expected
    assert norma("run", tiny, "Is", *run, r"a\n", "blue?").stdout == expected
    assert norma("show", tiny).stdout == norma("inspect", "-m", tiny).stdout
    assert norma("ls", "--help").stdout == norma("list", "--help").stdout

    (tmp_path / "config.json").write_text("{}")
    for words, hint in [
        (["run", "-m", "a.gguf", "extra"], "unknown argument 'extra'"),
        (["run", tiny, "extra", "-p", "Hi"], "unknown argument 'extra'"),
        (["list", "extra"], "unknown argument 'extra'"),
        (["run", tiny, "--format", "json", "--think"], "asks for JSON | --think is not supported: --reasoning"),
        (["-m", tiny], "a command goes before '-m'"),
        (["ps"], "'ollama ps' does that"),
        (["pull", "llama3.2"], "not from Ollama's library"),
        (["run", tmp_path], "'norma convert'"),
        (["bench", "-m", tmp_path], "'norma convert'"),
        (["run", make_model(architecture="clip")], "give it with --mmproj"),
        (["run", tiny, "-dev", "GPU1"], "or names such as CUDA0,CUDA2"),
    ]:
        assert hint in refusal(*words)


def test_every_command_has_help_and_suggestions(norma, refusal):
    commands = re.findall(r"^  (\w+) ", norma("--help").stdout, re.MULTILINE)
    assert "run" in commands
    for command in commands:
        assert f"Usage: norma {command}" in norma("help", command).stdout == norma(command, "--help").stdout
        assert refusal(command, "--hlep").endswith("did you mean '--help'?")


@pytest.mark.parametrize("victim", ["model.gguf", "adapter.gguf"])
def test_logits_replace_no_input(refusal, tmp_path, victim):
    (tmp_path / "model.gguf").write_bytes((FIXTURES / "llama.gguf").read_bytes())
    next(iter(samples.write_adapters("llama", tmp_path))).rename(tmp_path / "adapter.gguf")
    before = (tmp_path / victim).read_bytes()
    flags = ["-m", tmp_path / "model.gguf", "--lora", tmp_path / "adapter.gguf", "--tokens", 1]
    assert "also an input" in refusal("logits", *flags, "-o", tmp_path / victim)
    assert (tmp_path / victim).read_bytes() == before
