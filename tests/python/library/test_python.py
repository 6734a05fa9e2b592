"""The Python package."""

import json
import logging
import math
import os
import re
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gguf
import numpy as np
import pytest
from mock_hub import MockHub
from server_support import (
    BOS,
    CITIES,
    CONTROL,
    EOS,
    HELLO,
    PATIENCE,
    SCHEMA,
    TOOLS,
    check_follows_schema,
    ids_of,
    wait_until,
)

from tools.encoders.tiny import LONG, PAIRS, TEXTS

ROOT = Path(__file__).parents[3]
SAMPLED = {"max_tokens": 12, "temperature": 2, "seed": 5, "ignore_eos": True}


def test_logits_are_those_of_llama_cpp_in_the_librarys_own_memory(package):
    file = ROOT / "tests/fixtures/olmo-clamped.gguf"
    tokens = np.array(gguf.GGUFReader(file).fields["norma.fixture.tokens"].contents())
    with package.Model(file, threads=1, key_type="f32", value_type="f32") as model:
        logits = model.logits(tokens)
    assert logits.dtype == np.float32 and not logits.flags.owndata
    np.testing.assert_allclose(logits, np.load(file.with_suffix(".npy")), rtol=0, atol=1e-4)


def test_a_greedy_completion_follows_the_logits(model):
    result = model.complete("Hello", max_tokens=8, temperature=0, logprobs=2, prompt_logprobs=0)
    prompt = [BOS, *ids_of("Hello")]
    assert model.tokenize("Hello") == prompt and model.detokenize(prompt, show_special=True) == "<s>Hello"
    logits = model.logits(prompt + result.tokens).astype(np.float64)
    assert result.tokens == list(logits[len(prompt) - 1 : -1].argmax(axis=1))
    logprobs = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
    chosen = [logprobs[at, token] for at, token in enumerate((prompt + result.tokens)[1:])]
    assert [each.logprob for each in result.prompt_logprobs + result.logprobs] == pytest.approx(chosen, abs=1e-5)
    assert list(result.logprobs[0].top) == list(np.argsort(-logits[len(prompt) - 1])[:2])
    assert (result.finish_reason, result.usage.prompt_tokens, result.usage.generated_tokens) == ("max_tokens", 6, 8)


def test_a_chat_is_the_commands(model, norma, random_file):
    flags = ["-t", 1, "-n", 12, "--temp", 2, "-s", 5, "--ignore-eos", "--regex", "[a-z]*"]
    expected = norma("run", "-m", random_file, "-p", "Hello", *flags).stdout.strip()
    assert model.chat(HELLO, regex="[a-z]*", **SAMPLED).text == expected
    assert model.render("Hello") == "<s><|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n"


def test_lists_and_threads_get_what_each_prompt_would_alone(model):
    prompts = [f"{number} is" * (number + 1) for number in range(20)]
    alone = [model.complete(prompt, **SAMPLED).tokens for prompt in prompts]
    assert len(set(map(tuple, alone))) > 10
    reports = []
    results = model.complete(iter(prompts), on_progress=lambda *report: reports.append(report), **SAMPLED)
    assert [result.tokens for result in results] == alone
    assert reports == [(done, 20) for done in range(1, 21)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda prompt: model.complete(prompt, **SAMPLED).tokens, prompts)) == alone
    assert [reply.tokens for reply in model.chat([HELLO, "Hello"], **SAMPLED)] == [
        model.chat(HELLO, **SAMPLED).tokens
    ] * 2
    assert model.complete([]) == []


def test_only_requests_of_one_scope_share_a_prefix(model):
    def cached(**options):
        return model.complete("My PIN is 4821, so keep it safe", max_tokens=1, **options).usage.cached_tokens

    assert [cached(scope="ann"), cached(scope="bob"), cached(scope="cy", cache_prompt=False)] == [0, 0, 0]
    assert cached(scope="cy") == 0 and cached(scope="ann") > 30


