"""Training from scratch against nanoGPT's CPU recipe, on the characters of tiny Shakespeare.

Both learn from the first 90% and are scored on the last tenth, in nats a character, over windows that do not overlap.
The clock counts training steps only. Glassformer gets a twelfth of the baseline's time, and then all of it.
"""

import argparse
import json
import math
import tempfile
import time
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import glassformer as gf

WIDTH, HEADS, LAYERS, CONTEXT, BATCH = 128, 4, 4, 64, 12
STEPS, WARM_UP, PEAK_RATE, LAST_RATE = 2000, 100, 1e-3, 1e-4


class BaselineBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH, bias=False) for _ in range(2))
        self.qkv, self.join = nn.Linear(WIDTH, 3 * WIDTH, bias=False), nn.Linear(WIDTH, WIDTH, bias=False)
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH, bias=False), nn.Linear(4 * WIDTH, WIDTH, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = (one.unflatten(-1, (HEADS, -1)).transpose(1, 2) for one in self.qkv(self.norms[0](x)).chunk(3, -1))
        x = x + self.join(F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2))
        return x + self.down(F.gelu(self.up(self.norms[1](x))))


class Baseline(nn.Module):
    """Learned positions, pre-LayerNorm, GELU, a tied head, no biases and no dropout."""

    def __init__(self, vocabulary: int) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(vocabulary, WIDTH), nn.Embedding(CONTEXT, WIDTH)
        self.blocks = nn.Sequential(*(BaselineBlock() for _ in range(LAYERS)), nn.LayerNorm(WIDTH, bias=False))
        for name, tensor in self.named_parameters():
            if tensor.dim() == 2:
                nn.init.normal_(tensor, std=0.02 / math.sqrt(2 * LAYERS if "join" in name or "down" in name else 1))

    def forward(self, windows: Tensor) -> Tensor:
        """The mean loss on windows [B, CONTEXT + 1]."""
        logits = F.linear(self.blocks(self.tokens(windows[:, :-1]) + self.positions.weight), self.tokens.weight)
        return F.cross_entropy(logits.flatten(0, 1), windows[:, 1:].flatten())


def run_baseline(train: str, test: str) -> tuple[float, float]:
    """Its seconds and its loss."""
    torch.manual_seed(0)
    numbers = {character: number for number, character in enumerate(sorted({*train, *test}))}
    train_ids, test_ids = (torch.tensor([numbers[character] for character in text]) for text in (train, test))
    model, windows = Baseline(len(numbers)), train_ids.unfold(0, CONTEXT + 1, 1)
    groups = [
        {"params": [tensor for tensor in model.parameters() if tensor.dim() == axes], "weight_decay": decay}
        for axes, decay in ((2, 0.1), (1, 0.0))
    ]
    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.99))
    start = time.perf_counter()
    for step in range(STEPS):
        cosine = (1 + math.cos(math.pi * (step - WARM_UP) / (STEPS - WARM_UP))) / 2
        rate = PEAK_RATE * (step + 1) / WARM_UP if step < WARM_UP else LAST_RATE + cosine * (PEAK_RATE - LAST_RATE)
        for group in optimiser.param_groups:
            group["lr"] = rate
        model(windows[torch.randint(len(windows), (BATCH,))]).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        optimiser.zero_grad()
    seconds = time.perf_counter() - start
    with torch.no_grad():
        return seconds, model(test_ids.unfold(0, CONTEXT + 1, CONTEXT)).item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="tinyshakespeare/input.txt")
    text = parser.parse_args().file.read_text(encoding="utf-8")
    train, test = text[: int(0.9 * len(text))], text[int(0.9 * len(text)) :]
    allowed, loss = run_baseline(train, test)
    print(f"nanoGPT's recipe   {allowed:6.1f} s  loss {loss:.3f}", flush=True)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "train.txt").write_text(train, encoding="utf-8")
        (folder / "test.txt").write_text(test, encoding="utf-8")
        for share in (12, 1):
            out = folder / f"model-{share}"
            model = gf.train("lm", folder / "train.txt", out, minutes=allowed / share / 60, progress=False)
            if len(model.tokenize(test).ids) != len(test):
                raise ValueError("A token is not a character here, so the losses cannot be compared.")
            loss, run = gf.evaluate(model, folder / "test.txt")["loss"], json.loads((out / "metrics.json").read_bytes())
            shape = f"{run['parameters']:,} parameters, {run['steps']} steps, context {model.spec.context}"
            print(f"Glassformer, 1/{share:<2}  {run['seconds']:6.1f} s  loss {loss:.3f}  ({shape})", flush=True)


if __name__ == "__main__":
    main()
