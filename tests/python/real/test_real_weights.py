"""Published models, downloaded and converted by `-hf`, against what was recorded of transformers.

tools/real_weights.py and tools/encoders/record.py make the recordings.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from connectivity import skip_if_offline
from PIL import Image, ImageDraw

from tools.encoders.texts import REAL_PAIRS, REAL_TEXTS

HERE = Path(__file__).parent
FAILED_DOWNLOAD = ("cannot list", "cannot download", "offline it cannot be downloaded")


@pytest.fixture
def online(norma, build_dir):
    """Runs a command that may download, and skips the test if that fails on a machine that is offline."""

    def run(*arguments, read=json.loads, **options):
        env = {"NORMA_CACHE": build_dir / "models"}  # Kept, so that only the first run downloads.
        process = norma(*arguments, env=env, check=False, **options)
        if process.returncode != 0 and any(cause in process.stderr for cause in FAILED_DOWNLOAD):
            skip_if_offline()
        assert process.returncode == 0, process.stderr
        return [read(line) for line in process.stdout.splitlines()]

    return run


@pytest.mark.parametrize(("mix", "least_cosine"), [("F16", 0.9999), ("Q8_0", 0.999)])
def test_minilm_agrees_with_sentence_transformers(online, mix, least_cosine):
    model = f"sentence-transformers/all-MiniLM-L6-v2:{mix}"
    vectors = online("embed", "-hf", model, "-t", 1, "-f", "-", "--truncate", input="\n".join(REAL_TEXTS))
    assert (vectors * np.load(HERE / "../../encoders/real.npz")["vectors"]).sum(axis=1).min() > least_cosine


def test_the_ms_marco_cross_encoder_agrees_with_sentence_transformers(online):
    model, query = "cross-encoder/ms-marco-MiniLM-L6-v2:F16", REAL_PAIRS[0][0]
    results = online("rerank", "-hf", model, "-t", 1, "-q", query, "-f", "-", "--truncate", input="\n".join(REAL_TEXTS))
    scores = [result["relevance_score"] for result in sorted(results, key=lambda result: result["index"])]
    assert scores == pytest.approx(np.load(HERE / "../../encoders/real.npz")["scores"], abs=0.02)


@pytest.mark.parametrize(("owner", "name"), [("HuggingFaceTB", "SmolLM2-135M-Instruct"), ("EleutherAI", "pythia-70m")])
def test_a_decoder_agrees_with_transformers(online, tmp_path, owner, name):
    model = f"{owner}/{name}:F16"
    recorded = json.loads((HERE / f"{name}.json").read_text())
    tokens = recorded["tokens"]
    (tokenized,) = online("tokenize", "-hf", model, "-f", HERE / "text.txt", "--ids")
    assert tokenized[: len(tokens)] == tokens

    online("logits", "-hf", model, "-c", len(tokens), "-t", 1, "--tokens", tokens, "-o", tmp_path / "logits.npy")
    logits = np.load(tmp_path / "logits.npy")
    assert (logits.argmax(axis=1) == recorded["top_tokens"]).mean() >= 0.99
    assert logits.max(axis=1) == pytest.approx(recorded["top_logits"], abs=0.1)


def test_smolvlm_reads_a_sign(online, tmp_path):
    sign = Image.new("RGB", (900, 220), "white")
    ImageDraw.Draw(sign).text((40, 50), "Open on Sunday", "black", font_size=100)
    sign.save(tmp_path / "sign.jpg")
    asked = ["--image", tmp_path / "sign.jpg", "--image-max-tokens", 64, "-p", "What does it say?"]
    lines = online("run", "-hf", "HuggingFaceTB/SmolVLM-256M-Instruct", *asked, "--temp", 0, "-n", 24, read=str.lower)
    assert "open on sunday" in " ".join(lines)
