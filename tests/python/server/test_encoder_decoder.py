"""T5, against what tools/encoders/record.py recorded of transformers."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tools.encoders.tiny import LONG, REPLY_TOKENS, REPLYING, TEXTS

EXACT = ("-ctk", "f32", "-ctv", "f32")


def complete(server, prompt, **more):
    greedy = {"temperature": 0, "max_tokens": REPLY_TOKENS, "logprobs": 0}
    return server.post("/v1/completions", prompt=prompt, **greedy | more)


def logprobs(server, prompt, **more):
    return [choice["logprobs"]["token_logprobs"] for choice in complete(server, prompt, **more)["choices"]]


@pytest.mark.parametrize("name", REPLYING)
def test_a_converted_model_replies_as_in_transformers(norma, serve, tiny_encoder, name):
    model, wanted = tiny_encoder(name)
    server = serve(model, *EXACT)
    np.testing.assert_allclose(logprobs(server, TEXTS), wanted, rtol=0, atol=1e-4)
    printed = norma("run", "-m", model, "-no-cnv", "-p", TEXTS[0], "-n", REPLY_TOKENS, "--temp", 0, *EXACT).stdout
    assert printed.strip() == complete(server, TEXTS[0])["choices"][0]["text"].strip()


def test_a_reply_has_the_same_bits_in_a_crowd_and_reuses_no_other_prompt(serve, tiny_encoder):
    model, _ = tiny_encoder("umt5")
    prompts = [f"{LONG} {LONG} {text}" for text in TEXTS[:5]] * 2  # They are alike for more than a page.
    more = {"max_tokens": 90, "temperature": 1.5, "seed": 5, "ignore_eos": True, "n": 2}
    quiet = serve(model, "-np", 1, "--speculate", "off")
    alone = [logprobs(quiet, prompt, **more) for prompt in prompts]
    crowded = serve(model, "-np", 4, "-c", 256, "--kv-size", 448, "-t", 2)
    with ThreadPoolExecutor(len(prompts)) as pool:
        assert list(pool.map(lambda prompt: logprobs(crowded, prompt, **more), prompts)) == alone
    assert complete(quiet, prompts[0])["usage"]["prompt_tokens_details"]["cached_tokens"] == 0


def test_it_cannot_score_a_text_or_draft(norma, serve, tiny_encoder, tmp_path):
    model, _ = tiny_encoder("t5")
    answer = serve(model).http.post("/v1/completions", json={"prompt": LONG, "echo": True, "logprobs": 0})
    assert answer.status_code == 400 and "encodes a prompt whole" in answer.text
    (text := tmp_path / "text.txt").write_text(LONG * 10)
    for command in [("perplexity", "-f", text, "-c", 32), ("run", "-md", model, "-p", "a")]:
        assert "encodes a prompt whole" in norma(*command, "-m", model, check=False).stderr
