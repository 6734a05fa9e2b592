"""Times each feature, small and large, through HTTP, Python, C and the command, beside llama.cpp."""

import argparse
import os
import re
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from tools.bench import figures
from tools.bench.callers import CONTEXT, C, Caller, Command, Http, LlamaCppPython, Models, Python
from tools.bench.compare import table_row
from tools.bench.servers import Server, running

LIST_OF_PEOPLE = {
    "type": "array",
    "minItems": 20,  # So that no engine ends before the others.
    "items": {
        "type": "object",
        "properties": {"name": {"type": "string", "maxLength": 24}, "age": {"type": "integer"}},
        "required": ["name", "age"],
        "additionalProperties": False,
    },
}

COMPARISONS = {"HTTP": "llama-server", "Python": "llama-cpp-python", "C": "Command"}


def tools(count: int) -> list[dict[str, object]]:
    parameters = {"type": "object", "properties": {"people": LIST_OF_PEOPLE}, "required": ["people"]}
    return [{"type": "function", "function": {"name": f"invite_{i}", "parameters": parameters}} for i in range(count)]


def works(text: str) -> Iterator[tuple[str, Callable[[Caller], object]]]:
    paragraphs = [" ".join(each.split())[:800] for each in text.split("\n\n") if each.strip()]
    yield "chat, 1 token", lambda by: by.chat("Hello.", 1)
    yield "chat, 64 tokens", lambda by: by.chat("Tell a story.", 64, ignore_eos=True)
    yield "chat, 64 tokens with logprobs", lambda by: by.chat("Tell a story.", 64, ignore_eos=True, logprobs=5)
    yield "chat, 64 tokens in a schema", lambda by: by.chat("List people.", 64, json_schema=LIST_OF_PEOPLE)
    yield "chat, 32 tokens of a call", lambda by: by.chat("Invite people.", 32, tools=tools(4), tool_choice="required")
    yield "chat, 1 token after 5 kB", lambda by: by.chat(text[:5000], 1)
    yield "embed 1 query", lambda by: by.embed(["Who may copy this?"])
    yield "embed 100 paragraphs", lambda by: by.embed(paragraphs[:100])
    yield "rerank 2 paragraphs", lambda by: by.rerank("Who may copy this?", paragraphs[:2])
    yield "rerank 100 paragraphs", lambda by: by.rerank("Who may copy this?", paragraphs[:100])
    yield "tokenize 100 bytes", lambda by: by.tokenize(text[:100])
    yield "tokenize 1 MB", lambda by: by.tokenize((text * (10**6 // len(text) + 1))[: 10**6])


def calls_a_second(work: Callable[[Caller], object], caller: Caller) -> float:
    start, calls = time.perf_counter(), 0
    while (seconds := time.perf_counter() - start) < 0.05:
        work(caller)
        calls += 1
    return calls / seconds


def speeds_of(work: Callable[[Caller], object], callers: dict[str, Caller], rounds: int) -> dict[str, float]:
    samples: dict[str, list[float]] = {}
    for _ in range(rounds):
        for name, caller in callers.items():
            with suppress(NotImplementedError):
                speed = calls_a_second(work, caller)
                samples.setdefault(name, []).append(speed)
    return {name: statistics.median(each) for name, each in samples.items()}


def start(args: argparse.Namespace, stack: ExitStack) -> dict[str, Caller]:
    models = Models(args.chat, args.embed, args.rerank, args.t)

    def served(command: list[object], of_chat: list[object]) -> Http:
        def server(model: Path, *flags: object) -> Server:
            home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            return stack.enter_context(running([*command, "-m", model, "-t", args.t, *flags], home))

        chat = server(args.chat, "-c", CONTEXT, *of_chat)
        return Http(chat, server(args.embed, "--embeddings"), server(args.rerank, "--reranking"))

    return {
        "HTTP": served([args.build / "norma", "serve"], ["--speculate", "off"]),
        "llama-server": served([args.llama_server], ["--cache-ram", 0, "-np", 1]),
        "Python": Python(models),
        "llama-cpp-python": LlamaCppPython(models),
        "C": C(models, args.build / "libnorma.so"),
        "Command": Command(models, args.build / "norma"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.bench.interfaces", description=__doc__)
    for job in ("chat", "embed", "rerank"):
        parser.add_argument(f"--{job}", type=Path, required=True, metavar="MODEL")
    parser.add_argument("--text", type=Path, default=Path("/usr/share/common-licenses/GPL-3"), help="100 paragraphs")
    parser.add_argument("--build", type=Path, default=Path("build"), metavar="FOLDER")
    parser.add_argument("--llama-server", type=Path, required=True, metavar="PROGRAM")
    parser.add_argument("--only", default="", metavar="REGEX", help="that a work's name must match")
    parser.add_argument("-t", type=int, default=os.cpu_count(), help="threads")
    parser.add_argument("-r", type=int, default=3, help="rounds")
    figures.add_record_flag(parser)
    args = parser.parse_args()

    with ExitStack() as stack:
        callers = start(args, stack)
        print(table_row(["Calls a second", *callers]), "|---" * (len(callers) + 1) + "|", sep="\n")
        for name, work in works(args.text.read_text(encoding="utf-8-sig")):
            if not re.search(args.only, name):
                continue
            speeds = speeds_of(work, callers, args.r)
            print(table_row([name, *(f"{speeds[by]:.4g}" if by in speeds else "" for by in callers)]), flush=True)
            for ours, other in COMPARISONS.items():
                if args.record and other in speeds:
                    row = {ours: speeds[ours], other: speeds[other]}
                    figures.record("Interfaces", f"{args.record}, through {ours}", name, row)


main()
