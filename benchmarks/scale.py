"""A table of 10,000 rows and of 100,000 through a small classifier, and a search of 100,000 passages. Linux only."""

import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

import glassformer as gf
from glassformer.retrieval.index import Index
from glassformer.tasks.search import query_vector
from workloads import CHARACTERS

PASSAGES, FILES = 100_000, 1000


def command(*words: object) -> tuple[float, float]:
    """Its seconds, and the most megabytes that it held."""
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
    return time.perf_counter() - start, peak / 1000


def sentence(length: int) -> str:
    return "".join(random.choices(CHARACTERS, k=length)) + "。"


def random_model(folder: Path, **fields: object) -> Path:
    reader = gf.load("reader")
    spec = gf.Spec(vocabulary=reader.spec.vocabulary, heads=4, encoder_layers=1, **fields)
    reader.with_network(gf.Transformer(spec)).save(folder)
    return folder


def tables(folder: Path) -> None:
    model = random_model(folder / "classifier", width=128, head="sentence-label", labels=("good", "bad"))
    command("classify", "好", "-m", model)  # compiles the kernels
    for suffix in ("csv", "xlsx"):
        for rows in (10_000, 100_000):
            lines = (f"{number},{sentence(random.randint(10, 90))}\n" for number in range(rows))
            (folder / "in.csv").write_text("id,text\n" + "".join(lines), encoding="utf-8")
            seconds, megabytes = command(
                "classify", "--file", folder / "in.csv", "-m", model, "-o", folder / f"out.{suffix}"
            )
            print(f"{rows:,} rows from CSV to {suffix}: {seconds:.1f} s, {megabytes:.0f} MB", flush=True)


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
        tables(Path(name))
        search(Path(name))
