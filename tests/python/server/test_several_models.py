"""`norma serve` with no model, and the names that it and `norma run` take."""

import hashlib
import json
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import ollama
import pytest
from gguf_editing import rewritten
from mock_hub import send_file
from server_support import (
    HELLO,
    PATIENCE,
    about_image,
    byte_vocabulary,
    wait_until,
    write_adapter,
    write_model,
    write_random_model,
)

from tools.towers.cases import picture

FIXTURES = Path(__file__).parents[2] / "fixtures"
GREEDY = {"prompt": "Hello", "n_predict": 8, "temperature": 0, "ignore_eos": True}


def tokens(server, model, **more):
    return server.post("/completion", model=model, **GREEDY | more)["tokens"]


def refusal(server, status, path="/completion", method="POST", **body):
    response = server.http.request(method, path, json=body)
    assert response.status_code == status, response.text
    error = response.json()["error"]
    return error if isinstance(error, str) else error["message"]


def place(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(source, target))


def put_in_huggingface_cache(home, repository, file, source):
    folder = Path(home["HF_HUB_CACHE"]) / f"models--{repository.replace('/', '--')}"
    blob = place(source, folder / "blobs" / hashlib.sha256(source.read_bytes()).hexdigest())
    (folder / "snapshots/c0ffee").mkdir(parents=True, exist_ok=True)
    (folder / "snapshots/c0ffee" / file).symlink_to(Path("../../blobs") / blob.name)


def put_in_ollama_store(home, manifest, **contents):
    store, layers = Path(home["OLLAMA_MODELS"]), []
    for folder in store / "blobs", (store / "manifests" / manifest).parent:
        folder.mkdir(parents=True, exist_ok=True)
    for kind, content in contents.items():
        digest = hashlib.sha256(content).hexdigest()
        (store / f"blobs/sha256-{digest}").write_bytes(content)
        layers.append({"mediaType": f"application/vnd.ollama.image.{kind}", "digest": f"sha256:{digest}"})
    (store / "manifests" / manifest).write_text(json.dumps({"schemaVersion": 2, "layers": layers}))


def test_every_store_is_served_by_the_names_that_its_user_knows(router, serve, home, shelf):
    a, b, c = (shelf / f"{name}.gguf" for name in "abc")
    place(a, Path(home["NORMA_CACHE"]) / "acme/Tiny-GGUF/tiny-Q4_K_M.gguf")
    place(b, Path(home["NORMA_CACHE"]) / "acme/Tiny-GGUF/tiny-Q8_0.gguf")
    put_in_huggingface_cache(home, "other/small", "small-F16.gguf", c)
    put_in_huggingface_cache(home, "other/small", "mmproj-F16.gguf", a)
    put_in_ollama_store(home, "registry.ollama.ai/library/llama/latest", model=b.read_bytes())
    put_in_ollama_store(home, "registry.ollama.ai/someone/mine/1b", model=c.read_bytes())
    put_in_ollama_store(home, "registry.ollama.ai/library/remote/cloud", license=b"None")
    place(c, shelf / "boxed/weights.gguf")
    server = router()
    assert list(server.statuses()) == [
        *("a", "b", "c", "boxed", "acme/Tiny-GGUF:Q4_K_M", "acme/Tiny-GGUF:Q8_0", "other/small:F16"),
        *("llama:latest", "someone/mine:1b"),
    ]
    assert server.loaded() == set()

    names = {
        a: "a A.gguf a:latest acme/Tiny-GGUF hf.co/acme/tiny-gguf:latest tiny tiny-Q4_K_M",
        b: "b acme/Tiny-GGUF:q8_0 Tiny-GGUF:Q8_0 acme/Tiny-GGUF:tiny-Q8_0.gguf llama registry.ollama.ai/library/llama",
        c: "c boxed other/small small:f16 someone/mine:1b",
    }
    alone = {file: tokens(serve(file), "any") for file in names}
    assert len({tuple(each) for each in alone.values()}) == 3
    for file, spellings in names.items():
        assert all(tokens(server, name) == alone[file] for name in spellings.split())
    assert server.http.get("/v1/models/acme%2FTiny-GGUF:Q8_0").json()["id"] == "acme/Tiny-GGUF:Q8_0"

    for unknown in "d", str(a), "../shelf/a.gguf", "llama:70b":
        assert "a, b, c, boxed, acme/" in refusal(server, 404, model=unknown)
    assert "'model' is missing" in refusal(server, 400)
    place(a, Path(home["NORMA_CACHE"]) / "rival/Tiny-GGUF/t-Q4_K_M.gguf")
    assert "rival/Tiny-GGUF:Q4_K_M" in server.statuses()
    assert "acme/Tiny-GGUF:Q4_K_M, rival/Tiny-GGUF:Q4_K_M" in refusal(server, 400, model="tiny")