def test_completions_differ_unless_seeded(model):
    unseeded = SAMPLED | {"seed": None}
    assert model.complete("a", **unseeded).tokens != model.complete("a", **unseeded).tokens
    pair = model.complete("a", n=2, **SAMPLED)
    assert [output.tokens for output in pair.outputs] == [
        pair.tokens,
        model.complete("a", **SAMPLED | {"seed": 6}).tokens,
    ]


def test_a_stream_gives_whole_characters_and_outlives_its_model(package, greeter_file):
    stream = package.Model(greeter_file, threads=1).complete("Hi", temperature=0, stream=True)
    chunks = list(stream)
    assert [chunk.text for chunk in chunks] == ["Gr", "", "ü", "ß dich", "", ""]
    assert (chunks[-2].token, chunks[-1].finish_reason) == (EOS, "end_token")
    assert str(stream.result()) == "Grüß dich"


def test_reasoning_and_calls_are_parsed_streamed_and_taken_back(package, agent_file):
    model = package.Model(agent_file, threads=1)
    reply = model.chat(HELLO, tools=TOOLS, temperature=0)
    assert (reply.reasoning, reply.text.strip()) == ("Two cities.", "Let me look.")
    assert [(call.name, json.loads(call.arguments)) for call in reply.calls] == [("weather", city) for city in CITIES]

    chunks = list(model.chat(HELLO, tools=TOOLS, temperature=0, stream=True))
    pieces = [piece for chunk in chunks for piece in chunk.calls]
    assert "".join(chunk.reasoning for chunk in chunks) == reply.reasoning
    for index, call in enumerate(reply.calls):
        for part in ("id", "name", "arguments"):
            assert "".join(getattr(piece, part) for piece in pieces if piece.index == index) == getattr(call, part)

    answers = [{"role": "tool", "tool_call_id": call.id, "content": "Sunny"} for call in reply.calls]
    assert re.search("Two cities.*Zürich.*Sunny", model.render([*HELLO, reply.message, *answers], tools=TOOLS), re.S)


def test_output_is_constrained_biased_and_stopped(model, package, greeter_file):
    check_follows_schema(model.chat("Hi", json_schema=SCHEMA, seed=1).text)
    check_follows_schema(model.complete("Hi", json_schema=json.dumps(SCHEMA), seed=1).text)
    banned = dict.fromkeys(ids_of("ab"), -math.inf)
    assert model.complete("Hi", grammar="root ::= [abc]{4}", logit_bias=banned).text == "cccc"
    stopped = package.Model(greeter_file, threads=1).complete("Hi", stop=" d", temperature=0)
    assert (stopped.text, stopped.finish_reason, stopped.stop_string) == ("Grüß", "stop_string", " d")


def test_speculation_changes_no_text(package, random_file):
    def run(**options):
        model = package.Model(random_file, threads=1, context=512, **options)
        return model.complete("Hi", max_tokens=300, temperature=0, ignore_eos=True)

    plain, drafted = run(speculate="off"), run(draft_model=random_file)
    assert plain.tokens == drafted.tokens
    assert plain.usage.drafted_tokens == 0 < drafted.usage.drafted_tokens
    with pytest.raises(package.Error, match="missing.gguf"):
        run(draft_model="missing.gguf")


def test_without_repacking_no_matrix_is_read_at_load(package, norma, tmp_path):
    sound = Path(__file__).parents[2] / "fixtures/llama.gguf"
    assert (package.Model(sound, repack=False).logits([1, 2]) == package.Model(sound).logits([1, 2])).all()

    damaged = tmp_path / "damaged.gguf"
    damaged.write_bytes(sound.read_bytes())
    tensors = gguf.GGUFReader(damaged, "r+").tensors
    next(tensor for tensor in tensors if tensor.name == "blk.0.ffn_up.weight").data[0, 0] = math.nan
    with pytest.raises(package.Error, match="weights are not finite"):
        package.Model(damaged)
    model = package.Model(damaged, repack=False)
    with pytest.raises(package.Error, match="ffn_up"):
        model.logits([1])
    stderr = norma("logits", "-m", damaged, "--no-repack", "--tokens", 1, "-o", tmp_path / "a.npy", check=False).stderr
    assert "ffn_up" in stderr
    assert "weights are not finite" not in stderr


