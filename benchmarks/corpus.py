"""Memory beyond mapped files while `train lm` reads, tokenises and learns from a 1 GB corpus. Linux only."""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from resident import megabytes


def write_corpus(path: Path, samples: list[Path], size: int) -> None:
    """Each line joins the halves of two of the samples' lines, so that few repeat."""
    lines = [line for sample in samples for line in sample.read_text(encoding="utf-8").splitlines() if line]
    firsts = [line[: len(line) // 2].encode() for line in lines]
    seconds = [f"{line[len(line) // 2 :]}\n".encode() for line in lines]
    draw = random.Random(0)
    with path.open("wb") as file:
        while file.tell() < size:
            file.writelines(map(bytes.__add__, draw.choices(firsts, k=10_000), draw.choices(seconds, k=10_000)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", type=Path, nargs="+", help="UTF-8 text")
    parser.add_argument("--megabytes", type=int, default=1000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write_corpus(corpus := Path(folder, "corpus.txt"), arguments.samples, arguments.megabytes * 10**6)
        command = [sys.executable, "-m", "glassformer", "train", "lm", str(corpus), "--out", f"{folder}/model"]
        most, start = 0.0, time.monotonic()
        with subprocess.Popen(command) as process:
            while process.poll() is None:
                most = max(most, megabytes("RssAnon", "VmSwap", process=process.pid))
                time.sleep(0.05)
    if process.returncode:
        sys.exit(process.returncode)
    print(f"At most {most:.0f} MB of anonymous memory, in {time.monotonic() - start:.0f} s")


if __name__ == "__main__":
    main()
