"""PyTorch on what benchmark_cuda times, in BF16, printed in the same way. Each step is one CUDA graph."""

import statistics
from collections.abc import Callable

import torch
from torch.nn import functional

WIDTH, HIDDEN, VOCABULARY, LAYERS, HEAD = 4096, 11008, 32000, 32, 128


def seconds_of(work: Callable[[], object]) -> float:
    """The median of 20 replays."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            work()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    times: list[float] = []
    for _ in range(20):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / 1000)
    return statistics.median(times)


def random(*shape: int) -> torch.Tensor:
    return torch.randn(shape, dtype=torch.bfloat16) * 0.02


def llama() -> Callable[[int, int], Callable[[], object]]:
    """Gives the work of some tokens at a position. It leaves RoPE out, which favours PyTorch."""
    shapes = [(3 * WIDTH, WIDTH), (WIDTH, WIDTH), (2 * HIDDEN, WIDTH), (WIDTH, HIDDEN)]
    layers = [[random(*shape) for shape in shapes] + [random(2, 1, WIDTH // HEAD, 512, HEAD)] for _ in range(LAYERS)]
    head, gain = random(VOCABULARY, WIDTH), random(WIDTH) + 1

    def step(x: torch.Tensor, position: int) -> torch.Tensor:
        end = position + len(x)
        for to_qkv, to_output, to_hidden, down, cache in layers:
            qkv = functional.linear(functional.rms_norm(x, (WIDTH,), gain), to_qkv)
            qkv = qkv.view(len(x), 3, 1, -1, HEAD).permute(1, 2, 3, 0, 4)
            cache[..., position:end, :] = qkv[1:]
            mixed = functional.scaled_dot_product_attention(qkv[0], *cache[..., :end, :], is_causal=position == 0)
            x = torch.addmm(x, mixed[0].transpose(0, 1).reshape(-1, WIDTH), to_output.T)
            gate, up = functional.linear(functional.rms_norm(x, (WIDTH,), gain), to_hidden).chunk(2, -1)
            x = torch.addmm(x, functional.silu(gate) * up, down.T)
        return functional.linear(functional.rms_norm(x[-1], (WIDTH,), gain), head)

    def work(tokens: int, position: int) -> Callable[[], object]:
        x = random(tokens, WIDTH)
        return lambda: step(x, position)

    return work


def main() -> None:
    work = llama()
    print(f"PyTorch tg at position 64, BF16\t{1 / seconds_of(work(1, 64)):.0f} t/s\t")
    print(f"PyTorch pp512, BF16\t{512 / seconds_of(work(512, 0)):.0f} t/s\t")
    x, gain = torch.randn(16384, WIDTH), torch.randn(WIDTH)
    for name, norm in {
        "RMSNorm": lambda: functional.rms_norm(x, (WIDTH,), gain),
        "LayerNorm": lambda: functional.layer_norm(x, (WIDTH,), gain, gain),
    }.items():
        print(f"PyTorch {name}\t{2 * x.nbytes / seconds_of(norm) / 1e9:.0f} GB/s\t")


if __name__ == "__main__":
    torch.set_default_device("cuda")
    main()
