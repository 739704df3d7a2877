"""What the machine can do, and getting the most from it."""

import ctypes
import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.nn.functional as F

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4  # of glibc's mallopt


def matmul_type(precision: str, device: torch.device, readable: bool = False) -> torch.dtype:
    """bf16 where it is the faster. That is not timed, so that a machine makes the same choice in every run."""
    if precision != "auto" or readable:
        in_bf16 = precision == "bf16"
    elif device.type == "cpu":
        # AVX-512's bf16 doubles the speed of fp32 on AMD, which alone has SSE4a, and halves it on Intel.
        has = torch.cpu.get_capabilities().get
        in_bf16 = bool(has("amx_bf16") or (has("avx512_bf16") and has("sse4a")))
    else:
        in_bf16 = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if in_bf16 else torch.float32


def matmul_rate(device: torch.device, dtype: torch.dtype) -> float:
    """Operations a second, at best, in a fifth of a second's trial."""
    size = 512 if device.type == "cpu" else 4096
    x, fastest = torch.ones(size, size, device=device, dtype=dtype), float("inf")
    end = time.perf_counter() + 0.2
    for trial in range(1000):
        start = time.perf_counter()
        F.linear(x, x)[0, 0].item()
        fastest = min(fastest, time.perf_counter() - start)
        if trial > 1 and start > end:
            break
    return 2 * size**3 / fastest


@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """glibc gives each large tensor back to the system, and taking its pages again can cost a third of a step."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_MMAP_MAX, 0)
    libc.mallopt(_TRIM_THRESHOLD, 2**31 - 1)
    try:
        yield
    finally:  # the values at which glibc settles by itself in a program with large arrays
        for setting, value in {_MMAP_MAX: 65536, _MMAP_THRESHOLD: 32 << 20, _TRIM_THRESHOLD: 64 << 20}.items():
            libc.mallopt(setting, value)
        libc.malloc_trim(0)