def test_ollamas_system_prompt_parameters_and_adapter_apply(norma, router, serve, home, shelf, tmp_path):
    adapter = write_adapter(tmp_path / "adapter.gguf")
    layers = {"system": b"Be brief.", "params": b'{"temperature": 0, "num_predict": 6, "num_gpu": 9}'}
    layers |= {"model": (shelf / "a.gguf").read_bytes(), "adapter": adapter.read_bytes()}
    put_in_ollama_store(home, "registry.ollama.ai/library/brief/latest", **layers)
    server, plain = router(), serve(shelf / "a.gguf", "--lora", adapter)

    def said(server, messages, **more):
        return server.post("/v1/chat/completions", model="brief", messages=messages, **more)["choices"]

    for system, given in ("Be brief.", []), ("Rhyme.", [{"role": "system", "content": "Rhyme."}]):
        whole = [{"role": "system", "content": system}, *HELLO]
        assert said(server, given + HELLO) == said(plain, whole, temperature=0, max_tokens=6)

    alone = serve(None, "brief", env=home | {"LLAMA_ARG_MODEL": str(shelf / "b.gguf")})
    assert said(alone, HELLO) == said(server, HELLO) and list(alone.statuses()) == ["brief:latest"]

    spelled_out = ["-m", shelf / "a.gguf", "--lora", adapter, "-sys", "Be brief.", "--temp", 0, "-p", "Hi"]
    assert norma("run", "brief", "-p", "Hi", env=home).stdout == norma("run", *spelled_out, "-n", 6).stdout
    assert norma("run", "brief", "-p", "Hi", "-n", 9, env=home).stdout == norma("run", *spelled_out, "-n", 9).stdout
    assert norma("list", env=home).stdout.startswith("brief:latest")
    assert "the models are brief:latest" in norma("run", "bref", env=home, check=False).stderr
    assert "deletes nothing else" in norma("rm", "brief", env=home, check=False).stderr


def test_chat_embedding_and_reranking_share_a_port(router, serve, shelf, tiny_encoder):
    embedder, reranker = (place(tiny_encoder(name)[0], shelf / f"{name}.gguf") for name in ("bert-mean", "bert-cross"))
    server = router()
    assert server.ollama.show("bert-mean").capabilities == ["embedding"] and server.loaded() == set()
    requests = [
        (shelf / "a.gguf", "/completion", GREEDY, "tokens"),
        (embedder, "/api/embed", {"input": ["a cat"]}, "embeddings"),
        (reranker, "/v1/rerank", {"query": "cat", "documents": ["a cat", "the dog"]}, "results"),
    ]
    for file, path, body, key in requests:
        assert server.post(path, model=file.stem, **body)[key] == serve(file).post(path, **body)[key]
    assert server.loaded() == {"a", "bert-mean", "bert-cross"}


