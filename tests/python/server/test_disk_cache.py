"""Prefixes that outlive their server."""

import os
import random
import shutil
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from PIL import ImageOps
from server_support import Server, about_image, write_adapter, write_random_model

from tools.towers.cases import picture

FIXTURES = Path(__file__).parents[2] / "fixtures"
PROMPT = random.Random(0).choices(range(10, 30), k=400)


def ask(server, prompt=PROMPT, **more):
    """The bits of the answer, and how much of the prompt was cached."""
    body = {"prompt": prompt, "n_predict": 4, "temperature": 0, "n_probs": 3, "ignore_eos": True}
    answer = server.post("/completion", **body | more)
    return answer["completion_probabilities"], answer["timings"]["cache_n"]


@pytest.fixture
def start(serve, home, random_model):
    return lambda *flags, model=random_model: serve(model, "-c", 1024, "--cache-disk", 64, *flags, env=home)


@pytest.fixture
def once(start):
    """Asks a new server, which has written all it will by the time that this returns."""

    def ask_once(*flags, model=None, key="", **more):
        server = start(*flags, **({"model": model} if model else {}))
        server.http.headers["x-api-key"] = key
        answer = ask(server, **more)
        assert server.stop() == 0
        return answer

    return ask_once


@pytest.fixture
def entries(home):
    """The files, with the one that was used longest ago first."""
    return lambda: sorted(Path(home["NORMA_CACHE"], ".prefixes").glob("*"), key=lambda path: path.stat().st_mtime_ns)


@pytest.mark.parametrize("name", ["llama", "gemma3", "qwen35", "mamba2", "deepseek4"])
def test_a_restart_reads_all_but_the_last_page_and_gives_the_same_bits(start, once, name):
    model = FIXTURES / f"{name}.gguf"
    cold, cached = once(model=model)
    assert cached == 0 and once(model=model) == (cold, 384)

    longer = PROMPT + PROMPT[:150]
    expected, _ = once("--cache-disk", 0, model=model, prompt=longer)
    server = start(model=model)
    ask(server, PROMPT[:100])  # Memory has the start, and the disk the rest.
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: ask(server, longer), range(4)))
    assert all(answer == expected and cached >= 384 for answer, cached in answers)


def test_the_cache_outlives_an_unload(router):
    server = router("--cache-disk", 64, "--models-max", 1)
    first, other, again = (ask(server, model=name) for name in "aba")
    assert again == (first[0], 384) and other[1] == 0


def test_whatever_changes_the_bits_or_the_client_misses(once, tmp_path):
    model = write_random_model(tmp_path / "model.gguf")
    adapter = write_adapter(tmp_path / "adapter.gguf", tensor="attn_k")
    keys = ["--api-key", "one,two"]
    assert once(*keys, model=model, key="one")[1] == 0
    assert once("--api-key", "two,one", model=model, key="one")[1] == 384
    assert once("--api-key", "two", model=model, key="two")[1] == 0
    for flags in ["-ctk", "f32"], ["--rope-freq-base", 500], ["--lora", adapter], ["--lora-scaled", f"{adapter}:2"]:
        assert once(*keys, *flags, model=model, key="one")[1] == 0
    for fields in {"cache_salt": "x"}, {"cache_prompt": False}, {"prompt": [9, *PROMPT[1:]]}:
        assert once(*keys, model=model, key="one", **fields)[1] == 0

    # One weight changes, and the file keeps its size and time.
    before = model.stat()
    with model.open("r+b") as file:
        file.seek(-1000, os.SEEK_END)
        file.write(struct.pack("f", 0.5))
    os.utime(model, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert once(*keys, model=model, key="one")[1] == 0


@pytest.mark.parametrize("name", ["qwen3vl", "gemma3"])
def test_an_image_is_known_by_its_content_and_its_tower(start, tiny_tower, tmp_path, name):
    model, original = tiny_tower(name)
    tower = Path(shutil.copy(original, tmp_path))

    def see(image, *flags):
        server = start("--mmproj", tower, *flags, model=model)
        body = {"max_tokens": 4, "temperature": 0, "logprobs": True, "ignore_eos": True}
        answer = server.post("/v1/chat/completions", messages=about_image(image, "what is it? " * 20), **body)
        assert server.stop() == 0
        return answer["choices"][0]["logprobs"], answer["usage"]["prompt_tokens_details"]["cached_tokens"]

    cat, dog = picture(40, 24), ImageOps.flip(picture(40, 24))
    cold, _ = see(cat)
    again, cached = see(cat)
    assert again == cold and cached >= 128
    assert see(dog) == see(dog, "--cache-disk", 0) != (cold, 0)
    with tower.open("r+b") as file:  # Too far into a tensor for its fingerprint to change.
        file.seek(-100, os.SEEK_END)
        file.write(struct.pack("f", 0.5))
    assert see(cat)[1] == 0


def test_another_build_misses(once, build_dir, home, random_model, tmp_path):
    once()
    other = Server(
        shutil.copy(build_dir / "norma", tmp_path / "other"),
        "-m",
        random_model,
        "-c",
        1024,
        "--cache-disk",
        64,
        env=home,
    )
    try:
        assert ask(other)[1] == 0
    finally:
        other.stop()


def test_entries_reveal_nothing_and_a_private_prompt_leaves_none(once, entries):
    once(cache_prompt=False)
    assert entries() == []
    once(prompt=[20] * 400)  # Its values repeat, as the bytes of a cipher do not.
    contents = [path.read_bytes()[4:] for path in entries()]
    runs = [content[at : at + 8] for content in contents for at in range(len(content) - 8)]
    assert len(contents) == 6 and len(set(runs)) == len(runs) and entries()[0].parent.stat().st_mode & 0o77 == 0


@pytest.mark.parametrize("name", ["llama", "qwen35"])
def test_damage_costs_one_recomputation(once, entries, name):
    model = FIXTURES / f"{name}.gguf"
    cold, _ = once(model=model)
    *_, cut, swapped, flipped, sound = entries()
    cut.write_bytes(cut.read_bytes()[:-1])
    swapped.write_bytes(sound.read_bytes())
    content = bytearray(flipped.read_bytes())
    content[100] ^= 1
    flipped.write_bytes(content)
    assert [once(model=model) for _ in "12"] == [(cold, 0), (cold, 384)]


def test_the_least_recently_used_go_first_and_from_their_ends(once, start, entries):
    server = start("--cache-disk", 1)
    cold, _ = ask(server)
    for token in range(30, 70):
        ask(server, [token, *PROMPT])
        ask(server)
    server.stop()
    assert 0.8 * 2**20 < sum(path.stat().st_size for path in entries()) <= 2**20
    assert once() == (cold, 384) and once(prompt=[30, *PROMPT])[1] == 0
    entries()[-6].unlink()  # The oldest of the last prompt's.
    assert once(prompt=[30, *PROMPT])[1] == 320


def test_a_folder_that_cannot_be_written_is_said_once(start, once, home):
    cold, _ = once("--cache-disk", 0)
    Path(home["NORMA_CACHE"]).write_text("A file is in the way.")
    server = start()
    assert ask(server)[0] == cold and ask(server, PROMPT[::-1]) and server.stop() == 0
    assert sum("not cached on disk" in line for line in server.log) == 1


def test_pages_that_are_being_written_do_not_stop_a_small_cache(start, once):
    server = start("--kv-size", 448)
    prompts = [[token, *PROMPT] for token in range(30, 38)]
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda prompt: ask(server, prompt)[0], prompts * 2))
    plain = start("--cache-disk", 0)
    assert answers == [ask(plain, prompt)[0] for prompt in prompts] * 2
