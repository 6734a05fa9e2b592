"""The command and the server on Vulkan's best device, which in CI is lavapipe. tests/vulkan has the arithmetic."""

import json
from pathlib import Path

LLAMA = Path(__file__).parents[2] / "fixtures/llama.gguf"
ANY_DEVICE = {"NORMA_VULKAN_DEVICES": "", "NORMA_VULKAN_VALIDATE": "1"}


def test_a_listed_device_is_used_when_named_and_passes_verify(norma):
    listed = norma("--list-devices", env=ANY_DEVICE).stdout
    assert "\nvulkan 0: " in listed
    bench = ["bench", "-m", LLAMA, "-p", 4, "-n", 0, "-r", 1, "-o", "json"]
    assert json.loads(norma(*bench, "--device", "vulkan", env=ANY_DEVICE).stdout)[0]["backends"] == "Vulkan"
    assert "Vulkan" in norma("verify", "-m", LLAMA, "--device", "vulkan", env=ANY_DEVICE).stdout


def test_the_server_completes_a_prompt_as_on_the_cpu(serve, random_model):
    request = {"prompt": "hello", "max_tokens": 8, "temperature": 0}
    texts = []
    for device in ("cpu", "vulkan"):
        server = serve(random_model, "--device", device, "-ctk", "f32", "-ctv", "f32", env=ANY_DEVICE)
        texts.append(server.http.post("/v1/completions", json=request).json()["choices"][0]["text"])
    assert texts[0] and texts[0] == texts[1]