def test_flags_for_all_models_stop_none_that_they_do_not_suit(router, shelf, tiny_encoder, tmp_path):
    for name in "bert-mean", "bert-cross":
        place(tiny_encoder(name)[0], shelf / f"{name}.gguf")
    for name in "short", "stretched":
        rewritten(shelf / "a.gguf", shelf / f"{name}.gguf", {"context_length": 256})
    presets = tmp_path / "presets.ini"
    presets.write_text("[*]\nc = 1024\n[stretched]\nc = 512\n")
    own = {model["id"]: model["meta"]["n_ctx"] for model in router().http.get("/models").json()["data"]}

    server = router("--models-preset", presets, "--embeddings", "-md", FIXTURES / "llama.gguf")
    server.post("/api/embed", model="bert-mean", input="a cat")
    server.post("/v1/rerank", model="bert-cross", query="cat", documents=["a cat"])
    assert tokens(server, "short") == tokens(server, "a")
    contexts = {model["id"]: model["meta"]["n_ctx"] for model in server.http.get("/models").json()["data"]}
    assert contexts == own | dict.fromkeys("abc", 1024) | {"stretched": 512}
    assert server.http.get("/props?model=short").json()["default_generation_settings"]["n_ctx"] == 256
    assert "'a' does not serve embeddings" in refusal(server, 501, "/v1/embeddings", model="a", input="a cat")


def test_every_command_takes_a_listed_name(norma, home, shelf, tiny_encoder, tmp_path):
    embedder = tiny_encoder("bert-mean")[0]
    put_in_ollama_store(home, "registry.ollama.ai/library/nomic/latest", model=embedder.read_bytes())
    cached = place(shelf / "a.gguf", Path(home["NORMA_CACHE"]) / "acme/Tiny-GGUF/tiny-Q8_0.gguf")
    (tmp_path / "texts").write_text("a cat\n")
    for command, name, file, *flags in [
        ("embed", "nomic", embedder, "-f", tmp_path / "texts"),
        ("inspect", "nomic", embedder),
        ("tokenize", "tiny", cached, "-p", "Hi"),
    ]:
        named = norma(command, name, *flags, env=home)
        assert named.stdout == norma(command, "-m", file, *flags).stdout and "0.0 MB" not in named.stderr
    assert "Removed acme/Tiny-GGUF:Q8_0" in norma("rm", "tiny", env=home).stderr and not cached.exists()


def test_a_load_outlives_the_client_that_asked_for_it(router, shelf):
    write_model(shelf / "wide.gguf", byte_vocabulary(), lambda _, shape: np.zeros(shape), width=1536, context=64)
    server = router()
    with server.http.stream("GET", "/models/sse") as stream:
        statuses = (json.loads(line[6:])["data"]["status"] for line in stream.iter_lines() if line.startswith("data"))
        with server.begin("/models/load", model="wide"):
            assert next(statuses) == "loading"
        assert next(status for status in statuses if status != "loading") == "loaded"


