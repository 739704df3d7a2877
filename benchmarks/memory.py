"""Anonymous memory while decoding, beyond the imports, against the size of the weights. Linux only."""

import multiprocessing
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path

from workloads import GPT2, SMOL

BYTES_A_WEIGHT = {"fp32": 4, "bf16": 2, "int8": 1}


def anonymous_megabytes() -> float:
    lines = Path("/proc/self/status").read_text(encoding="ascii").splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("RssAnon")) * 1024 / 1e6


def measure(name: str, precision: str) -> tuple[float, float]:
    """The most memory after any of 128 tokens, and the weights at so many bytes each, in MB."""
    import glassformer as gf
    from glassformer.checkpoints.skeleton import count_parameters

    for module in ("glassformer.model", "glassformer.fast.engine"):
        import_module(module)
    imports = anonymous_megabytes()
    model = gf.load(name, precision=precision, device="cpu")
    most = max(anonymous_megabytes() for _ in model.stream("The cat sat on", min_tokens=128, max_tokens=128))
    weights = count_parameters(model.spec)
    return most - imports, weights * BYTES_A_WEIGHT[precision] / 1e6


def report(name: str, precision: str, remark: str = "") -> None:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        used, weights = process.submit(measure, name, precision).result()
    print(f"{name} {precision}{remark}: {used:.0f} MB, {used / weights:.2f} times {weights:.0f} MB", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as kernels:
        os.environ["NUMBA_CACHE_DIR"] = kernels
        report(SMOL, "int8", ", in the process that compiles the kernels")
        for name in (SMOL, GPT2):
            for precision in BYTES_A_WEIGHT:
                report(name, precision)


if __name__ == "__main__":
    main()
