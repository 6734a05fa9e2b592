"""A mock hub, and the commands that use it."""

from pathlib import Path

import pytest
from mock_hub import WEIGHTS, MockHub
from wine import WINDOWS_DIR, on_linux

UNSET = [
    *("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH", "HF_HUB_DISABLE_IMPLICIT_TOKEN"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
    *("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"),
]


@pytest.fixture
def hub():
    with MockHub() as server:
        server.files = {"README.md": b"A model.", "tiny-Q8_0.gguf": WEIGHTS}
        yield server


@pytest.fixture
def env(hub, tmp_path):
    return dict.fromkeys(UNSET, "") | {
        "NORMA_CACHE": str(tmp_path / "cache"),
        "HF_ENDPOINT": hub.url,
        "HF_HOME": str(tmp_path / "huggingface"),
        "HF_HUB_CACHE": "",
        "OLLAMA_MODELS": str(tmp_path / "ollama"),
        "no_proxy": "127.0.0.1",
    }


@pytest.fixture
def pull(norma, env):
    as_path = on_linux if WINDOWS_DIR else Path
    return lambda *args: as_path(norma("pull", *(args or ["acme/tiny"]), env=env).stdout.strip())


@pytest.fixture
def refusal(norma, env):
    def run(*args):
        process = norma(*(args or ["pull", "acme/tiny"]), env=env, check=False)
        assert process.returncode == 1 and not process.stdout
        return process.stderr.splitlines()[-1]

    return run


@pytest.fixture
def listed(norma, env):
    return lambda: [line.split()[0] for line in norma("list", env=env).stdout.splitlines()]
