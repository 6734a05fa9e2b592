"""The fuzzers' targets run on their seeds, and mostly get past the parsers' first checks."""

import os
import subprocess

import pytest
from fuzz_seeds import TARGETS, dictionary, write_seeds


@pytest.mark.parametrize("target", TARGETS)
def test_most_seeds_are_accepted(build_dir, tmp_path, target):
    seeds = write_seeds(target, tmp_path)
    replay = [build_dir / "tests/fuzz/fuzzer", *seeds]
    verdicts = subprocess.check_output(replay, env=os.environ | {"NORMA_FUZZ_TARGET": target}).splitlines()
    assert verdicts.count(b"accepted") >= 0.75 * len(seeds), verdicts
    assert dictionary(target), "the sources of its keywords have moved"
