"""Mistakes, guards and limits."""

import json
import random
import resource
import select
import signal
import socket
from contextlib import ExitStack

import pytest
from server_support import HELLO, PATIENCE, TOOLS, Server, ids_of, read_all, wait_until, write_random_model

CHAT = "/v1/chat/completions"
VALID = {
    CHAT: {"messages": HELLO, "max_tokens": 1},
    "/v1/completions": {"prompt": "a", "max_tokens": 1},
    "/v1/responses": {"input": HELLO, "max_output_tokens": 1},
    "/v1/messages": {"messages": HELLO, "max_tokens": 1},
    "/api/chat": {"messages": HELLO, "options": {"num_predict": 1}},
    "/api/generate": {"prompt": "a", "options": {"num_predict": 1}},
    "/completion": {"prompt": "a", "n_predict": 1},
    "/infill": {"input_prefix": "a", "input_suffix": "b", "n_predict": 1},
    "/tokenize": {"content": "a"},
    "/detokenize": {"tokens": [1]},
}


def message_of(response, status):
    """The message of an error, which must have the shape of its route's dialect."""
    assert response.status_code == status, response.text
    body, path = response.json(), response.request.url.path
    if path.startswith("/api/"):
        assert isinstance(body["error"], str)
        return body["error"]
    if path.startswith("/v1/messages"):
        assert body["type"] == "error" and body["error"]["type"]
    else:
        assert {"type", "code", "param"} <= set(body["error"])
    return body["error"]["message"]


@pytest.mark.parametrize("path", VALID)
def test_a_body_that_is_not_an_object_of_json(server, path):
    for body, complaint in [
        (b"", "not valid JSON"),
        (b'{"messages": [', "not valid JSON"),
        (b'{"prompt": "\xff"}', "UTF-8"),
        (b'{"prompt": "\\ud800"}', "surrogate"),
        (b'{"seed": 1e999}', "overflow"),
        (b"[]", "should be an object"),
        (b"[" * 100_000, "nested more than 100 deep"),
    ]:
        assert complaint in message_of(server.http.post(path, content=body), 400)


