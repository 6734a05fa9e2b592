"""Many requests at once: the same answers, a shared cache, hang-ups, and an orderly end."""

import json
import os
import random
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from server_support import HELLO, PATIENCE, read_all, wait_until

FIXTURES = Path(__file__).parents[2] / "fixtures"


def prompt_of(seed, length, vocabulary=48):
    return random.Random(seed).choices(range(vocabulary), k=length)


def complete(server, prompt, count, **options):
    """The tokens with their logprobs, and how much of the prompt was cached."""
    options = {"seed": 7, "n_probs": 3, "ignore_eos": True} | options
    answer = server.post("/completion", prompt=prompt, n_predict=count, **options)
    assert len(answer["completion_probabilities"]) == count
    return answer["completion_probabilities"], answer["tokens_cached"]


def together(job, arguments):
    with ThreadPoolExecutor(len(arguments)) as pool:
        return list(pool.map(job, arguments))


@pytest.mark.parametrize("temperature", [0, 1])
def test_a_request_gets_the_same_bits_alone_warm_and_among_16_others(serve, random_model, temperature):
    server = serve(random_model, "-np", 24, "-ub", 100)
    prompt = prompt_of(0, 333)
    alone, cached = complete(server, prompt, 40, temperature=temperature)
    assert cached == 0
    assert complete(server, prompt, 40, temperature=temperature) == (alone, 332)

    others = [server.occupy(seed=seed) for seed in range(16)]
    server.wait_for_load(16)
    crowded = together(
        lambda warm: complete(server, prompt, 40, temperature=temperature, cache_prompt=warm), [False, True] * 4
    )
    server.wait_for_load(16)
    assert [answer for answer, _ in crowded] == [alone] * 8
    for other in others:
        other.close()


def test_four_requests_that_do_not_fit_together_are_paused_and_get_the_same_bits(serve, random_model):
    server = serve(random_model, "-c", 1024, "--kv-size", 1024)
    prompts = [prompt_of(seed, 100) for seed in range(4)]
    alone = [complete(server, prompt, 800)[0] for prompt in prompts]
    assert server.metrics()["pauses_total"] == 0

    def has_paused():
        assert [answer for answer, _ in together(lambda prompt: complete(server, prompt, 800), prompts)] == alone
        return server.metrics()["pauses_total"] > 0

    wait_until(has_paused)


@pytest.mark.parametrize("name", ["llama", "gemma3", "qwen35"], ids=["full", "windowed", "recurrent"])
def test_a_prompt_is_computed_once_across_repeats_and_turns(serve, name):
    server = serve(FIXTURES / f"{name}.gguf", "-c", 2048)
    prompt = prompt_of(1, 1000)
    cold, _ = complete(server, prompt, 20)
    warm, cached = complete(server, prompt, 20)
    assert warm == cold and cached > 900
    next_turn = [*prompt, *(entry["id"] for entry in cold), *prompt_of(2, 30)]
    warm, cached = complete(server, next_turn, 20)
    assert cached > 900 and complete(server, next_turn, 20, cache_prompt=False) == (warm, 0)


@pytest.mark.parametrize("stream", [False, True])
def test_a_hang_up_during_prefill_stops_the_work(serve, random_model, stream):
    server = serve(random_model, "-ub", 64, "-np", 1)
    connection = server.begin("/completion", prompt="a" * 640_000, stream=stream)  # Some minutes of work.
    wait_until(lambda: server.metrics()["n_decode_total"] > 0)
    connection.close()
    server.wait_for_load(0)
    assert server.metrics()["n_decode_total"] < 2000 and server.metrics()["kv_cache_usage_ratio"] == 0
    complete(server, "a", 1)


def test_a_full_queue_answers_429_and_those_in_it_are_served(serve, random_model):
    server = serve(random_model, "-np", 1, "--queue", 2)
    running = server.occupy()
    server.wait_for_load(1)
    waiting = [server.begin("/completion", prompt="a", n_predict=1) for _ in range(2)]
    server.wait_for_load(1, 2)
    refused = server.http.post("/v1/messages", json={"messages": HELLO, "stream": True})
    assert (refused.status_code, refused.json()["error"]["type"]) == (429, "rate_limit_error")
    assert refused.headers["retry-after"]
    running.close()
    assert all(read_all(connection).startswith(b"HTTP/1.1 200") for connection in waiting)


