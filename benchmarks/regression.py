"""Time this checkout beside another, such as that of the last release: `python benchmarks/regression.py FOLDER TEXT`.

Each has a process of its own, and they take turns. Above 1, this checkout is the faster.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import torch

import glassformer as gf
from contenders import timed, with_glassformer
from workloads import GPT2, THREADS, WORDS, WORKLOADS

BERT = "google-bert/bert-base-chinese"
# A task, and its options. The sizes are given, so that both train the same model on the same batches.
TRAININGS = {
    "train-small-lm": ("lm", {"steps": 25, "spec": {"width": 96, "layers": 4}}),
    "train-lm": ("lm", {"steps": 8, "spec": {"width": 256, "layers": 4}}),
    "train-mlm": ("mlm", {"steps": 10, "spec": {"width": 192, "layers": 4}}),
    "train-translate": ("translate", {"steps": 10, "spec": {"width": 192, "layers": 3}}),
    "fine-tune-bert": ("mlm", {"steps": 3, "from_model": BERT, "batch_tokens": 512}),
}
CASES = [
    *(f"{name} {precision}" for name in WORKLOADS for precision in ("fp32", "int8")),
    "trace",
    "own-loop",
    *TRAININGS,
]


def training(name: str, text: Path, folder: Path) -> Callable[[], float]:
    (task, options), lines = TRAININGS[name], text.read_text(encoding="utf-8").splitlines()[:6000]
    records = [{"source": line, "target": line.upper()} if task == "translate" else {"text": line} for line in lines]
    (file := folder / "data.json").write_text(json.dumps([one for one in records if all(one.values())]), "utf-8")
    (valid := folder / "valid.json").write_text(json.dumps(records[:2]), "utf-8")

    def run() -> float:
        gf.train(task, file, folder / "run", valid=valid, overwrite=True, progress=False, device="cpu", **options)
        return 1 / json.loads((folder / "run/metrics.json").read_bytes())["tokens_per_second"]

    return run


def prepare(case: str, text: Path, folder: Path) -> Callable[[], float]:
    """A function that does the work once, and returns its cost."""
    if case in TRAININGS:
        return training(case, text, folder)
    if case == "own-loop":
        network = gf.Transformer(gf.Spec(vocabulary=500, width=128, heads=4, decoder_layers=4, positions="rotary"))
        return lambda: timed(lambda _: network(torch.randint(500, (8, 512))).sum().backward(), False)["seconds"]
    if case == "trace":
        model = gf.load(GPT2, device="cpu")
        return lambda: timed(lambda _: model.trace(" ".join(WORDS * 6)), False)["seconds"]
    name, precision = case.split()
    run = with_glassformer(WORKLOADS[name], precision).run
    return lambda: timed(run, WORKLOADS[name].skips_prompt)["seconds"]


class Checkout:
    def __init__(self, folder: Path, case: str, text: Path) -> None:
        self._command = [sys.executable, __file__, folder, text, "--worker", case]
        self._environment = os.environ | {"PYTHONPATH": str(folder / "src"), "OMP_NUM_THREADS": str(THREADS)}
        self._environment["HF_ASSETS_CACHE"] = str(folder / "build/assets")  # or each would replace the other's int8
        self._is_start, self._process = case.startswith("start"), None

    def cost(self) -> float:
        time.sleep(0.2)  # let the other's threads fall asleep
        start, pipes = time.perf_counter(), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = self._process or subprocess.Popen(self._command, text=True, env=self._environment, **pipes)
        print(file=self._process.stdin, flush=True)
        cost = float(self._process.stdout.readline())
        if self._is_start:
            cost = time.perf_counter() - start
            self.close()
        return cost

    def close(self) -> None:
        if self._process:
            self._process.communicate()
        self._process = None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the other checkout")
    parser.add_argument("text", type=Path, help="some thousands of lines to train on")
    parser.add_argument("--rounds", type=int, default=8)
    parser.add_argument("--only", default="", help="the cases whose names hold this")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.worker:
        with tempfile.TemporaryDirectory() as folder:
            run = prepare(arguments.worker, arguments.text, Path(folder))
            for _ in sys.stdin:
                print(run(), flush=True)
        return
    for case in (case for case in CASES if arguments.only in case):
        this, other = (Checkout(one, case, arguments.text) for one in (Path(__file__).parents[1], arguments.other))
        ratios = []
        for turn in range(1 + arguments.rounds):  # the first warms up
            costs = {one: one.cost() for one in ((this, other) if turn % 2 else (other, this))}
            ratios += [costs[other] / costs[this]] * (turn > 0)
        this.close()
        other.close()
        print(f"{case:22}{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})", flush=True)


if __name__ == "__main__":
    main()
