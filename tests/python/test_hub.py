"""`norma pull`, `list` and `rm`, against a mock hub."""

import json
import os
import random
import subprocess
import threading
import time
from pathlib import Path

import pytest
from mock_hub import MockHub, send_file

from tools.checkpoints.golden import Golden

LLAMA = Path(__file__).parents[1] / "checkpoints/llama.npz"
WEIGHTS = random.Random(0).randbytes(100_000)


@pytest.fixture
def hub():
    with MockHub() as server:
        server.files = {"README.md": b"A model.", "tiny-Q8_0.gguf": WEIGHTS}
        yield server


@pytest.fixture
def env(hub, tmp_path):
    return {
        "NORMA_CACHE": str(tmp_path / "cache"),
        "HF_ENDPOINT": hub.url,
        "HF_TOKEN": "",
        "HF_HUB_OFFLINE": "",
        "no_proxy": "127.0.0.1",
    }


@pytest.fixture
def pull(norma, env):
    return lambda *args: Path(norma("pull", *(args or ["acme/tiny"]), env=env).stdout.strip())


@pytest.fixture
def refusal(norma, env):
    def run(*args):
        process = norma(*(args or ["pull", "acme/tiny"]), env=env, check=False)
        assert process.returncode == 1 and not process.stdout
        return process.stderr.splitlines()[-1]

    return run


@pytest.fixture
def listed(norma, env):
    return lambda: [line.split()[0] for line in norma("list", env=env).stdout.splitlines()]


def named_after_themselves(*paths):
    return {path: path.encode() for path in paths}


def test_a_cached_model_needs_no_network(hub, pull, tmp_path):
    path = pull()
    assert path == tmp_path / "cache/acme/tiny/tiny-Q8_0.gguf"
    assert path.read_bytes() == WEIGHTS
    hub.requests.clear()
    assert pull() == pull("acme/tiny:q8_0") == pull("acme/tiny", "-hff", "tiny-Q8_0.gguf") == path
    assert not hub.requests


def test_the_cache_follows_xdg_and_then_home(pull, env, tmp_path):
    env |= {"NORMA_CACHE": "", "XDG_CACHE_HOME": tmp_path / "xdg", "HOME": tmp_path / "home"}
    assert pull().is_relative_to(tmp_path / "xdg/norma")
    env["XDG_CACHE_HOME"] = ""
    assert pull().is_relative_to(tmp_path / "home/.cache/norma")


@pytest.mark.parametrize(
    ("tag", "file"),
    [
        ("", "m-Q4_K_M.gguf"),
        (":Q4_K", "m.q4_k.gguf"),
        (":F16", "m-fp16.gguf"),
        (":bf16", "m-BF16.gguf"),
        (":Q8_0", "sub folder/m-BF16_q8_0.gguf"),
        (":UD-Q2_K_XL", "m-UD-Q2_K_XL.gguf"),
        (":mmproj-F16.gguf", "mmproj-F16.gguf"),
    ],
)
def test_a_tag_chooses_its_file(hub, pull, tag, file):
    hub.files = named_after_themselves(
        *"mmproj-F16.gguf m-BF16.gguf m-fp16.gguf m-IQ4_K_M.gguf m-Q4_K_M.gguf m.q4_k.gguf m-UD-Q2_K_XL.gguf".split(),
        "sub folder/m-BF16_q8_0.gguf",
    )
    assert pull("acme/tiny" + tag).read_text() == file


def test_what_is_cached_does_not_change_what_a_name_means(hub, pull):
    hub.files = named_after_themselves("m-Q2_K.gguf", "m-Q4_K_M.gguf")
    pull("acme/tiny:Q2_K")
    assert pull().name == "m-Q4_K_M.gguf"


def test_an_unclear_name_gets_the_choices(hub, refusal):
    hub.files = named_after_themselves("a-Q5_0.gguf", "b-Q5_0.gguf", "a-Q6_K.gguf")
    assert refusal().endswith(": a-Q5_0.gguf, Q6_K, b-Q5_0.gguf")
    assert refusal("pull", "acme/tiny:Q5_0").endswith(": a-Q5_0.gguf, b-Q5_0.gguf")
    assert "no 'Q3_K': the choices are a-Q5_0.gguf, Q6_K" in refusal("pull", "acme/tiny:Q3_K")
    assert not hub.downloads()


def test_a_split_model_is_cached_only_with_all_its_shards(hub, pull, listed):
    hub.files = named_after_themselves(*(f"Q8_0/m-0000{n}-of-00003.gguf" for n in (1, 2, 3)))
    first = pull()
    assert first.name == "m-00001-of-00003.gguf"
    assert listed() == ["acme/tiny:Q8_0"]
    first.with_name("m-00003-of-00003.gguf").unlink()
    assert listed() == []
    hub.requests.clear()
    assert pull() == first
    assert hub.downloads() == [("Q8_0/m-00003-of-00003.gguf", 0)]