def test_a_tower_is_found_beside_its_model_in_every_store(norma, router, serve, home, hub, shelf, tiny_tower, tmp_path):
    model, tower = tiny_tower("qwen3vl")
    for folder in shelf / "boxed", Path(home["NORMA_CACHE"]) / "acme/own":
        place(model, folder / "m-F32.gguf")
        place(tower, folder / "mmproj-F32.gguf")
    place(model, shelf / "Loose-2B-Q8_0.gguf")
    place(tower, shelf / "mmproj-loose-2b-f16.gguf")
    place(model, shelf / "blind.gguf")
    place(model, shelf / "spoilt/m.gguf")
    (shelf / "spoilt/mmproj.gguf").write_bytes(tower.read_bytes()[:-100])
    put_in_huggingface_cache(home, "other/seer", "m-F32.gguf", model)
    put_in_huggingface_cache(home, "other/seer", "mmproj-F32.gguf", tower)
    layers = {"model": model.read_bytes(), "projector": tower.read_bytes()}
    put_in_ollama_store(home, "registry.ollama.ai/library/llava/latest", **layers)
    hub.files = {"tiny-F32.gguf": layers["model"], "mmproj-F32.gguf": layers["projector"]}
    (tmp_path / "presets.ini").write_text(f"[mine]\nmodel = {model}\nmmproj = {tower}\n[far]\nhf-repo = acme/tiny\n")
    server = router("--models-preset", tmp_path / "presets.ini")
    server.ollama.copy("boxed", "copy")

    body = {"messages": about_image(picture(40, 24)), "temperature": 0, "max_tokens": 6, "ignore_eos": True}
    expected = serve(model, "--mmproj", tower).post("/v1/chat/completions", **body)["choices"]
    for name in "boxed", "acme/own", "Loose-2B-Q8_0", "other/seer", "llava", "mine", "far", "copy":
        assert name == "far" or "vision" in server.ollama.show(name).capabilities
        assert server.post("/v1/chat/completions", model=name, **body)["choices"] == expected
        assert server.http.get(f"/props?model={name}").json()["modalities"]["vision"]
    for name in "blind", "spoilt":
        assert "vision" not in server.ollama.show(name).capabilities and tokens(server, name)
        assert "cannot read images" in refusal(server, 400, "/v1/chat/completions", model=name, **body)
    assert not any("mmproj" in name for name in server.statuses())
    seeing, blind = (server.http.get(f"/models/{name}").json() for name in ("boxed", "blind"))
    assert seeing["meta"]["memory"] > blind["meta"]["memory"] + tower.stat().st_size
    assert seeing["architecture"]["input_modalities"] == ["text", "image"]

    picture(40, 24).save(tmp_path / "cat.png")
    ask = ["--image", tmp_path / "cat.png", "-p", "what is it?", "--temp", 0, "-n", 6, "--ignore-eos"]
    said = {norma("run", name, *ask, env=home).stdout for name in ("acme/own", "other/seer", "llava")}
    assert said == {norma("run", "-m", model, "--mmproj", tower, *ask).stdout}
    assert norma("list", env=home).stdout.count("(image tower)") == 2  # Those in norma's own cache.
    server.ollama.delete("acme/own")
    assert not list(Path(home["NORMA_CACHE"], "acme/own").glob("*.gguf"))
    assert "in a preset" in norma("serve", "--port", 0, "--mmproj", tower, env=home, check=False).stderr


def test_the_model_used_longest_ago_makes_room(router):
    each = router("-c", 256).http.get("/models/a").json()["meta"]["memory"]
    for limit in ("--models-max", 2), ("--models-memory", int(2.5 * each) >> 20):
        server = router("-c", 256, *limit)
        for name in "abac":
            tokens(server, name)
        assert server.loaded() == {"a", "c"}


def test_a_running_request_keeps_its_model_and_cannot_starve_another(router):
    server = router("--models-max", 1)
    with ThreadPoolExecutor() as pool:
        with server.occupy(model="a", stream=True) as running:
            running.recv(1)
            for_b = pool.submit(tokens, server, "b")
            wait_until(lambda: server.statuses()["b"] == "loading" and not server.loaded())
            for_a = pool.submit(tokens, server, "a")  # It must now wait its turn.
            wait_until(lambda: server.statuses()["a"] == "loading")
            for _ in range(50):
                assert running.recv(1 << 16)
            assert not for_a.done() and not for_b.done()
        assert for_a.result(PATIENCE) != for_b.result(PATIENCE)
    events = [line.split()[:2] for line in server.log if line.startswith(("Loaded", "Unloaded"))]
    assert " ".join(map(" ".join, events)) == "Loaded a Unloaded a Loaded b Unloaded b Loaded a"


def test_an_idle_model_goes_when_its_time_is_up(router):
    server = router("--sleep-idle-seconds", 0)
    tokens(server, "a")
    wait_until(lambda: "Unloaded a\n" in server.log)
    server.ollama.generate("b", keep_alive="1h30m")
    server.ollama.generate("c", keep_alive=-1)
    left = {each.model: (each.expires_at - datetime.now(UTC)).total_seconds() for each in server.ollama.ps().models}
    assert list(left) == ["b", "c"] and 5400 - PATIENCE < left["b"] <= 5400 < left["c"]
    assert [server.ollama.generate(name, keep_alive=0).done_reason for name in "ab"] == ["unload", "unload"]
    assert server.loaded() == {"c"} and sum(line.startswith("Loaded a") for line in server.log) == 1
    assert "keep_alive" in refusal(server, 400, model="a", keep_alive="soon")


