"""What this machine allows, and what a workload asks of it.

As a program: how much of the memory's bandwidth SmolLM2-1.7B uses while it writes in int8, with nothing else loaded.
"""

import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from statistics import median

import numba
import numpy as np
import torch

import glassformer as gf
from workloads import SMOL_LARGE, THREADS, WORDS, Workload


def _seconds(run: Callable[[], object]) -> float:
    torch.set_num_threads(THREADS)
    times = []
    for _ in range(15):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return median(times)


@numba.njit(nogil=True)
def _read(streams: np.ndarray) -> int:
    total = 0
    for i in range(streams.shape[1]):
        total += streams[0, i] + streams[1, i] + streams[2, i] + streams[3, i]
    return total


def bytes_a_second() -> float:
    """Read from memory, by the fastest of three ways."""
    numbers = np.ones(128 << 20, np.float32)  # NumPy asks for huge pages
    matrix, vector = torch.from_numpy(numbers).view(-1, 4096), torch.ones(4096)
    length = len(numbers) // (8 * THREADS) - 520  # no power of two, or the streams would share cache sets
    shares = numbers.view(np.int64)[: 4 * THREADS * length].reshape(THREADS, 4, length)
    with ThreadPoolExecutor(THREADS) as pool:
        ways = lambda: list(pool.map(_read, shares)), matrix.sum, lambda: matrix @ vector
        return numbers.nbytes / min(map(_seconds, ways))


def products_a_second(precision: str) -> float:
    """In one large matmul of oneDNN's, with packed weights."""
    x, weight = torch.randn(2048, 768), torch.randn(3072, 768)
    if precision == "int8":
        warnings.filterwarnings("ignore", "torch.quantize_per_tensor")  # deprecated, with no successor in torch
        torch.backends.quantized.engine = (
            "onednn" if "onednn" in torch.backends.quantized.supported_engines else "qnnpack"
        )
        packed = torch.ops.quantized.linear_prepack(torch.quantize_per_tensor(weight, 0.1, 0, torch.qint8))
        steps = torch.quantize_per_tensor(x, 0.1, 64, torch.quint8)
        seconds = _seconds(lambda: torch.ops.quantized.linear(steps, packed, 1.0, 0))
    else:
        seconds = min(_seconds(lambda: x @ weight.T), _seconds(lambda: _onednn(x, weight)))
    return len(x) * weight.numel() / seconds


def _onednn(x: torch.Tensor, weight: torch.Tensor) -> object:
    return torch.nn.functional.linear(x.to_mkldnn(), weight.to_mkldnn())


def least_seconds(workload: Workload, precision: str) -> tuple[float, str]:
    """Were there nothing to do but the weights' matmuls; and which limit sets that time."""
    sizes, is_bf16 = _matrix_sizes(workload.model)
    if workload.unit == "new tokens":
        size = {"int8": 8.25 / 8, "fp32": 2 if is_bf16 else 4}[precision]
        return workload.amount * sum(sizes.values()) * size / bytes_a_second(), "memory"
    written = workload.beams * (workload.tokens_out - 1) + 1 if workload.tokens_out else 0
    read = workload.tokens_in
    rows = {"encoder": read, "memory": read, "decoder": written if sizes["encoder"] else read, "head": written}
    return workload.texts * sum(rows[part] * sizes[part] for part in sizes) / products_a_second(precision), "matmul"


@cache
def _matrix_sizes(model: str) -> tuple[dict[str, int], bool]:
    checkpoint = gf.load(model, device="cpu").checkpoint
    weights, plan = checkpoint.weights, checkpoint.plan
    sizes = {"encoder": 0, "memory": 0, "decoder": 0, "head": weights["head.output.weight"].numel()}
    for name, weight in weights.items():
        if ".blocks." in name and weight.dim() == 2:
            reads_source = name.endswith(("cross_attention.key.weight", "cross_attention.value.weight"))
            sizes["memory" if reads_source else name.partition(".")[0]] += weight.numel()
    sizes["decoder"] -= plan.parameters - plan.active_parameters
    return sizes, weights["head.output.weight"].dtype == torch.bfloat16


def main() -> None:
    model, shares = gf.load(SMOL_LARGE, precision="int8", draft=False), []
    for _ in range(7):
        times = [time.perf_counter() for _ in model.stream(" ".join(WORDS), min_tokens=25, max_tokens=25)]
        used, limit = model.engine().packed_bytes * (len(times) - 1) / (times[-1] - times[0]), bytes_a_second()
        shares.append(used / limit)
        print(f"{used / 1e9:.1f} of {limit / 1e9:.1f} GB a second", flush=True)
    print(f"{median(shares):.0%} ({min(shares):.0%} to {max(shares):.0%})")


if __name__ == "__main__":
    main()
