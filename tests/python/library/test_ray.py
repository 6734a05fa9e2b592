"""The Ray stages and the Serve application, on a local cluster with two workers."""

import importlib
import json
import os
import signal
import socket
from pathlib import Path

import httpx
import numpy as np
import pytest
from server_support import PATIENCE, events_of, wait_until

from tools.encoders.tiny import TEXTS

SAMPLED = {"max_tokens": 24, "temperature": 2, "regex": "[a-z]*", "ignore_eos": True}


@pytest.fixture(scope="module")
def ray(package, site, tmp_path_factory):
    # With no such file in its home, Ray asks the cloud providers' metadata addresses where it is running.
    home = tmp_path_factory.mktemp("home")
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    variables = {"HOME": home, "PYTHONPATH": site, "RAY_USAGE_STATS_ENABLED": 0}
    variables["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = 0  # On any system, this keeps it to loopback.
    with pytest.MonkeyPatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, str(value))
        ray = pytest.importorskip("ray", reason="scripts/test-ray installs Ray")
        ray.init("local", num_cpus=3, num_gpus=0, include_dashboard=False, object_store_memory=200 << 20)
        yield ray
        ray.shutdown()


def processes_that_map(file):
    """The test's own workers, as no other process has this file."""
    found = []
    for maps in Path("/proc").glob("[0-9]*/maps"):
        try:
            if str(file) in maps.read_text() and int(maps.parent.name) != os.getpid():
                found.append(int(maps.parent.name))
        except OSError:
            continue
    return found


@pytest.fixture
def own_file(random_file, tmp_path):
    (tmp_path / "own.gguf").write_bytes(random_file.read_bytes())
    return tmp_path / "own.gguf"


def test_two_workers_give_one_processs_texts_though_one_is_killed(ray, model, own_file):
    data = importlib.import_module("norma.ray.data")
    prompts = [f"Prompt {number}" for number in range(600)]
    prompts[77] = "long " * 200
    dataset = ray.data.from_items([{"prompt": prompt} for prompt in prompts], override_num_blocks=60)
    workers = data.Workers(own_file, count=2, rows_at_once=10, options={"context": 512})

    rows = {}
    stage = data.generate(dataset, workers, chat=True, keep_errors=True, **SAMPLED)
    for row in stage.iter_rows():
        if not rows:
            first_workers = wait_until(lambda: len(found := processes_that_map(own_file)) == 2 and found)
            os.kill(first_workers[0], signal.SIGKILL)
        assert rows.setdefault(row["prompt"], row) is row

    too_long = rows.pop(prompts.pop(77))
    assert too_long["generated_text"] is None and "context size of 512" in too_long["error"]
    expected = [reply.text for reply in model.chat(prompts, seed=0, **SAMPLED)]
    assert [rows[prompt]["generated_text"] for prompt in prompts] == expected
    assert len(set(expected)) > 100


def test_two_workers_give_one_processs_vectors(ray, package, tiny_encoder):
    data = importlib.import_module("norma.ray.data")
    file, _ = tiny_encoder("bert-mean")
    dataset = ray.data.from_items([{"text": text} for text in TEXTS], override_num_blocks=2)
    rows = data.embed(dataset, data.Workers(file, count=2, rows_at_once=2), truncate=True).take_all()
    expected = package.Model(file, threads=1).embed([row["text"] for row in rows], truncate=True)
    assert len(rows) == len(TEXTS)
    np.testing.assert_array_equal([row["embedding"] for row in rows], expected)


def test_a_conversation_stays_on_its_replica_and_moves_when_that_dies(ray, model, own_file):
    serve = importlib.import_module("ray.serve")
    application = importlib.import_module("norma.ray.serve").application
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    serve.start(http_options={"host": "127.0.0.1", "port": port})
    serve.run(application(own_file, replicas=2, flags=["-c", "512", "--api-key", "key"]))
    http = httpx.Client(base_url=f"http://127.0.0.1:{port}/v1", timeout=PATIENCE, trust_env=False)
    assert http.get("/models").status_code == 401
    http.headers["Authorization"] = "Bearer key"

    def ask(messages, **more):
        body = {"messages": messages, "max_tokens": 8, "seed": 1, "grammar": "root ::= [a-z]{8}", **more}
        return http.post("/chat/completions", json=body)

    def alone(messages):
        return model.chat(messages, max_tokens=8, seed=1, grammar="root ::= [a-z]{8}").text

    conversations = {}
    for number in range(24):
        messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": f"Topic {number}"}]
        first = ask(messages)
        messages += [first.json()["choices"][0]["message"], {"role": "user", "content": "Go on"}]
        second = ask(messages)
        assert second.headers["x-norma-replica"] == first.headers["x-norma-replica"]
        assert second.json()["usage"]["prompt_tokens_details"]["cached_tokens"] > first.json()["usage"]["prompt_tokens"]
        assert second.json()["choices"][0]["message"]["content"] == alone(messages)
        conversations[first.headers["x-norma-replica"]] = messages
    assert len(conversations) == 2

    deltas = [event["choices"][0]["delta"].get("content") or "" for event in events_of(ask(messages, stream=True))]
    assert "".join(deltas) == alone(messages)
    for body in (b"{", b"[]", json.dumps({"messages": [{"content": 1}, 2]})):
        assert http.post("/chat/completions", content=body).status_code == 400

    server = processes_that_map(own_file)[0]
    replica = int(Path(f"/proc/{server}/stat").read_text().split()[3])
    os.kill(replica, signal.SIGKILL)
    wait_until(lambda: server not in processes_that_map(own_file))
    for messages in conversations.values():
        assert ask(messages).json()["choices"][0]["message"]["content"] == alone(messages)
    serve.shutdown()
    wait_until(lambda: not processes_that_map(own_file))
