"""What the machine's matmuls can do."""

import time

import torch
import torch.nn.functional as F


def matmul_type(precision: str, device: torch.device) -> torch.dtype:
    """Where the hardware lacks bf16, it is many times slower than fp32."""
    if precision == "auto" and device.type == "cpu":
        has_bf16 = any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))
    elif precision == "auto":
        has_bf16 = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        has_bf16 = precision == "bf16"
    return torch.bfloat16 if has_bf16 else torch.float32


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