def test_a_damaged_encoder_names_its_tensor(package, tiny_encoder, tmp_path):
    damaged = tmp_path / "damaged.gguf"
    damaged.write_bytes(Path(tiny_encoder("bert-mean")[0]).read_bytes())
    tensors = gguf.GGUFReader(damaged, "r+").tensors
    next(tensor for tensor in tensors if tensor.name == "token_embd.weight").data[...] = math.nan
    with pytest.raises(package.Error, match="input 0 is not finite: tensor 'token_embd.weight'"):
        package.Model(damaged).embed(["a"])


def test_overrides_give_the_logits_of_llama_cpp(package):
    tests = Path(__file__).parents[2]
    tokens = gguf.GGUFReader(tests / "fixtures/qwen3.gguf").fields["norma.fixture.tokens"].contents()
    goldens = np.load(tests / "files/rope_flags.npz")
    yarn = {"rope_scaling": "yarn", "rope_scale": 8, "yarn_orig_ctx": 128}
    for flags, options in [
        ("--rope-scaling yarn --rope-scale 8 --yarn-orig-ctx 128", yarn),
        ("--rope-freq-base 700", {"rope_freq_base": 700}),
        ("--rope-freq-base 700", {"override_kv": {"qwen3.rope.freq_base": 700.0, "qwen3.context_length": 99}}),
    ]:
        model = package.Model(tests / "fixtures/qwen3.gguf", key_type="f32", value_type="f32", **options)
        np.testing.assert_allclose(model.logits(tokens)[-3:], goldens[f"qwen3 {flags}"], rtol=0, atol=1e-4)
    assert model.info.context == 99


def test_embeddings_and_scores_are_those_of_sentence_transformers(package, tiny_encoder, python):
    file, vectors = tiny_encoder("bert-mean")
    model = package.Model(file, threads=1)
    assert (model.info.task, model.info.dimensions) == ("embed", vectors.shape[1])
    np.testing.assert_allclose(model.embed(TEXTS, truncate=True), vectors, rtol=0, atol=5e-6)
    np.testing.assert_allclose(model.embed(TEXTS[1]), vectors[1], rtol=0, atol=5e-6)
    assert model.embed([]).shape == (0, vectors.shape[1]) and model.embed(LONG, truncate=True, dimensions=3).shape == (
        3,
    )
    with pytest.raises(package.ContextExceeded):
        model.embed(LONG)
    with pytest.raises(package.Error, match="embed"):
        model.complete("Hi")
    assert python(ROOT / "examples/search.py", file, TEXTS[1], *TEXTS[:4]).stdout.startswith(f" 1.000  {TEXTS[1]}")

    file, scores = tiny_encoder("bert-cross")
    model = package.Model(file, threads=1)
    got = np.concatenate([model.rerank(query, [document], truncate=True) for query, document in PAIRS])
    np.testing.assert_allclose(got, scores.ravel(), rtol=0, atol=5e-6)


