"""Times a server with speculation on and off, in alternation, and checks that the text is the same."""

import argparse
import random
import shlex
import statistics
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from tools.bench import figures
from tools.bench.servers import Server, running
from tools.speculation.prompts import TOPIC_OF


@dataclass
class Reply:
    text: str
    tokens: int
    seconds: float


def ask(server: Server, prompt: str, scope: str, options: argparse.Namespace) -> Reply:
    answer = server.call(
        "/v1/chat/completions",
        messages=[{"role": "user", "content": prompt}],
        max_tokens=options.tokens,
        temperature=options.temp,
        seed=1,
        cache_salt=scope,
    )
    timings = answer["timings"]
    return Reply(answer["choices"][0]["message"]["content"], timings["predicted_n"], timings["predicted_ms"] / 1000)


def ask_together(server: Server, prompts: list[str], scope: str, options: argparse.Namespace) -> Reply:
    """Their texts and tokens, and the mean of their times."""
    with ThreadPoolExecutor(len(prompts)) as pool:
        replies = list(pool.map(lambda prompt: ask(server, prompt, scope, options), prompts))
    texts = "\n".join(reply.text for reply in replies)
    return Reply(texts, sum(reply.tokens for reply in replies), statistics.mean(reply.seconds for reply in replies))


def is_a_loop(text: str) -> bool:
    runs = [text[at : at + 30] for at in range(len(text) - 29)]
    return len(set(runs)) < 0.8 * len(runs)


def speed(replies: list[Reply]) -> float:
    return sum(reply.tokens for reply in replies) / sum(reply.seconds for reply in replies)


def median(replies: list[Reply], plain: list[Reply]) -> Reply:
    """Memory speed drifts, so each run is compared with the plain run of its own round."""
    ratio = statistics.median(speed([reply]) / speed([other]) for reply, other in zip(replies, plain, strict=True))
    return Reply(replies[0].text, plain[0].tokens, statistics.median(reply.seconds for reply in plain) / ratio)


def scope_for(round_number: int, prompts: list[str], options: argparse.Namespace) -> str:
    """No round learns from another, and with no history, no reply does."""
    return f"{round_number} {'' if options.history else hash(tuple(prompts))}"


def measure(servers: dict[str, Server], prompts: list[str], options: argparse.Namespace) -> dict[str, list[Reply]]:
    replies: dict[str, list[Reply]] = {}
    for first in range(0, len(prompts), options.streams):
        group = prompts[first : first + options.streams]
        rounds = [
            {
                way: ask_together(server, group, scope_for(number, group, options), options)
                for way, server in servers.items()
            }
            for number in range(options.rounds)
        ]
        plain = [found["off"] for found in rounds]
        if any(found["on"].text != plain[0].text for found in rounds):
            raise SystemExit(f"speculation changed the reply to {group}")
        for way in [] if is_a_loop(plain[0].text) else servers:
            replies.setdefault(way, []).append(median([found[way] for found in rounds], plain))
    return replies


def start_servers(stack: ExitStack, options: argparse.Namespace) -> dict[str, Server]:
    common = ["-m", options.model, "-c", 1024 * options.streams, "-np", options.streams]
    draft = ["-md", options.draft] if options.draft else []
    commands = {"on": [options.norma, "serve", *draft], "off": [options.norma, "serve", "--speculate", "off"]}
    if options.peer:
        commands["llama.cpp"] = shlex.split(options.peer)
    servers = {}
    for way, command in commands.items():
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        servers[way] = stack.enter_context(running([*command, *common], home))
        ask(servers[way], "Hello! Who are you?", "warming up", options)
    for number in range(options.rounds):
        for prompt in random.Random(number).sample(list(TOPIC_OF), options.history):
            ask(servers["on"], prompt, scope_for(number, [], options), options)
    return servers


def main() -> None:
    prompts = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--norma", type=Path, default=Path("build/norma"))
    parser.add_argument("--draft", type=Path, help="a draft head or model")
    parser.add_argument("--peer", metavar="COMMAND", help="llama-server with its flags, to time as well")
    parser.add_argument("--kinds", nargs="+", choices=list(prompts), default=list(prompts))
    parser.add_argument("--history", type=int, default=0, help="so many other prompts come first in the same scope")
    parser.add_argument("--streams", type=int, default=1)
    parser.add_argument("--tokens", type=int, default=128, help="the most in a reply")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--temp", type=float, default=0)
    figures.add_record_flag(parser)
    options = parser.parse_args()
    setting = [
        *(["with a head"] if options.draft else []),
        *([f"after {options.history} replies"] if options.history else []),
        *([f"{options.streams} streams"] if options.streams > 1 else []),
        *([f"temperature {options.temp}"] if options.temp else []),
    ]

    with ExitStack() as stack:
        servers = start_servers(stack, options)
        for kind in options.kinds:
            replies = measure(servers, prompts[kind], options)
            speeds = {way: speed(found) for way, found in replies.items()}
            for way in [way for way in speeds if way != "off"]:
                ratios = [speed([on]) / speed([off]) for on, off in zip(replies[way], replies["off"], strict=True)]
                print(
                    f"{kind:<14}{way:<10}{speeds[way]:7.1f} tokens/s {speeds[way] / speeds['off']:5.2f}x"
                    f"  worst {min(ratios):.2f}x of {len(ratios)}",
                    flush=True,
                )
            if options.record and replies:
                figures.record("Speculation", options.record, ", ".join([options.model.stem, kind, *setting]), speeds)


if __name__ == "__main__":
    main()