def test_looking_wakes_nothing(router):
    server = router("--no-models-autoload")
    assert server.http.get("/props").json()["role"] == "router" and server.http.get("/health").is_success
    assert {server.http.get(f"/{path}?model=a").status_code for path in ("props", "metrics", "slots")} == {400}
    assert "/models/load" in refusal(server, 400, model="a", prompt="Hi") and server.loaded() == set()
    server.post("/models/load", model="a")
    assert tokens(server, "a") and server.http.get("/props?model=a").json()["model_alias"] == "a"
    server.post("/models/unload", model="a")
    assert server.loaded() == set()


def test_a_model_that_fails_or_changes_harms_no_other(router, shelf):
    (shelf / "cut.gguf").write_bytes((shelf / "a.gguf").read_bytes()[:-100])
    server = router("--models-max", 1)
    before = tokens(server, "a")
    assert "cut.gguf" in refusal(server, 500, model="cut", prompt="Hi")
    assert server.http.get("/models/cut").json()["status"]["failed"] and server.loaded() == {"a"}
    assert len(server.ollama.list().models) == 4
    (shelf / "cut.gguf").write_bytes((shelf / "a.gguf").read_bytes())
    assert tokens(server, "cut") == before
    write_random_model(shelf / "cut.gguf", seed=1)
    assert tokens(server, "cut") == tokens(server, "b") != before
    assert tokens(server, "cut") != before
    place(shelf / "a.gguf", shelf / "new").replace(shelf / "cut.gguf")  # The open file stays as it was.
    assert tokens(server, "cut") == before


def test_odd_files_among_the_models_stop_nothing(router, home, shelf):
    (shelf / "gone.gguf").symlink_to("nowhere")
    (shelf / "loop").symlink_to("loop")
    (shelf / "folder.gguf").mkdir()
    (shelf / "empty.gguf").touch()
    os.mkfifo(shelf / "pipe.gguf")
    place(shelf / "a.gguf", shelf / os.fsdecode(b"caf\xe9.gguf"))
    put_in_ollama_store(home, "registry.ollama.ai/library/bad/latest", model=b"GGUF", params=b"[")
    put_in_ollama_store(home, "registry.ollama.ai/library/cut/latest", model=b"GGUF")
    server = router()
    assert {"a", "cut:latest"} <= {model.model for model in server.ollama.list().models} and tokens(server, "a")
    for name in "gone", "folder", "empty", "pipe", "cut":
        assert "cannot load" in refusal(server, 500, model=name, prompt="Hi")


def test_presets_lie_between_the_variables_and_the_command_line(norma, router, home, hub, shelf, tmp_path):
    presets = tmp_path / "presets.ini"
    presets.write_text(
        "version = 1\n[*]\nc = 128 ; A comment.\nnp = 2\njinja = true\n\n[A]\t#\nLLAMA_ARG_CTX_SIZE = 192\t;\nnp = 9\n"
        f"[mine]\nmodel = {shelf}/b.gguf\nalias = nick\nload-on-startup = True\n[remote]\nhf-repo = acme/tiny\n"
    )
    home["LLAMA_ARG_CTX_SIZE"] = "64"
    server = router("--models-preset", presets, "-np", 3)
    assert server.loaded() == {"mine"} and not hub.requests
    assert [tokens(server, name) for name in ("nick", "remote")] == [tokens(server, name) for name in "ba"]
    for name, context in {"a": 192, "b": 128, "mine": 128}.items():
        tokens(server, name)
        props = server.http.get(f"/props?model={name}").json()
        assert (props["default_generation_settings"]["n_ctx"], props["total_slots"]) == (context, 3)
    for line, message in {"tmep = 1": "in [a] of", "load-on-startup = yes": "load-on-startup is 'yes'"}.items():
        presets.write_text(f"[a]\n{line}\n")
        assert message in norma("serve", "--port", 0, "--models-preset", presets, env=home, check=False).stderr