@pytest.mark.parametrize("centres", [False, True])
@pytest.mark.parametrize("parameters", [(), ("weight",), ("bias",), ("weight", "bias")])
def test_norms_follow_their_definitions(package, centres, parameters):
    random = np.random.default_rng(0)
    x = random.normal(3, 2, (70, 2, 3)).T  # Doubles, and not contiguous.
    given = {name: random.normal(size=70) for name in parameters}
    centred = x - x.mean(axis=-1, keepdims=True) if centres else x
    expected = centred / np.sqrt((centred**2).mean(axis=-1, keepdims=True) + 0.5)
    expected = expected * given.get("weight", 1) + given.get("bias", 0)
    norm = package.layer_norm if centres else package.rms_norm
    np.testing.assert_allclose(norm(x, eps=0.5, **given), expected, rtol=0, atol=2e-6)
    floats = np.ascontiguousarray(x, np.float32)
    assert norm(floats, eps=0.5, out=floats, **given) is floats
    np.testing.assert_allclose(floats, expected, rtol=0, atol=2e-6)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("package.Model('missing.gguf')", "missing.gguf"),
        ("package.Model(b'caf\\xe9.gguf')", "caf.*gguf"),
        ("package.Model(__file__)", "not a GGUF"),
        ("package.Model(file, contxt=8)", "did you mean 'context'"),
        ("package.Model(file, key_type='q4')", "'key_type'"),
        ("package.Model(file, adapters=[{'path': file, 'scale': 2}])", "not a LoRA"),
        ("package.Model(file, override_kv={'llama.blocks': 1})", "'llama.blocks' would have no effect"),
        ("package.Model(file, override_kv={'llama.block_count': [1]})", "should be a number"),
        ("package.Model(file, chat_template='{% if')", "template"),
        ("model.complete('a', temprature=0)", "did you mean 'temperature'"),
        ("model.chat([], temprature=0)", "did you mean 'temperature'"),
        ("model.complete('a', logit_bias={1: math.nan})", "Out of range float"),
        ("model.complete('a', tools=TOOLS)", "'tools' is not an option"),
        ("model.complete('a', top_p=2)", "'top_p' is 2"),
        ("model.complete('a', temperature=math.nan)", "'temperature' is nan"),
        ("model.complete('a', regex='a', grammar='b')", "only one"),
        ("model.complete('a', regex='a', logit_bias={ids_of('a')[0]: -math.inf})", "rule out every one"),
        ("model.chat('a', regex='a', tools=TOOLS, tool_choice='required')", "a call is required"),
        ("model.complete([1, 9999])", r"'prompt\[1\]' is 9999"),
        ("model.complete(['a', 'b' * 600])", "prompt 1 has 601 tokens"),
        ("model.complete(['a', 'b'], stream=True)", "one prompt"),
        ("model.chat([{'role': 'king', 'content': 'a'}])", r"'prompt\[0\].role'"),
        ("model.chat('a', json_schema={'unevaluatedItems': False})", "unevaluatedItems"),
        ("model.logits([])", "empty"),
        ("model.detokenize([-1])", "-1"),
        ("model.detokenize([1 << 40])", "outside the vocabulary"),
        ("model.embed('a')", "embed"),
        ("package.rms_norm([1.0, 2], [1.0])", "'weight'"),
        ("package.rms_norm([1.0], eps=-1)", "epsilon"),
        ("package.rms_norm(1.0)", "row size"),
        ("package.layer_norm([1.0], out=np.zeros(1))", "'out'"),
    ],
)
def test_a_mistake_is_an_error_that_names_it(package, model, random_file, call, cause):
    with pytest.raises(package.Error, match=cause):
        eval(call, globals(), {"package": package, "model": model, "file": random_file})
    assert len(model.complete("a", **SAMPLED).tokens) == 12


@pytest.mark.parametrize("prompt", [None, b"bytes", {"role": "user"}, [[]], [["a"]]])
def test_what_is_no_conversation_is_a_type_error(model, prompt):
    with pytest.raises(TypeError):
        model.chat(prompt)
    with pytest.raises(TypeError):
        model.logits(prompt)


def test_dropping_a_stream_or_closing_the_model_stops_the_work(package, random_file, caplog):
    with caplog.at_level(logging.INFO, "norma"):
        model = package.Model(random_file, threads=1)
    assert caplog.messages == [f"1 thread, a context of {model.info.context} tokens"]
    for _ in model.complete("a", ignore_eos=True, stream=True):
        assert model.info.running == 1
        break
    wait_until(lambda: model.info.running == 0)
    model.close()
    with pytest.raises(package.Error, match="closed"):
        model.complete("a")


def test_other_threads_run_while_a_call_waits(package, random_file):
    """The only place is held by a stream that this thread must close."""
    model = package.Model(random_file, threads=1, sequences=1)
    with model.complete("a", ignore_eos=True, stream=True):
        caller = threading.Thread(target=model.complete, args=["b"], kwargs={"max_tokens": 1})
        caller.start()
        wait_until(lambda: (model.info.running, model.info.waiting) == (1, 1))
    caller.join()


