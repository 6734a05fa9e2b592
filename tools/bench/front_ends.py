"""Times greedy decoding through the command, C, Python and llama-cpp-python, in turns, each in a new process."""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path

PROMPT = "Once upon a time"
CONTEXT = 2048


def streaming_speed(chunks: Iterable[object], tokens: int) -> float:
    """As the caller sees it, from the first token to the end."""
    times = [time.perf_counter() for _ in chunks]
    return (tokens - 1) / (times[-1] - times[0])


def python_speed(model: Path, threads: int, tokens: int, stream: bool) -> float:
    import norma

    loaded = norma.Model(model, threads=threads, context=CONTEXT, speculate=False)
    options: norma.GenerateOptions = {"max_tokens": tokens, "temperature": 0, "ignore_eos": True}
    if stream:
        return streaming_speed(loaded.complete(PROMPT, stream=True, **options), tokens)
    start = time.perf_counter()
    usage = loaded.complete(PROMPT, **options).usage
    return (tokens - 1) / (time.perf_counter() - start - usage.prompt_seconds)


def peer_speed(model: Path, threads: int, tokens: int) -> float:
    os.environ["OMP_PROC_BIND"] = "true"
    import llama_cpp

    peer = llama_cpp.Llama(str(model), n_threads=threads, n_threads_batch=threads, n_ctx=CONTEXT, verbose=False)
    steps = peer.generate(peer.tokenize(PROMPT.encode()), temp=0)
    return streaming_speed(zip(range(tokens), steps, strict=False), tokens)


def stderr_of(*command: object) -> str:
    words = list(map(str, command))
    return subprocess.run(
        words, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, check=True
    ).stderr


def command_speed(program: Path, model: Path, threads: int, tokens: int) -> float:
    flags = ["-t", threads, "-c", CONTEXT, "-n", tokens, "--temp", 0, "--ignore-eos", "--speculate", "off"]
    report = stderr_of(program.absolute(), "run", "-m", model, "-no-cnv", "-p", PROMPT, *flags)
    return float(re.findall(r"([\d.]+) a second", report)[-1])


def c_speed(program: Path, model: Path, threads: int, tokens: int) -> float:
    options = json.dumps({"max_tokens": tokens, "temperature": 0, "ignore_eos": True})
    loading = json.dumps({"threads": threads, "context": CONTEXT, "speculate": False})
    usage = json.loads(stderr_of(program.absolute(), model, PROMPT, options, loading))["usage"]
    return (tokens - 1) / float(usage["generation_seconds"])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.bench.front_ends", description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--norma", type=Path, default=Path("build/norma"))
    parser.add_argument("--c", type=Path, default=Path("build/examples/complete"), help="examples/complete.c, built")
    parser.add_argument("-t", type=int, default=2, help="threads")
    parser.add_argument("-n", type=int, default=64, help="tokens")
    parser.add_argument("-r", type=int, default=15, help="rounds")
    parser.add_argument("--no-peer", action="store_true", help="leave out llama-cpp-python")
    parser.add_argument("--only", help=argparse.SUPPRESS)
    args = parser.parse_args()
    work = (args.model, args.t, args.n)

    in_python: dict[str, Callable[[], float]] = {
        "Python": lambda: python_speed(*work, stream=False),
        "Python, streaming": lambda: python_speed(*work, stream=True),
        "llama-cpp-python": lambda: peer_speed(*work),
    }
    if args.no_peer:
        del in_python["llama-cpp-python"]
    if args.only:
        print(in_python[args.only](), file=sys.stderr)
        return

    def speed_of(name: str) -> float:
        if name in in_python:
            return float(stderr_of(sys.executable, __file__, *sys.argv[1:], "--only", name).split()[-1])
        return c_speed(args.c, *work) if name.startswith("C") else command_speed(args.norma, *work)

    speeds: dict[str, list[float]] = {name: [] for name in ("`norma run`", "C, streaming", *in_python)}
    for number in range(args.r):
        for name in list(speeds)[:: -1 if number % 2 else 1]:
            speeds[name].append(speed_of(name))

    print("| Front end | Tokens a second | To the command in the same round | Quartiles of that |\n|---|---|---|---|")
    for name, values in speeds.items():
        low, middle, high = statistics.quantiles(a / b for a, b in zip(values, speeds["`norma run`"], strict=True))
        print(f"| {name} | {statistics.median(values):.1f} | {middle:.3f} | {low:.2f} to {high:.2f} |")


main()
