"""Features that are tested apart, all at once. Each answer has the bits that its request gets alone."""

import os
import random
from concurrent.futures import ThreadPoolExecutor

import gguf
import numpy as np
import pytest
from gguf_editing import rewritten
from ranks import mpirun
from server_support import Server, about_image, write_adapter

from tools.towers.cases import picture

SEED = int(os.environ.get("NORMA_CROWD_SEED", 0))
CHAT = "/v1/chat/completions"
PICTURES = [picture(40, 24), picture(24, 40), picture(61, 43)]
CONSTRAINTS = [{}, {}, {"regex": "(a cat |a dog ){9}"}, {"grammar": 'root ::= [a-m]{40} "?"'}]
# The cache holds two or three requests, and a batch ends within an image and within a page.
CRAMPED = ["-c", 768, "--kv-size", 1024, "-np", 4, "-ub", 100, "-t", 2]


def with_mtp_layer(source, target):
    """Gives the tiny Qwen3.5 a draft head, which is a copy of its one layer of attention."""
    reader = gguf.GGUFReader(source)
    layer = {each.name.replace("blk.1.", "blk.3."): each.data for each in reader.tensors if "blk.1." in each.name}
    layer |= {f"blk.3.nextn.{name}.weight": np.ones(32, np.float32) for name in ("enorm", "hnorm", "shared_head_norm")}
    layer["blk.3.nextn.eh_proj.weight"] = np.eye(32, 64, dtype=np.float32)
    lists = {name.removeprefix("qwen35."): field.contents() for name, field in reader.fields.items()}
    keys = {"block_count": 4, "nextn_predict_layers": 1}
    keys |= {name: [*value, value[1]] for name, value in lists.items() if name.endswith("recurrent_layers")}
    return rewritten(source, target, keys, layer)


@pytest.fixture(scope="module")
def models(tiny_tower, tmp_path_factory):
    """The flags of a hybrid with a draft head, and of a model with windows whose draft model is always right."""
    folder = tmp_path_factory.mktemp("together")
    (qwen, qwens_tower), (gemma, gemmas_tower) = tiny_tower("qwen35"), tiny_tower("gemma3")
    files = {
        "qwen35": {"model": with_mtp_layer(qwen, folder / "hybrid.gguf"), "mmproj": qwens_tower},
        "gemma3": {"model": gemma, "mmproj": gemmas_tower, "model-draft": gemma},
    }
    return {
        name: flags | {"lora": write_adapter(folder / f"{name}-lora.gguf", hidden=40, architecture=name)}
        for name, flags in files.items()
    }


def chats_with(model):
    """The turns of conversations that start alike and then part."""
    choose = random.Random(f"{model} {SEED}")

    def words(most):
        return " ".join(choose.choices(["a", "cat", "dog", "is", "it?", "what"], k=choose.randint(most // 3, most)))

    system = {"role": "system", "content": words(45)}
    for _ in range(3):
        messages, scale = [system], choose.choice([0, 1])
        for _ in range(3):
            messages = [*messages, *about_image(choose.choice(PICTURES), words(18))]
            sampling = {"temperature": choose.choice([0, 0, 1]), "seed": choose.randrange(99), "top_k": 3}
            constraint = choose.choice(CONSTRAINTS)
            yield {
                **{"model": model, "messages": messages, "lora": [{"id": 0, "scale": scale}]},
                **{"max_tokens": 30, "n": choose.choice([1, 1, 2]), "ignore_eos": not constraint},
                **{"logprobs": True, "top_logprobs": 2, **sampling, **constraint},
            }
            messages = [*messages, {"role": "assistant", "content": words(9)}]


def answer_to(server, request):
    """The bits, and the timings."""
    if "input" in request:
        return server.post("/v1/embeddings", **request)["data"], {}
    answer = server.post(CHAT, **request)
    return answer["choices"], answer["timings"]


def hang_up(server, request, after):
    """Leaves once so many bytes of a long reply have come."""
    with server.begin(CHAT, **request | {"stream": True, "max_tokens": 99}) as connection:
        while after > 0 and (received := connection.recv(after)):
            after -= len(received)


def check_crowd(server, expected, seed):
    """Returns the timings of the answers."""
    choose = random.Random(f"{seed} {SEED}")
    visits = [(request, alone, None) for request, alone in expected * 2]
    visits += [(request, None, choose.choice([0, 1, 2000])) for request, _ in expected if "messages" in request]
    choose.shuffle(visits)

    def visit(request, alone, patience):
        if patience is not None:
            return hang_up(server, request, patience)
        answer, timings = answer_to(server, request)
        assert answer == alone, request
        return timings

    with ThreadPoolExecutor(8) as pool:
        return [timings for timings in pool.map(visit, *zip(*visits, strict=True)) if timings]


def alone(server, requests):
    expected = [(request, answer_to(server, request)[0]) for request in requests]
    assert len({str(answer) for _, answer in expected}) == len(expected)
    return expected


def test_several_models_in_short_memory_through_a_kill_and_a_restart(
    serve, build_dir, home, models, tiny_encoder, tmp_path
):
    sections = models | {"embedder": {"model": tiny_encoder("bert-mean")[0]}}
    lines = [[f"[{name}]", *(f"{key} = {value}" for key, value in flags.items())] for name, flags in sections.items()]
    presets = ["--models-preset", tmp_path / "presets.ini"]
    presets[1].write_text("\n".join(sum(lines, [])))
    requests = [request for model in models for request in chats_with(model)]
    requests += [{"model": "embedder", "input": ["a cat", "the dog " * count]} for count in (1, 2)]
    expected = alone(serve(None, *presets, "--speculate", "off", "--no-cache-prompt", env=home), requests)

    flags = [*presets, *CRAMPED, "--cache-disk", 64]
    killed = Server(build_dir / "norma", *flags, env=home)
    try:
        timings = check_crowd(killed, expected, 1)
    finally:
        killed.process.kill()
        killed.stop()
    assert sum(each.get("draft_n_accepted", 0) for each in timings) > 0

    short = serve(None, *flags, "--models-memory", 8, env=home)
    check_crowd(short, expected, 2)
    assert any(line.startswith("Unloaded") for line in short.log) and short.stop() == 0

    restarted = serve(None, *flags, env=home)
    for request, answer in expected[8], expected[17]:  # Each model's longest, which only the disk can have.
        again, timings = answer_to(restarted, request)
        assert again == answer and timings["cache_n"] >= 128


@pytest.mark.parametrize("name", ["qwen35", "gemma3"])
def test_a_crowd_across_ranks(serve, build_dir, models, name):
    flags = [word for key, value in models[name].items() for word in (f"--{key}", value)]
    ranks = Server(build_dir / "norma", *flags, *CRAMPED, "-t", 1, "--mpi", launcher=mpirun(build_dir, 2))
    try:
        expected = alone(serve(None, *flags, "--speculate", "off", "--no-cache-prompt"), chats_with(name))
        timings = check_crowd(ranks, expected, 3)
    finally:
        ranks.stop()
    assert any("rank 1 on" in line for line in ranks.log) and any(each["cache_n"] for each in timings)