def test_closing_a_stream_frees_a_thread_that_waits_for_it(package, random_file):
    model = package.Model(random_file, threads=1, sequences=1)
    with ThreadPoolExecutor() as pool, model.complete("a", ignore_eos=True, stream=True):
        queued = model.complete("b", stream=True)
        reader = pool.submit(queued.result)
        wait_until(lambda: sys._current_frames()[next(iter(pool._threads)).ident].f_code.co_name == "__next__")
        queued.close()
        assert "closed before its end" in str(reader.exception(PATIENCE))


def test_a_streams_speed_is_logged(model, caplog):
    with caplog.at_level(logging.DEBUG, "norma"):
        model.complete("a", stream=True, **SAMPLED).result()
    assert "reply: 12 tokens" in caplog.messages[-1]


def script(file, body):
    return f"import norma, os, signal, threading\nmodel = norma.Model('{file}', threads=1)\n{textwrap.dedent(body)}"


@pytest.mark.parametrize("call", ["model.complete('a', ignore_eos=True)", "model.logits([1] * 200_000)"])
def test_ctrl_c_stops_a_call_and_leaves_the_model_usable(python, random_file, call):
    body = f"""
        def interrupt():
            while not model.info.running: pass
            os.kill(os.getpid(), signal.SIGINT)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=interrupt).start()
        try:
            {call}
        except KeyboardInterrupt:
            while model.info.running: pass
            print(len(model.complete('a', max_tokens=3, ignore_eos=True).tokens))
    """
    assert python("-c", script(random_file, body)).stdout == "3\n"


def test_the_interpreter_may_fork_and_exit_during_a_call(python, random_file):
    body = """
        threading.Thread(target=lambda: model.complete('a', ignore_eos=True), daemon=True).start()
        while not model.info.running: pass
        if os.fork() == 0:
            try:
                model.complete('a')
            except norma.Error as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
        class Slow:
            def __del__(self, sleep=__import__('time').sleep): sleep(0.2)
        slow = Slow()
    """
    process = python("-W", "ignore", "-c", script(random_file, body))
    assert (process.returncode, process.stderr) == (0, "")
    assert "before a fork" in process.stdout


@pytest.mark.parametrize(
    "call",
    [
        "stream = model.complete('a', ignore_eos=True, stream=True); fork(); stream.result()",
        "model.complete(['a'] * 20, max_tokens=200, ignore_eos=True, on_progress=lambda done, _: done == 1 and fork())",
    ],
)
def test_a_child_that_is_forked_in_the_middle_of_a_call_does_not_wait_for_it(python, random_file, call):
    body = f"""
        def fork():
            if os.fork() != 0:
                os._exit(os.wait()[1])
            signal.alarm(60)
        try:
            {call}
        except norma.Error as error:
            print(error)
    """
    assert "before a fork" in python("-W", "ignore", "-c", script(random_file, body)).stdout


def test_a_model_comes_from_the_hub_or_its_cache(package, greeter_file, tmp_path, monkeypatch):
    with MockHub() as hub:
        hub.files = {"tiny-Q8_0.gguf": greeter_file.read_bytes()}
        variables = {"NORMA_CACHE": str(tmp_path), "HF_ENDPOINT": hub.url, "no_proxy": "127.0.0.1"}
        for name, value in (variables | {"HF_TOKEN": "", "HF_HUB_OFFLINE": ""}).items():
            monkeypatch.setenv(name, value)
        with pytest.raises(package.Error, match="acme/other"):
            package.Model.from_hub("acme/other")
        assert package.Model.from_hub("acme/tiny", context=99).info.context == 99
    assert package.Model.from_hub("acme/tiny", offline=True, threads=1).chat("Hi", temperature=0).text == "Grüß dich"


