"""Images through the Python package. The oracles are transformers, llama.cpp and Pillow."""

import io
import re
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image, ImageOps

from tools.quantize.samples import Contents
from tools.towers.cases import CASES, FOLDER, TowerGolden, conversation, picture

EXACT = {"threads": 1, "key_type": "f32", "value_type": "f32"}
GREEDY = {"temperature": 0, "max_tokens": 6, "logprobs": 0, "ignore_eos": True}
each_case = pytest.mark.parametrize("name", CASES)


@pytest.fixture(scope="module")
def load(package, tiny_tower):
    def load(name, **options):
        model, tower = tiny_tower(name)
        return package.Model(model, **{"mmproj": tower} | EXACT | options)

    return load


@pytest.fixture(scope="module")
def qwen(load):
    return load("qwen35")


def about(*images, text="what is it?"):
    return [{"role": "user", "content": text, "images": list(images)}]


def published(name):
    return TowerGolden.load(FOLDER / name / "checkpoint.npz").logits


def error_of(logits, expected):
    assert logits.shape == expected.shape
    return np.abs(logits - expected).max()


@each_case
def test_logits_are_those_of_transformers(load, name):
    assert error_of(load(name).logits(conversation()), published(name)) < 1e-4


@each_case
def test_logits_are_those_of_llama_cpp_on_its_graph(load, name):
    model = load(name, override_kv={"norma.follow_llama_cpp": True})
    logits = model.logits(about(FOLDER / name / "picture.png"))[-1]
    assert error_of(logits, np.load(FOLDER / name / "llama_cpp_logits.npy")) < 1e-4


@pytest.mark.parametrize(
    ("name", "sections"), [("qwen3vl", [8, 0, 0, 0]), ("qwen35", [4, 0, 0, 0]), ("qwen25vl", [1, 2, 1, 0])]
)
def test_other_axes_in_the_decoder_would_show(package, tiny_tower, tmp_path, name, sections):
    model, tower = tiny_tower(name)
    file = Contents.read(model)
    file.keys[f"{file.keys['general.architecture']}.rope.dimension_sections"] = sections
    wrong = package.Model(file.write(tmp_path / "wrong.gguf"), mmproj=tower, **EXACT)
    assert error_of(wrong.logits(conversation()), published(name)) > 1e-3


@each_case
def test_a_tower_changes_no_bit_of_a_text(load, name):
    assert (load(name).logits("some text") == load(name, mmproj=False).logits("some text")).all()


@each_case
def test_results_repeat_whatever_the_batch_and_the_cache(load, name):
    """The pictures of the first two have one size, so only their content tells their tokens apart."""
    flipped = ImageOps.flip(picture(61, 43))
    prompts = [conversation()[:1], about(flipped), conversation(), about(flipped, text="who?"), about(flipped, flipped)]
    alone = load(name)
    expected = [alone.chat(prompt, cache_prompt=False, **GREEDY).logprobs for prompt in prompts]
    assert expected[0] != expected[1]

    for options in [{"batch_size": 7, "threads": 2}, {"cache_tokens": 256, "sequences": 3}]:
        model = load(name, **options)
        with ThreadPoolExecutor(len(prompts)) as pool:
            replies = pool.map(lambda prompt, model=model: model.chat(prompt, **GREEDY), prompts * 2)
            assert [reply.logprobs for reply in replies] == expected * 2


@each_case
def test_a_later_turn_reuses_an_image_and_another_image_does_not(load, name):
    model, first = load(name), conversation()[:1]
    before = model.chat(first, **GREEDY)
    assert model.chat(conversation(), **GREEDY).usage.cached_tokens >= before.usage.prompt_tokens - 8
    assert model.chat(about(ImageOps.flip(picture(61, 43))), **GREEDY).usage.cached_tokens <= 11


def saved(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png_of(width, height, depth, colour_type, rows, interlace=0, after=b""):
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, interlace))
    pixels = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows)))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + after + chunk(b"IEND", b"")


