"""LoRA on a decoder's conversations, beside peft with `transformers`; or with --memory, the most that a run holds.

Both take the same conversations for one pass, with factors of the same rank on the same layers, and learn the replies.
peft has shuffled, padded batches, as in its trainers, and also single conversations, which need no padding. Only real
tokens count, and the clock counts training steps only. They take turns, each in a new process.
"""

import argparse
import json
import multiprocessing
import random
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import torch

import glassformer as gf
from glassformer.data.datasets import read_dataset
from glassformer.data.layout import Layout
from glassformer.training.loop.hardware import matmul_type

RANK, BATCH_ROWS, BATCH_TOKENS, LENGTH = 8, 4, 1024, 1024
Talks = list[list[Any]]


def with_peft(name: str, talks: Talks, dtype: torch.dtype, rows: int) -> float:
    import peft
    import transformers as tf

    tf.logging.set_verbosity_error()
    tf.utils.logging.disable_progress_bar()
    tokenizer, base = tf.AutoTokenizer.from_pretrained(name), tf.AutoModelForCausalLM.from_pretrained(name, dtype=dtype)
    model = peft.get_peft_model(base, peft.LoraConfig(r=RANK, target_modules="all-linear", task_type="CAUSAL_LM"))
    learning = [tensor for tensor in model.train().parameters() if tensor.requires_grad]
    optimiser, tokens, seconds = torch.optim.AdamW(learning, lr=1e-4, fused=True), 0, 0.0
    for first in range(0, len(talks), rows):
        some = talks[first : first + rows]
        inputs = tokenizer.apply_chat_template(
            some, padding=True, truncation=True, max_length=LENGTH, return_tensors="pt"
        )
        labels = inputs["input_ids"].masked_fill(inputs["attention_mask"] == 0, -100)
        for row, talk in zip(labels, some, strict=True):
            row[: len(tokenizer.apply_chat_template(talk[:-1], add_generation_prompt=True)["input_ids"])] = -100
        start = time.perf_counter()
        with torch.autocast("cpu", torch.bfloat16, enabled=dtype == torch.bfloat16):
            loss = model(**inputs, labels=labels, use_cache=False).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(learning, 1.0)
        optimiser.step()
        optimiser.zero_grad()
        seconds += time.perf_counter() - start
        tokens += int(inputs["attention_mask"].sum())
    return tokens / seconds


def with_glassformer(name: str, talks: Talks, precision: str = "auto") -> float:
    with tempfile.TemporaryDirectory() as place:
        folder = Path(place)
        for file, some in {"train.json": talks, "valid.json": talks[:1]}.items():
            (folder / file).write_text(json.dumps([{"messages": talk} for talk in some]), encoding="utf-8")
        options: dict[str, Any] = {"lora": RANK, "epochs": 1, "length": LENGTH, "batch_tokens": BATCH_TOKENS}
        options |= {"valid": folder / "valid.json", "precision": precision, "device": "cpu", "progress": False}
        gf.train("chat", folder / "train.json", folder / "m", from_model=name, **options)
        return json.loads((folder / "m/metrics.json").read_bytes())["tokens_per_second"]


def memory(name: str, talks: Talks, precision: str) -> None:
    """With one conversation of the full length. Linux only."""
    longest = [
        talks[0][0],
        {"role": "assistant", "content": " ".join(talk[-1]["content"] for talk in talks * 20)[:9000]},
    ]
    rate = with_glassformer(name, [*talks, longest], precision)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"{peak:.2f} GB at the most, mapped weights included; {rate:.0f} tokens a second")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="conversations")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--rows", type=int, default=24)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--precision", default="auto", help="of the matmuls, for both")
    parser.add_argument("--memory", action="store_true")
    arguments = parser.parse_args()
    talks = [list(record.messages) for record in read_dataset("chat", arguments.file, Layout()).records]
    if arguments.memory:
        memory(arguments.model, random.Random(0).sample(talks, arguments.rows), arguments.precision)
        return
    dtype = matmul_type(arguments.precision, torch.device("cpu"))
    peers = {f"peft, {rows} at a time": partial(with_peft, dtype=dtype, rows=rows) for rows in (BATCH_ROWS, 1)}
    rounds: list[dict[str, float]] = []
    for seed in range(arguments.rounds):
        some, rates = random.Random(seed).sample(talks, arguments.rows), {}
        for name, contender in {
            "Glassformer": partial(with_glassformer, precision=arguments.precision),
            **peers,
        }.items():
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                rates[name] = process.submit(contender, arguments.model, some).result()
            print(f"{name}: {rates[name]:.0f} real tokens a second in {dtype}", flush=True)
        rounds.append(rates)
    for name in peers:
        ratios = [rates["Glassformer"] / rates[name] for rates in rounds]
        print(f"To {name}: {median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")


if __name__ == "__main__":
    main()
