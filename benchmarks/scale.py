"""How time and memory grow with tables and documents, and a search of 100,000 passages. Linux only.

It fails if ten times the input takes over 12 times the time, or if a larger table takes over a quarter more memory.
"""

import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch

import glassformer as gf
from glassformer.retrieval.index import Index
from glassformer.tasks.search import query_vector
from workloads import CHARACTERS

PASSAGES, FILES = 100_000, 1000
MOST_TIME, MOST_MEMORY = 12, 1.25  # of the larger input, over that of the smaller
LONG_CELL = 29_000  # characters


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # the most that it held


def command(*words: object) -> Cost:
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "glassformer", *map(str, words)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    peak = 0
    while process.poll() is None:  # the system's own count would begin at what this process holds
        lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
        peak = max([peak, *(int(line.split()[1]) for line in lines if line.startswith("VmHWM"))])
        time.sleep(0.02)
    if process.returncode:
        sys.exit(f"{words[0]} failed.")
    return Cost(time.perf_counter() - start, peak / 1000)


def sentence(length: int) -> str:
    return "".join(random.choices(CHARACTERS, k=length)) + "。"


def random_model(folder: Path, **fields: object) -> Path:
    reader = gf.load("reader")
    spec = gf.Spec(vocabulary=reader.spec.vocabulary, heads=4, encoder_layers=1, **fields)
    reader.with_network(gf.Transformer(spec)).save(folder)
    return folder


def compare(name: str, sizes: tuple[int, int], measure: Callable[[int], Cost], level: bool) -> bool:
    """Prints both costs and their ratios. Returns whether the time is linear and, if it is to be, the memory level."""
    small, large = map(measure, sizes)
    time_ratio, memory_ratio = large.seconds / small.seconds, large.megabytes / small.megabytes
    holds = time_ratio <= MOST_TIME * sizes[1] / sizes[0] / 10 and (memory_ratio <= MOST_MEMORY or not level)
    print(
        f"{name}, {sizes[0]:,} and {sizes[1]:,}: {small.seconds:.1f} and {large.seconds:.1f} s (x{time_ratio:.1f}), "
        f"{small.megabytes:.0f} and {large.megabytes:.0f} MB (x{memory_ratio:.2f}){'' if holds else '  TOO MUCH'}",
        flush=True,
    )
    return holds


def tables(folder: Path) -> Iterator[bool]:
    classifier = random_model(folder / "classifier", width=128, head="sentence-label", labels=("good", "bad"))
    narrow = random_model(folder / "narrow-classifier", width=32, head="sentence-label", labels=("good", "bad"))
    tagger = random_model(folder / "tagger", width=32, head="token-label", labels=("O", "B-NAME", "I-NAME"))
    command("classify", "好", "-m", classifier)  # compiles the kernels
    print(f"Starting, which each time below includes: {command('classify', '好', '-m', classifier).seconds:.1f} s")

    def answer(verb: str, model: Path, suffix: str, lengths: tuple[int, int], rows: int) -> Cost:
        lines = (f"{number},{sentence(random.randint(*lengths))}\n" for number in range(rows))
        (folder / "in.csv").write_text("id,text\n" + "".join(lines), encoding="utf-8")
        return command(verb, "--file", folder / "in.csv", "-m", model, "-o", folder / f"out.{suffix}")

    for suffix in ("csv", "xlsx"):
        measure = partial(answer, "classify", classifier, suffix, (10, 90))
        yield compare(f"classify, rows from CSV to {suffix}", (10_000, 100_000), measure, level=True)
    for verb, model in (("embed", narrow), ("classify", narrow), ("entities", tagger)):
        measure = partial(answer, verb, model, "csv", (LONG_CELL, LONG_CELL))
        yield compare(f"{verb}, cells of {LONG_CELL:,} characters", (8, 64), measure, level=True)


def documents(folder: Path) -> Iterator[bool]:
    model = random_model(folder / "narrow", width=32, head="none")

    def index(write: Callable[[int], str], characters: int) -> Cost:
        with tempfile.TemporaryDirectory(dir=folder) as name:
            (file := Path(name, "document.md")).write_text(write(characters), encoding="utf-8")
            return command("index", file, "--out", Path(name, "index"), "-m", model)

    def prose(characters: int) -> str:
        return "\n\n".join(sentence(24) * 4 for _ in range(characters // 102))

    def dots(characters: int) -> str:
        return f"目录{'.' * characters}7"

    def blank_lines(characters: int) -> str:
        return "# 标题" + "\n" * characters + sentence(24)

    for write, characters in ((prose, 200_000), (dots, 200_000), (blank_lines, 500_000)):
        name = f"index, characters of {write.__name__.replace('_', ' ')}"
        yield compare(name, (characters, 10 * characters), partial(index, write), level=False)


def search(folder: Path) -> None:
    """The vectors are as wide as MiniLM's."""
    model = gf.load(random_model(folder / "embedder", width=384, ffn_width=64, head="none", context=16))
    (folder / "docs").mkdir()
    for number in range(FILES):
        text = "\n\n".join(sentence(8) for _ in range(PASSAGES // FILES))
        (folder / "docs" / f"{number}.txt").write_text(text, encoding="utf-8")
    making = ("index", folder / "docs", "--out", folder / "index", "-m", model.name)
    print("Indexing: {:.1f} s, {:.0f} MB".format(*command(*making)), f"; again: {command(*making)[0]:.1f} s", sep="")
    times = []
    for _ in range(9):
        vector, start = query_vector(model.checkpoint, model.engine(), sentence(8)), time.perf_counter()
        (index := Index(folder / "index")).check_made_by(model)
        index.nearest(vector, 5)
        times.append(1000 * (time.perf_counter() - start))
    spread = f"{statistics.median(times):.0f} ms ({min(times):.0f} to {max(times):.0f})"
    print(f"Opening and searching {len(index.vectors):,} passages: {spread}")


if __name__ == "__main__":
    random.seed(0)
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as name:
        results = [*tables(Path(name)), *documents(Path(name))]
        search(Path(name))
    if not all(results):
        sys.exit("Time or memory grew too fast.")
