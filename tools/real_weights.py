"""Converts checkpoints with norma, and compares its logits with those of transformers on a real text.

Prints a row of a Markdown table for each, and fails if the top token differs at more than 1% of positions.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoModelForCausalLM, AutoTokenizer

from tools.files import replacing

# The Gettysburg Address and the opening of Moby-Dick, which are in the public domain.
TEXT = Path(__file__).parents[1] / "tests/python/real/text.txt"
POSITIONS = 500
LEAST_AGREEMENT = 0.99

Logits = NDArray[np.float32]


def from_transformers(checkpoint: Path) -> tuple[list[int], Logits]:
    tokens = AutoTokenizer.from_pretrained(checkpoint).encode(TEXT.read_text(), add_special_tokens=False)[:POSITIONS]
    model = AutoModelForCausalLM.from_pretrained(checkpoint, dtype=torch.float32)
    with torch.inference_mode():
        return tokens, model(torch.tensor([tokens])).logits[0].numpy()


def from_norma(norma: Path, checkpoint: Path, tokens: list[int], precision: str) -> Logits:
    """With the weights and the cache both in `precision`."""
    with tempfile.TemporaryDirectory() as folder:
        model, output = Path(folder, "model.gguf"), Path(folder, "logits.npy")
        subprocess.run([norma, "convert", checkpoint, "-o", model, "--outtype", precision], check=True)
        options = ["-c", str(POSITIONS), "-t", str(torch.get_num_threads()), "-ctk", precision, "-ctv", precision]
        subprocess.run([norma, "logits", "-m", model, "--tokens", str(tokens), "-o", output, *options], check=True)
        logits: Logits = np.load(output)
        return logits


def record(path: Path, tokens: list[int], logits: Logits) -> None:
    top_logits = [round(float(logit), 3) for logit in logits.max(axis=1)]
    with replacing(path) as partial:
        recording = {"tokens": tokens, "top_tokens": logits.argmax(axis=1).tolist(), "top_logits": top_logits}
        partial.write_text(json.dumps(recording) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.real_weights", description=__doc__)
    parser.add_argument("checkpoints", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--norma", type=Path, default=Path("build/norma"))
    parser.add_argument("--record", type=Path, metavar="FOLDER", help="where to save transformers' top tokens")
    arguments = parser.parse_args()

    agrees = True
    print("| Model | Precision | Same top token | Largest logit difference |\n|---|---|---|---|")
    for checkpoint in arguments.checkpoints:
        tokens, wanted = from_transformers(checkpoint)
        if arguments.record:
            record(arguments.record / f"{checkpoint.name}.json", tokens, wanted)
        for precision in ["f16", "f32"]:
            got = from_norma(arguments.norma, checkpoint, tokens, precision)
            same = int((got.argmax(axis=1) == wanted.argmax(axis=1)).sum())
            agrees &= same >= LEAST_AGREEMENT * len(tokens)
            difference = np.abs(got - wanted).max()
            print(f"| {checkpoint.name} | {precision} | {same} of {len(tokens)} | {difference:.2g} |", flush=True)
    sys.exit(0 if agrees else "the top tokens differ too often")


if __name__ == "__main__":
    main()