def begin_draining(server):
    running = server.occupy()
    server.wait_for_load(1)
    waiting = server.begin("/completion", prompt="a", n_predict=3, ignore_eos=True)
    server.wait_for_load(1, 1)
    idle = server.connect()
    read_all(server.begin("/tokenize", content=""))  # So the idle one has been accepted.
    server.ask_to_stop()
    wait_until(lambda: "Finishing" in server.log[-1])
    assert read_all(idle) == b""
    with pytest.raises(ConnectionRefusedError):
        server.connect()
    return running, waiting


def test_sigterm_finishes_the_requests_in_hand(serve, random_model):
    server = serve(random_model, "-np", 1)
    running, waiting = begin_draining(server)
    running.close()
    assert b'"tokens_predicted":3' in read_all(waiting)
    assert server.process.wait(PATIENCE) == 0


def test_a_second_signal_drops_them(serve, random_model):
    server = serve(random_model, "-np", 1)
    connections = begin_draining(server)
    server.ask_to_stop()
    assert [read_all(connection) for connection in connections] == [b"", b""]
    assert server.process.wait(PATIENCE) == 0


def process_status(server, name):
    return int(re.search(rf"{name}:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1])


def test_64_clients_that_hang_up_at_random_lose_nothing_and_leak_nothing(serve, random_model):
    """A few requests from each, or with NORMA_SOAK_MINUTES, paced requests for that long."""
    minutes = float(os.environ.get("NORMA_SOAK_MINUTES", 0))
    server = serve(random_model, "-c", 1024, "--kv-size", 4096, "--cache-ram", 4)
    bodies = []
    for seed in range(48):
        text = "Shared start. " * (seed % 4 * 10) + "".join(map(str, prompt_of(seed, seed * 3 + 1)))
        options = {"max_tokens": 8 + seed * 2, "seed": seed, "ignore_eos": True}
        chat = {"messages": [{"role": "user", "content": text}], "stream": seed % 8 < 4}
        path = ["/v1/chat/completions", "/v1/messages", "/api/chat", "/v1/responses"][seed % 4]
        bodies.append((path, chat | options | {"input": text, "options": options}))

    def words_of(answer):
        assert answer.startswith(b"HTTP/1.1 200") and (b"chunked" not in answer or answer.endswith(b"0\r\n\r\n"))
        strings = re.findall(rb'"(?:content|text|thinking|reasoning_content)":("(?:[^"\\]|\\.)*")', answer)
        return "".join(map(json.loads, strings))

    expected = [words_of(read_all(server.begin(path, **body))) for path, body in bodies]
    assert len(set(expected)) == len(expected)
    resting = process_status(server, "Threads")

    def client(seed):
        chooser, counts = random.Random(seed), [0, 0]
        deadline = time.monotonic() + minutes * 6
        while sum(counts) < 2 or time.monotonic() < deadline:
            if minutes:  # All wake together, so the load comes in bursts.
                time.sleep(4 - time.time() % 4)
            index = chooser.randrange(len(bodies))
            connection = server.begin(bodies[index][0], **bodies[index][1])
            if hangs_up := chooser.random() < 0.3:
                connection.recv(chooser.choice([0, 1, 1000]))
                connection.close()
            else:
                assert words_of(read_all(connection)) == expected[index]
            counts[hangs_up] += 1
        return counts

    kibibytes = []
    for part in range(10 if minutes else 2):
        answered, abandoned = map(sum, zip(*together(client, range(part * 64, part * 64 + 64)), strict=True))
        server.wait_for_load(0)
        wait_until(lambda: process_status(server, "Threads") <= resting)
        kibibytes.append(process_status(server, "VmRSS"))
        print(f"{answered} answered, {abandoned} abandoned, {kibibytes[-1]} KiB resident")
    assert server.metrics()["kv_cache_usage_ratio"] == 0
    if minutes:
        assert kibibytes[-1] < 1.05 * kibibytes[2]