def test_a_folder_may_hold_thousands_of_models(router, shelf):
    for number in range(5000):
        (shelf / f"Some-Model-{number}-Instruct-Q4_K_M.gguf").touch()
    assert refusal(router(), 404, model="absent").endswith(" and 4963 more")


def test_ollamas_client_pulls_copies_creates_and_deletes(router, home, hub):
    server = router()
    client = server.ollama
    *progress, last = client.pull("hf.co/acme/tiny", stream=True)
    assert progress[-1].completed == progress[-1].total == len(hub.files["tiny-Q8_0.gguf"]) and last.status == "success"
    assert tokens(server, "hf.co/acme/tiny") == tokens(server, "a")
    os.truncate(Path(home["NORMA_CACHE"], "acme/tiny/tiny-Q8_0.gguf"), 1000)
    client.pull("tiny")
    assert tokens(server, "tiny") == tokens(server, "a")
    for name in "acme/../../x", "/etc/passwd", "acme/tiny:../../a.gguf":
        assert "not a model's name" in refusal(server, 400, "/api/pull", model=name)
    with pytest.raises(ollama.ResponseError, match="Hugging Face"):
        client.pull("llama3")

    client.create("poet", from_="acme/tiny", system="Rhyme.", parameters={"top_k": 1, "num_predict": 3})
    client.create("Poet2", from_="poet", parameters={"num_predict": 4, "stop": ["x", "y"]})
    client.copy("poet2", "me/bard:v1")
    server = router()  # They last.
    client = server.ollama
    lines = 'FROM acme/tiny:Q8_0\nSYSTEM """Rhyme."""\nPARAMETER top_k 1\nPARAMETER num_predict 4\nPARAMETER stop "x"\n'
    assert client.show("me/bard:v1").modelfile.startswith(lines)
    assert "Rhyme." in server.post("/apply-template", model="me/bard:v1", messages=HELLO)["prompt"]
    assert [client.chat(name, HELLO, options={"ignore_eos": True}).eval_count for name in ("poet", "poet2")] == [3, 4]
    assert [each.model for each in client.ps().models] == ["Poet2:latest"]
    assert sum(line.startswith("Loaded") for line in server.log) == 1

    assert "already" in refusal(server, 400, "/api/copy", source="poet", destination="a")
    assert "cannot name" in refusal(server, 400, "/api/copy", source="poet", destination="../x")
    assert "template" in refusal(server, 400, "/api/create", model="x", template="{{ .Prompt }}", **{"from": "a"})
    assert "deletes nothing else" in refusal(server, 400, "/api/delete", "DELETE", model="a")
    assert "poet:latest" in refusal(server, 400, "/api/delete", "DELETE", model="acme/tiny")
    for name in "poet", "poet2", "me/bard:v1", "acme/tiny":
        client.delete(name)
    assert server.statuses() == dict.fromkeys("abc", "unloaded") and not list(Path(home["NORMA_CACHE"]).rglob("*.gguf"))


def test_llama_servers_routes_download_with_events(router, hub):
    may_send = threading.Event()
    hub.send_file = lambda *args: may_send.wait(PATIENCE) and send_file(*args)
    server = router("--sse-ping-interval", -1)
    with server.http.stream("GET", "/models/sse") as stream:
        events = (json.loads(line[6:]) for line in stream.iter_lines() if line.startswith("data: "))

        def awaited(kind, **data):
            return next(each for each in events if each["event"] == kind and data.items() <= each["data"].items())

        server.post("/models", model="acme/tiny")
        assert server.statuses()["acme/tiny"] == "downloading"
        may_send.set()
        assert awaited("download_progress")["model"] == awaited("download_finished")["model"] == "acme/tiny"
        server.post("/models/load", model="acme/tiny")
        assert awaited("model_status", status="loading") and awaited("model_status", status="loaded")
        assert server.http.delete("/models?model=acme%2Ftiny").is_success
        assert awaited("model_remove")["model"] == "acme/tiny:Q8_0"
        server.post("/models", model="acme/absent")
        assert "acme/absent" in awaited("download_failed")["data"]["error"]
        server.ask_to_stop()
        assert server.process.wait(PATIENCE) == 0  # Though a client is listening.


