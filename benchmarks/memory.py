"""Memory while decoding, against the size of the weights, and against length. Linux only."""

import argparse
import ctypes
import json
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
from importlib import import_module
from pathlib import Path
from typing import Any

from resident import megabytes
from workloads import GPT2, GRANITE, SMOL

BYTES_A_WEIGHT = {"fp32": 4, "bf16": 2, "int8": 1, "int4": 0.5}
QWEN_7B = {"model_type": "qwen2", "architectures": ["Qwen2ForCausalLM"], "vocab_size": 152_064, "hidden_size": 3584}
QWEN_7B |= {"intermediate_size": 18_944, "num_hidden_layers": 28, "num_attention_heads": 28, "num_key_value_heads": 4}


def measure(name: str, precision: str) -> tuple[float, float]:
    """The most memory after any of 128 tokens, and the weights at so many bytes each, in MB."""
    import glassformer as gf

    for module in ("glassformer.model", "glassformer.engines.cpu.engine"):
        import_module(module)
    imports = megabytes("RssAnon")
    model = gf.load(name, precision=precision, device="cpu")
    most = max(megabytes("RssAnon") for _ in model.stream("The cat sat on", min_tokens=128, max_tokens=128))
    weights = model.plan.parameters
    return most - imports, weights * BYTES_A_WEIGHT[precision] / 1e6


def growth(tokens: int, precision: str) -> float:
    """How far the peak rises, in MB, while a model whose weights are packed reads a prompt."""
    import glassformer as gf

    model = gf.load(SMOL, precision=precision, device="cpu")
    model.predict(" the")
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5", encoding="ascii")  # forgets the peak
    before = megabytes("VmHWM")
    model.predict(" the" * tokens)
    return megabytes("VmHWM") - before


def write_large(folder: Path) -> None:
    """Random bf16 weights in the shape of Qwen2.5-7B, a file for each tensor, with SmolLM2's tokenizer."""
    import torch
    import transformers as tf
    from safetensors.torch import save_file

    (config := tf.AutoConfig.for_model(**QWEN_7B)).save_pretrained(folder)
    tf.AutoTokenizer.from_pretrained(SMOL).save_pretrained(folder)
    with torch.device("meta"):
        shapes = {name: x.shape for name, x in tf.AutoModelForCausalLM.from_config(config).state_dict().items()}
    numbers = (0.02 * torch.randn(max(shape.numel() for shape in shapes.values()) + len(shapes))).bfloat16()
    for first, (name, shape) in enumerate(shapes.items()):
        weight = numbers[first:][: shape.numel()].view(shape) + ("norm" in name)
        save_file({name: weight}, folder / f"{name}.safetensors")
    index = {"weight_map": {name: f"{name}.safetensors" for name in shapes}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index), encoding="utf-8")


def peak_of_large(folder: Path) -> str:
    """All anonymous memory, from loading to the last token, looked at 50 times a second."""
    import glassformer as gf

    def write() -> None:
        gf.load(folder, precision="int4").generate(" the" * 100, min_tokens=32, max_tokens=32)

    most, start = 0.0, time.perf_counter()
    writing = ThreadPoolExecutor(1).submit(write)
    while not wait([writing], 0.02).done:
        most = max(most, megabytes("RssAnon"))
    writing.result()
    return f"{most:,.0f} MB, {time.perf_counter() - start:.0f} s"


def in_new_process(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def report(name: str, precision: str, remark: str = "") -> None:
    used, weights = in_new_process(measure, name, precision)
    print(f"{name} {precision}{remark}: {used:.0f} MB, {used / weights:.2f} times {weights:.0f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", action="store_true", help="only int4 at Qwen2.5-7B's shape. Needs 20 GB of disk")
    if parser.parse_args().large:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["HF_ASSETS_CACHE"] = f"{folder}/assets"
            in_new_process(write_large, Path(folder))
            for time_ in ("first", "second"):
                print(f"The {time_} time: {in_new_process(peak_of_large, Path(folder))}", flush=True)
        return
    with tempfile.TemporaryDirectory() as kernels:
        os.environ["NUMBA_CACHE_DIR"] = kernels
        report(SMOL, "int8", ", in the process that compiles the kernels")
        for name in (SMOL, GPT2, GRANITE):
            for precision in BYTES_A_WEIGHT:
                report(name, precision)
        for tokens in (400, 4000):
            print(f"{SMOL} int8, a prompt of {tokens:,} tokens: {in_new_process(growth, tokens, 'int8'):.0f} MB more")


if __name__ == "__main__":
    main()
