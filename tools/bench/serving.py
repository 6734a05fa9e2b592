"""Times `norma serve` as its clients see it: streams over HTTP, with prompts of random token ids."""

import argparse
import json
import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection


def stream(port: int, seed: int, prompt_tokens: int, steps: int) -> tuple[float, float]:
    """When the first token came, and when the last did."""
    prompt = random.Random(seed).choices(range(1000), k=prompt_tokens)
    body = {"prompt": prompt, "n_predict": steps + 1, "seed": seed, "ignore_eos": True, "stream": True}
    connection = HTTPConnection("127.0.0.1", port)
    connection.request("POST", "/completion", json.dumps(body))
    response = connection.getresponse()
    if response.status != 200:
        raise SystemExit(response.read().decode())
    *tokens, (_, ending) = [(time.perf_counter(), line) for line in response if line.startswith(b"data: ")]
    timings = json.loads(ending.removeprefix(b"data: "))["timings"]
    if timings["predicted_n"] != steps + 1 or timings["cache_n"] or timings["draft_n_accepted"]:
        raise SystemExit(f"the server did other work than was to be timed: {timings}")
    return tokens[0][0], tokens[-1][0]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.bench.serving", description=__doc__)
    parser.add_argument("--clients", type=int, default=8)
    parser.add_argument("-p", type=int, default=512, help="tokens in each prompt")
    parser.add_argument("-n", type=int, default=128, help="steps to decode after the first token")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="such as: build/norma serve -m FILE -t 2")
    args = parser.parse_args()

    with subprocess.Popen(
        [*args.command, "--port", "0", "--cache-disk", "0"], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            assert server.stderr
            line = ""
            for line in server.stderr:
                if line.startswith("Serving"):
                    break
            else:
                raise SystemExit(line or "the server ended")
            port = int(line.rpartition(":")[2])
            stream(port, args.clients, 1, 1)  # A warm-up.
            start = time.perf_counter()
            with ThreadPoolExecutor(args.clients) as pool:
                times = list(pool.map(lambda seed: stream(port, seed, args.p, args.n), range(args.clients)))
        finally:
            server.terminate()

    seconds = max(last for _, last in times) - start
    print(f"total: {args.clients * (args.p + args.n) / seconds:.1f} tokens/s in {seconds:.2f} s")
    if args.clients == 1:
        [(first, last)] = times
        print(f"prefill: {args.p / (first - start):.1f} tokens/s, decode: {args.n / (last - first):.2f} tokens/s")


main()
