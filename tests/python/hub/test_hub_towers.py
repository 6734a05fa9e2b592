"""A model's image tower comes with it."""

import json

import pytest

from tools.towers.cases import picture


@pytest.fixture
def files(tiny_tower):
    return dict(zip(("model", "tower"), (path.read_bytes() for path in tiny_tower("idefics3")), strict=True))


@pytest.fixture
def checkpoint(tiny_tower):
    return {
        path.name: path.read_bytes() for path in tiny_tower("idefics3")[0].parent.iterdir() if path.suffix != ".gguf"
    }


@pytest.fixture
def describe(norma, env, tmp_path):
    picture(20, 20).save(tmp_path / "cat.png")
    return lambda *flags, **options: norma(
        "run",
        "-hf",
        "acme/tiny",
        "--image",
        tmp_path / "cat.png",
        "-p",
        "hi",
        "-n",
        1,
        "-t",
        1,
        *flags,
        env=env,
        **options,
    )


def test_the_tower_in_16_bits_is_downloaded_once(hub, norma, env, describe, files):
    towers = ["mmproj-F32.gguf", "mmproj-tiny-f16.gguf", "mmproj-Q8_0.gguf", "other/mmproj-F16.gguf"]
    hub.files = {"tiny-Q8_0.gguf": files["model"]} | dict.fromkeys(towers, files["tower"])
    answer = json.loads(norma("pull", "acme/tiny", "--json", env=env).stdout)
    assert answer["mmproj"]["path"].endswith("/mmproj-tiny-f16.gguf") and len(hub.downloads()) == 2
    hub.requests.clear()
    describe()
    assert not hub.requests


@pytest.mark.parametrize("converts", [False, True])
def test_a_tower_that_was_left_out_is_fetched_when_an_image_comes(
    hub, norma, env, listed, describe, files, checkpoint, converts
):
    hub.files = checkpoint if converts else {"tiny-Q8_0.gguf": files["model"], "mmproj.gguf": files["tower"]}
    norma("pull", "acme/tiny", "--no-mmproj", env=env)
    hub.requests.clear()
    norma("run", "-hf", "acme/tiny", "-p", "hi", "-n", 1, "-t", 1, env=env)
    assert "it has no image tower" in describe("--offline", check=False).stderr
    assert len(listed()) == 1 and not hub.requests
    describe()
    assert len(listed()) == 2


def test_a_checkpoints_tower_is_converted_with_it(hub, pull, describe, checkpoint):
    hub.files = checkpoint
    pull()
    describe("--offline")


def test_a_tower_that_cannot_be_converted_leaves_a_model_for_text(hub, pull, describe, checkpoint):
    config = json.loads(checkpoint["config.json"])
    config["vision_config"]["hidden_act"] = "relu"
    hub.files = checkpoint | {"config.json": json.dumps(config).encode()}
    assert pull().exists()
    assert "'vision_config.hidden_act' is \"relu\"" in describe(check=False).stderr