PHOTO = picture(48, 32)
VEILED = Image.merge("RGBA", [*PHOTO.split(), ImageOps.mirror(PHOTO).getchannel(0)])
ADAM7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]
FRAMES = {"save_all": True, "append_images": [ImageOps.invert(PHOTO)]}
FILES = {
    "jpeg": saved(PHOTO, "JPEG"),
    "jpeg progressive": saved(PHOTO, "JPEG", progressive=True),
    "jpeg grey": saved(PHOTO.convert("L"), "JPEG"),
    "jpeg cmyk": saved(Image.merge("CMYK", VEILED.split()), "JPEG"),
    **{f"jpeg turned {code}": saved(PHOTO, "JPEG", exif=exif(code)) for code in range(2, 9)},
    "png": saved(PHOTO, "PNG"),
    "png alpha": saved(VEILED, "PNG"),
    "png grey and alpha": saved(VEILED.convert("LA"), "PNG"),
    "png one bit": saved(PHOTO.convert("1"), "PNG"),
    "png palette": saved(PHOTO.quantize(13), "PNG", transparency=3),
    "png 16 bits": png_of(48, 32, 16, 2, (np.asarray(PHOTO, np.uint16) * 257).astype(">u2")),
    "png interlaced": png_of(
        48, 32, 8, 2, [row for y, x, dy, dx in ADAM7 for row in np.asarray(PHOTO)[y::dy, x::dx]], 1
    ),
    "png turned": saved(PHOTO, "PNG", exif=exif(6)),
    "png turned at its end": png_of(48, 32, 8, 2, np.asarray(PHOTO), after=chunk(b"eXIf", exif(6).tobytes()[6:])),
    "webp": saved(PHOTO, "WEBP"),
    "webp alpha": saved(VEILED, "WEBP", lossless=True),
    "webp turned": saved(PHOTO, "WEBP", exif=exif(8)),
    "webp animated": saved(PHOTO, "WEBP", **FRAMES),
    "gif interlaced": saved(PHOTO, "GIF", interlace=True),
    "gif transparent": saved(PHOTO.quantize(13), "GIF", transparency=3, interlace=False),
    "gif animated": saved(PHOTO, "GIF", **FRAMES),
}


@pytest.mark.parametrize("kind", FILES)
def test_a_file_gives_the_pixels_that_pillow_shows_on_white(qwen, kind):
    shown = ImageOps.exif_transpose(Image.open(io.BytesIO(FILES[kind]))).convert("RGBA")
    pixels = np.asarray(Image.alpha_composite(Image.new("RGBA", shown.size, "white"), shown).convert("RGB"))
    assert (qwen.logits(about(FILES[kind])) == qwen.logits(about(pixels))).all()


def test_a_jpeg_needs_no_closing_marker_and_may_have_more_after_it(qwen):
    """Phones append a video or a depth map."""
    expected = qwen.logits(about(FILES["jpeg"]))
    for file in (FILES["jpeg"][:-2], FILES["jpeg"] + FILES["jpeg grey"]):
        assert (qwen.logits(about(file)) == expected).all()


def test_an_image_is_a_path_bytes_an_array_or_pillows(qwen, tmp_path):
    path, grey = tmp_path / "grey.png", PHOTO.convert("L")
    grey.save(path)
    expected = qwen.logits(about(path))
    for source in [
        str(path),
        path.read_bytes(),
        np.asarray(grey),
        np.asfortranarray(grey.convert("RGBA")),
        grey.convert("P"),
    ]:
        assert (qwen.logits(about(source)) == expected).all()
    assert (
        "".join(chunk.text for chunk in qwen.chat(about(path), stream=True, **GREEDY))
        == qwen.chat(about(path), **GREEDY).text
    )
    with pytest.raises(TypeError, match="array of uint8"):
        qwen.chat(about(np.zeros((8, 8, 3))))