@pytest.fixture
def first_shard_only(hub, refusal):
    """Leaves a download that stopped between two shards."""
    hub.files = named_after_themselves(*(f"m-0000{n}-of-00002.gguf" for n in (1, 2)))
    hub.send_file = lambda handler, content, start: (
        handler.reply(403) if content.startswith(b"m-00002") else send_file(handler, content, start)
    )
    assert "403" in refusal()
    hub.send_file = send_file


def test_shards_of_two_versions_never_mix(hub, first_shard_only, pull):
    hub.files = {path: content.upper() for path, content in hub.files.items()}
    assert {path.name: path.read_bytes() for path in pull().parent.glob("*.gguf")} == hub.files


def test_the_shards_of_an_unfinished_model_are_listed_and_removed(norma, env, first_shard_only, listed, tmp_path):
    assert listed() == ["acme/tiny:unfinished"]
    norma("rm", "acme/tiny:unfinished", env=env)
    assert not list((tmp_path / "cache").rglob("*.gguf"))


def test_a_broken_connection_is_resumed(hub, pull):
    hub.send_file = lambda handler, content, start: send_file(handler, content, start, cut_at=20_000)
    assert pull().read_bytes() == WEIGHTS
    assert [start for _, start in hub.downloads()] == [0, 20_000, 40_000, 60_000, 80_000]


@pytest.fixture
def interrupted(hub, refusal, tmp_path):
    """Leaves the first 30,000 bytes in the cache."""
    hub.send_file = lambda handler, content, start: (
        handler.reply(403) if start else send_file(handler, content, 0, cut_at=30_000)
    )
    assert "403" in refusal()
    assert not (tmp_path / "cache/acme/tiny/tiny-Q8_0.gguf").exists()
    hub.send_file = send_file
    hub.requests.clear()


def test_a_later_run_resumes(hub, interrupted, pull):
    assert pull().read_bytes() == WEIGHTS
    assert hub.downloads() == [("tiny-Q8_0.gguf", 30_000)]


def test_a_server_may_ignore_the_range(hub, interrupted, pull):
    hub.send_file = lambda handler, content, _: send_file(handler, content, 0)
    assert pull().read_bytes() == WEIGHTS
    assert len(hub.downloads()) == 1


@pytest.mark.parametrize("size", [10_000, 90_000])
def test_a_file_that_changed_meanwhile_starts_again(hub, interrupted, pull, size):
    hub.files["tiny-Q8_0.gguf"] = WEIGHTS[-size:]
    assert pull().read_bytes() == WEIGHTS[-size:]


@pytest.mark.parametrize(
    ("sent", "message"), [(WEIGHTS[::-1], "hash"), (WEIGHTS + b"x", "longer")], ids=["hash", "size"]
)
def test_a_wrong_file_never_gets_its_name(hub, refusal, tmp_path, sent, message):
    hub.send_file = lambda handler, *_: handler.reply(200, sent)
    assert message in refusal()
    assert not (tmp_path / "cache/acme/tiny/tiny-Q8_0.gguf").exists()


def test_a_failing_server_is_tried_three_times(hub, refusal):
    hub.send_file = lambda handler, *_: handler.reply(503, b"Busy")
    assert refusal().endswith("cannot download 'tiny-Q8_0.gguf' of 'acme/tiny': the server answered 503")
    assert len(hub.downloads()) == 3


def test_the_token_goes_to_the_endpoint_alone(hub, env, pull, refusal):
    with MockHub() as storage:
        storage.files, hub.storage, hub.token = hub.files, storage, "secret"
        assert "set HF_TOKEN" in refusal()
        env["HF_TOKEN"] = "secret\n"
        assert pull().read_bytes() == WEIGHTS
        assert [request.token for request in storage.requests] == [None]


def test_offline_uses_the_cache_alone(hub, env, pull, refusal):
    assert "not in the cache" in refusal("pull", "acme/tiny", "--offline")
    assert not hub.requests
    path = pull("acme/tiny:Q8_0")
    hub.requests.clear()
    env["HF_HUB_OFFLINE"] = "1"
    assert pull() == path
    assert not hub.requests


def test_nothing_is_written_outside_the_cache(hub, refusal, tmp_path):
    hub.files = named_after_themselves("../../../up.gguf", f"{tmp_path}/root.gguf", "a/../../../../../b.gguf")
    assert "neither a GGUF model nor a checkpoint" in refusal()
    for name in ["../tiny", "acme/..", "/tiny", "acme", "acme/tiny/more", "acme/tiny:", "acme/tiny:../x.gguf"]:
        assert "not a model's name" in refusal("pull", name)
        assert "not a model's name" in refusal("rm", name)
    assert "not the path of a GGUF file" in refusal("pull", "acme/tiny", "-hff", "../../../up.gguf")
    assert not list(tmp_path.iterdir())


