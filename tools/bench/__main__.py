"""Writes random-weight models in published shapes, and times norma and its peers on them."""

import argparse
import os
import sys
from itertools import product
from pathlib import Path

from gguf import GGUFReader

from tools.bench import figures
from tools.bench.compare import compare, table_header, table_line
from tools.bench.drawing import drawn_works
from tools.bench.engines import EngineError, IkLlamaCpp, LlamaCpp, Norma, Peer, Work
from tools.bench.published import PUBLISHED
from tools.bench.weights import MIXES, write_random


def count(text: str) -> int:
    if not text.isdecimal():
        raise ValueError(text)
    return int(text)


def positive(text: str) -> int:
    if count(text) == 0:
        raise ValueError(text)
    return int(text)


def absolute(text: str) -> Path:
    return Path(text).absolute()


def write(args: argparse.Namespace) -> None:
    model = PUBLISHED[args.shape]
    for name, field in GGUFReader(args.vocabulary).fields.items() if args.vocabulary else ():
        if name.startswith("tokenizer."):
            model.key(name, field.contents())
    for mix in args.mixes:
        path = args.output / f"{args.shape}-{mix}.gguf"
        write_random(model, mix, path)
        print(path)


def time(args: argparse.Namespace) -> None:
    prefills = [Work(model, args.t, prompt=prompt) for model, prompt in product(args.models, args.p) if prompt]
    decodes = [
        Work(model, args.t, steps=steps, depth=depth, streams=streams)
        for model, steps, depth, streams in product(args.models, args.n, args.d, args.npl)
        if steps
    ]
    report(args, sorted(prefills + decodes, key=lambda work: args.models.index(work.model)))


def draw(args: argparse.Namespace) -> None:
    report(args, drawn_works(args.shapes, args.seed, args.count, args.t, args.output))


def report(args: argparse.Namespace, works: list[Work]) -> None:
    given = [
        (Norma, "norma", args.norma),
        (LlamaCpp, "llama.cpp", args.llama_cpp),
        (IkLlamaCpp, "ik_llama.cpp", args.ik),
    ]
    engines = [kind(name, program) for kind, name, program in given if program]
    if not engines:
        sys.exit("name at least one engine: --norma, --llama-cpp or --ik")
    if args.record and (not args.norma or len(engines) < 2):
        sys.exit("--record needs --norma and a peer")
    if len(os.sched_getaffinity(0)) < args.t:  # Importing NumPy under OMP_PROC_BIND leaves one.
        sys.exit(f"this process may use fewer than {args.t} processors: lower -t, or unset OMP_PROC_BIND")
    versions = [f"{peer.name} is {peer.version(works[0].model)}." for peer in engines if isinstance(peer, Peer)]

    print(f"Tokens a second on {args.t} threads, as medians of {args.r} alternating runs.", *versions, end="\n\n")
    print(table_header(engines), flush=True)
    for work in works:
        results = compare(engines, work, args.r, args.cache)
        print(table_line(work, results), flush=True)
        if args.record:
            ours, *peers = (result.speed for result in results)
            speeds = {"norma": ours, "Faster peer": max(peers)}
            figures.record("Generation", args.record, f"{work.model.stem}, {work}", speeds)


def add_timing_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--norma", type=absolute, metavar="PROGRAM", help="the norma command")
    parser.add_argument("--llama-cpp", type=absolute, metavar="PROGRAM", help="llama.cpp's llama-bench")
    parser.add_argument("--ik", type=absolute, metavar="PROGRAM", help="ik_llama.cpp's llama-bench")
    parser.add_argument("-r", type=positive, default=5, help="runs of each engine")
    parser.add_argument("-t", type=positive, default=len(os.sched_getaffinity(0)), help="threads")
    parser.add_argument(
        "--cache", type=Path, default=Path("build/peer-settings.json"), help="where the best settings are kept"
    )
    figures.add_record_flag(parser)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.bench", description=__doc__)
    commands = parser.add_subparsers(required=True)

    writer = commands.add_parser("write", help="write SHAPE-MIX.gguf for each mix")
    writer.set_defaults(run=write)
    writer.add_argument("shape", choices=PUBLISHED)
    writer.add_argument("mixes", nargs="+", choices=MIXES)
    writer.add_argument("--vocabulary", type=Path, metavar="GGUF", help="a file whose tokenizer the model gets")
    writer.add_argument("-o", "--output", type=Path, default=Path("build/models"), metavar="FOLDER")

    timer = commands.add_parser("time", help="print a Markdown table of speeds")
    timer.set_defaults(run=time)
    timer.add_argument("models", nargs="+", type=absolute, metavar="GGUF")
    timer.add_argument("-p", nargs="+", type=count, default=[512], help="prompt lengths; 0 for no prefill")
    timer.add_argument("-n", nargs="+", type=count, default=[128], help="steps to decode; 0 for none")
    timer.add_argument("-d", nargs="+", type=count, default=[0], help="depths at which to decode")
    timer.add_argument("-npl", nargs="+", type=positive, default=[1], help="streams to decode at once")
    add_timing_flags(timer)

    drawer = commands.add_parser("draw", help="the same, for shapes, mixes and lengths that are drawn at random")
    drawer.set_defaults(run=draw)
    drawer.add_argument("shapes", nargs="+", choices=PUBLISHED, metavar="SHAPE")
    drawer.add_argument("--seed", type=count, default=0)
    drawer.add_argument("--count", type=positive, default=10)
    drawer.add_argument("-o", "--output", type=absolute, default=absolute("build/models"), metavar="FOLDER")
    add_timing_flags(drawer)

    pager = commands.add_parser("page", help=f"write docs/performance.md and its chart from {figures.DATA}")
    pager.set_defaults(run=lambda _: figures.save(figures.load()))

    args = parser.parse_args()
    try:
        args.run(args)
    except (EngineError, OSError, ValueError) as error:
        sys.exit(str(error))


main()
