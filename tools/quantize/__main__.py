"""Writes tests/files/quantize.npz: llama-quantize's errors and types, and libllama's logits with adapters."""

import argparse
import re
import subprocess
import tempfile
from pathlib import Path

import gguf
import numpy as np

from tools.files import replacing
from tools.fixtures import libllama
from tools.fixtures.record import TOKENS
from tools.quantize import samples
from tools.quantize.samples import Tensors


def run(*command: object) -> str:
    return subprocess.run([str(word) for word in command], check=True, capture_output=True, text=True).stderr


def record_errors(program: Path, folder: Path) -> Tensors:
    weights, importance = samples.encoded_weights(), samples.importance_of(samples.ENCODED)
    model, output = folder / "model.gguf", folder / "out.gguf"
    samples.ENCODED.write(model, weights.__getitem__)
    matrix = samples.write_importance(importance, folder / "imatrix.gguf")
    recorded = {}
    for kind in samples.SEARCHED_TYPES:
        run(program, "--pure", model, output, kind, 1)
        plain = samples.squared_error(output, weights, None)
        run(program, "--pure", "--imatrix", matrix, model, output, kind, 1)
        recorded[f"error {kind}"] = np.array([plain, samples.squared_error(output, weights, importance)])
    return recorded


def record_types(program: Path, folder: Path) -> Tensors:
    """For each shape: by mix, without and with importance, and by tensor in order of name."""
    line = re.compile(r"\] +(\S+) +- \[.*\], type = +(\w+),[^(\n]*(?:\((\w+)\))?")

    def types(*arguments: object) -> list[int]:
        found = sorted(line.findall(run(program, "--dry-run", *arguments)))
        return [gguf.GGMLQuantizationType[(after or before).upper()] for _, before, after in found]

    recorded = {}
    for shape, description in samples.SHAPES.items():
        model = samples.write_shape(shape, folder / "model.gguf")
        matrix = samples.write_importance(samples.importance_of(description), folder / "imatrix.gguf")
        rows = [[types(model, mix), types("--imatrix", matrix, model, mix)] for mix in samples.MIXES]
        recorded[f"types {shape}"] = np.array(rows, np.uint8)
    return recorded


def record_adapted_logits(folder: Path) -> Tensors:
    return {
        f"adapted {fixture}": libllama.logits(
            samples.TESTS / f"fixtures/{fixture}.gguf",
            TOKENS,
            len(TOKENS),
            adapters=samples.write_adapters(fixture, folder),
        )
        for fixture in samples.ADAPTED_FIXTURES
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.quantize", description=__doc__)
    parser.add_argument("program", type=Path, metavar="LLAMA_QUANTIZE", help="llama.cpp's llama-quantize")
    program = parser.parse_args().program
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        recorded = record_adapted_logits(folder) | record_errors(program, folder) | record_types(program, folder)
    with replacing(samples.RECORDED) as partial:
        np.savez_compressed(partial, allow_pickle=False, **recorded)


main()
