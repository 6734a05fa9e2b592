"""Times each weight type on one small model, whose matrices all have that type."""

import argparse
import ctypes
import os
from pathlib import Path
from typing import Any

import numpy as np
from gguf import GGML_QUANT_SIZES, GGML_QUANT_VERSION
from gguf import GGMLQuantizationType as Type
from numpy.typing import NDArray

from tools.bench.compare import compare, table_row
from tools.bench.engines import Choice, Engine, EngineError, IkLlamaCpp, LlamaCpp, Norma, Work, choice
from tools.fixtures.families.llama import llama
from tools.model import Sizes

# Three of TinyLlama's layers: 140 million weights.
MODEL = llama(Sizes(3, 2048, 32, 4, 64, 5632, 4096, 2048)).tied()
POOL_SIZE = 512


class RepackingLlamaCpp(LlamaCpp):
    def choices(self, work: Work) -> list[Choice]:
        return [choice("--repack", 1, 0)]


class RepackingIkLlamaCpp(IkLlamaCpp):
    def choices(self, work: Work) -> list[Choice]:
        return [choice("-rtr", 1, 0)]


def quantized_pool(ggml: ctypes.CDLL, kind: Type) -> NDArray[np.uint8]:
    """Rows of 256 normally distributed weights, quantized by ggml."""
    values = np.random.default_rng(0).standard_normal((POOL_SIZE, 256), np.float32) / np.float32(64)
    importance = np.ones(256, np.float32)
    block_values, block_bytes = GGML_QUANT_SIZES[kind]
    pool = np.empty((POOL_SIZE, 256 // block_values * block_bytes), np.uint8)
    source, target, weights = (ctypes.c_void_p(array.ctypes.data) for array in (values, pool, importance))
    ggml.ggml_quantize_chunk(int(kind), source, target, *map(ctypes.c_int64, (0, POOL_SIZE, 256)), weights)
    return pool


def write_model(pool: NDArray[np.uint8], kind: Type, path: Path) -> None:
    def type_of(name: str) -> Type:
        return kind if len(MODEL.tensors[name].shape) == 2 else Type.F32

    def data_of(name: str) -> NDArray[Any]:
        if type_of(name) == Type.F32:
            return MODEL.draw(name)
        rows = int(np.prod(MODEL.tensors[name].shape)) // 256
        return pool.take(MODEL.generator(name).integers(0, POOL_SIZE, rows), axis=0)

    MODEL.write(path, data_of, type_of, {"general.quantization_version": GGML_QUANT_VERSION})


def cells(engines: list[Engine], work: Work, rounds: int) -> list[str]:
    """Each engine's speed, then norma's over the faster peer's."""
    speeds = [result.speed for result in compare(engines, work, rounds, work.model.with_name("settings.json"))]
    return [*(f"{speed:.0f}" for speed in speeds), *["-"] * (3 - len(speeds)), f"{speeds[0] / max(speeds[1:]):.2f}"]


def can_load(engine: Engine, model: Path) -> bool:
    try:
        engine.speed(Work(model, threads=1, steps=1), [])
    except EngineError:
        return False
    return True


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.bench.every_type", description=__doc__)
    parser.add_argument("types", nargs="+", choices=[kind.name for kind in Type], metavar="TYPE")
    parser.add_argument("--norma", type=Path, default=Path("build/norma"), metavar="PROGRAM")
    parser.add_argument("--llama-cpp", type=Path, required=True, metavar="PROGRAM", help="beside libggml-base.so")
    parser.add_argument("--ik", type=Path, required=True, metavar="PROGRAM")
    parser.add_argument("-o", "--output", type=Path, default=Path("build/models/types"), metavar="FOLDER")
    parser.add_argument("-r", type=int, default=3, help="runs of each engine")
    parser.add_argument("-t", type=int, default=os.cpu_count(), help="threads")
    args = parser.parse_args()

    ggml = ctypes.CDLL(args.llama_cpp.absolute().with_name("libggml-base.so"))
    ik = RepackingIkLlamaCpp("ik_llama.cpp", args.ik.absolute())
    always = [Norma("norma", args.norma.absolute()), RepackingLlamaCpp("llama.cpp", args.llama_cpp.absolute())]
    columns = ["llama.cpp", "ik_llama.cpp", "Ratio"]
    print(table_row(["Type", "Prefill", *columns, "Decode", *columns]), table_row(["---"] * 9), sep="\n")
    for name in args.types:
        path = args.output.absolute() / f"{name}.gguf"
        if not path.exists():
            write_model(quantized_pool(ggml, Type[name]), Type[name], path)
        engines = [*always, ik] if can_load(ik, path) else always
        prefill = cells(engines, Work(path, args.t, prompt=128), args.r)
        decode = cells(engines, Work(path, args.t, steps=16), args.r)
        print(table_row([name, *prefill, *decode]), flush=True)


if __name__ == "__main__":
    main()
