"""Runs `norma embed` and `norma rerank`."""

import json
import subprocess
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray


def embed(norma: Path, model: Path, texts: Sequence[str], *flags: str) -> NDArray[np.float32]:
    with TemporaryDirectory() as folder:
        output = Path(folder, "vectors.npy")
        command = [norma, "embed", "-m", model, "-f", "-", "-o", output, "--truncate", *flags]
        subprocess.run(list(map(str, command)), input="\n".join(texts).encode(), check=True, capture_output=True)
        vectors: NDArray[np.float32] = np.load(output)
        return vectors


def rerank(norma: Path, model: Path, pairs: Sequence[tuple[str, str]], *flags: str) -> NDArray[np.float32]:
    scores = {}
    for query in {query for query, _ in pairs}:
        documents = "\n".join(document for asked, document in pairs if asked == query)
        command = [norma, "rerank", "-m", model, "-q", query, "-f", "-", "--truncate", *flags]
        answer = subprocess.run(list(map(str, command)), input=documents.encode(), check=True, capture_output=True)
        for result in map(json.loads, answer.stdout.splitlines()):
            scores[query, result["document"]] = result["relevance_score"]
    return np.array([scores[pair] for pair in pairs], np.float32)
