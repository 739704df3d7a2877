"""What the benchmarks run."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

THREADS = int(os.environ.get("OMP_NUM_THREADS", 2))
SMOL, GPT2 = "HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"
SMOL_LARGE = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"  # 32 experts, of which a token takes 8

# SmolLM2 is published in bf16, so our fp32 keeps it in two bytes a weight. This contender is made to use four.
WIDENED = ", 4 bytes"
SAMPLING = ", top_p 0.9"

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
    unit: Literal["new tokens", "tokens", "sentences", "starts"] = "tokens"
    skips_prompt: bool = False  # the clock starts at the first new token

    @property
    def amount(self) -> int:
        """Units done in one run."""
        new = self.tokens_out - self.skips_prompt
        return self.texts * {"new tokens": new, "tokens": self.tokens_in}.get(self.unit, 1)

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
    "decode-long": Workload(
        "Decode after 2,000 tokens, SmolLM2-135M", SMOL, 2000, 129, unit="new tokens", skips_prompt=True
    ),
    "prompt": Workload("Prompt, SmolLM2-135M", SMOL, 512, 1),
    "decode-large": Workload("Decode, SmolLM2-1.7B", SMOL_LARGE, 16, 33, unit="new tokens", skips_prompt=True),
    "prompt-large": Workload("Prompt, SmolLM2-1.7B", SMOL_LARGE, 256, 1),
    "decode-experts": Workload(
        "Decode, Granite 1B with 400M active", GRANITE, 16, 65, unit="new tokens", skips_prompt=True
    ),
    "prompt-experts": Workload("Prompt, Granite 1B with 400M active", GRANITE, 512, 1),
    "translate": Workload("Translate, t5-small", "google-t5/t5-small", 24, 24, texts=16, beams=4, unit="sentences"),
    "encode": Workload("Encode, bert-base-chinese", "google-bert/bert-base-chinese", 128, texts=16),
    "start": Workload("New process to first token, GPT-2", GPT2, 16, 1, unit="starts"),
}
