"""Writes tests/files/samples.gguf with the `gguf` package: a key of each type, and weights in each format.

"TYPE" holds random blocks and "TYPE.decoded" their values. "TYPE.encoded" is "values" in that type.
The key "TYPE.checksum" sums the values of enough blocks to reach every point of a codebook.
"""

import argparse
import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import cast

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from gguf import quants
from numpy.typing import NDArray

from tools.files import replacing

# fmt: off
DECODED = [
    "F32", "F16", "BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ1_S",
    "IQ1_M", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S", "IQ4_NL", "IQ4_XS", "MXFP4", "NVFP4", "TQ1_0", "TQ2_0",
]
# fmt: on
ENCODED = [Type.F16, Type.BF16, Type.Q8_0]

# The types that the package cannot decode: their numbers, and the bytes of 256 values.
DECODED_BY_GGML = {"Q1_0": (41, 36), "Q2_0": (42, 72), "F8_E4M3": (43, 256)}

CHECKSUM_ROWS = 1024


@dataclass
class Oracle:
    name: str
    number: int
    row_bytes: int  # A row has 256 values.
    decode: Callable[[NDArray[np.uint8]], NDArray[np.float32]]


def decode_with_ggml(library: ctypes.CDLL, name: str, rows: NDArray[np.uint8]) -> NDArray[np.float32]:
    values = np.empty((len(rows), 256), np.float32)
    decode = library[f"dequantize_row_{name.lower()}"]
    decode(ctypes.c_void_p(rows.ctypes.data), ctypes.c_void_p(values.ctypes.data), ctypes.c_int64(values.size))
    return values


def oracles(ggml: ctypes.CDLL) -> list[Oracle]:
    kinds = [Type[name] for name in DECODED]
    return [
        Oracle(kind.name, kind, gguf.quant_shape_to_byte_shape((256,), kind)[0], partial(quants.dequantize, qtype=kind))
        for kind in kinds
    ] + [Oracle(name, *layout, partial(decode_with_ggml, ggml, name)) for name, layout in DECODED_BY_GGML.items()]


def random_blocks(random: np.random.Generator, oracle: Oracle) -> NDArray[np.uint8]:
    """Two rows of finite values."""
    while True:
        blocks = random.integers(0, 256, (2, oracle.row_bytes), np.uint8)
        if oracle.name in ("F16", "BF16"):
            blocks[:, 1::2] &= random.choice(np.array([0xBF, 0xFB], np.uint8), (2, 256))
        if np.isfinite(oracle.decode(blocks)).all():
            return blocks


def checksum(oracle: Oracle) -> int:
    """The sum of position * bits, for bytes from std::mt19937(1). Zeros and values that are not finite count as 0."""
    draws = np.random.RandomState(1).randint(0, 2**32, (CHECKSUM_ROWS, oracle.row_bytes), np.uint32)
    values = oracle.decode(draws.astype(np.uint8)).ravel()
    bits = np.where(np.isfinite(values) & (values != 0), values.view(np.uint32), 0).astype(np.uint64)
    return int(bits @ np.arange(1, bits.size + 1, dtype=np.uint64)) % 2**63


def awkward_values(random: np.random.Generator) -> NDArray[np.float32]:
    """Blocks of 32: zeros, ties of each type's rounding, and magnitudes from subnormal halves up."""
    steps = np.arange(32)
    q8_ties = np.append(steps[:31] - 15.5, 127)
    ties = [q8_ties, 1 + steps * 2.0**-11, -1 - steps * 2.0**-8, steps * 2.0**-25]
    spread = random.standard_normal((11, 32)) * np.logspace(-7, 3, 11)[:, None]
    return np.vstack([np.zeros(32), *ties, spread]).astype(np.float32)


def add_keys(writer: gguf.GGUFWriter) -> None:
    writer.add_uint8("u8", 200)
    writer.add_int8("i8", -100)
    writer.add_uint16("u16", 60000)
    writer.add_int16("i16", -30000)
    writer.add_uint32("u32", 4_000_000_000)
    writer.add_int32("i32", -2_000_000_000)
    writer.add_uint64("u64", 2**63)
    writer.add_int64("i64", -(2**40))
    writer.add_float32("f32", 0.25)
    writer.add_float64("f64", -0.5)
    writer.add_bool("bool", True)
    writer.add_string("string", "naïve")
    writer.add_array("strings", ["a", "", "bc"])
    writer.add_array("integers", [3, -1, 2])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.weight_samples", description=__doc__)
    parser.add_argument("ggml", metavar="LIBRARY", help="the path of llama.cpp's libggml-base.so")
    ggml = ctypes.CDLL(parser.parse_args().ggml)
    np.seterr(all="ignore")
    random = np.random.default_rng(0)
    with replacing(Path("tests/files/samples.gguf")) as path:
        writer = gguf.GGUFWriter(path, "samples")
        add_keys(writer)
        for oracle in oracles(ggml):
            blocks = random_blocks(random, oracle)
            # Given signed bytes, the writer takes the shape and the type's number on trust.
            writer.add_tensor(oracle.name, blocks.view(np.int8), (2, 256), cast(Type, oracle.number))
            writer.add_tensor(f"{oracle.name}.decoded", oracle.decode(blocks))
            writer.add_int64(f"{oracle.name}.checksum", checksum(oracle))
        values = awkward_values(random)
        writer.add_tensor("values", values)
        for kind in ENCODED:
            writer.add_tensor(f"{kind.name}.encoded", quants.quantize(values, kind), raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()


if __name__ == "__main__":
    main()
