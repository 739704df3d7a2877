"""Time Glassformer beside `transformers`.

Each contender has a process of its own. They take turns, round after round, so that a noisy machine
slows them alike. A ratio is the median, over the rounds, of the ratios within a round.
"""

import argparse
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache
from statistics import median

from workloads import LIBRARIES, SMOL, WIDENED, WORKLOADS

BASELINE = ("transformers", "fp32")
CONTENDERS = [BASELINE, ("transformers", "bf16"), *(("glassformer", kind) for kind in ("fp32", "bf16", "int8"))]


@cache
def _prepared(name: str, library: str, precision: str) -> Callable[[], object]:
    run = LIBRARIES[library](WORKLOADS[name], precision)
    run()  # warm up
    return run


def _rate(name: str, library: str, precision: str) -> float:
    run = _prepared(name, library, precision)
    time.sleep(0.2)  # let the last contender's threads fall asleep
    start = time.perf_counter()
    run()
    return WORKLOADS[name].amount / (time.perf_counter() - start)


def _memory_gigabytes_a_second() -> float:
    """The limit on writing: each token reads every weight once."""
    import torch

    numbers = torch.ones(128 << 20)
    start = time.perf_counter()
    for _ in range(8):
        numbers.sum()
    return 8 * numbers.nbytes / (time.perf_counter() - start) / 1e9


def measure(name: str, rounds: int) -> tuple[dict[tuple[str, str], list[float]], list[float]]:
    """Each contender's rate in each round, and the speed of memory in each round."""
    contenders = CONTENDERS + [("glassformer", "fp32" + WIDENED)] * (WORKLOADS[name].model == SMOL)
    rates: dict[tuple[str, str], list[float]] = {contender: [] for contender in contenders}
    reads = []
    with ExitStack() as stack:
        context = multiprocessing.get_context("spawn")
        processes = {one: stack.enter_context(ProcessPoolExecutor(1, context)) for one in contenders}
        for _ in range(rounds):
            for contender, process in processes.items():
                rates[contender].append(process.submit(_rate, name, *contender).result())
            reads.append(processes[BASELINE].submit(_memory_gigabytes_a_second).result())
    return rates, reads


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    for name in arguments.only:
        print(f"\n{WORKLOADS[name].title}, {WORKLOADS[name].unit} a second")
        print(f"{'':26}{'median':>9}{'range':>20}{'ratio':>8}{'range':>15}", flush=True)
        rates, reads = measure(name, arguments.rounds)
        for contender, own in rates.items():
            ratios = [rate / base for rate, base in zip(own, rates[BASELINE], strict=True)]
            print(
                f"{' '.join(contender):26}{median(own):9.1f}{f'{min(own):.1f} - {max(own):.1f}':>20}"
                f"{median(ratios):8.2f}{f'{min(ratios):.2f} - {max(ratios):.2f}':>15}",
            )
        print(f"{'memory reads, GB/s':26}{median(reads):9.1f}{f'{min(reads):.1f} - {max(reads):.1f}':>20}", flush=True)


if __name__ == "__main__":
    main()