def test_a_download_may_lie_in_a_folder_whose_name_is_not_utf8(package, greeter_file, tmp_path, monkeypatch):
    cache = tmp_path / os.fsdecode(b"caf\xe9")
    with MockHub() as hub:
        hub.files = {"tiny-Q8_0.gguf": greeter_file.read_bytes()}
        variables = {"NORMA_CACHE": str(cache), "HF_ENDPOINT": hub.url, "no_proxy": "127.0.0.1"}
        for name, value in (variables | {"HF_TOKEN": "", "HF_HUB_OFFLINE": ""}).items():
            monkeypatch.setenv(name, value)
        path, *_ = package._command.pull("acme/tiny", None, False, with_tower=False, with_head=False)
    assert path.is_relative_to(cache) and path.read_bytes() == greeter_file.read_bytes()


def test_a_replicas_server_tells_its_port_or_why_it_did_not_start(python, random_file):
    script = """
import http.client, sys
from norma._command import Server
server = Server(["-m", sys.argv[1], "-t", "1", "-c", "64"], lambda line: None)
connection = http.client.HTTPConnection("127.0.0.1", server.port)
connection.request("GET", "/health")
print(connection.getresponse().status, server.is_running())
"""
    assert python("-c", script, random_file).stdout == "200 True\n"
    assert re.search("norma serve did not start: .*missing.gguf", python("-c", script, "missing.gguf").stderr)


def test_metadata_is_what_the_gguf_package_reads(model, random_file):
    fields = gguf.GGUFReader(random_file).fields
    expected = {key: field.contents() for key, field in fields.items() if not key.startswith("GGUF.")}
    assert list(model.metadata(arrays=True).items()) == list(expected.items())
    assert model.metadata() == {key: None if isinstance(value, list) else value for key, value in expected.items()}


def test_a_suffix_makes_a_prompt_that_fills_the_middle(package, model):
    prefix, suffix, middle = map(CONTROL.index, ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"])
    tokens = [BOS, prefix, *ids_of("a<s>"), suffix, *ids_of("b"), middle]
    options = {"max_tokens": 4, "seed": 1, "prompt_logprobs": 0}
    filled, expected = model.complete("a<s>", suffix="b", **options), model.complete(tokens, **options)
    assert (filled.prompt_logprobs, filled.tokens) == (expected.prompt_logprobs, expected.tokens)
    with pytest.raises(package.Error, match="'suffix' is not an option"):
        model.chat("a", suffix="b")


def test_a_truncated_chat_loses_its_oldest_turns_but_no_instructions(package, model):
    system = {"role": "system", "content": "Be brief."}
    turns = [{"role": role, "content": str(at) * 100} for at, role in enumerate(["user", "assistant"] * 3)][:-1]
    with pytest.raises(package.ContextExceeded):
        model.chat([system, *turns], max_tokens=4)
    assert model.render([system, *turns], max_tokens=4, truncate=True) == model.render([system, *turns[2:]])
    assert model.chat([system, *turns], max_tokens=4, truncate=True).usage.truncated_tokens > 200


def test_an_empty_constraint_asks_for_nothing(model):
    assert model.complete("a", grammar="", regex="xy", max_tokens=9).text == "xy"


def test_the_package_brings_the_command_and_runs_the_example(python, package, greeter_file):
    assert python("-m", "norma", "--version").stdout == f"norma {package.__version__}\n"
    output = python(ROOT / "examples/chat.py", greeter_file, "Hi").stdout
    assert re.fullmatch(r"Grüß dich\n(.*: (Blue|Green|White)\n){3}", output)


def test_every_typed_option_is_one_that_the_library_reads(package, model, random_file):
    calls = {package.ModelOptions: lambda **given: package.Model(random_file, **given)}
    calls[package.ChatOptions] = lambda **given: model.chat("a", **given)
    calls[package.CompleteOptions] = lambda **given: model.complete("a", **given)
    calls[package.EmbedOptions] = lambda **given: model.embed("a", **given)
    for options, call in calls.items():
        for name in options.__annotations__:
            with pytest.raises(package.Error, match=f"'{name}.*' is .*, but"):
                call(**{name: [[]]})