def test_a_server_that_is_open_to_all_changes_no_cache(router, hub):
    server = router("--host", "0.0.0.0", "--no-api-key")
    body = {"model": "acme/tiny", "from": "a", "source": "a", "destination": "x"}
    for method, path in [("POST", path) for path in ("/api/pull", "/api/copy", "/api/create", "/models")] + [
        ("DELETE", path) for path in ("/api/delete", "/models")
    ]:
        assert "--api-key" in refusal(server, 403, path, method, **body)
    assert tokens(server, "a") and not hub.requests


def test_each_request_scales_the_adapters_in_its_own_way(serve, random_model, tmp_path):
    first, second = (write_adapter(tmp_path / f"{seed}.gguf", seed=seed, tensor="attn_v") for seed in (1, 2))
    server = serve(random_model, "--lora", f"{first},{second}", "--lora-init-without-apply")
    assert [each["scale"] for each in server.http.get("/lora-adapters").json()] == [0, 0]

    def ask(server, **more):
        answer = server.post("/completion", **GREEDY | {"prompt": "Hello " * 40, "n_probs": 2} | more)
        return answer["completion_probabilities"], answer["timings"]["cache_n"]

    # These scales multiply exactly, so the bits are those of a model that was loaded with them.
    choices = {(0, 0): [], (1, 0): ["--lora", first], (0.5, -2): ["--lora-scaled", f"{first}:0.5,{second}:-2"]}
    expected = [ask(serve(random_model, *flags))[0] for flags in choices.values()]
    lists = [[{"id": id, "scale": scale} for id, scale in enumerate(scales) if scale] for scales in choices]
    assert [ask(server, lora=each) for each in lists] == [(each, 0) for each in expected]
    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(lambda each: ask(server, lora=each), lists * 2))
    assert [answer for answer, _ in together] == expected * 2 and all(cached > 200 for _, cached in together)
    assert expected[0] != expected[1] != expected[2] and "lora[0].id" in refusal(
        server, 400, prompt="a", lora=[{"id": 2, "scale": 1}]
    )


def test_truncate_lets_every_api_drop_the_oldest_turns(serve, random_model):
    server = serve(random_model, "--truncate", "-c", 128, "-n", 2)
    messages = [{"role": "user", "content": "a" * 100}, {"role": "assistant", "content": "b"}, *HELLO]
    for path in "/v1/chat/completions", "/v1/messages", "/api/chat":
        body = {"messages": messages, "stream": False, "max_tokens": 2}
        assert server.post(path, **body)["truncated"]
        assert "context" in refusal(server, 400, path, truncate=False, **body)
    assert server.post("/v1/completions", prompt="abc", echo=True)["choices"][0]["text"].startswith("abc")


def test_a_chat_that_outgrows_the_context_is_not_read_again_at_each_turn(serve, random_model):
    server = serve(random_model, "--truncate", "-c", 2048, "-n", 1)
    messages, read_again = [], 0
    for turn in range(80):
        messages.append({"role": "user", "content": f"{turn:02}" * 10})
        usage = server.post("/v1/chat/completions", messages=messages)["usage"]
        read_again += usage["prompt_tokens"] - usage["prompt_tokens_details"]["cached_tokens"] > 1024
        messages.append({"role": "assistant", "content": "Yes, that is so."})
    assert 1536 - 70 < usage["prompt_tokens"] < 2048 and 0 < read_again < 15  # Of 47 that are cut.
