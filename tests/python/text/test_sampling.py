"""The sampler against llama.cpp's, as recorded by `python -m tools.sampling_samples`."""

import json
from pathlib import Path

import pytest


def test_probabilities_are_llama_cpps(small_driver):
    samples = [json.loads(line) for line in Path(__file__).with_name("sampling.jsonl").read_text().splitlines()]
    assert samples
    for sample in samples:
        actual, expected = dict(small_driver("distribution", **sample)), dict(sample["expected"])
        for token in actual | expected:
            assert actual.get(token, 0) == pytest.approx(expected.get(token, 0), abs=1e-5), sample["options"]
