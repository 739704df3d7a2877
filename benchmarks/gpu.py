"""Decoding and training on a GPU in bf16, beside `transformers`. The weights are random, so nothing is downloaded."""

import argparse
import json
import random
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import torch
import transformers as tf
from tokenizers import Tokenizer, models, pre_tokenizers

import glassformer as gf

# The shape of SmolLM2-135M.
SHAPE = {"hidden_size": 576, "intermediate_size": 1536, "num_attention_heads": 9, "num_key_value_heads": 3}
VOCABULARY, PROMPT, NEW, LENGTH = 49152, 16, 128, 512


def write_model(folder: Path, layers: int) -> None:
    config = tf.LlamaConfig(**SHAPE, num_hidden_layers=layers, vocab_size=VOCABULARY, tie_word_embeddings=True)
    tf.LlamaForCausalLM(config).save_pretrained(folder)
    numbers = Tokenizer(models.WordLevel({str(number): number for number in range(VOCABULARY)}, "0"))
    numbers.pre_tokenizer = pre_tokenizers.Whitespace()
    tf.PreTrainedTokenizerFast(tokenizer_object=numbers, eos_token="2").save_pretrained(folder)


def words(count: int) -> str:
    return " ".join(map(str, random.choices(range(100, VOCABULARY), k=count)))


def rate(amount: int, run: Callable[[], object]) -> float:
    """`run` must wait for the device."""
    start = time.perf_counter()
    run()
    return amount / (time.perf_counter() - start)


def decoders(folder: Path, device: str, engine: str) -> list[Callable[[], float]]:
    ours, prompt = gf.load(folder, engine=engine, precision="bf16", device=device), words(PROMPT)
    theirs = tf.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16).to(device)
    ids = torch.tensor([ours.tokenize(prompt).ids], device=device)
    return [
        lambda: rate(NEW, lambda: ours.generate(prompt, min_tokens=NEW, max_tokens=NEW)),
        lambda: rate(NEW, lambda: theirs.generate(ids, min_new_tokens=NEW, max_new_tokens=NEW).tolist()),
    ]


def trainers(folder: Path, device: str, rows: int, steps: int) -> list[Callable[[], float]]:
    (file := folder / "text.txt").write_text("\n".join(words(100) for _ in range(2000)), encoding="utf-8")
    model = tf.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).to(device).train()
    optimiser = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)

    def ours() -> float:
        options = {"length": LENGTH, "batch_tokens": rows * LENGTH, "precision": "bf16"}
        options |= {"from_model": folder, "steps": steps, "device": device, "overwrite": True, "progress": False}
        gf.train("lm", file, folder / "run", **options)
        return json.loads((folder / "run/metrics.json").read_bytes())["tokens_per_second"]

    def theirs() -> None:
        for _ in range(steps):
            ids = torch.randint(VOCABULARY, (rows, LENGTH)).to(device)
            with torch.autocast(torch.device(device).type, torch.bfloat16):
                model(ids, labels=ids, use_cache=False).loss.backward()
            norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimiser.step()
            optimiser.zero_grad()
        norm.item()

    return [ours, lambda: rate(steps * rows * LENGTH, theirs)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    for name, usual in {"layers": 30, "rows": 16, "steps": 30, "rounds": 3}.items():
        parser.add_argument(f"--{name}", type=int, default=usual)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        write_model(folder := Path(name), arguments.layers)
        pairs = {f"Decode, {engine}": decoders(folder, arguments.device, engine) for engine in ("auto", "graph")}
        pairs["Training"] = trainers(folder, arguments.device, arguments.rows, arguments.steps)
        for title, (ours, theirs) in pairs.items():
            _warm_up, *rounds = [(ours(), theirs()) for _ in range(1 + arguments.rounds)]
            own, other = map(median, zip(*rounds, strict=True))
            ratio = median(first / second for first, second in rounds)
            print(f"{title}: {own:,.0f} tokens a second, {ratio:.2f} times transformers' {other:,.0f}", flush=True)


if __name__ == "__main__":
    main()
