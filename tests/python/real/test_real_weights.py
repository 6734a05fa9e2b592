"""A published model, downloaded and converted by `-hf`, against what tools/real_weights.py recorded of transformers."""

import json
from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).parent
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct:F16"
OUT_OF_REACH = ("cannot list", "cannot download", "the server answered", "offline it cannot be downloaded")


def test_smollm2_agrees_with_transformers(norma, build_dir, tmp_path):
    recorded = json.loads((HERE / "SmolLM2-135M-Instruct.json").read_text())
    tokens = recorded["tokens"]
    env = {"NORMA_CACHE": build_dir / "models"}  # Kept, so that only the first run downloads.

    tokenized = norma("tokenize", "-hf", MODEL, "-f", HERE / "text.txt", "--ids", env=env, check=False)
    if tokenized.returncode != 0 and any(cause in tokenized.stderr for cause in OUT_OF_REACH):
        pytest.skip(tokenized.stderr.strip())
    assert tokenized.returncode == 0, tokenized.stderr
    assert json.loads(tokenized.stdout)[: len(tokens)] == tokens

    norma(
        "logits", "-hf", MODEL, "-c", len(tokens), "-t", 1, "--tokens", tokens, "-o", tmp_path / "logits.npy", env=env
    )
    logits = np.load(tmp_path / "logits.npy")
    assert (logits.argmax(axis=1) == recorded["top_tokens"]).mean() >= 0.99
    assert logits.max(axis=1) == pytest.approx(recorded["top_logits"], abs=0.1)
