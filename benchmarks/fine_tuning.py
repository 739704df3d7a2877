"""Fine-tuning a classifier, beside `transformers` in bf16 with shuffled, padded batches.

Both take the same sample of the file's rows, cut to the same length, for one pass with AdamW. Only real tokens count,
and the clock counts training steps only. They take turns, each in a new process. On a CPU whose bf16 is slow, where it
would be an easy win, `transformers` runs in fp32 too.
"""

import argparse
import json
import multiprocessing
import random
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

import torch

import glassformer as gf
from glassformer.data.datasets import read_dataset
from glassformer.data.layout import Layout
from glassformer.training.loop.hardware import matmul_type

MODEL, BATCH_ROWS = "google-bert/bert-base-chinese", 16
Rows = list[tuple[str, str]]


def with_transformers(rows: Rows, length: int, bf16: bool) -> float:
    import transformers as tf

    tf.logging.set_verbosity_error()
    tf.utils.logging.disable_progress_bar()
    labels, tokenizer = sorted({label for _, label in rows}), tf.AutoTokenizer.from_pretrained(MODEL)
    model = tf.AutoModelForSequenceClassification.from_pretrained(MODEL, num_labels=len(labels)).train()
    optimiser = torch.optim.AdamW(model.parameters(), lr=5e-5, fused=True)
    tokens, seconds = 0, 0.0
    for first in range(0, len(rows), BATCH_ROWS):
        texts, answers = zip(*rows[first : first + BATCH_ROWS], strict=True)
        inputs = tokenizer(list(texts), padding=True, truncation=True, max_length=length, return_tensors="pt")
        start = time.perf_counter()
        with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
            loss = model(**inputs, labels=torch.tensor([labels.index(answer) for answer in answers])).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        optimiser.zero_grad()
        seconds += time.perf_counter() - start
        tokens += int(inputs["attention_mask"].sum())
    return tokens / seconds


def with_glassformer(rows: Rows, length: int) -> float:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file, some in {"train.json": rows, "valid.json": rows[:2]}.items():
            (folder / file).write_text(json.dumps([{"text": x, "label": y} for x, y in some]), encoding="utf-8")
        # The batch size of a default run on the whole file; a sample alone would get a smaller one.
        options = {"from_model": MODEL, "epochs": 1, "length": length, "batch_tokens": 1536, "device": "cpu"}
        gf.train(
            "classify", folder / "train.json", folder / "m", valid=folder / "valid.json", progress=False, **options
        )
        return json.loads((folder / "m/metrics.json").read_bytes())["tokens_per_second"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="Chinese texts with labels")
    parser.add_argument("--rows", type=int, default=192)
    parser.add_argument("--length", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    records = list(read_dataset("classify", arguments.file, Layout()).records)
    peers = {"transformers bf16": partial(with_transformers, bf16=True)}
    if matmul_type("auto", torch.device("cpu")) == torch.float32:
        peers["transformers fp32"] = partial(with_transformers, bf16=False)
    rounds: list[dict[str, float]] = []
    for seed in range(arguments.rounds):
        rows, rates = [(one.text, one.answer) for one in random.Random(seed).sample(records, arguments.rows)], {}
        for name, contender in {"Glassformer": with_glassformer, **peers}.items():
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                rates[name] = process.submit(contender, rows, arguments.length).result()
            print(f"{name}: {rates[name]:.0f} real tokens a second", flush=True)
        rounds.append(rates)
    for name in peers:
        print(f"median ratio to {name}: {median(rates['Glassformer'] / rates[name] for rates in rounds):.2f}")


if __name__ == "__main__":
    main()
