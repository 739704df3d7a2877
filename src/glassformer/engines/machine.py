"""What this machine can run on: which device, and how many threads."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

import torch

from glassformer.errors import GlassformerError, log


def choose_device(device: str | torch.device, precision: str = "fp32") -> torch.device:
    _keep_to_quota()
    if device == "auto":
        if precision == "int8" or not torch.cuda.is_available():
            return torch.device("cpu")
        if (fault := _fault("cuda")) is not None:
            log.warning("PyTorch cannot use this machine's GPU (%s), so the CPU is used.", fault)
        return torch.device("cuda" if fault is None else "cpu")
    if (fault := _fault(device)) is not None:
        raise GlassformerError(f"PyTorch cannot use the device {device!r} here ({fault}). Use cpu, or auto.")
    if precision == "int8" and torch.device(device).type != "cpu":
        raise GlassformerError(f"int8 runs on the CPU only. On {device}, use bf16.")
    return torch.device(device)


def _fault(device: str | torch.device) -> str | None:
    """A GPU that is too old for this build of PyTorch counts as available, and fails at its first kernel."""
    try:
        (torch.ones(1, device=torch.device(device)) + 1).item()
    except (RuntimeError, AssertionError, ImportError, TypeError) as error:
        return str(error).strip().partition("\n")[0][:100]
    return None


@cache
def _keep_to_quota() -> None:
    """Threads spin while they wait, so more than a container has cores for would burn its time for nothing."""
    if "OMP_NUM_THREADS" not in os.environ and (cores := cpu_quota()) < torch.get_num_threads():
        torch.set_num_threads(max(int(cores), 1))


def cpu_quota(root: Path = Path("/")) -> float:
    """The cores' worth of time that Linux's control groups allow this process. Any group above it may set a limit."""
    groups, quotas = [Path()], [math.inf]
    with suppress(OSError):
        lines = (root / "proc/self/cgroup").read_text(encoding="utf-8").splitlines()
        groups += [Path(line.partition(":/")[2]) for line in lines if line.startswith("0::") or "cpu," in line]
    for group in {above for own in groups for above in (own, *own.parents)}:
        for names in ([group / "cpu.max"], ["cpu" / group / f"cpu.cfs_{part}_us" for part in ("quota", "period")]):
            with suppress(OSError, ValueError):  # no limit is "max" in version 2, and -1 in version 1
                time, period = (int(n) for name in names for n in (root / "sys/fs/cgroup" / name).read_bytes().split())
                quotas += [time / period] * (time > 0)
    return min(quotas)
