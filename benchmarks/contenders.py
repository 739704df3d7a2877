"""A workload in each library, from text to the answer.

As a program, it prepares one contender, and then runs it once for each line of its input. It imports only that library.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from resident import megabytes
from workloads import THREADS, WIDENED, WORKLOADS, Workload

# It takes a function to call as each token is written. Only a workload that leaves out its prompt's time needs that.
Run = Callable[[Callable[[], None]], object]

CONVERTED = Path(sys.prefix) / "converted"


def with_glassformer(workload: Workload, precision: str) -> Run:
    import torch

    import glassformer as gf

    torch.set_num_threads(THREADS)
    model = gf.load(workload.model, precision=precision.removesuffix(WIDENED), device="cpu")
    if precision.endswith(WIDENED):
        model.checkpoint.weights.update({name: x.float() for name, x in model.checkpoint.weights.items()})
    texts, new = workload.inputs(lambda text: len(model.tokenize(text).ids)), workload.tokens_out
    if not new:
        return lambda _: model.embed(texts)
    if workload.skips_prompt:
        return lambda tick: [tick() for _ in model.stream(texts[0], min_tokens=new, max_tokens=new)]
    return lambda _: model.generate(texts, min_tokens=new, max_tokens=new, beams=workload.beams)


def with_transformers(workload: Workload, precision: str) -> Run:
    import torch
    import transformers as tf

    torch.set_num_threads(THREADS)
    writer = tf.AutoModelForSeq2SeqLM if "t5" in workload.model else tf.AutoModelForCausalLM
    dtype, new = {"fp32": torch.float32, "bf16": torch.bfloat16}[precision], workload.tokens_out
    tokenizer, texts = _tokenizer_and_texts(workload)
    model = (writer if new else tf.AutoModel).from_pretrained(workload.model, dtype=dtype).eval()

    @torch.inference_mode()
    def run(tick: Callable[[], None]) -> object:
        inputs = tokenizer(texts, return_tensors="pt")
        if not new:
            return model(**inputs).last_hidden_state.mean(dim=1)
        options = {"min_new_tokens": new, "max_new_tokens": new, "num_beams": workload.beams, "do_sample": False}
        ticking = tf.LogitsProcessorList([lambda _, scores: tick() or scores] * workload.skips_prompt)
        return tokenizer.batch_decode(model.generate(**inputs, **options, logits_processor=ticking))

    return run


def with_ctranslate2(workload: Workload, precision: str) -> Run:
    import ctranslate2 as ct
    import numpy as np

    tokenizer, texts = _tokenizer_and_texts(workload)
    new, folder = workload.tokens_out, CONVERTED / workload.model
    if not folder.exists():
        ct.converters.TransformersConverter(workload.model).convert(str(folder))
    kind = ct.Translator if "t5" in workload.model else ct.Generator if new else ct.Encoder
    model = kind(str(folder), compute_type={"fp32": "float32", "int8": "int8"}[precision], intra_threads=THREADS)

    def run(_: object) -> object:
        tokens = [tokenizer.convert_ids_to_tokens(ids) for ids in tokenizer(texts).input_ids]
        if not new:
            return np.array(model.forward_batch(tokens).last_hidden_state).mean(axis=1)
        if kind is ct.Generator:
            results = model.generate_batch(tokens, min_length=new, max_length=new, include_prompt_in_result=False)
            return [tokenizer.decode(one.sequences_ids[0]) for one in results]
        results = model.translate_batch(
            tokens, beam_size=workload.beams, min_decoding_length=new, max_decoding_length=new
        )
        return [tokenizer.convert_tokens_to_string(one.hypotheses[0]) for one in results]

    return run


def with_llama_cpp(workload: Workload, precision: str) -> Run:
    """Through its C interface, so that no time goes to the Python wrapper's sampling."""
    import llama_cpp as llama
    import numpy as np

    from gguf_file import gguf_file

    tokenizer, (text,) = _tokenizer_and_texts(workload)
    llama.llama_backend_init()
    path = gguf_file(workload.model, precision, CONVERTED)
    model = llama.llama_model_load_from_file(bytes(path), llama.llama_model_default_params())
    options = llama.llama_context_default_params()
    options.n_ctx, options.n_threads, options.n_threads_batch = workload.tokens_in + 256, THREADS, THREADS
    context, vocabulary = llama.llama_init_from_model(model, options), len(tokenizer)

    def run(tick: Callable[[], None]) -> object:
        llama.llama_memory_clear(llama.llama_get_memory(context), False)
        ids, written = tokenizer(text).input_ids, []
        for _ in range(workload.tokens_out):
            tokens = (llama.llama_token * len(ids))(*ids)
            if llama.llama_decode(context, llama.llama_batch_get_one(tokens, len(ids))):
                raise RuntimeError("llama.cpp could not decode.")
            ids = [int(np.ctypeslib.as_array(llama.llama_get_logits_ith(context, -1), [vocabulary]).argmax())]
            written += ids
            tick()
        return tokenizer.decode(written)

    return run


def _tokenizer_and_texts(workload: Workload) -> tuple[Any, list[str]]:
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(workload.model)
    return tokenizer, workload.inputs(lambda text: len(tokenizer(text).input_ids))


LIBRARIES = {
    "Glassformer": with_glassformer,
    "transformers": with_transformers,
    "CTranslate2": with_ctranslate2,
    "llama.cpp": with_llama_cpp,
}


def timed(run: Run, skips_prompt: bool) -> dict[str, float]:
    times = [time.perf_counter()]
    run(lambda: times.append(time.perf_counter()))
    seconds = time.perf_counter() - times[1 if skips_prompt else 0]
    return {"seconds": seconds, "megabytes": megabytes("VmHWM")}


def main(name: str, library: str, precision: str) -> None:
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # whatever a library prints stays out of the replies
    workload = WORKLOADS[name]
    run = LIBRARIES[library](workload, precision)
    for _ in sys.stdin:
        print(json.dumps(timed(run, workload.skips_prompt)), file=replies)


if __name__ == "__main__":
    main(*sys.argv[1:])
