"""Converts checkpoints with norma, and compares its vectors or scores with those of sentence-transformers.

Prints a row of a Markdown table for each, and fails if one is past its bound.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from tools.encoders import oracle, running
from tools.encoders.texts import OTHER_SCRIPTS, paragraphs

LEAST_COSINE = {"f16": 0.9999, "q8_0": 0.999}
MOST_DIFFERENCE = {"f16": 0.02, "q8_0": np.inf}
QUERIES = ["how do I catch an exception?", "what does the with statement do", "Which operators compare objects?"]


def check(norma: Path, checkpoint: Path, texts: list[str]) -> bool:
    reranks = "Classification" in json.loads((checkpoint / "config.json").read_text())["architectures"][0]
    pairs = [(QUERIES[i % len(QUERIES)], text) for i, text in enumerate(texts)]
    pairs += [(text[:40], text) for text in texts[:20]]  # High scores too.
    wanted = oracle.scores(checkpoint, pairs) if reranks else oracle.vectors(checkpoint, texts)
    passes, cells = True, []
    for precision in LEAST_COSINE:
        with TemporaryDirectory() as folder:
            model = Path(folder, "model.gguf")
            command = [norma, "convert", checkpoint, "-o", model, "--outtype", precision]
            subprocess.run(list(map(str, command)), check=True, capture_output=True)
            if reranks:
                difference = np.abs(running.rerank(norma, model, pairs) - wanted).max()
                passes &= bool(difference <= MOST_DIFFERENCE[precision])
                cells.append(f"{difference:.2g}")
            else:
                cosine = (running.embed(norma, model, texts).astype(np.float64) * wanted).sum(axis=1).min()
                passes &= bool(cosine >= LEAST_COSINE[precision])
                cells.append(f"{cosine:.6f}")
    print(f"| {checkpoint.name} | {' | '.join(cells)} |", flush=True)
    return passes


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.encoders.accuracy", description=__doc__)
    parser.add_argument("checkpoints", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--norma", type=Path, default=Path("build/norma"))
    parser.add_argument("-n", "--texts", type=int, default=200, help="how many paragraphs")
    arguments = parser.parse_args()

    english = paragraphs(arguments.texts)
    texts = [*english, *OTHER_SCRIPTS, " ".join(english[:40])]  # The last is past any of these models' lengths.
    print("| Model | F16 | Q8_0 |\n|---|---|---|")
    results = [check(arguments.norma, checkpoint, texts) for checkpoint in arguments.checkpoints]
    sys.exit(0 if all(results) else "a result is past its bound")


if __name__ == "__main__":
    main()
