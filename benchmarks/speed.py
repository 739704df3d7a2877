"""Time Glassformer beside llama.cpp, CTranslate2 and `transformers`. `make bench` installs those, and runs this.

Each contender has a process of its own. They take turns, round after round, so that a noisy machine
slows them alike. A ratio is the median, over the rounds, of the ratios within a round.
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

from limits import least_seconds
from workloads import THREADS, WIDENED, WORKLOADS

OURS, BASELINE = "Glassformer", "transformers fp32"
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
    "decode-experts": ["llama.cpp Q8_0"],
    "prompt-experts": ["llama.cpp Q8_0"],
    "translate": ["CTranslate2 int8"],
    "encode": ["CTranslate2 int8"],
    "start": [],
}


@dataclass
class Contender:
    workload: str
    name: str  # a library, a space and a precision
    python: Path
    rates: list[float] = field(default_factory=list)
    megabytes: float = 0
    _process: subprocess.Popen[str] | None = None

    def run(self) -> float:
        """Once. Returns its rate."""
        time.sleep(0.2)  # let the last contender's threads fall asleep
        start, process = time.perf_counter(), self._process or self._start()
        assert process.stdin and process.stdout
        print(file=process.stdin, flush=True)
        if not (line := process.stdout.readline()):
            self._log.seek(0)
            sys.exit(f"{self._log.read()[-2000:]}\n{self.name} failed.")
        reply, workload = json.loads(line), WORKLOADS[self.workload]
        self.megabytes = reply["megabytes"]
        if workload.unit == "starts":
            reply["seconds"] = time.perf_counter() - start
            self.close()
        return workload.amount / reply["seconds"]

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


def measure(workload: str, python: Path, rounds: int) -> list[Contender]:
    precisions = ["fp32", "bf16", "int8"] + ["fp32" + WIDENED] * (workload == "decode-smollm2")
    names = (BASELINE, *PEERS[workload], *(f"{OURS} {precision}" for precision in precisions))
    contenders = [Contender(workload, name, python) for name in names]
    with ExitStack() as stack:
        for contender in contenders:
            stack.enter_context(closing(contender)).run()  # warms up
        for _ in range(rounds):
            for contender in contenders:
                contender.rates.append(contender.run())
    return contenders


def report(contenders: list[Contender]) -> None:
    workload = WORKLOADS[contenders[0].workload]
    peers = [one for one in contenders if not one.name.startswith(OURS)]
    print(f"\n{workload.title}: {workload.unit} a second, as the median (lowest to highest)")
    for one in contenders:
        print(f"  {one.name:26}{_spread(one.rates, '.4g'):28}{one.megabytes:5.0f} MB at most", end="")
        if one not in peers and workload.unit != "starts":
            seconds, limit = least_seconds(workload, one.name.removeprefix(f"{OURS} "))
            print(f", {seconds * median(one.rates) / workload.amount:.0%} of the {limit} limit", end="")
        print(flush=True)
        for peer in peers * (one not in peers):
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
    arguments = parser.parse_args()
    results = []
    for name in arguments.only:
        results.append(measure(name, arguments.python, arguments.rounds))
        report(results[-1])
    if arguments.chart:
        chart(results, arguments.chart)


if __name__ == "__main__":
    main()
