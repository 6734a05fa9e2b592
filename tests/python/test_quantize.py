"""`norma quantize`, `split` and `merge`, against what llama-quantize did with the same files."""

import os
import signal
import struct
import subprocess
from pathlib import Path

import gguf
import numpy as np
import pytest

from tools.quantize import samples
from tools.quantize.samples import Contents

UP = "blk.0.ffn_up_exps.weight"


@pytest.fixture(scope="module")
def recorded():
    return dict(np.load(samples.RECORDED))


@pytest.fixture(scope="module")
def weights():
    return samples.encoded_weights()


@pytest.fixture
def model(weights, tmp_path):
    samples.ENCODED.write(tmp_path / "model.gguf", weights.__getitem__)
    return tmp_path / "model.gguf"


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out.gguf"


@pytest.fixture
def refusal(norma, tmp_path):
    """The message of a command that must fail, and change no file."""

    def run(*args):
        before = {path: path.read_bytes() for path in tmp_path.iterdir()}
        process = norma(*args, check=False)
        assert process.returncode == 1
        assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
        return process.stderr.splitlines()[-1]

    return run


def planned_types(norma, *args):
    rows = norma("quantize", "--dry-run", *args).stdout.splitlines()[:-1]
    return {row.split()[0]: row.split()[-3] for row in rows}


@pytest.mark.parametrize("kind", samples.SEARCHED_TYPES)
def test_the_error_is_no_larger_than_llama_quantizes(norma, recorded, weights, model, output, tmp_path, kind):
    plain, weighted = recorded[f"error {kind}"]
    norma("quantize", "--pure", model, output, kind)
    assert {each.name: each.tensor_type.name for each in gguf.GGUFReader(output).tensors}[UP] == kind
    assert samples.squared_error(output, weights, None) <= plain

    importance = samples.importance_of(samples.ENCODED)
    matrix = samples.write_importance(importance, tmp_path / "imatrix.gguf")
    norma("quantize", "--pure", "--imatrix", matrix, model, output, kind)
    assert samples.squared_error(output, weights, importance) <= weighted


@pytest.mark.parametrize("kind", samples.SEARCHED_TYPES)
def test_zeros_constants_and_extremes_stay_close(norma, model, output, kind):
    ramp = np.linspace(-1, 1, 256)
    spike = np.eye(256)[40]
    rows = [0 * ramp, 0 * ramp + 1, 0 * ramp - 1, ramp + 3, ramp - 3, spike, -spike, ramp * 3e4, ramp * 1e-4]
    rows = np.float32([*rows, ramp * 1e-20, ramp * 1e-42])
    contents = Contents.read(model)
    contents.tensors = {"blk.0.attn_q.weight": rows}
    norma("quantize", "--pure", contents.write(model), output, kind)
    errors = np.abs(Contents.read(output).tensors["blk.0.attn_q.weight"] - rows).max(axis=1)
    assert errors[0] == 0
    assert np.all(errors <= np.abs(rows).max(axis=1) / 5 + 1e-19)  # The coarsest type has four levels.


@pytest.mark.parametrize("shape", samples.SHAPES)
def test_each_mix_gives_each_tensor_llama_quantizes_type(norma, recorded, tmp_path, shape):
    model = samples.write_shape(shape, tmp_path / "model.gguf")
    matrix = samples.write_importance(samples.importance_of(samples.SHAPES[shape]), tmp_path / "imatrix.gguf")
    names = sorted(samples.SHAPES[shape].tensors)
    for mix, both in zip(samples.MIXES, recorded[f"types {shape}"], strict=True):
        for flags, numbers in zip([[], ["--imatrix", matrix]], both, strict=True):
            expected = {name: gguf.GGMLQuantizationType(n).name for name, n in zip(names, numbers, strict=True)}
            assert planned_types(norma, *flags, model, mix) == expected, (mix, flags)


def test_overrides_come_before_the_mix(norma, model):
    overrides = ["--tensor-type", r"blk\.\d+\.attn_[qk]\.=q8_0", "--tensor-type", "attn_(k|v|norm)=Q2_K"]
    types = planned_types(
        norma, *overrides, "--output-tensor-type", "f16", "--token-embedding-type", "q5_0", model, "Q4_K"
    )
    names = [
        "blk.0.attn_q",
        "blk.0.attn_k",
        "blk.0.attn_v",
        "blk.0.attn_norm",
        "blk.0.attn_output",
        "output",
        "token_embd",
    ]
    assert [types[f"{name}.weight"] for name in names] == ["Q8_0", "Q8_0", "Q2_K", "F32", "Q4_K", "F16", "Q5_0"]
    assert planned_types(norma, "--leave-output-tensor", model, "Q4_K")["output.weight"] == "F32"


def test_the_bytes_depend_on_neither_threads_nor_the_importance_files_format(norma, model, output, tmp_path):
    importance = samples.importance_of(samples.ENCODED)
    importance[UP][1] = 0  # An expert that was never chosen.
    norma("quantize", "--imatrix", samples.write_importance(importance, tmp_path / "new"), model, output, "Q4_K_M", 1)
    first = Contents.read(output)
    assert first.keys["general.file_type"] == gguf.LlamaFileType.MOSTLY_Q4_K_M

    entries = [
        struct.pack(f"<i{len(name)}sii", len(name), name.encode(), 1, rows.size) + rows.tobytes()
        for name, rows in importance.items()
    ]
    (tmp_path / "old").write_bytes(struct.pack("<i", len(entries)) + b"".join(entries))
    norma("quantize", "--imatrix", tmp_path / "old", model, output, "Q4_K_M", 5)
    np.testing.assert_equal(Contents.read(output).tensors, first.tensors)
    importance[UP][1] = 1
    norma("quantize", "--imatrix", samples.write_importance(importance, tmp_path / "new"), model, output, "Q4_K_M")
    np.testing.assert_equal(Contents.read(output).tensors, first.tensors)


