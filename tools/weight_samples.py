"""Writes tests/files/samples.gguf with the `gguf` package: a key of each type, and weights in each format.

"TYPE" holds random blocks and "TYPE.decoded" their values. "TYPE.encoded" is "values" in that type.
"""

from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from gguf import quants
from numpy.typing import NDArray

from tools.files import replacing

DECODED = [Type.F16, Type.BF16, Type.Q8_0, Type.Q4_0, Type.Q5_0, Type.Q4_K, Type.Q5_K, Type.Q6_K]
ENCODED = [Type.F16, Type.BF16, Type.Q8_0]


def random_blocks(random: np.random.Generator, kind: Type) -> NDArray[np.uint8]:
    """Two rows of 256 finite values."""
    while True:
        blocks = random.integers(0, 256, gguf.quant_shape_to_byte_shape((2, 256), kind), np.uint8)
        if kind in (Type.F16, Type.BF16):
            blocks[:, 1::2] &= random.choice(np.array([0xBF, 0xFB], np.uint8), (2, 256))
        with np.errstate(invalid="ignore"):
            if np.isfinite(quants.dequantize(blocks, kind)).all():
                return blocks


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
    random = np.random.default_rng(0)
    with replacing(Path("tests/files/samples.gguf")) as path:
        writer = gguf.GGUFWriter(path, "samples")
        add_keys(writer)
        for kind in DECODED:
            blocks = random_blocks(random, kind)
            writer.add_tensor(kind.name, blocks, raw_dtype=kind)
            writer.add_tensor(f"{kind.name}.decoded", quants.dequantize(blocks, kind))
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
