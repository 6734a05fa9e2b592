"""What requests allocate, and what a costly grammar takes from other clients."""

import re
import select
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
from server_support import TEMPLATE, Server, byte_vocabulary, ids_of, read_all, wait_until, write_random_model

LABEL = "[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?"
HOSTNAME = rf"^(?=.{{1,253}}$){LABEL}(?:\.{LABEL})*$"


def peak_mebibytes(server):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) >> 10


def statuses_of(server, path, bodies):
    with ThreadPoolExecutor(len(bodies)) as clients:
        return set(clients.map(lambda body: server.http.post(path, json=body).status_code, bodies))


@pytest.fixture(scope="module")
def wide_model(new_path):
    """A row of its logits takes 400 kB."""
    return write_random_model(new_path(), byte_vocabulary([f"w{number}" for number in range(100_000)]))


@pytest.fixture
def serve_within(build_dir, tmp_path, random_model):
    """Serves under a limit on address space, in MiB."""
    servers = []

    def start(mebibytes, *flags, source=("-m", random_model), env=None, stack_kibibytes=8192):
        program = tmp_path / "limited"
        program.write_text(
            f'#!/bin/sh\nulimit -S -s {stack_kibibytes}\nulimit -v {mebibytes << 10}\nexec "{build_dir}/norma" "$@"\n'
        )
        program.chmod(0o755)
        servers.append(Server(program, *source, *flags, env=env))
        return servers[-1]

    yield start
    assert [server.stop() for server in servers] == [0] * len(servers)


def test_an_echo_does_not_hold_every_row_of_logits(serve, wide_model):
    server = serve(wide_model, "-c", 1024)
    before = peak_mebibytes(server)
    answer = server.post("/v1/completions", prompt=ids_of("a" * 600), echo=True, logprobs=1, max_tokens=0)
    assert len(answer["choices"][0]["logprobs"]["token_logprobs"]) == 600
    assert peak_mebibytes(server) - before < 50  # A batch of them would be 195.


def test_completions_that_wait_hold_no_rows(serve, wide_model):
    server = serve(wide_model, "-c", 1024, "-np", 2)
    body = {"prompt": "a", "max_tokens": 2, "top_k": 0, "top_p": 1, "min_p": 0, "logit_bias": {"9": 1}}
    server.post("/v1/completions", n=2, **body)
    before = peak_mebibytes(server)
    server.post("/v1/completions", n=64, **body)
    assert peak_mebibytes(server) - before < 20


def test_echoed_logprobs_count_for_each_completion_before_any_work(server):
    batches = server.metrics()["n_decode_total"]
    body = {"prompt": "a" * 1000, "echo": True, "logprobs": 10, "max_tokens": 0, "n": 128}
    assert server.http.post("/v1/completions", json=body).json()["error"]["param"] == "logprobs"
    assert server.metrics()["n_decode_total"] == batches


def test_requests_with_one_schema_compile_it_once(serve, random_model):
    body = {"prompt": "a", "n_predict": 2, "json_schema": {"type": "string", "pattern": HOSTNAME}}
    growth = []
    for clients in (1, 24):
        server = serve(random_model, "-c", 256)
        before = peak_mebibytes(server)
        assert statuses_of(server, "/completion", [body] * clients) == {200}
        growth.append(peak_mebibytes(server) - before)
    assert growth[1] < growth[0] + 24


def test_requests_with_different_schemas_take_turns_for_memory(serve_within):
    server = serve_within(1024, "-c", 256)
    schemas = [{"type": "string", "pattern": HOSTNAME, "title": str(number)} for number in range(7)]
    bodies = [{"prompt": "a", "n_predict": 2, "json_schema": schema} for schema in schemas]
    before = peak_mebibytes(server)
    server.post("/completion", **bodies.pop())
    one = peak_mebibytes(server) - before
    assert statuses_of(server, "/completion", bodies) == {200}
    assert peak_mebibytes(server) - before < one + 36  # Twice the share of grammars.


def test_large_bodies_take_turns_for_memory(serve_within):
    server = serve_within(1024, "-c", 256)
    body = {"content": "a", "padding": [0] * 200_000}
    before = peak_mebibytes(server)
    server.post("/tokenize", **body)
    one = peak_mebibytes(server) - before
    assert statuses_of(server, "/tokenize", [body] * 8) == {200}
    assert peak_mebibytes(server) - before < one + 36


@pytest.mark.parametrize("mebibytes", [4096, 1024])
def test_64_clients_under_a_limit_on_address_space_queue(serve_within, mebibytes):
    server = serve_within(mebibytes, "-np", 24)  # Its KV cache takes all that it may.
    with ExitStack() as stack:
        first = [stack.enter_context(server.occupy()) for _ in range(24)]
        clients = [stack.enter_context(server.begin("/completion", prompt="a", n_predict=2)) for _ in range(64)]
        assert server.http.get("/health").status_code == 200
        for connection in [clients.pop(40), *first]:
            connection.close()
        assert {read_all(client)[:12] for client in clients} == {b"HTTP/1.1 200"}


def test_a_request_that_waits_for_its_model_keeps_no_memory_from_others(serve_within, shelf, home):
    server = serve_within(1024, "-c", 100_000, "--models-max", 2, source=("--models-dir", shelf), env=home)
    large = {"content": "a", "padding": [0] * 200_000}  # More than all that requests may have.
    with server.occupy(model="a", stream=True) as first:
        first.recv(1)
        with server.occupy(model="c", stream=True) as second:
            second.recv(1)
            waiting = server.begin("/tokenize", model="b", **large)
            wait_until(lambda: server.statuses()["b"] == "loading" and len(server.loaded()) == 1)
            assert server.post("/tokenize", model=server.loaded().pop(), **large)["tokens"]
            assert server.statuses()["b"] == "loading"
    assert read_all(waiting).startswith(b"HTTP/1.1 200")


def test_a_costly_pattern_is_overtaken(serve, random_model):
    server = serve(random_model, "-c", 1024, "--speculate", "off")
    with server.occupy(regex=r"(.{1,80}\n?){1,100}", n_predict=300, seed=1) as costly:
        server.wait_for_load(1)
        server.post("/completion", prompt="a", n_predict=310, ignore_eos=True)  # In step, it would end last.
        assert not select.select([costly], [], [], 0)[0]


def test_limits_on_nesting_hold_where_threads_have_small_stacks(serve_within):
    """As on macOS, where they have 512 KiB."""
    endless = "{% macro m() %}{{ m() }}{% endmacro %}{% if messages[0].content == 'deep' %}{{ m() }}{% endif %}"
    server = serve_within(8192, "--chat-template", endless + TEMPLATE, stack_kibibytes=256)
    deep = {"messages": [{"role": "user", "content": "deep"}]}
    assert "nesting is deeper" in server.http.post("/v1/chat/completions", json=deep).text

    chain = [f'r{level} ::= r{level + 1} "x"' for level in range(2100)]
    grammar = "\n".join(['root ::= r0 "p" | "a" r0 "q"', *chain, 'r2100 ::= "a"+ "b"'])
    body = {"prompt": "a", "grammar": grammar, "logit_bias": [[ids_of("b")[0], False]], "max_tokens": 9}
    assert "nests over 2000" in server.http.post("/v1/completions", json=body).text