def test_a_missing_repository_and_an_unusable_cache_are_named(refusal, tmp_path):
    assert "'acme/other' was not found" in refusal("pull", "acme/other")
    (tmp_path / "cache").touch()
    assert "cannot use the cache" in refusal()


def test_two_at_once_download_once(hub, env, build_dir):
    both_listed = threading.Event()

    def send_late(*args):
        both_listed.wait()
        send_file(*args)

    hub.send_file = send_late
    command = [build_dir / "norma", "pull", "acme/tiny"]
    runs = [subprocess.Popen(command, env=os.environ | env, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    while sum("/api/" in request.path for request in hub.requests) < 2 and runs[0].poll() is runs[1].poll() is None:
        time.sleep(0.01)
    both_listed.set()
    assert [Path(run.communicate()[0].strip()).read_bytes() for run in runs] == [WEIGHTS, WEIGHTS]
    assert len(hub.downloads()) == 1


@pytest.fixture
def checkpoint(hub, tmp_path):
    folder = Golden.load(LLAMA).write_checkpoint(tmp_path / "tiny")
    hub.files = {path.name: path.read_bytes() for path in folder.iterdir()}
    hub.files |= named_after_themselves("pytorch_model.bin", "onnx/model.safetensors", "consolidated.safetensors")
    return folder


@pytest.mark.parametrize(("tag", "kind"), [("", "q8_0"), (":F16", "f16"), (":Q4_K_M", "q4_k_m")])
def test_a_checkpoint_is_converted_once(hub, checkpoint, norma, pull, tmp_path, tag, kind):
    path = pull("acme/tiny" + tag)
    assert pull("acme/tiny" + tag) == path
    assert hub.downloads() == [("config.json", 0), ("model.safetensors", 0)]
    assert not list((tmp_path / "cache").rglob("*.safetensors"))
    norma("convert", checkpoint, "--outfile", tmp_path / "direct.gguf", "--outtype", kind)
    assert path.read_bytes() == (tmp_path / "direct.gguf").read_bytes()


def test_weights_that_cannot_be_converted_are_not_downloaded(hub, checkpoint, refusal, listed):
    assert "cannot convert to 'IQ2_XS'" in refusal("pull", "acme/tiny:IQ2_XS")
    hub.files["config.json"] = b'{"architectures": ["T5Model"]}'
    assert "T5Model" in refusal()
    assert hub.downloads() == [("config.json", 0)]
    assert listed() == []


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [("tokenizer.json", {"model": {"type": "WordLevel"}}, "WordLevel"), ("modules.json", [{"type": "Own"}], "Own")],
)
def test_nor_are_those_of_a_model_whose_other_files_are_refused(
    hub, checkpoint, refusal, listed, file, content, message
):
    hub.files[file] = json.dumps(content).encode()
    assert message in refusal()
    assert {path for path, _ in hub.downloads()} == {"config.json", file} and listed() == []


def test_the_weights_are_those_that_the_index_names_now(hub, checkpoint, pull, refusal, tmp_path):
    index = json.dumps({"weight_map": {"any": "part-1.safetensors"}}).encode()
    weights = hub.files.pop("model.safetensors")
    hub.files |= {"model.safetensors.index.json": index, "model.fp16.safetensors": b"Another precision."}
    assert "no 'part-1.safetensors'" in refusal()
    hub.files["part-1.safetensors"] = weights
    (stale := tmp_path / "cache/acme/tiny/.checkpoint").mkdir()
    (stale / "model.safetensors").write_text("The start of an older version.")
    pull()
    assert [path for path, _ in hub.downloads() if path.endswith(".safetensors")] == ["part-1.safetensors"]


def test_rm_removes_one_model_or_a_whole_repository(hub, interrupted, norma, env, pull, listed, refusal, tmp_path):
    hub.files |= named_after_themselves("tiny-Q4_0.gguf", "more/tiny-F16.gguf")
    pull("acme/tiny:Q4_0")
    notes = pull("acme/tiny:F16").with_name("notes.txt")
    notes.write_text("The user's own.")
    assert listed() == ["acme/tiny:F16", "acme/tiny:Q4_0", "acme/tiny:unfinished"]
    norma("rm", "acme/tiny:Q4_0", env=env)
    norma("rm", "acme/tiny:unfinished", env=env)
    assert listed() == ["acme/tiny:F16"]
    assert "not in the cache" in refusal("rm", "acme/tiny:Q4_0")
    norma("rm", "acme/tiny", env=env)
    assert [path for path in (tmp_path / "cache/acme").rglob("*") if path.is_file()] == [notes]