MISTAKES = [
    (CHAT, {"messages": []}, "messages"),
    (CHAT, {"messages": None}, "messages"),
    (CHAT, {"messages": [{"role": "user", "content": 7}]}, "messages[0].content"),
    (CHAT, {"messages": [{"role": "user"}]}, "messages[0].content"),
    (CHAT, {"messages": [{"role": "wizard", "content": "a"}]}, "messages[0].role"),
    (CHAT, {"messages": [{"role": "user", "content": [{"type": "input_audio"}]}]}, "messages[0].content[0].type"),
    (CHAT, {"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "messages[0].content[0].image_url"),
    (CHAT, {"temperature": "hot"}, "temperature"),
    (CHAT, {"top_p": 1.5}, "top_p"),
    (CHAT, {"max_tokens": 1.5}, "max_tokens"),
    (CHAT, {"max_tokens": -7}, "max_tokens"),
    (CHAT, {"n": 0}, "n"),
    (CHAT, {"n": 129}, "n"),
    (CHAT, {"logprobs": True, "top_logprobs": 129}, "top_logprobs"),
    (CHAT, {"stop": [1]}, "stop[0]"),
    (CHAT, {"stop": ["a"] * 257}, "stop"),
    (CHAT, {"stop": "a" * 4097}, "stop"),
    (CHAT, {"stream": "yes"}, "stream"),
    (CHAT, {"logit_bias": {"265": 1}}, "logit_bias.265"),
    (CHAT, {"top_logprobs": 3}, "top_logprobs"),
    (CHAT, {"tool_choice": "required"}, "tool_choice"),
    (CHAT, {"tools": TOOLS, "tool_choice": {"type": "function", "name": "other"}}, "tool_choice.name"),
    (CHAT, {"response_format": {"type": "json_schema"}}, "response_format.json_schema.schema"),
    (CHAT, {"response_format": {"type": "json_schema", "schema": {"type": "cat"}}}, "response_format.schema"),
    (CHAT, {"grammar": "root ::= ("}, "grammar"),
    (CHAT, {"regex": "("}, "regex"),
    (CHAT, {"regex": "a", "tools": TOOLS, "tool_choice": "required"}, "regex"),
    (CHAT, {"grammar": 'root ::= "a"', "tools": TOOLS, "tool_choice": "required"}, "grammar"),
    (CHAT, {"regex": "a", "ignore_eos": True, "max_tokens": 2}, "ignore_eos"),
    (CHAT, {"post_sampling_probs": True}, "post_sampling_probs"),
    (CHAT, {"guided_json": {"type": "object"}}, "guided_json"),
    (CHAT, {"stop_token_ids": [7]}, "stop_token_ids"),
    (CHAT, {"use_beam_search": True}, "use_beam_search"),
    (CHAT, {"adaptive_target": 0.5}, "adaptive_target"),
    (CHAT, {"min_keep": 2}, "min_keep"),
    (CHAT, {"mirostat": 3}, "mirostat"),
    (CHAT, {"samplers": ["infill"]}, "samplers"),
    (CHAT, {"functions": [{"name": "a"}]}, "functions"),
    ("/v1/completions", {"prompt": [1, 265]}, "prompt[1]"),
    ("/v1/completions", {"prompt": [[1], [-1]]}, "prompt[1][0]"),
    ("/v1/completions", {"prompt": [[]]}, "prompt"),
    ("/v1/completions", {"prompt": ["a"] * 5000}, "prompt"),
    ("/v1/completions", {"prompt": [[1] * 2000] * 4, "echo": True, "logprobs": 128}, "logprobs"),
    ("/v1/completions", {"prompt": ["a"] * 65, "suffix": "b" * (1 << 20)}, "suffix"),
    ("/v1/responses", {"tools": [{"type": "namespace", "name": "a" * 257, "tools": []}]}, "tools[0].name"),
    (CHAT, {"messages": [{"role": "assistant", "tool_calls": [{"function": {"name": "a" * 257}}]}]}, "messages"),
    ("/v1/completions", {"best_of": 2}, "best_of"),
    ("/v1/responses", {"previous_response_id": 1}, "previous_response_id"),
    ("/v1/responses", {"input": [{"type": "computer_call"}]}, "input[0].type"),
    ("/v1/messages", {"messages": []}, "messages"),
    (
        "/v1/messages",
        {"messages": [{"role": "user", "content": [{"type": "image"}]}]},
        "messages[0].content[0].source.type",
    ),
    ("/v1/messages", {"tools": [{"input_schema": {}}]}, "tools[0].name"),
    ("/api/chat", {"messages": [{"role": "user", "content": "a", "images": ["AA"]}]}, "messages[0].images[0]"),
    ("/api/chat", {"format": "xml"}, "format"),
    ("/api/generate", {"options": {"temperature": []}}, "options.temperature"),
    ("/infill", {"input_suffix": None}, "input_suffix"),
    ("/detokenize", {"tokens": [1 << 40]}, "tokens[0]"),
]


@pytest.mark.parametrize(("path", "change", "field"), MISTAKES, ids=[field for _, _, field in MISTAKES])
def test_a_mistake_is_a_400_that_names_its_field(server, path, change, field):
    assert f"'{field}'" in message_of(server.http.post(path, json=VALID[path] | change), 400)


def test_a_number_past_64_bits_is_out_of_range(server):
    assert "should be from" in message_of(server.http.post(CHAT, json=VALID[CHAT] | {"seed": 2**64 - 1}), 400)


def test_fields_at_their_neutral_values_and_nulls_pass(server):
    server.post(CHAT, **VALID[CHAT], mirostat=0, tfs_z=1.0, functions=[], stop=None, tools=None, best_of=1, novel=1)
    server.post(CHAT, **VALID[CHAT], top_n_sigma=0, min_keep=1, stop_token_ids=[], use_beam_search=False, regex="")
    server.post(CHAT, **VALID[CHAT], top_n_sigma=-1.0, min_keep=0)


def test_any_value_in_any_field_is_answered_or_refused(server):
    values = [None, True, -1, 0, 2**63, 1e308, 0.5, "", "a", [], [[]], [None], {}, {"type": "function"}, [{}], HELLO]
    keys = """messages prompt input tools tool_choice system stop seed n logprobs echo logit_bias response_format format
        json_schema grammar think thinking reasoning text options context suffix truncate top_k repeat_last_n samplers
        chat_template_kwargs dry_sequence_breakers input_extra tokens content stream continue_final_message""".split()
    chooser = random.Random(0)
    for _ in range(1000):
        path = chooser.choice(list(VALID))
        body = VALID[path] | {key: chooser.choice(values) for key in chooser.sample(keys, 2)}
        response = server.http.post(path, json=body)
        assert response.status_code in (200, 400), (path, body, response.text)


def test_embeddings_reranking_and_unknown_routes(server):
    for path in ("/v1/embeddings", "/embedding", "/api/embed"):
        assert "embeddings" in message_of(server.http.post(path, json={"input": "a"}), 501)
    for path in ("/v1/rerank", "/rerank", "/v1/reranking"):
        assert "reranking" in message_of(server.http.post(path, json={}), 501)
    assert "/api/nothing" in message_of(server.http.get("/api/nothing"), 404)
    assert "POST" in message_of(server.http.get(CHAT), 405)


def test_a_prompt_past_the_context_is_never_cut_silently(server):
    turns = [{"role": role, "content": "x" * 200} for role in ("user", "assistant")] * 6
    messages = [{"role": "system", "content": "The code is 7."}, *turns, *HELLO]
    length = len(server.post("/apply-template", messages=messages)["tokens"])
    for path in (CHAT, "/v1/messages", "/api/chat"):
        response = server.http.post(path, json={"messages": messages, "stream": True})
        for words in ("context_length_exceeded", "exceeds the available context size", "prompt is too long"):
            assert words in message_of(response, 400)
        sizes = response.json() if path == "/api/chat" else response.json()["error"]
        assert (sizes["n_prompt_tokens"], sizes["n_ctx"]) == (length, 2048)

    cut = server.post(CHAT, messages=messages, truncate=True, max_tokens=1)
    kept = server.post("/apply-template", messages=[messages[0], *messages[5:]])["tokens"]
    assert (cut["truncated"], cut["usage"]["prompt_tokens"]) == (True, len(kept))
    cut = server.post("/completion", prompt="y" * 3000, truncate=True, n_predict=48)
    assert (cut["truncated"], cut["tokens_evaluated"]) == (True, 2000)
    full = server.post("/v1/completions", prompt="y" * 2040, ignore_eos=True)
    assert (full["usage"]["total_tokens"], full["choices"][0]["finish_reason"]) == (2048, "length")


def test_nan_fails_its_own_request_and_no_other(serve, new_path):
    server = serve(write_random_model(new_path(), nan_token=ids_of("☠")[0]))
    body = {"messages": [{"role": "user", "content": "☠"}], "max_tokens": 4}
    assert message_of(server.http.post(CHAT, json=body), 500)
    assert server.stream(CHAT, **body)[-1]["error"]["code"] == "server_error"
    assert server.stream("/v1/messages", **body)[-1]["type"] == "error"
    assert server.stream("/v1/responses", input="☠")[-1]["type"] == "response.failed"
    assert list(json.loads(server.http.post("/api/chat", json=body).text.splitlines()[-1])) == ["error"]
    server.post(CHAT, **VALID[CHAT])


def test_a_foreign_host_or_origin_is_refused_unless_allowed(server, serve, random_model):
    def status(target, **headers):
        return target.http.post("/tokenize", json={"content": "a"}, headers=headers).status_code

    for host in ("localhost", "LOCALHOST:80", "127.0.0.1:1", "[::1]:8080"):
        assert status(server, host=host, origin=f"http://{host}") == 200
    for host in ("box.example", "localhost.box.example", "127.0.0.1.box.example:80"):
        assert status(server, host=host) == status(server, host=host, origin=f"http://{host}") == 403
    for origin in ("https://app.example", "null", "http://127.0.0.1:1", f"{server.url}.app.example"):
        assert status(server, origin=origin) == 403
    preflight = {"origin": "https://app.example", "access-control-request-headers": "x-api-key"}
    assert "access-control-allow-origin" not in server.http.options(CHAT, headers=preflight).headers

    opened = serve(random_model, "--allow-host", "box.example", "--allow-origin", "https://app.example")
    assert status(opened, host="box.example:8080", origin="https://app.example") == 200
    assert status(opened, host="other.example") == status(opened, origin="https://other.example") == 403
    headers = opened.http.options(CHAT, headers=preflight).headers
    assert [headers[f"access-control-allow-{name}"] for name in ("origin", "headers")] == list(preflight.values())


def test_keys(serve, random_model, tmp_path):
    (tmp_path / "keys").write_bytes(b"\xef\xbb\xbf# Ann, Bob\r\nsecond\r\n\r\n#revoked\r\nthird\r\nfo,urth\r\n")
    (tmp_path / "noted").write_bytes(b"\xef\xbb\xbfsk-alpha  # laptop\r\n  # sk-old\r\nsk-beta\t#ci # new\r\nsk#gamma")
    flags = ["--api-key", "first", "--api-key-file", tmp_path / "keys", "--api-key-file", tmp_path / "noted"]
    server = serve(random_model, *flags, env={"LLAMA_API_KEY": "overruled"})
    for key, status in [
        ("first", 200),
        ("second", 200),
        ("third", 200),
        ("fo,urth", 200),
        ("sk-alpha", 200),
        ("sk-beta", 200),
        ("sk#gamma", 200),
        ("sk", 401),
        ("sk-old", 401),
        ("sk-alpha  # laptop", 401),
        ("fo", 401),
        ("Bob", 401),
        ("# Ann, Bob", 401),
        ("#revoked", 401),
        ("firs", 401),
        ("firstfirst", 401),
        ("overruled", 401),
    ]:
        for headers in ({"authorization": f"Bearer {key}"}, {"x-api-key": key}):
            assert server.http.get("/v1/models", headers=headers).status_code == status
    for path in VALID:
        assert "API key" in message_of(server.http.post(path, json=VALID[path]), 401)
    assert [server.http.get(path).status_code for path in ("/", "/health", "/metrics", "/props")] == [
        200,
        200,
        401,
        401,
    ]


def test_what_stops_a_server_from_starting(norma, server, random_model):
    def last_words(*flags, **env):
        process = norma("serve", "--port", 0, *flags, check=False, env=env)
        assert process.returncode == 1
        return process.stderr.splitlines()[-1]

    assert "--api-key" in last_words("--host", "0.0.0.0", "-m", "absent.gguf")
    assert "--api-key" in last_words("-m", "absent.gguf", LLAMA_ARG_HOST="0.0.0.0")
    assert "absent.gguf" in last_words("--host", "0.0.0.0", "--no-api-key", "-m", "absent.gguf")
    assert "empty" in last_words("--api-key", " ", "-m", random_model)
    assert "in use" in last_words("--port", server.port, "-m", random_model)
    assert "top" in last_words("--top-p", 7, "-m", random_model)
    assert "--models-dir" in last_words("-m", random_model, LLAMA_ARG_MODELS_DIR="a")
    assert "LLAMA_ARG_EMBEDDINGS is 'yes'" in last_words("-m", "absent.gguf", LLAMA_ARG_EMBEDDINGS="yes")
    assert "--reasoning-budget is -2" in last_words("-m", "absent.gguf", "--reasoning-budget", -2)
    assert "absent.gguf" in last_words("-m", "absent.gguf", "--mmap", "--threads-http", 4, LLAMA_ARG_SWA_FULL="1")
    assert "in the requests" in last_words("-m", "absent.gguf", LLAMA_ARG_GRAMMAR='root ::= "a"')


def test_flags_win_over_variables_and_requests_over_flags(serve, random_model):
    env = {"LLAMA_ARG_CTX_SIZE": "128", "LLAMA_ARG_ALIAS": "a", "LLAMA_ARG_N_PARALLEL": "3"}
    server = serve(random_model, "-a", "b", "-n", 5, "-s", 1, "--ignore-eos", env=env)
    props = server.http.get("/props").json()
    assert (props["default_generation_settings"]["n_ctx"], props["model_alias"], props["total_slots"]) == (128, "b", 3)
    tokens = server.post("/completion", prompt="a")["tokens"]
    assert len(tokens) == 5 and server.post("/completion", prompt="a", n_predict=9, seed=1)["tokens"][:5] == tokens
    assert "threads 1, context 128" in "".join(server.log)


def test_variables_that_llama_cpp_spells_otherwise(norma, serve, random_model, tmp_path):
    server = serve(random_model, env={"LLAMA_CHAT_TEMPLATE_KWARGS": '{"enable_thinking": false}'})
    assert server.post("/apply-template", messages=HELLO)["prompt"].endswith("<think></think>")
    with socket.socket() as closed_hub:
        closed_hub.bind(("127.0.0.1", 0))
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{closed_hub.getsockname()[1]}", "NORMA_CACHE": tmp_path}
        process = norma("serve", "--port", 0, "-hf", "a/b", env=hub | {"LLAMA_OFFLINE": "enabled"}, check=False)
    assert "offline" in process.stderr


@pytest.mark.parametrize(("flags", "env"), [(["--no-webui"], {}), ([], {"LLAMA_ARG_UI": "off"})])
def test_the_chat_page_can_be_left_out(serve, server, random_model, flags, env):
    bare = serve(random_model, *flags, env=env)
    assert [each.http.get("/app.js").status_code for each in (server, bare)] == [200, 404]
    assert "<html" in server.http.get("/").text and "<html" not in bare.http.get("/").text
    assert bare.http.head("/").status_code == 200  # Ollama's command line asks first.


def test_overrides_come_from_variables_and_reach_the_models_description(serve, random_model):
    env = {"LLAMA_ARG_ROPE_SCALING_TYPE": "yarn", "LLAMA_ARG_ROPE_SCALE": "4", "LLAMA_ARG_YARN_ORIG_CTX": "64"}
    server = serve(random_model, "--override-kv", "llama.context_length=int:320", env=env)
    assert server.http.get("/props").json()["default_generation_settings"]["n_ctx"] == 320
    assert server.http.get("/v1/models").json()["data"][0]["meta"]["n_ctx_train"] == 320


def test_the_reasoning_flags_set_defaults_that_a_request_can_change(serve, random_model):
    def prompt(server, **options):
        return server.post("/apply-template", messages=HELLO, **options)["prompt"]

    quiet = serve(random_model, "--reasoning", "off")
    assert prompt(quiet).endswith("<think></think>") and prompt(quiet, reasoning_effort="low").endswith("assistant\n")
    effort = ["--chat-template", "{{ messages[0].content }} {{ reasoning_effort }}"]
    lazy = serve(random_model, *effort, "--chat-template-kwargs", '{"reasoning_effort": "low"}')
    assert prompt(lazy) == "Hello low"
    assert prompt(lazy, reasoning_effort="high", chat_template_kwargs={"a": 1}) == "Hello high"


def test_flags_and_variables_win_over_the_files_sampling(serve, new_path):
    model = write_random_model(new_path(), sampling=[("temp", 0.5), ("top_k", 20), ("top_p", 0.75)])
    server = serve(model, "--top-k", 40, env={"LLAMA_ARG_TOP_P": "0.95"})
    defaults = server.http.get("/props").json()["default_generation_settings"]["params"]
    assert (defaults["temperature"], defaults["top_k"], defaults["top_p"]) == (0.5, 40, 0.95)


def test_prompts_are_not_logged(serve, random_model):
    server = serve(random_model)
    server.post(CHAT, messages=[{"role": "user", "content": "secret"}], max_tokens=1)
    server.http.post(f"{CHAT}?secret", json={"messages": "secret"})
    server.http.post(CHAT, content=b'{"messages": "secret')
    server.stop()
    assert "".join(server.log).count(CHAT) == 3 and "secret" not in "".join(server.log)


def answer_to(server, data):
    connection = server.connect()
    connection.sendall(data)
    return read_all(connection)


def test_limits_on_size(server):
    head = b"POST /tokenize HTTP/1.1\r\nHost: localhost\r\n"
    assert answer_to(server, head + b"X: " + b"a" * 40_000).startswith(b"HTTP/1.1 431")
    assert answer_to(server, head + b"Content-Length: 99999999999\r\n\r\n").startswith(b"HTTP/1.1 413")
    assert answer_to(server, head + b"Transfer-Encoding: chunked\r\n\r\nfffffff\r\n").startswith(b"HTTP/1.1 413")
    assert answer_to(server, b"\x16\x03\x01 not HTTP\r\n\r\n").startswith(b"HTTP/1.1 400")
    assert "32 MiB" in message_of(server.http.post("/api/chat", content=b" " * (33 << 20)), 413)
    assert "2000000 values" in message_of(server.http.post(CHAT, content=b"[" + b"0," * 2_000_001), 400)
    server.post("/tokenize", content="a", padding="b" * (8 << 20), **{str(key): 0 for key in range(100_000)})


def test_limits_on_all_clients_together(serve, random_model):
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    server = serve(random_model, "--timeout", PATIENCE)
    unfinished = b"POST /tokenize HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % (32 << 20) + bytes(30 << 20)
    with ExitStack() as stack:
        senders = [stack.enter_context(server.connect()) for _ in range(9)]
        for sender in senders:
            sender.sendall(unfinished)
        [refused], _, _ = select.select(senders, [], [], PATIENCE)
        assert refused.recv(12) == b"HTTP/1.1 429"
    with ExitStack() as stack:
        idle = [stack.enter_context(server.connect()) for _ in range(1001)]
        assert idle[-1].recv(12) == b"HTTP/1.1 503"
    wait_until(lambda: server.http.get("/health").status_code == 200)


def test_a_server_that_runs_out_of_memory_refuses_and_recovers(serve, random_model):
    server = serve(random_model)
    before = resource.prlimit(server.process.pid, resource.RLIMIT_DATA)
    resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (1, before[1]))
    assert "thread" in message_of(server.http.post(CHAT, json=VALID[CHAT]), 503)
    with ExitStack() as stack:
        idle = [stack.enter_context(server.connect()) for _ in range(300)]
        assert select.select(idle, [], [], PATIENCE)[0], "one that there is no room for is closed"
    resource.prlimit(server.process.pid, resource.RLIMIT_DATA, before)
    server.post(CHAT, **VALID[CHAT])


def test_a_grammar_that_the_bias_makes_impossible_is_the_clients_mistake(server):
    body = {"prompt": "a", "grammar": 'root ::= "xy"', "logit_bias": [[ids_of("y")[0], False]]}
    response = server.http.post("/v1/completions", json=body)
    assert "rule out every one" in message_of(response, 400)
    assert response.json()["error"]["param"] == "logit_bias"
    assert server.stream("/v1/completions", **body)[-1]["error"]["type"] == "invalid_request_error"


def test_a_grammar_that_passes_a_limit_while_it_is_followed_is_the_clients_mistake(server):
    chain = [f'r{level} ::= r{level + 1} "x"' for level in range(2100)]
    grammar = "\n".join(['root ::= r0 "p" | "a" r0 "q"', *chain, 'r2100 ::= "a"+ "b"'])
    body = {"prompt": "a", "grammar": grammar, "logit_bias": [[ids_of("b")[0], False]], "max_tokens": 9}
    assert "'grammar': the output nests over 2000" in message_of(server.http.post("/v1/completions", json=body), 400)


def test_settings_that_every_completion_copies_are_bounded(server):
    for settings in [{"logit_bias": [[1, 1]] * 30_000}, {"stop": ["a" * 4096] * 64}]:
        server.post("/v1/completions", prompt=[[1]], max_tokens=1, **settings)
        body = {"prompt": [[1]] * 16, "max_tokens": 1, **settings}
        assert "2 MiB" in message_of(server.http.post("/v1/completions", json=body), 400)


def test_a_call_that_was_cut_off_is_taken_back_as_history(server):
    call = {"id": "a", "type": "function", "function": {"name": "f", "arguments": '{"city":'}}
    turns = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "a", "content": "?"}]
    assert server.http.post(CHAT, json={"messages": HELLO + turns, "max_tokens": 1}).status_code == 200


