"""What this machine allows, and what a workload asks of it."""

import time
import warnings
from collections.abc import Callable
from functools import cache
from statistics import median

import numpy as np
import torch

import glassformer as gf
from workloads import THREADS, Workload


def _seconds(run: Callable[[], object]) -> float:
    torch.set_num_threads(THREADS)
    times = []
    for _ in range(15):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return median(times)


def bytes_a_second() -> float:
    """Read from memory, in several streams at once."""
    numbers = torch.from_numpy(np.ones(128 << 20, np.float32))  # NumPy asks for huge pages
    matrix, vector = numbers.view(-1, 4096), torch.ones(4096)
    return numbers.nbytes / min(_seconds(numbers.sum), _seconds(lambda: matrix @ vector))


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
