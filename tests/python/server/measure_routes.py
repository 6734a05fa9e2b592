"""Times each route, and the server's peak memory, on inputs of the usual size and of 10 and 100 times that.

The model is tiny, and each request is sent once before it is timed so that its prompt is cached. What is left is the
server's own work.
"""

import argparse
import json
import random
import re
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

import gguf
from server_support import HELLO, Server, write_random_model

ROOT = Path(__file__).parents[3]
WORDS = re.findall(r"\S+\s+", "".join(path.read_text() for path in sorted(ROOT.glob("docs/*.md"))))
CHAT = "/v1/chat/completions"
ONE = {"max_tokens": 1, "seed": 1}


def text(size, seed=0):
    return "".join(random.Random(seed).choices(WORDS, k=size // 2))[:size]


def turns(count):
    return [{"role": ("user", "assistant")[turn % 2], "content": text(100, turn)} for turn in range(count)] + HELLO


def schema(count, seed):
    kinds = [{"type": "string", "maxLength": 40}, {"type": "integer", "minimum": 0}, {"enum": ["a", "b"]}]
    properties = {f"key_{seed}_{index}": kinds[index % 3] for index in range(count)}
    return {"type": "object", "properties": properties, "required": list(properties)[::2]}


def tools(count):
    return [{"function": {"name": f"f{index}", "parameters": schema(5, 0)}} for index in range(count)]


def stream(count):
    return {"max_tokens": count, "ignore_eos": True, "seed": 1, "stream": True}


# A job's route, and its body at a scale. A schema differs in each round, as the server remembers the last one.
JOBS = {
    "tokenize 4 kB": ("/tokenize", lambda n, _: {"content": text(4000 * n)}),
    "tokenize 4 kB, with pieces": ("/tokenize", lambda n, _: {"content": text(4000 * n), "with_pieces": True}),
    "detokenize 1,000": ("/detokenize", lambda n, _: {"tokens": list(range(1000, 2000)) * n}),
    "apply-template, 20 turns": ("/apply-template", lambda n, _: {"messages": turns(20 * n)}),
    "count_tokens, 20 turns": ("/v1/messages/count_tokens", lambda n, _: {"messages": turns(20 * n)}),
    "completions, prompt of 2 kB": ("/v1/completions", lambda n, _: ONE | {"prompt": text(2000 * n)}),
    "completion, prompt of 2 kB": ("/completion", lambda n, _: ONE | {"prompt": text(2000 * n)}),
    "api/generate, prompt of 2 kB": ("/api/generate", lambda n, _: {"prompt": text(2000 * n), "options": ONE}),
    "infill, 2 kB": ("/infill", lambda n, _: ONE | {"input_prefix": text(2000 * n), "input_suffix": "a"}),
    "chat, 20 turns": (CHAT, lambda n, _: ONE | {"messages": turns(20 * n)}),
    "messages, 20 turns": ("/v1/messages", lambda n, _: ONE | {"messages": turns(20 * n)}),
    "responses, 20 turns": ("/v1/responses", lambda n, _: ONE | {"input": turns(20 * n)}),
    "api/chat, 20 turns": ("/api/chat", lambda n, _: {"messages": turns(20 * n), "options": ONE}),
    "chat, schema of 20 keys": (CHAT, lambda n, seed: ONE | {"messages": HELLO, "json_schema": schema(20 * n, seed)}),
    "chat, 5 tools": (CHAT, lambda n, _: ONE | {"messages": HELLO, "tools": tools(5 * n)}),
    "chat, stream of 20": (CHAT, lambda n, _: stream(20 * n) | {"messages": HELLO}),
    "the same, 20 logprobs each": (
        CHAT,
        lambda n, _: stream(20 * n) | {"messages": HELLO, "logprobs": True, "top_logprobs": 20},
    ),
    "echo of 100 with logprobs": (
        "/v1/completions",
        lambda n, _: ONE | {"prompt": list(range(1000, 1100)) * n, "echo": True, "logprobs": 1},
    ),
    "embeddings of 10 texts": ("/v1/embeddings", lambda n, _: {"input": [text(100, i) for i in range(10 * n)]}),
    "2 clients, streams of 20": (CHAT, lambda n, _: [stream(20) | {"messages": HELLO}] * (2 * n)),
    "api/show": ("/api/show", lambda n, _: {"model": "a", "verbose": n > 1}),
    **{path: (path, lambda n, _: None) for path in "/health /v1/models /api/tags /props /metrics /".split()},
}


def milliseconds(server, path, body):
    """A list of bodies is sent at once, by as many clients."""

    def send(data):
        connection = HTTPConnection("127.0.0.1", server.port)
        connection.request("POST" if data else "GET", path, data)
        response = connection.getresponse()
        answer = response.read()
        assert response.status == 200, answer

    bodies = [each and json.dumps(each).encode() for each in (body if isinstance(body, list) else [body])]
    with ThreadPoolExecutor(len(bodies)) as pool:
        start = time.perf_counter()
        list(pool.map(send, bodies))
        return (time.perf_counter() - start) * 1000


def peak_mebibytes(server):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) / 1024


def vocabulary_of(path, times):
    """Further tokens are pairs of the file's own."""
    fields = gguf.GGUFReader(path).fields
    tokens, scores, kinds = (fields[f"tokenizer.ggml.{key}"].contents() for key in ("tokens", "scores", "token_type"))
    plain = [token for token, kind in zip(tokens, kinds, strict=True) if kind == 1]
    known, chooser = dict.fromkeys(tokens), random.Random(0)
    while len(known) < len(tokens) * times:
        known.setdefault(chooser.choice(plain[:2000]) + chooser.choice(plain[:2000]))
    more = len(known) - len(tokens)
    marks = ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"]
    return {
        "tokens": [*known, *marks],
        "scores": scores + [-1e6] * (more + 3),
        "token_type": kinds + [1] * more + [3] * 3,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="such as build/norma")
    parser.add_argument("vocabulary", help="a GGUF file with a SentencePiece vocabulary, such as Llama 2's")
    parser.add_argument("--vocabulary-times", type=int, default=1)
    parser.add_argument("--scales", type=int, nargs="+", default=[1, 10, 100])
    parser.add_argument("--only", default="", help="a pattern for the names of jobs")
    args = parser.parse_args()
    with tempfile.NamedTemporaryFile(suffix=".gguf") as file:
        model = write_random_model(file.name, vocabulary_of(args.vocabulary, args.vocabulary_times))
        for name, (path, body_of) in JOBS.items():
            if not re.search(args.only, name):
                continue
            flags = ["--embeddings", "--pooling", "mean"] if "embed" in path else ["--speculate", "off"]
            server = Server(args.program, "-m", model, "-c", 1 << 17, *flags)
            try:
                cells = []
                for scale in args.scales:
                    times = [milliseconds(server, path, body_of(scale, seed)) for seed in range(4)]
                    cells.append(f"{min(times[1:]):8.2f} ms {peak_mebibytes(server):5.0f} MiB")
                print(f"{name:30}", *cells, flush=True)
            finally:
                server.stop()


if __name__ == "__main__":
    main()