@pytest.mark.parametrize("kind", ["jpeg", "jpeg progressive", "png", "webp", "gif interlaced"])
def test_a_damaged_file_is_named_in_one_line(package, qwen, tmp_path, kind):
    path, whole = tmp_path / "cut", FILES[kind]
    for length in (13, len(whole) // 2, len(whole) - 40):
        path.write_bytes(whole[:length])
        with pytest.raises(package.Error, match=rf"^'{re.escape(str(path))}' is a damaged \w+ file: .+$"):
            qwen.chat(about(path), max_tokens=1)


@pytest.mark.parametrize("kind", ["jpeg turned 6", "jpeg cmyk", "png palette", "webp animated", "gif transparent"])
def test_any_changed_byte_gives_a_picture_or_an_error(package, qwen, kind):
    random, outcomes = np.random.RandomState(0), set()
    for _ in range(60):
        file = bytearray(FILES[kind])
        file[random.randint(min(len(file), 400))] = random.randint(256)
        try:
            outcomes.add(qwen.chat(about(file), max_tokens=1).usage.prompt_tokens > 0)
        except package.Error as error:
            outcomes.add(not str(error).startswith("the image"))
    assert False in outcomes


def test_a_huge_or_unknown_file_is_refused_from_its_header(package, qwen):
    with pytest.raises(package.Error, match="has 20000 by 20000 pixels; the limit is 268435456 in all"):
        qwen.chat(about(png_of(20000, 20000, 8, 2, [])))
    with pytest.raises(package.Error, match="is not a JPEG, PNG, WebP or GIF file"):
        qwen.chat(about(saved(PHOTO, "BMP")))
    with pytest.raises(package.Error, match="has 513 images; the limit is 512"):
        qwen.chat(about(*[FILES["png"]] * 513))
    with pytest.raises(package.ContextExceeded):
        qwen.chat(about(*[FILES["png"]] * 200))


@each_case
def test_a_typed_placeholder_stays_text(load, name):
    model, typed = load(name), CASES[name].mark.lower()
    plain = model.chat(about(PHOTO, text="a"), max_tokens=1).usage.prompt_tokens
    assert model.chat(about(PHOTO, text="a" + CASES[name].mark), max_tokens=1).usage.prompt_tokens - plain in range(
        2, len(typed) + 1
    )


def test_a_template_that_knows_no_images_shows_them_where_they_stand(load, qwen):
    plain = "{% for m in messages %}{{ '<s>' + m.role + ':\n' + m.content }}</s>{% endfor %}<s>assistant:"
    assert (load("qwen35", chat_template=plain).logits(conversation()) == qwen.logits(conversation())).all()


def test_limits_bound_an_images_tokens(load):
    def tokens(name, **options):
        model = load(name, **options)
        return (
            model.chat(about(picture(64, 64)), max_tokens=1).usage.prompt_tokens
            - model.chat(about(), max_tokens=1).usage.prompt_tokens
            - 2
        )

    assert [tokens("qwen35"), tokens("qwen35", image_max_tokens=17), tokens("qwen35", image_min_tokens=100)] == [
        36,
        16,
        100,
    ]
    assert [tokens("gemma4"), tokens("gemma4", image_max_tokens=25)] == [64, 25]


def test_a_model_without_its_tower_says_so(package, load, tiny_tower, tmp_path, caplog):
    with pytest.raises(package.Error, match="cannot read images: it has no image tower"):
        load("gemma3", mmproj=None).chat(about(PHOTO))
    with pytest.raises(package.Error, match="another model's: its rows have 96 values, but this model's have 32"):
        load("gemma3", mmproj=tiny_tower("qwen3vl")[1])
    with pytest.raises(package.Error, match="no image tower, but a model of architecture 'gemma3'"):
        load("gemma3", mmproj=tiny_tower("gemma3")[0])

    other = Contents.read(tiny_tower("gemma3")[1])
    other.keys["clip.projector_type"] = "internvl"
    model = load("gemma3", mmproj=other.write(tmp_path / "other.gguf"))
    assert "reads only text" in caplog.text and model.info.image_tower == "" and model.chat("hi", max_tokens=1)
    with pytest.raises(package.Error, match="towers of type 'internvl' are not supported"):
        model.chat(about(PHOTO))


def test_an_older_tower_with_its_ffn_swapped_runs(load, tiny_tower, tmp_path):
    old = Contents.read(tiny_tower("idefics3")[1])
    swapped = {"ffn_up": "ffn_down", "ffn_down": "ffn_up"}
    old.tensors = {re.sub("ffn_[a-z]+", lambda m: swapped[m[0]], name): values for name, values in old.tensors.items()}
    assert (
        error_of(
            load("idefics3", mmproj=old.write(tmp_path / "old.gguf")).logits(conversation()), published("idefics3")
        )
        < 1e-4
    )


@pytest.mark.parametrize(("precision", "tolerance"), [("f16", 0.01), ("bf16", 0.2), ("q8_0", 0.2)])
def test_a_tower_converts_to_fewer_bits(norma, load, tiny_tower, tmp_path, precision, tolerance):
    exact = tiny_tower("pixtral")[1]
    norma("convert", exact.parent, "--mmproj", "--outtype", precision, "-o", tmp_path / "small.gguf")
    assert (tmp_path / "small.gguf").stat().st_size < 0.7 * exact.stat().st_size
    assert (
        error_of(load("pixtral", mmproj=tmp_path / "small.gguf").logits(conversation()), published("pixtral"))
        < tolerance
    )


# What Ollama's converter does to the names of a checkpoint's tower, in order.
OLLAMA_NAMES = {
    "gemma3": "vision_tower.vision_model>v vision_tower>v embeddings.> encoder.layers>blk multi_modal_projector>mm "
    "self_attn.q_proj>attn_q self_attn.k_proj>attn_k self_attn.v_proj>attn_v self_attn.out_proj>attn_output "
    "input_projection_weight>input_projection.weight",
    "pixtral": "vision_tower>v transformer.layers>blk ln_pre>encoder_norm multi_modal_projector>mm "
    "attention_norm>attn_norm attention.q_proj>attn_q attention.k_proj>attn_k attention.v_proj>attn_v "
    "attention.o_proj>attn_output feed_forward.gate_proj>ffn_gate feed_forward.up_proj>ffn_up "
    "feed_forward.down_proj>ffn_down",
    "qwen3vl": "visual>v patch_embed.proj>patch_embed blocks>blk attn.qkv>attn_qkv attn.proj>attn_out "
    "deepstack_merger_list>deepstack_merger",
    "qwen35": "visual>v patch_embed.proj>patch_embed blocks>blk attn.qkv>attn_qkv attn.proj>attn_out",
    "gemma4-small": ".linear.weight>.weight vision_tower.encoder.layers>v.blk embed_vision.embedding_>mm.input_ "
    "vision_tower.patch_embedder.input_proj>v.patch_embd "
    "vision_tower.patch_embedder.position_embedding_table>v.position_embd.weight "
    "input_layernorm>ln1 post_attention_layernorm>attn_post_norm pre_feedforward_layernorm>ln2 "
    "post_feedforward_layernorm>ffn_post_norm self_attn.o_proj>attn_out self_attn.>attn_ mlp.>ffn_ _proj.>.",
}
OLLAMA_KEYS = {
    "gemma3": {"image_size": 24, "attention.layer_norm_epsilon": 0.01, "projector.scale_factor": 2},
    "pixtral": {"image_size": 64},
    "qwen3vl": {
        "block_count": 3,
        "deepstack_visual_indexes": [0, 1],
        "image_min_pixels": 768,
        "image_max_pixels": 3072,
    },
    "qwen35": {"image_min_pixels": 768, "image_max_pixels": 3072},
    "gemma4-small": {"patch_size": 2, "attention.layer_norm_epsilon": 0.01, "soft_tokens": 70},
}


def as_ollama_stores(name, tensor, values):
    """The tensors that its converter makes of one."""
    if values.ndim == 5:
        return {tensor: values.reshape(-1, *values.shape[2:])}
    if name == "qwen35" and "attn_qkv" in tensor:
        return {tensor.replace("qkv", site): third for site, third in zip("qkv", np.split(values, 3), strict=True)}
    if name == "gemma4-small" and tensor == "v.patch_embd.weight":
        kernel = values.reshape(-1, 2, 2, 3).transpose(0, 3, 1, 2)
        return {tensor: np.ascontiguousarray(kernel), "v.clamp_data": np.zeros(60, np.float32)}
    return {tensor: np.atleast_1d(values) + ("soft_emb_norm" in tensor)}


@pytest.mark.parametrize("name", OLLAMA_NAMES)
def test_a_tower_within_an_ollama_file_is_used(package, tiny_tower, tmp_path, name):
    file = Contents.read(tiny_tower(name)[0])
    old, new = file.keys["general.architecture"], name.replace("pixtral", "mistral3").removesuffix("-small")
    file.keys = {re.sub(rf"^{old}\.", f"{new}.", key): value for key, value in file.keys.items()}
    file.keys["general.architecture"] = new
    sizes = {"block_count": 2, "embedding_length": 32, "attention.head_count": 2, "patch_size": 4}
    colours = {key: list(map(float, CASES[name].image_settings[key])) for key in ("image_mean", "image_std")}
    file.keys |= {f"{new}.vision.{key}": value for key, value in (sizes | colours | OLLAMA_KEYS[name]).items()}
    for source, values in TowerGolden.load(FOLDER / name / "checkpoint.npz").weights().items():
        target = source.removeprefix("model.")
        for rule in OLLAMA_NAMES[name].split():
            target = target.replace(*rule.split(">"))
        if target.startswith(("v.", "mm.")) and ".head." not in target:
            file.tensors |= as_ollama_stores(name, target, values)
    path = file.write(tmp_path / "blob")

    assert error_of(package.Model(path, mmap=False, **EXACT).logits(conversation()), published(name)) < 1e-4
    assert package.Model(path, mmproj=False).info.image_tower == ""
