"""A workload in each library, from text to the answer.

As a program, it prepares one contender, and then runs it once for each line of its input. It imports only that library.
A line that names a text and a file asks for the numbers by which its error is judged instead.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from resident import megabytes
from workloads import SAMPLING, THREADS, WIDENED, WORKLOADS, Workload

# It takes a function to call as each token is written. Only a workload that leaves out its prompt's time needs that.
Run = Callable[[Callable[[], None]], object]

CONVERTED = Path(sys.prefix) / "converted"
WINDOWS, WINDOW_TOKENS = 4, 512
SOURCE, TARGET = "translate English to German: The old man sat by the water.", "Der alte Mann saß am Wasser."


class Entry(NamedTuple):
    run: Run
    # A decoder's logits after these ids. An encoder's mean vectors, or a translator's log-probabilities of TARGET.
    numbers: Callable[[list[int]], Any]


def with_glassformer(workload: Workload, precision: str) -> Entry:
    import glassformer as gf

    # These texts repeat themselves, so guessing would flatter us. An older checkout has no such option.
    no_guessing = {"draft": False} if "draft" in gf.load.__kwdefaults__ else {}
    model = gf.load(workload.model, precision=precision.partition(",")[0], device="cpu", **no_guessing)
    if precision.endswith(WIDENED):
        from glassformer.checkpoints.arrays import widened

        model.checkpoint.stored.update({name: widened(x) for name, x in model.checkpoint.arrays.items()})
    texts, new = workload.inputs(lambda text: len(model.tokenize(text).ids)), workload.tokens_out
    options = {"min_tokens": new, "max_tokens": new, "beams": workload.beams}
    options |= {"temperature": 1, "top_p": 0.9, "seed": 0} if precision.endswith(SAMPLING) else {}

    def run(tick: Callable[[], None]) -> object:
        if workload.skips_prompt:
            return [tick() for _ in model.stream(texts[0], **options)]
        return model.generate(texts, **options) if new else model.embed(texts)

    def numbers(ids: list[int]) -> Any:
        if "t5" in workload.model:
            return model.score(SOURCE, TARGET).log_probabilities
        return model.logits(gf.Tokens(ids)) if new else model.embed(texts)

    return Entry(run, numbers)


def with_transformers(workload: Workload, precision: str) -> Entry:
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

    @torch.inference_mode()
    def numbers(ids: list[int]) -> Any:
        if "t5" in workload.model:
            pair = tokenizer(SOURCE, text_target=TARGET, return_tensors="pt")
            return model(**pair).logits.float().log_softmax(-1).gather(-1, pair.labels[..., None]).flatten()
        return model(torch.tensor([ids])).logits[0].float() if new else run(lambda: None)

    return Entry(run, numbers)


def with_ctranslate2(workload: Workload, precision: str) -> Entry:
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

    def numbers(ids: list[int]) -> Any:
        if kind is ct.Translator:
            source, target = (tokenizer.convert_ids_to_tokens(tokenizer(text).input_ids) for text in (SOURCE, TARGET))
            return model.score_batch([source], [target[:-1]])[0].log_probs  # it adds the end token itself
        return np.array(model.forward_batch([ids]))[0] if new else run(None)

    return Entry(run, numbers)


def with_onnx_runtime(workload: Workload, precision: str) -> Entry:
    import onnxruntime

    from onnx_file import onnx_file

    (tokenizer, texts), options = _tokenizer_and_texts(workload), onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(onnx_file(workload.model, precision, CONVERTED), options)

    def run(_: object) -> object:
        return session.run(None, dict(tokenizer(texts, return_tensors="np")))[0].mean(axis=1)

    return Entry(run, run)


def with_llama_cpp(workload: Workload, precision: str) -> Entry:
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

    def numbers(ids: list[int]) -> Any:
        options.n_ctx = len(ids)
        fresh, batch = llama.llama_init_from_model(model, options), llama.llama_batch_init(len(ids), 0, 1)
        batch.n_tokens = len(ids)
        for at, token in enumerate(ids):
            batch.token[at], batch.pos[at], batch.n_seq_id[at], batch.seq_id[at][0], batch.logits[at] = (
                token,
                at,
                1,
                0,
                1,
            )
        if llama.llama_decode(fresh, batch):
            raise RuntimeError("llama.cpp could not decode.")
        logits = np.ctypeslib.as_array(llama.llama_get_logits(fresh), [len(ids), vocabulary]).copy()
        llama.llama_free(fresh)
        return logits

    return Entry(run, numbers)


def _tokenizer_and_texts(workload: Workload) -> tuple[Any, list[str]]:
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(workload.model)
    return tokenizer, workload.inputs(lambda text: len(tokenizer(text).input_ids))


LIBRARIES = {
    "Glassformer": with_glassformer,
    "transformers": with_transformers,
    "CTranslate2": with_ctranslate2,
    "llama.cpp": with_llama_cpp,
    "ONNXRuntime": with_onnx_runtime,
}


def timed(run: Run, skips_prompt: bool) -> dict[str, float]:
    times = [time.perf_counter()]
    run(lambda: times.append(time.perf_counter()))
    seconds = time.perf_counter() - times[1 if skips_prompt else 0]
    return {"seconds": seconds, "megabytes": megabytes("VmHWM")}


def save_numbers(entry: Entry, workload: Workload, text: str, file: str) -> None:
    import numpy as np

    if "t5" in workload.model or not workload.tokens_out:
        np.save(file, np.asarray(entry.numbers([])))
        return
    tokenizer, _ = _tokenizer_and_texts(workload)
    ids = tokenizer(Path(text).read_text(encoding="utf-8")[:100_000]).input_ids[: WINDOWS * WINDOW_TOKENS]
    windows = [ids[first : first + WINDOW_TOKENS] for first in range(0, len(ids), WINDOW_TOKENS)]
    np.save(file, np.concatenate([np.asarray(entry.numbers(window)) for window in windows]))


def main(name: str, library: str, precision: str) -> None:
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # whatever a library prints stays out of the replies
    workload = WORKLOADS[name]
    entry = LIBRARIES[library](workload, precision)
    for line in sys.stdin:
        reply = (
            save_numbers(entry, workload, *json.loads(line))
            if line.strip()
            else timed(entry.run, workload.skips_prompt)
        )
        print(json.dumps(reply), file=replies)


if __name__ == "__main__":
    main(*sys.argv[1:])
