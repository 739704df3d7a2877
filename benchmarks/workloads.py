"""The workloads, for Glassformer and for `transformers`. Both sides go from text to the answer."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

SMOL, GPT2 = "HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"

# SmolLM2 is published in bf16, so our fp32 keeps it in two bytes a weight. This contender is made to use four.
WIDENED = ", 4 bytes"

# Each of these is one token in every model below.
WORDS = "the old man and his young son went to see one small house near water with their good friend last week".split()  # noqa: SIM905
CHARACTERS = "我把苹果放在桌子上它很圆小明总是能够快速理解复杂的数学问题"


@dataclass(frozen=True)
class Workload:
    title: str
    model: str
    tokens_in: int  # for each text, special tokens included
    tokens_out: int = 0  # 0: only encode
    texts: int = 1
    beams: int = 1
    unit: Literal["new tokens", "tokens", "sentences"] = "tokens"

    @property
    def amount(self) -> int:
        """Units done in one run."""
        return self.texts * {"new tokens": self.tokens_out, "tokens": self.tokens_in, "sentences": 1}[self.unit]

    def inputs(self, count_tokens: Callable[[str], int]) -> list[str]:
        parts, space = (CHARACTERS, "") if "chinese" in self.model else (WORDS, " ")
        texts = []
        for first in range(self.texts):
            pieces = [parts[(first + at) % len(parts)] for at in range(self.tokens_in)]
            while count_tokens(space + space.join(pieces)) > self.tokens_in:
                pieces.pop()
            texts.append(space + space.join(pieces))
        if {count_tokens(text) for text in texts} != {self.tokens_in}:
            raise ValueError(f"Could not make texts of {self.tokens_in} tokens for {self.model}.")
        return texts


WORKLOADS = {
    "decode-smollm2": Workload("Decode, SmolLM2-135M", SMOL, 16, 128, unit="new tokens"),
    "decode-gpt2": Workload("Decode, GPT-2", GPT2, 16, 128, unit="new tokens"),
    "prompt": Workload("Prompt, SmolLM2-135M", SMOL, 512, 1),
    "translate": Workload("Translate, t5-small", "google-t5/t5-small", 24, 24, texts=16, beams=4, unit="sentences"),
    "encode": Workload("Encode, bert-base-chinese", "google-bert/bert-base-chinese", 128, texts=16),
}


def with_glassformer(workload: Workload, precision: str) -> Callable[[], object]:
    import glassformer as gf

    model = gf.load(workload.model, precision=precision.removesuffix(WIDENED), device="cpu")
    if precision.endswith(WIDENED):
        checkpoint = model.checkpoint
        model.checkpoint = replace(checkpoint, weights={name: x.float() for name, x in checkpoint.weights.items()})
    texts, new = workload.inputs(lambda text: len(model.tokenize(text).ids)), workload.tokens_out
    if not new:
        return lambda: model.embed(texts)
    return lambda: model.generate(texts, min_tokens=new, max_tokens=new, beams=workload.beams)


def with_transformers(workload: Workload, precision: str) -> Callable[[], object]:
    import torch
    import transformers as tf

    tf.logging.set_verbosity_error()
    tf.utils.logging.disable_progress_bar()
    writer = tf.AutoModelForSeq2SeqLM if "t5" in workload.model else tf.AutoModelForCausalLM
    dtype, new = {"fp32": torch.float32, "bf16": torch.bfloat16}[precision], workload.tokens_out
    model = (writer if new else tf.AutoModel).from_pretrained(workload.model, dtype=dtype).eval()
    tokenizer = tf.AutoTokenizer.from_pretrained(workload.model)
    texts = workload.inputs(lambda text: len(tokenizer(text).input_ids))

    @torch.inference_mode()
    def run() -> object:
        inputs = tokenizer(texts, return_tensors="pt")
        if not new:
            return model(**inputs).last_hidden_state.mean(dim=1)
        options = {"min_new_tokens": new, "max_new_tokens": new, "num_beams": workload.beams, "do_sample": False}
        return tokenizer.batch_decode(model.generate(**inputs, **options))

    return run


LIBRARIES = {"transformers": with_transformers, "glassformer": with_glassformer}