def test_bad_requests_are_refused(norma, refusal, model, output, tmp_path):
    quantize = ["quantize", model, output]
    assert "IN OUT TYPE" in refusal(*quantize)
    assert "Q4_K_M" in refusal(*quantize, "IQ2_XS")
    assert "PATTERN=TYPE" in refusal(*quantize, "Q4_0", "--tensor-type", "attn_v")
    assert "not a regular expression" in refusal(*quantize, "Q4_0", "--tensor-type", "(=q8_0")
    assert "matches 'attn_w'" in refusal(*quantize, "Q4_0", "--tensor-type", "attn_w=q8_0")
    assert "not a usable importance matrix" in refusal(*quantize, "Q4_0", "--imatrix", model)
    for importance, message in [
        ({UP: np.ones((1, 256), np.float32)}, "256 values for 'blk.0.ffn_up_exps.weight', but the model needs 768"),
        ({UP: np.full((3, 256), np.nan, np.float32)}, "not finite"),
        ({"other": np.ones((1, 256), np.float32)}, "no entry for any"),
    ]:
        assert message in refusal(*quantize, "Q4_0", "--imatrix", samples.write_importance(importance, tmp_path / "m"))

    norma(*quantize, "Q8_0")
    assert "--allow-requantize" in refusal("quantize", output, tmp_path / "again.gguf", "Q4_0")
    norma("quantize", "--allow-requantize", output, tmp_path / "again.gguf", "Q4_0")

    contents = Contents.read(model)
    for value, message in [(np.inf, "include inf"), (1e6, "too large for Q4_K")]:
        contents.tensors[UP][2, -1, -1] = value
        contents.write(model)
        assert message in refusal(*quantize, "Q4_K_M")


def test_split_and_merge_restore_the_file(norma, refusal, model, output, tmp_path):
    norma("split", model, tmp_path / "part", "--split-max-size", "2M")
    shards = sorted(tmp_path.glob("part-*"))
    assert [shard.name for shard in shards] == [f"part-0000{number}-of-00004.gguf" for number in [1, 2, 3, 4]]
    for number, reader in enumerate(map(gguf.GGUFReader, shards)):
        assert sum(tensor.n_bytes for tensor in reader.tensors) <= 2e6
        assert reader.fields["split.no"].contents() == number
        assert reader.fields["split.count"].types == [gguf.GGUFValueType.UINT16]
    norma("merge", shards[0], output)
    assert output.read_bytes() == model.read_bytes()

    assert len(norma("split", model, output, "--split-max-tensors", 5, "--dry-run").stdout.splitlines()) == 3
    assert not list(tmp_path.glob("out-*"))
    assert "500M" in refusal("split", model, output, "--split-max-size", "5")
    assert "also an input" in refusal("merge", shards[0], shards[2])
    assert "also an input" in refusal("quantize", shards[0], shards[1], "Q8_0")
    assert "also an input" in refusal("split", shards[0], tmp_path / "part", "--split-max-size", "2M")


def test_the_output_may_not_be_the_input_by_any_name(refusal, model, output):
    output.symlink_to(model)
    for first, second in [(model, model), (model, output), (output, model)]:
        assert "also an input" in refusal("quantize", first, second, "Q8_0")


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_write_leaves_nothing(build_dir, model, output, tmp_path, ending):
    """The program's first report of progress blocks on a full pipe, so it cannot finish."""
    output.write_text("earlier")
    reader, writer = os.pipe2(os.O_NONBLOCK)
    os.write(writer, bytes(1 << 20))
    os.set_blocking(writer, True)
    command = ["env", "--default-signal", build_dir / "norma", "quantize", model, output, "Q4_K_M"]
    with subprocess.Popen(command, stderr=writer) as process:
        written = 0
        while written == 0 and process.poll() is None:
            written = int(Path(f"/proc/{process.pid}/io").read_text().split()[3])  # "wchar".
        process.send_signal(ending)
    os.close(reader)
    os.close(writer)
    assert process.returncode == -ending
    assert output.read_text() == "earlier" and sorted(tmp_path.iterdir()) == [model, output]


@pytest.mark.parametrize(
    ("last", "zeros", "is_sound"),
    [
        ("blk.0.ffn_down.weight", 5000 * 1024, True),  # A layer that adds nothing.
        ("output.weight", 4500 * 1024, True),  # Unused tokens.
        ("output.weight", 4500 * 1024 + 500, False),
        ("output.weight", 5000 * 1024, False),
    ],
)
def test_zeros_at_the_end_are_an_unfinished_download_only_if_no_model_could_have_them(
    norma, model, last, zeros, is_sound
):
    values = np.ones((5000, 1024), np.float32)
    values.ravel()[-zeros:] = 0
    tensors = {last: values, "blk.0.post_ffw_norm.weight": np.zeros(8, np.float32)}
    Contents({"general.architecture": "llama"}, tensors).write(model)
    process = norma("quantize", "--dry-run", model, "Q8_0", check=False)
    assert (process.returncode, "unfinished download" in process.stderr) == (1 - is_sound, not is_sound)
