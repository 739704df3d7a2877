"""Sentences to click, which suit a model's job and its language."""

from dataclasses import dataclass

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.hub import BUILTIN_FOLDER
from glassformer.explain.trace import Trace
from glassformer.tasks.labels import takes_pairs
from glassformer.text.pairs import Pair


@dataclass(frozen=True)
class Example:
    text: str
    word: str | None = None  # the one to select


_APPLE = Example("我把苹果放在桌子上，它很圆", "它")
# As their template has them.
_REQUESTS = [Example("写一首五言绝句，要有月字。\n"), Example("写一首七言绝句，要有花字。\n")]
_BUILT_IN = {
    "poet": [Example("床前明月"), Example("白日依山尽，黄河入"), Example("春江")],
    "poet-tuned": _REQUESTS,
    "poet-preferred": _REQUESTS,
    "poet-experts": [Example("白日依山尽，黄河入"), Example("床前明月"), Example("春江")],
    "reader": [Example("床前明[MASK]光"), Example("我想喝一杯[MASK]。"), _APPLE],
    "translator": [Example("我爱北京", "love"), Example("小明喜欢小红。"), Example("我把苹果放在桌子上。")],
}
_ANIMAL = Example("The animal did not cross the street because it was too tired.", "it")
_CHINESE = {
    "masked-token": [_APPLE, Example("小明很聪明，他总是能够快速理解复杂的数学问题。", "他"), Example("我爱[MASK]京")],
    "next-token": [Example("床前明月"), _APPLE],
    "sentence-label": [Example("房间很干净，服务也好"), Example("等了一个小时，再也不来了")],
    "token-label": [Example("小明在北京大学读书")],
    "span": [Example(str(Pair("小明在哪里读书？", "小明今年二十岁，在北京大学读书。")))],
    "none": [_APPLE],
}
_ENGLISH = {
    "masked-token": [_ANIMAL, Example("Paris is the [MASK] of France.")],
    "next-token": [Example("The cat sat on"), _ANIMAL],
    "sentence-label": [Example("The film was not bad at all."), Example("I wanted to like it, but I could not.")],
    "token-label": [Example("Ada Lovelace was born in London.")],
    "span": [Example(str(Pair("Where was she born?", "Ada Lovelace was born in London in 1815.")))],
    "none": [_ANIMAL],
}
_PAIRS = (
    [Example(str(Pair("一个人在弹吉他。", "有人在演奏乐器。")))],
    [Example(str(Pair("A man plays a guitar.", "Someone makes music.")))],
)


def examples_for(checkpoint: Checkpoint) -> list[Example]:
    """Those whose every character the model knows. A model with a token for each of 苹果 gets Chinese first."""
    head = str(checkpoint.plan.head.kind)
    if checkpoint.folder.parent == BUILTIN_FOLDER:
        return _BUILT_IN[checkpoint.folder.name]
    tokenizer = checkpoint.tokenizers.source
    chinese, english = _CHINESE[head], _ENGLISH[head]
    if takes_pairs(checkpoint):
        chinese, english = _PAIRS
    elif checkpoint.plan.kind == "encoder-decoder" and head == "next-token":
        task = "translate English to German: " * (checkpoint.family.name == "T5")
        chinese, english = [Example("我爱北京")], [Example(f"{task}I love Beijing.")]
    examples = chinese + english if len(tokenizer.bare_ids(["苹果"])[0]) <= 2 else english + chinese
    known = [one for one in examples if not any(map(tokenizer.is_unknown, tokenizer.ids(one.text)))]
    return (known or examples)[:4]


def example_word(trace: Trace) -> str | None:
    """The word to select if the text is an example. A translation may turn out not to have it."""
    texts = list(trace.texts.values())
    word = next((one.word for one in examples_for(trace.origin.checkpoint) if one.text == texts[0]), None)
    return word if word and any(word in text for text in texts) else None