def test_the_forms_of_http(server):
    def request(version, *headers, body=b'{"content": "a"}'):
        return b"\r\n".join([b"POST /tokenize HTTP/" + version, b"Host: localhost", *headers, b"", body])

    length, close = b"Content-Length: 16", b"Connection: close"
    tokens = json.dumps({"tokens": ids_of("a")}, separators=",:").encode()
    assert answer_to(server, request(b"1.1", length) * 2 + request(b"1.1", length, close)).count(tokens) == 3
    chunks = b'b\r\n{"content":\r\n4\r\n"a"}\r\n0\r\n\r\n'
    assert answer_to(server, request(b"1.1", b"Transfer-Encoding: chunked", close, body=chunks)).endswith(tokens)
    assert answer_to(server, request(b"1.0", length)).endswith(tokens)
    assert answer_to(server, b"HEAD / HTTP/1.1\r\n\r\n").endswith(b"\r\n\r\n")

    connection = server.connect()
    connection.sendall(request(b"1.1", length, close, b"Expect: 100-continue", body=b""))
    assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    connection.sendall(b'{"content": "a"}')
    assert read_all(connection).endswith(tokens)


def test_stalled_clients_are_dropped_and_hold_up_nobody(serve, random_model):
    server = serve(random_model, "--timeout", 1)
    server.http.headers["Connection"] = "close"  # One that was kept would time out just as it is used again.
    deaf = server.occupy(stream=True, n_probs=100)
    server.wait_for_load(1)
    idle, in_head, in_body = (server.connect() for _ in range(3))
    in_head.sendall(b"POST /tokenize HT")
    in_body.sendall(b"POST /tokenize HTTP/1.1\r\nContent-Length: 9\r\n\r\n{")
    server.post(CHAT, **VALID[CHAT])
    assert [read_all(connection)[:12] for connection in (idle, in_head, in_body)] == [b"", *[b"HTTP/1.1 408"] * 2]
    server.wait_for_load(0)
    deaf.close()


def test_a_long_prefill_is_kept_alive(serve, random_model):
    server = serve(random_model, "--sse-ping-interval", 0.001)
    messages = [{"role": "user", "content": "a" * 640_000}]  # Some minutes of work.
    for path, ping in ((CHAT, ": keep-alive"), ("/v1/messages", "event: ping")):
        with server.http.stream("POST", path, json={"messages": messages, "stream": True}) as response:
            assert next(response.iter_lines()) == ping


def test_health_is_503_while_the_model_loads(build_dir, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent_hub:
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{silent_hub.getsockname()[1]}", "NORMA_CACHE": str(tmp_path)}
        server = Server(build_dir / "norma", "-hf", "owner/model", env=env, ready="Listening")
        try:
            assert "loading" in message_of(server.http.get("/health"), 503)
            assert server.http.get("/").status_code == 200
        finally:
            assert server.stop() == -signal.SIGTERM
