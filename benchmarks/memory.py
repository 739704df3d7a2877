"""Memory while decoding, against the size of the weights, and against length. Linux only."""

import ctypes
import multiprocessing
import os
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Any

from resident import megabytes
from workloads import GPT2, GRANITE, SMOL

BYTES_A_WEIGHT = {"fp32": 4, "bf16": 2, "int8": 1}


def measure(name: str, precision: str) -> tuple[float, float]:
    """The most memory after any of 128 tokens, and the weights at so many bytes each, in MB."""
    import glassformer as gf

    for module in ("glassformer.model", "glassformer.engines.cpu.engine"):
        import_module(module)
    imports = megabytes("RssAnon")
    model = gf.load(name, precision=precision, device="cpu")
    most = max(megabytes("RssAnon") for _ in model.stream("The cat sat on", min_tokens=128, max_tokens=128))
    weights = model.plan.parameters
    return most - imports, weights * BYTES_A_WEIGHT[precision] / 1e6


def growth(tokens: int, precision: str) -> float:
    """How far the peak rises, in MB, while a model whose weights are packed reads a prompt."""
    import glassformer as gf

    model = gf.load(SMOL, precision=precision, device="cpu")
    model.predict(" the")
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5", encoding="ascii")  # forgets the peak
    before = megabytes("VmHWM")
    model.predict(" the" * tokens)
    return megabytes("VmHWM") - before


def in_new_process(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def report(name: str, precision: str, remark: str = "") -> None:
    used, weights = in_new_process(measure, name, precision)
    print(f"{name} {precision}{remark}: {used:.0f} MB, {used / weights:.2f} times {weights:.0f} MB", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as kernels:
        os.environ["NUMBA_CACHE_DIR"] = kernels
        report(SMOL, "int8", ", in the process that compiles the kernels")
        for name in (SMOL, GPT2, GRANITE):
            for precision in BYTES_A_WEIGHT:
                report(name, precision)
        for tokens in (400, 4000):
            print(f"{SMOL} int8, a prompt of {tokens:,} tokens: {in_new_process(growth, tokens, 'int8'):.0f} MB more")


if __name__ == "__main__":
    main()
