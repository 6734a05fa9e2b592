"""Sets many clients on a server that has memory for two of its models, and kills it now and then.

Every answer must have the bits that its request gets alone, and the server must stay within its memory.
"""

import argparse
import math
import random
import re
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tools.bench.servers import Server, running

Request = dict[str, Any]


def requests_for(model: str, tokens: int) -> list[Request]:
    """They start alike, as the turns of a conversation and its rivals do."""
    opening = random.Random(model).choices(range(10, 30), k=tokens)
    sampling = {"n_predict": 6, "n_probs": 2, "ignore_eos": True}
    return [
        {"model": model, "prompt": [*opening[: tokens * (2 + seed % 3) // 4], 10 + seed], "seed": seed, **sampling}
        for seed in range(6)
    ]


def answer_to(server: Server, request: Request) -> tuple[object, int]:
    answer = server.call("/completion", **request)
    return answer["completion_probabilities"], answer["timings"]["cache_n"]


def resident_bytes(server: Server, field: str) -> int:
    found = re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())
    assert found
    return int(found[1]) << 10


def client(server: Server, expected: list[tuple[Request, object]], seed: int) -> list[int]:
    """Asks until the server ends. Returns how many tokens were cached for each answer."""
    choose, cached = random.Random(seed).choice, list[int]()
    while True:
        request, alone = choose(expected)
        try:
            answer, tokens = answer_to(server, request)
        except (OSError, HTTPException):
            return cached
        if answer != alone:
            raise SystemExit(f"{request['model']} answered seed {request['seed']} otherwise than alone")
        cached.append(tokens)


def soak(args: argparse.Namespace, home: Path) -> None:
    for model in args.models:
        (home / model.name).symlink_to(model.resolve())
    sizes = ["-t", args.t, "-c", args.p + 64, "--cache-ram", args.cache_ram]
    command = [args.norma, "serve", "--models-dir", home, *sizes]
    with running([*command, "--no-cache-prompt"], home) as server:
        needs = {model["id"]: model["meta"]["memory"] for model in server.call("/models")["data"]}
        requests = [request for name in needs for request in requests_for(name, args.p)]
        expected = [(request, answer_to(server, request)[0]) for request in requests]

    budget = math.ceil(sum(sorted(needs.values())[-2:]) / 2**20)
    for life in range(args.lives):
        with ThreadPoolExecutor(args.clients) as pool, running([*command, "--models-memory", budget], home) as server:
            at_start = resident_bytes(server, "VmRSS")
            clients = [pool.submit(client, server, expected, life * args.clients + i) for i in range(args.clients)]
            time.sleep(args.seconds)
            peak = (resident_bytes(server, "VmHWM") - at_start) / 2**20
            server.process.kill()
        cached = [tokens for each in clients for tokens in each.result()]
        loads = (home / "log").read_text().count("\nLoaded ")
        print(
            f"{len(cached)} answers, {sum(map(bool, cached))} from a cache, {loads} loads, {peak:.0f} of {budget} MiB",
            flush=True,
        )
        if peak > budget:
            raise SystemExit("the server took more than its memory")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.soak", description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, metavar="GGUF")
    parser.add_argument("--norma", type=Path, default=Path("build/norma"), metavar="PROGRAM")
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--lives", type=int, default=5, help="how often the server is started and killed")
    parser.add_argument("--seconds", type=float, default=30, help="of each life")
    parser.add_argument("--cache-ram", type=int, default=64, help="the server's")
    parser.add_argument("-p", type=int, default=300, help="tokens in the longest prompt")
    parser.add_argument("-t", type=int, default=2, help="threads")
    args = parser.parse_args()
    with TemporaryDirectory() as home:
        soak(args, Path(home))


main()
