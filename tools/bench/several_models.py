"""Times what `norma serve` does for several models: a restart, writing its cache, and a switch of models."""

import argparse
import random
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from tools.bench import figures
from tools.bench.chart import Speeds, ratio
from tools.bench.servers import Server, running

GREEDY = {"temperature": 0, "ignore_eos": True}


def prompt_of(tokens: int, seed: int = 0) -> list[int]:
    return random.Random(seed).choices(range(1000), k=tokens)


def serving(args: argparse.Namespace, model: Path, megabytes: int = 16384) -> list[object]:
    sizes = ["-t", args.t, "-c", 16384, "--cache-disk", megabytes]
    return [args.norma, "serve", "-m", model, "--speculate", "off", *sizes]


def report(args: argparse.Namespace, title: str, work: str, speeds: Speeds) -> None:
    cells = ", ".join(f"{name} {speed:.2f}" for name, speed in speeds.items())
    print(f"{work}: {cells}, ratio {ratio(speeds):.3f}", flush=True)
    if args.record:
        figures.record(title, args.record, work, speeds)


def restart(args: argparse.Namespace) -> None:
    """A prompt's tokens over the time to its first token, after a restart and cold."""
    for model in args.models:
        runs = []
        with TemporaryDirectory() as home:
            for _ in range(1 + args.r):
                with running(serving(args, model), Path(home)) as server:
                    runs.append(
                        server.timed("/completion", prompt=prompt_of(args.p), n_predict=1, n_probs=20, **GREEDY)
                    )
        (cold, first), *later = runs
        if any(answer["completion_probabilities"] != first["completion_probabilities"] for _, answer in later):
            raise SystemExit(f"{model.stem}: the logprobs differ after a restart")
        warm = median(seconds for seconds, _ in later)
        report(args, "A prompt after a restart", model.stem, {"Restarted": args.p / warm, "Cold": args.p / cold})


def speeds_in_conversation(args: argparse.Namespace, model: Path, megabytes: int) -> dict[str, float]:
    """Turns follow with no pause, so each runs while those before are being written."""
    with TemporaryDirectory() as home, running(serving(args, model, megabytes), Path(home)) as server:
        history = prompt_of(args.p)
        turns = []
        for turn in range(4):
            history += prompt_of(16, turn)
            answer = server.call("/completion", prompt=history, n_predict=args.n, **GREEDY)
            history += answer["tokens"]
            turns.append(answer["timings"])
    steps = sum(turn["predicted_n"] - 1 for turn in turns)
    decoding = sum(turn["predicted_ms"] for turn in turns) / 1000
    questions = sum(turn["prompt_ms"] for turn in turns[1:]) / 1000
    return {"decoding": steps / decoding, "whole turns": steps / (decoding + questions)}


def writing(args: argparse.Namespace) -> None:
    """Tokens a second in a conversation, with and without the cache on disk."""
    sizes = {"Writing": 16384, "`--cache-disk 0`": 0}
    for model in args.models:
        rounds = [{name: speeds_in_conversation(args, model, sizes[name]) for name in sizes} for _ in range(args.r)]
        for part in rounds[0]["Writing"]:
            speeds = {name: median(each[name][part] for each in rounds) for name in sizes}
            report(args, "Decoding while prefixes are written", f"{model.stem}, {part}", speeds)


def router_of_two(stack: ExitStack, args: argparse.Namespace, program: list[object], model: Path) -> Server:
    """It has the model under the names a and b, and room for one."""
    home = Path(stack.enter_context(TemporaryDirectory()))
    for copy in "ab":
        (home / f"{copy}.gguf").symlink_to(model.resolve())
    flags = ["--models-dir", home, "--models-max", 1, "-t", args.t, "-c", 4096]
    return stack.enter_context(running([*program, *flags], home))


def switching(args: argparse.Namespace) -> None:
    """Switches a minute, each up to a short reply from a model whose file is in the page cache."""
    programs = [[args.norma, "serve"], [args.llama_server], [args.llama_server, "--no-repack"]]
    for model in args.models:
        with ExitStack() as stack:
            servers = [router_of_two(stack, args, program, model) for program in programs]
            body = {"prompt": prompt_of(8), "n_predict": args.n, **GREEDY}
            rounds = [
                [server.timed("/completion", model="ab"[turn % 2], **body)[0] for server in servers]
                for turn in range(2 + args.r)
            ]
        ours, *peers = (60 / median(times) for times in zip(*rounds[2:], strict=True))
        report(args, "Switching models", model.stem, {"norma": ours, "llama-server": max(peers)})


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.bench.several_models", description=__doc__)
    commands = parser.add_subparsers(required=True)
    for run, prompt_tokens in (restart, 8000), (writing, 512), (switching, 0):
        command = commands.add_parser(run.__name__, help=run.__doc__)
        command.set_defaults(run=run)
        command.add_argument("models", nargs="+", type=Path, metavar="GGUF")
        command.add_argument("--norma", type=Path, default=Path("build/norma"), metavar="PROGRAM")
        command.add_argument("-t", type=int, default=2, help="threads")
        command.add_argument("-r", type=int, default=5, help="runs")
        figures.add_record_flag(command)
        if prompt_tokens:
            command.add_argument("-p", type=int, default=prompt_tokens, help="tokens in the prompt")
    commands.choices["writing"].add_argument("-n", type=int, default=128, help="tokens in each of four replies")
    commands.choices["switching"].add_argument("-n", type=int, default=1, help="tokens in each reply")
    commands.choices["switching"].add_argument("--llama-server", type=Path, required=True, metavar="PROGRAM")
    args = parser.parse_args()
    args.run(args)


main()
