"""Times norma, llama.cpp and Hugging Face's tokenizers on slices of one text, each on one thread."""

import argparse
import ctypes
import json
import os
import subprocess
import time
from collections.abc import Callable
from itertools import cycle
from pathlib import Path

import llama_cpp
import tokenizers

SIZES = [100, 10_000, 1_000_000, 10_000_000]
LEAST_SECONDS = 0.3

Encode = Callable[[bytes], object]


def load_llama_cpp(vocabulary: Path) -> Encode:
    parameters = llama_cpp.llama_model_default_params()
    parameters.vocab_only = True
    handle = llama_cpp.llama_model_get_vocab(llama_cpp.llama_model_load_from_file(bytes(vocabulary), parameters))
    room = 3 * max(SIZES)
    ids = (ctypes.c_int32 * room)()
    return lambda text: llama_cpp.llama_tokenize(handle, text, len(text), ids, room, False, True)


def load_tokenizers(path: Path) -> Encode:
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    tokenizer = tokenizers.Tokenizer.from_file(str(path))
    return lambda text: tokenizer.encode_batch_fast([text.decode()], add_special_tokens=False)  # Without offsets.


def peer_speed(encode: Encode, corpus: bytes, size: int) -> float:
    starts = range(0, len(corpus) - size + 1, size)
    slices = cycle([corpus[at : at + size].decode(errors="ignore").encode() for at in starts])
    done, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < LEAST_SECONDS:
        encode(text := next(slices))
        done += len(text)
    return done / elapsed


def norma_speed(program: Path, vocabulary: Path, text: Path, size: int) -> float:
    options = [
        f"--benchmark_filter=^encode/{size}$",
        f"--benchmark_min_time={LEAST_SECONDS}",
        "--benchmark_format=json",
    ]
    report = subprocess.check_output([str(program), str(vocabulary), str(text), *options])
    return size / float(json.loads(report)["benchmarks"][0]["real_time"]) * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vocabulary", type=Path, help="a GGUF file")
    parser.add_argument("tokenizer", type=Path, help="the same model's tokenizer.json")
    parser.add_argument("text", type=Path, help="10 MB or more of UTF-8")
    parser.add_argument("--program", type=Path, default=Path("build/benchmarks/text/benchmark_text"))
    args = parser.parse_args()
    corpus = args.text.read_bytes()
    if len(corpus) < max(SIZES):
        parser.error(f"{args.text} has fewer than {max(SIZES)} bytes")

    peers = [load_llama_cpp(args.vocabulary), load_tokenizers(args.tokenizer)]
    print("| Bytes | norma, MB/s | llama.cpp | tokenizers | Ratio to the faster |\n|---|---|---|---|---|")
    for size in SIZES:
        ours = norma_speed(args.program, args.vocabulary, args.text, size)
        theirs = [peer_speed(peer, corpus, size) for peer in peers]
        speeds = " | ".join(f"{speed / 1e6:.1f}" for speed in [ours, *theirs])
        print(f"| {size:,} | {speeds} | {ours / max(theirs):.1f} |", flush=True)


if __name__ == "__main__":
    main()
