"""Times RMSNorm and LayerNorm in norma, ggml and PyTorch on one thread, and prints Markdown tables."""

import argparse
import ctypes
import subprocess
import time
from collections.abc import Callable
from ctypes import c_bool, c_float, c_int, c_int64, c_size_t, c_void_p
from functools import partial
from pathlib import Path
from typing import Any

import torch

WIDTHS = [128, 256, 512, 768, 1024, 2048, 4096, 8192]
IN_CACHE = [3 << 13, 3 << 16]  # Values in a call: 96 KiB and 768 KiB, and as much again of output.
OUT_OF_CACHE = 3 << 24  # 192 MiB.
EPSILON = 1e-5
SECONDS = 0.01
ROUNDS = 3

Call = Callable[[], object]
Peer = Callable[[str, Any, Any, Any], Call]  # Takes the kind, the rows, the weight and the bias.


def pytorch(kind: str, x: Any, weight: Any, bias: Any) -> Call:
    if kind == "rms":
        return partial(torch.rms_norm, x, weight.shape, weight, EPSILON)
    return partial(torch.layer_norm, x, weight.shape, weight, bias, EPSILON)


class InitParams(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("buffer", c_void_p), ("no_alloc", c_bool)]


class ComputePlan(ctypes.Structure):
    """Room for a ggml_cplan, which is only passed back."""

    _fields_ = [("words", c_size_t * 32)]


class Ggml:
    """Builds the graph that llama.cpp builds, in which ggml fuses RMSNorm with its weight. It holds one at a time."""

    def __init__(self, library: Path) -> None:
        self.library = ctypes.CDLL(str(library))
        self.library.ggml_cpu_init()
        self.context = self.call("init", InitParams(64 << 20, None, False))

    def call(self, name: str, *arguments: object) -> c_void_p:
        function = self.library[f"ggml_{name}"]
        function.restype = c_void_p
        return c_void_p(function(*arguments))

    def tensor(self, values: Any) -> c_void_p:
        width = values.shape[-1]
        tensor = self.call("new_tensor_2d", self.context, c_int(0), c_int64(width), c_int64(values.numel() // width))
        ctypes.memmove(self.call("get_data", tensor), values.data_ptr(), values.nbytes)
        return tensor

    def __call__(self, kind: str, x: Any, weight: Any, bias: Any) -> Call:
        self.call("reset", self.context)
        if kind == "rms":
            y = self.call("rms_norm", self.context, self.tensor(x), c_float(EPSILON))
            y = self.call("mul", self.context, y, self.tensor(weight))
        else:
            y = self.call("norm", self.context, self.tensor(x), c_float(EPSILON))
            y = self.call("mul_inplace", self.context, y, self.tensor(weight))
            y = self.call("add_inplace", self.context, y, self.tensor(bias))
        graph = self.call("new_graph", self.context)
        self.call("build_forward_expand", graph, y)
        self.library.ggml_graph_plan.restype = ComputePlan
        plan = self.library.ggml_graph_plan(graph, 1, None)
        compute = partial(self.library.ggml_graph_compute, graph, ctypes.byref(plan))

        compute()
        result = torch.empty_like(x)
        ctypes.memmove(result.data_ptr(), self.call("get_data", y), result.nbytes)
        torch.testing.assert_close(result, pytorch(kind, x, weight, bias)(), atol=1e-4, rtol=1e-4)
        return compute


def shortest_nanoseconds(call: Call) -> int:
    times = []
    end = time.perf_counter() + SECONDS
    while time.perf_counter() < end:
        start = time.perf_counter_ns()
        call()
        times.append(time.perf_counter_ns() - start)
    return min(times)


def peer_speed(peer: Peer, kind: str, width: int, count: int) -> float:
    """Values a nanosecond, with the cost of a call on 8 values taken off as overhead."""

    def nanoseconds(rows: int, size: int) -> int:
        return shortest_nanoseconds(peer(kind, torch.randn(rows, size), torch.randn(size), torch.randn(size)))

    return count / (nanoseconds(count // width, width) - min(nanoseconds(1, 8) for _ in range(2)))


def norma_speed(program: Path, kind: str, width: int, count: int, seconds: float = SECONDS) -> float:
    return count / float(subprocess.check_output([program, kind, str(width), str(count), str(seconds)]))


def print_row(*cells: object) -> None:
    print("|", " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def print_heading(*names: str) -> None:
    print_row(*names)
    print("|---" * len(names) + "|")


def compare_in_cache(program: Path, ggml: Ggml) -> None:
    engines = [partial(norma_speed, program), partial(peer_speed, ggml), partial(peer_speed, pytorch)]
    print_heading("Width", "RMSNorm", "ggml", "PyTorch", "Ratio", "LayerNorm", "ggml", "PyTorch", "Ratio", "Large bias")
    for width in WIDTHS:
        cells: list[object] = [width]
        for kind in ["rms", "layer"]:
            rounds = [[speed(kind, width, count) for speed in engines] for count in IN_CACHE * ROUNDS]
            ours, *peers = map(max, zip(*rounds, strict=True))
            cells += [ours, *peers, f"{ours / max(peers):.1f}x"]
        print_row(*cells, max(norma_speed(program, "layer-large-bias", width, count) for count in IN_CACHE))


def compare_out_of_cache(program: Path) -> None:
    print_heading("Width", "One `memcpy`", "`memcpy` by row", "RMSNorm", "Share", "LayerNorm", "Share")
    for width in [128, 1024, 4096, 8192]:
        kinds = ["copy", "copy-rows", "rms", "layer"]
        rounds = [[norma_speed(program, kind, width, OUT_OF_CACHE, 0.1) for kind in kinds] for _ in range(2)]
        whole, by_row, *norms = map(max, zip(*rounds, strict=True))
        print_row(
            width, whole, by_row, *(cell for ours in norms for cell in (ours, f"{ours / max(whole, by_row):.0%}"))
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ggml", type=Path, help="libggml-cpu.so, from a build of llama.cpp")
    parser.add_argument("--program", type=Path, default=Path("build/benchmarks/norms/benchmark_norms"))
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    print("Values a nanosecond, in cache:\n")
    with torch.inference_mode():
        compare_in_cache(arguments.program, Ggml(arguments.ggml))
    print("\nOut of cache:\n")
    compare_out_of_cache(arguments.program)


if __name__ == "__main__":
    main()
