"""Times what `norma serve` does for several models: a restart, writing its cache, and a switch of models."""

import argparse
import random
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from tools.bench.servers import running

GREEDY = {"temperature": 0, "ignore_eos": True}


def prompt_of(tokens: int, seed: int = 0) -> list[int]:
    return random.Random(seed).choices(range(1000), k=tokens)


def serving(args: argparse.Namespace, model: Path, megabytes: int = 16384) -> list[object]:
    sizes = ["-t", args.t, "-c", 16384, "--cache-disk", megabytes]
    return [args.norma, "serve", "-m", model, "--speculate", "off", *sizes]


def restart(args: argparse.Namespace) -> None:
    """The time to a prompt's first token, cold and after a restart."""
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
        cached = later[0][1]["timings"]["cache_n"]
        print(f"{model.stem}: cold {cold:.2f} s, restarted {warm:.3f} s with {cached} cached, {cold / warm:.1f}x")


def decoding_speed(args: argparse.Namespace, model: Path, megabytes: int) -> float:
    """Turns follow with no pause, so each decodes while the one before is being written."""
    with TemporaryDirectory() as home, running(serving(args, model, megabytes), Path(home)) as server:
        history = prompt_of(args.p)
        steps = milliseconds = 0.0
        for turn in range(4):
            history += prompt_of(16, turn)
            answer = server.call("/completion", prompt=history, n_predict=args.n, **GREEDY)
            history += answer["tokens"]
            steps += answer["timings"]["predicted_n"] - 1
            milliseconds += answer["timings"]["predicted_ms"]
    return 1000 * steps / milliseconds


def writing(args: argparse.Namespace) -> None:
    """The speed of decoding in a conversation, without and with the cache on disk."""
    for model in args.models:
        pairs = [(decoding_speed(args, model, 0), decoding_speed(args, model, 16384)) for _ in range(args.r)]
        without, with_disk = (median(speeds) for speeds in zip(*pairs, strict=True))
        print(f"{model.stem}: {without:.2f} tokens/s, {with_disk:.2f} while writing, {with_disk / without - 1:+.1%}")


def switching(args: argparse.Namespace) -> None:
    """The time to a first token from a model that must take another's place, with its file in the page cache."""
    programs = {"norma": [args.norma, "serve"]}
    if args.llama_server:
        programs |= {
            "llama-server": [args.llama_server],
            "llama-server --no-repack": [args.llama_server, "--no-repack"],
        }
    for model in args.models:
        for name, program in programs.items():
            with TemporaryDirectory() as home:
                for copy in "ab":
                    Path(home, f"{copy}.gguf").symlink_to(model.resolve())
                flags = ["--models-dir", home, "--models-max", 1, "-t", args.t, "-c", 4096]
                with running([*program, *flags], Path(home)) as server:
                    body = {"prompt": prompt_of(8), "n_predict": 1}
                    times = [server.timed("/completion", model="ab"[turn % 2], **body)[0] for turn in range(2 + args.r)]
            print(f"{model.stem}: {name} {median(times[2:]):.3f} s", flush=True)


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
        if prompt_tokens:
            command.add_argument("-p", type=int, default=prompt_tokens, help="tokens in the prompt")
    commands.choices["writing"].add_argument("-n", type=int, default=128, help="tokens in each of four replies")
    commands.choices["switching"].add_argument("--llama-server", type=Path, metavar="PROGRAM")
    args = parser.parse_args()
    args.run(args)


main()
