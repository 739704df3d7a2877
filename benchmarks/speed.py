"""Time Glassformer beside llama.cpp, CTranslate2 and `transformers`. `make bench` installs those, and runs this.

Each contender has a process of its own. They take turns, round after round, so that a noisy machine
slows them alike. A ratio is the median, over the rounds, of the ratios within a round. Each contender's
error is against `transformers` in fp32.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch

from limits import least_seconds
from workloads import SAMPLING, THREADS, WIDENED, WORKLOADS

OURS, BASELINE = "Glassformer", "transformers fp32"
LLAMA_CPP = ["llama.cpp Q8_0", "llama.cpp Q4_0", "llama.cpp Q4_K_M"]
PEERS = {
    "decode-smollm2": ["llama.cpp F32", "llama.cpp Q8_0", "CTranslate2 int8"],
    "decode-gpt2": ["CTranslate2 int8"],
    "decode-long": ["llama.cpp Q8_0"],
    "prompt": [
        "transformers bf16",
        "CTranslate2 fp32",
        "CTranslate2 int8",
        *(f"llama.cpp {kind}" for kind in ("F32", "BF16", "Q8_0")),
    ],
    "decode-large": LLAMA_CPP,
    "prompt-large": LLAMA_CPP,
    "decode-experts": ["llama.cpp Q8_0"],
    "prompt-experts": ["llama.cpp Q8_0"],
    "translate": ["CTranslate2 int8"],
    "encode": ["CTranslate2 int8", "ONNXRuntime fp32", "ONNXRuntime int8"],
    "start": [],
}
WITH_ERRORS = ("decode-smollm2", "decode-gpt2", "decode-large", "decode-experts", "translate", "encode")
# For a CPU that has more. ONNX Runtime has no such switch, and llama.cpp must be built to match.
AVX2_ONLY = {
    "NUMBA_CPU_NAME": "x86-64-v3",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+f16c",
    "ATEN_CPU_CAPABILITY": "avx2",
    **dict.fromkeys(("ONEDNN_MAX_CPU_ISA", "MKL_ENABLE_INSTRUCTIONS", "CT2_FORCE_CPU_ISA"), "AVX2"),
}


@dataclass
class Contender:
    workload: str
    name: str  # a library, a space and a precision
    python: Path
    rates: list[float] = field(default_factory=list)
    shares: list[float] = field(default_factory=list)  # of what the machine allowed just afterwards
    limit: str = ""
    megabytes: float = 0
    error: str = ""
    _process: subprocess.Popen[str] | None = None

    def run(self) -> float:
        """Once. Returns its rate."""
        time.sleep(0.2)  # let the last contender's threads fall asleep
        start = time.perf_counter()
        reply, workload = self._ask(""), WORKLOADS[self.workload]
        self.megabytes = reply["megabytes"]
        if workload.unit == "starts":
            reply["seconds"] = time.perf_counter() - start
            self.close()
        return workload.amount / reply["seconds"]

    def numbers(self, text: Path) -> np.ndarray:
        with tempfile.TemporaryDirectory() as folder:
            self._ask(json.dumps([str(text), file := f"{folder}/numbers.npy"]))
            return np.load(file)

    def _ask(self, request: str) -> Any:
        process = self._process or self._start()
        assert process.stdin and process.stdout
        print(request, file=process.stdin, flush=True)
        if not (line := process.stdout.readline()):
            self._log.seek(0)
            sys.exit(f"{self._log.read()[-2000:]}\n{self.name} failed.")
        return json.loads(line)

    def close(self) -> None:
        if self._process:
            self._process.communicate()
            self._log.close()
        self._process = None

    def _start(self) -> subprocess.Popen[str]:
        command = [self.python, Path(__file__).with_name("contenders.py"), self.workload, *self.name.split(" ", 1)]
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._log}
        self._process = subprocess.Popen(
            command, text=True, env=os.environ | {"OMP_NUM_THREADS": str(THREADS)}, **pipes
        )
        return self._process


def measure(workload: str, python: Path, rounds: int, text: Path | None) -> list[Contender]:
    precisions = ["fp32", "int8", "int4"] + ["bf16"] * ("large" not in workload)  # which is the same as fp32 there
    precisions += ["fp32" + WIDENED, "int8" + SAMPLING] * (workload == "decode-smollm2")
    names = (BASELINE, *PEERS[workload], *(f"{OURS} {precision}" for precision in sorted(precisions)))
    contenders = [Contender(workload, name, python) for name in names]
    with ExitStack() as stack:
        for contender in contenders:
            stack.enter_context(closing(contender)).run()  # warms up
        for _ in range(rounds):
            for contender in contenders:
                contender.rates.append(contender.run())
                if contender.name in (f"{OURS} fp32", f"{OURS} int8") and workload != "start":
                    seconds, contender.limit = least_seconds(WORKLOADS[workload], contender.name.split()[1])
                    contender.shares.append(seconds * contender.rates[-1] / WORKLOADS[workload].amount)
        if text and workload in WITH_ERRORS:
            exact = contenders[0].numbers(text)
            for contender in contenders[1:]:
                contender.error = _error(workload, contender.numbers(text), exact)
    return contenders


def _error(workload: str, own: np.ndarray, exact: np.ndarray) -> str:
    if workload == "encode":
        return f"mean vector off by {np.mean(np.linalg.norm(own - exact, axis=1) / np.linalg.norm(exact, axis=1)):.1%}"
    if workload == "translate":
        return f"a token's log-probability off by {np.mean(abs(own - exact[: len(own)])):.4f}"
    p, q = (torch.from_numpy(logits).log_softmax(dim=1) for logits in (exact, own))
    divergence, same = (p.exp() * (p - q)).sum(dim=1).mean().clamp(min=0), np.mean(own.argmax(1) == exact.argmax(1))
    return f"KL {divergence:.4f}, same top token {same:.0%}"


def report(contenders: list[Contender]) -> None:
    workload = WORKLOADS[contenders[0].workload]
    peers = [one for one in contenders if not one.name.startswith(OURS)]
    print(f"\n{workload.title}: {workload.unit} a second, as the median (lowest to highest)")
    for one in contenders:
        print(f"  {one.name:30}{_spread(one.rates, '.4g'):28}{one.megabytes:5.0f} MB at most", end="")
        if one.shares:
            print(f", {_spread(one.shares, '.0%')} of the {one.limit} limit", end="")
        print(f", {one.error}" * bool(one.error), flush=True)
        greedy = [other for other in contenders if other.name + SAMPLING == one.name]
        for peer in greedy or peers * (one not in peers):
            ratios = [own / other for own, other in zip(one.rates, peer.rates, strict=True)]
            print(f"      {_spread(ratios, '.2f')} times {peer.name}")


def chart(results: list[list[Contender]], path: Path) -> None:
    from matplotlib.figure import Figure

    heights = [len(contenders) for contenders in results]
    figure = Figure((7.5, 0.2 * sum(heights) + 0.45 * len(heights)), layout="constrained")
    for axes, contenders in zip(
        figure.subplots(len(results), height_ratios=heights, squeeze=False)[:, 0], results, strict=True
    ):
        workload, rates = WORKLOADS[contenders[0].workload], [median(one.rates) for one in contenders]
        colours = ["#6b46c1" if one.name.startswith(OURS) else "#a3a3a8" for one in contenders]
        bars = axes.barh([one.name for one in contenders], rates, color=colours)
        axes.bar_label(bars, [f"{rate:.3g}" if rate < 100 else f"{rate:,.0f}" for rate in rates], padding=3, fontsize=8)
        axes.set_title(f"{workload.title}: {workload.unit} a second", loc="left", fontsize=9, fontweight="bold")
        axes.set(xticks=[], xlim=(0, 1.1 * max(rates)), ylim=(len(rates) - 0.5, -0.5), frame_on=False)
        axes.tick_params(length=0, labelsize=8)
    figure.savefig(path, dpi=110)


def _spread(values: list[float], style: str) -> str:
    return f"{median(values):{style}} ({min(values):{style}} to {max(values):{style}})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--python", type=Path, default=Path(".venv-peers/bin/python"), help="one with all contenders")
    parser.add_argument("--chart", type=Path, help="a picture to write")
    parser.add_argument("--text", type=Path, default=Path("docs/reading.md"), help="English prose, to measure KL on")
    parser.add_argument("--no-errors", dest="text", action="store_const", const=None)
    parser.add_argument("--avx2", action="store_true", help="leave newer instructions unused")
    arguments = parser.parse_args()
    os.environ.update(AVX2_ONLY if arguments.avx2 else {})
    results = []
    for name in arguments.only:
        results.append(measure(name, arguments.python, arguments.rounds, arguments.text))
        report(results[-1])
    if arguments.chart:
        chart(results, arguments.chart)


if __name__ == "__main__":
    main()
