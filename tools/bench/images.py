"""Times the way from a JPEG of one megapixel to the first token, in norma and in llama.cpp's llama-mtmd-cli.

A run is a whole process, loading included, as norma loads a tower only when an image comes. Runs alternate, and
llama.cpp takes the best of its settings. A shape is written with random weights if the folder does not have it.
"""

import argparse
import statistics
import time
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from tools.bench import figures
from tools.bench.engines import EngineError, run
from tools.bench.image_shapes import SHAPES
from tools.bench.weights import MIXES, write_random
from tools.towers.cases import picture

PEER_SETTINGS = [
    ["-fa", attention, repack] for attention, repack in product(("on", "off"), ("--repack", "--no-repack"))
]


def seconds_of(*command: object) -> float:
    start = time.perf_counter()
    run(*command)
    return time.perf_counter() - start


def files_of(shape: str, mix: str, folder: Path) -> list[object]:
    model, tower = folder / f"{shape}-vision-{mix}.gguf", folder / f"{shape}-mmproj-F16.gguf"
    for path, make, kind in [(model, SHAPES[shape].decoder, mix), (tower, SHAPES[shape].tower, "F16")]:
        if not path.exists():
            write_random(make(), kind, path)
    return ["-m", model, "--mmproj", tower, "--image-max-tokens", SHAPES[shape].tokens]


def absolute(text: str) -> Path:
    return Path(text).absolute()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.bench.images", description=__doc__)
    model = parser.add_mutually_exclusive_group(required=True)
    model.add_argument("--shape", choices=SHAPES)
    model.add_argument("--files", nargs=2, type=absolute, metavar=("MODEL", "MMPROJ"))
    parser.add_argument("--mix", choices=MIXES, default="Q4_K_M", help="of a shape's decoder")
    parser.add_argument("--folder", type=absolute, default=Path.cwd(), help="for a shape's files")
    parser.add_argument("--norma", type=absolute, required=True)
    parser.add_argument("--llama-cpp", type=absolute, help="llama-mtmd-cli")
    parser.add_argument("-t", type=int, default=2, help="threads")
    parser.add_argument("-r", type=int, default=3, help="runs of each engine")
    parser.add_argument("--peer-flags", help="llama.cpp's best settings, if they are known")
    figures.add_record_flag(parser)
    args = parser.parse_args()
    if args.record and not args.llama_cpp:
        parser.error("--record needs --llama-cpp")

    files = (
        ["-m", args.files[0], "--mmproj", args.files[1]] if args.files else files_of(args.shape, args.mix, args.folder)
    )
    with TemporaryDirectory() as folder:
        picture(1152, 864).save(f"{folder}/photo.jpg", quality=90)
        common = [*files, "--image", f"{folder}/photo.jpg", "-p", "Describe it.", "-n", 1, "-c", 4096, "-t", args.t]
        commands = {"norma": [args.norma, "run", *common]}
        if args.llama_cpp:
            peer = [args.llama_cpp, *common, "--jinja", "--no-warmup", "--offline"]
            settings = [args.peer_flags.split()] if args.peer_flags else PEER_SETTINGS
            best = min(settings, key=lambda flags: seconds_of(*peer, *flags)) if len(settings) > 1 else settings[0]
            commands["llama.cpp"] = [*peer, *best]
        rounds = [{name: seconds_of(*words) for name, words in commands.items()} for _ in range(args.r)]

    medians = {name: statistics.median(each[name] for each in rounds) for name in commands}
    print(", ".join(f"{name}: {seconds:.2f} s" for name, seconds in medians.items()))
    if args.llama_cpp:
        print(f"{medians['llama.cpp'] / medians['norma']:.2f}x, with", *best)
    if args.record:
        work = args.files[0].stem if args.files else f"{args.shape}-{args.mix}"
        figures.record("Images", args.record, work, {name: 60 / seconds for name, seconds in medians.items()})


if __name__ == "__main__":
    try:
        main()
    except EngineError as error:
        raise SystemExit(str(error)) from None
