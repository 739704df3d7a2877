"""`glassformer translate 我爱北京 -m translator` in a new process: warm, against `import torch`; and the first time."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

TRANSLATE = ["-m", "glassformer", "translate", "我爱北京", "-m", "translator"]


def seconds(arguments: list[str], **environment: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], env=os.environ | environment, check=True, capture_output=True)
    return time.perf_counter() - start


def first_time(checkout: Path) -> float:
    with tempfile.TemporaryDirectory() as kernels:
        return seconds(TRANSLATE, NUMBA_CACHE_DIR=kernels, PYTHONPATH=str(checkout.resolve() / "src"))


def report(title: str, rounds: list[tuple[float, float]], other: str) -> None:
    ratios, (own, theirs) = [first / second for first, second in rounds], map(median, zip(*rounds, strict=True))
    spread = f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
    print(f"{title}: {own:.2f} s, {spread} of {other}'s {theirs:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--older", type=Path, help="another checkout, to compare the first time with")
    older, here = parser.parse_args().older, Path(__file__).parents[1]
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    seconds(TRANSLATE)
    report("Warm", [(seconds(TRANSLATE), seconds(["-c", "import torch"])) for _ in range(9)], "import torch")
    if older:
        report("First time", [(first_time(here), first_time(older)) for _ in range(3)], str(older))
    else:
        print(f"First time: {first_time(here):.1f} s")


if __name__ == "__main__":
    main()
