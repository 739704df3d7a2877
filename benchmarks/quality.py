"""What bf16 and int8 cost: perplexity on a text of your choice, against fp32."""

import argparse
import math
from pathlib import Path

import torch

import glassformer as gf
from glassformer.data.text_files import read_text
from workloads import GPT2, SMOL

WINDOW_CHARACTERS = 1500


def perplexity(model: gf.Model, windows: list[str]) -> tuple[float, int]:
    loss, count = 0.0, 0
    for window in windows:
        following = torch.tensor(model.tokenize(window).ids[1:])
        loss += torch.nn.functional.cross_entropy(model.logits(window)[:-1], following, reduction="sum").item()
        count += len(following)
    return math.exp(loss / count), count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="English text")
    parser.add_argument("--windows", type=int, default=24, help=f"of {WINDOW_CHARACTERS} characters, from the start")
    arguments = parser.parse_args()
    text = read_text(arguments.file)[: arguments.windows * WINDOW_CHARACTERS]
    windows = [text[start : start + WINDOW_CHARACTERS] for start in range(0, len(text), WINDOW_CHARACTERS)]
    for name in (GPT2, SMOL):
        exact, count = perplexity(gf.load(name, device="cpu"), windows)
        print(f"{name}, {count} tokens: fp32 {exact:.3f}")
        for precision in ("bf16", "int8"):
            rounded, _ = perplexity(gf.load(name, precision=precision, device="cpu"), windows)
            print(f"  {precision} {rounded:.3f} ({rounded / exact - 1:+.2%})", flush=True)


if __name__ == "__main__":
    main()
