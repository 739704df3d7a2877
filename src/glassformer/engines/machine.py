"""What this machine can run on: which device, and how many threads. PyTorch is asked only if it may matter."""

import ctypes
import math
import os
import runpy
import subprocess
import sys
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from glassformer.errors import GlassformerError, log

if TYPE_CHECKING:
    import torch

CPU_PRECISIONS = ("int8", "int4")


def choose_device(device: "str | torch.device", precision: str = "fp32") -> str:
    if device == "cpu" or (device == "auto" and (precision in CPU_PRECISIONS or not _may_have_gpu())):
        return "cpu"
    import torch

    if device == "auto":
        if not torch.cuda.is_available():
            return "cpu"
        if (fault := _fault("cuda")) is not None:
            log.warning("PyTorch cannot use this machine's GPU (%s), so the CPU is used.", fault)
        return "cuda" if fault is None else "cpu"
    if (fault := _fault(device)) is not None:
        raise GlassformerError(f"PyTorch cannot use the device {device!r} here ({fault}). Use cpu, or auto.")
    if torch.device(device).type == "cpu":
        return "cpu"
    if precision in CPU_PRECISIONS:
        raise GlassformerError(f"{precision} runs on the CPU only. On {device}, use bf16.")
    return str(torch.device(device))


def _may_have_gpu() -> bool:
    """That takes a build of PyTorch for one, and its driver."""
    if "torch" in sys.modules:
        return True
    if not (package := find_spec("torch")):
        return False
    with suppress(OSError):
        build = runpy.run_path(str(Path(str(package.origin)).with_name("version.py")))
        return bool(build["hip"] or (build["cuda"] and ctypes.CDLL("nvcuda" if os.name == "nt" else "libcuda.so.1")))
    return False


def _fault(device: "str | torch.device") -> str | None:
    """A GPU that is too old for this build of PyTorch counts as available, and fails at its first kernel."""
    import torch

    try:
        (torch.ones(1, device=torch.device(device)) + 1).item()
    except (RuntimeError, AssertionError, ImportError, TypeError) as error:
        return str(error).strip().partition("\n")[0][:100]
    return None


def thread_count() -> int:
    """PyTorch's, once that is imported, so that torch.set_num_threads holds for every engine."""
    if not hasattr(torch := sys.modules.get("torch"), "get_num_threads"):
        return _own_thread_count()
    keep_to_quota()
    return torch.get_num_threads()  # type: ignore[union-attr]


@cache
def _own_thread_count() -> int:
    """As PyTorch would choose."""
    import psutil

    for setting in ("MKL_NUM_THREADS", "OMP_NUM_THREADS"):
        if (chosen := os.environ.get(setting, "").partition(",")[0]).isdecimal() and int(chosen):
            return int(chosen)
    if sys.platform == "darwin":  # its efficiency cores would keep the others waiting
        fast = subprocess.run(["/usr/sbin/sysctl", "-n", "hw.perflevel0.physicalcpu"], capture_output=True).stdout
        if fast.strip().isdigit():
            return int(fast)
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else math.inf
    return max(int(min(psutil.cpu_count(logical=False) or os.cpu_count() or 1, allowed, cpu_quota())), 1)


@cache
def keep_to_quota() -> None:
    """Threads spin while they wait, so more than a container has cores for would burn its time for nothing."""
    import torch

    if "OMP_NUM_THREADS" not in os.environ and (cores := cpu_quota()) < torch.get_num_threads():
        torch.set_num_threads(max(int(cores), 1))


def torch_device(device: "str | torch.device") -> "torch.device":
    """For work that runs in PyTorch."""
    import torch

    keep_to_quota()
    return torch.device(choose_device(device))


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
