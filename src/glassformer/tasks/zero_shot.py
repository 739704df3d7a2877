"""Labels that a model was never trained on: it is asked whether each fits the text."""

from collections.abc import Sequence
from itertools import chain, permutations

import numpy as np

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.decoding.scores import best, softmax
from glassformer.engines.interface import Engine, Floats
from glassformer.errors import GlassformerError
from glassformer.tasks.inputs import check_text, describe, name_text, split_texts
from glassformer.tasks.labels import Label
from glassformer.tasks.lists import Text
from glassformer.tasks.scoring import score
from glassformer.tasks.windows import window_logits, windowed_batches
from glassformer.text.pairs import Pair
from glassformer.text.script import has_chinese
from glassformer.text.tokenizer import Tokens

MOST_LABELS = 1000  # the model runs once for each

# For labels without Chinese characters, and for labels with them.
_HYPOTHESES = ("This example is {}.", "这个例子是{}。")
_REQUESTS = (
    "{text}\n\nWhich label fits the text above: {labels}? Answer with the label alone.",
    "{text}\n\n上面这段话属于哪一类：{labels}？只回答类别的名字。",
)
_SLACK = 8  # tokens: a piece of a text may be cut into others once it stands in a request


def classify_as(
    checkpoint: Checkpoint, engine: Engine, texts: Sequence[Text], labels: object, hypothesis: str | None, long: str
) -> list[list[Label]]:
    """The scores are a softmax over these labels."""
    names, plan = _checked(labels), checkpoint.plan
    plain = [check_text(text, name_text(texts, index)) for index, text in enumerate(texts)]
    entailment = [at for at, name in enumerate(plan.head.labels) if name.lower().startswith("entail")]
    if entailment and plan.head.pooling:
        pairs = [Pair(text, claim) for text in plain for claim in _claims(names, hypothesis)]
        read = window_logits(checkpoint, engine, pairs, long)
        logits = np.array([pair.mean(rows)[0, entailment[0]] for pair, rows in read])
    elif plan.head.kind == "next-token" and (checkpoint.tokenizers.chat_template or len(plan.stacks) > 1):
        if hypothesis is not None:
            raise GlassformerError("A hypothesis is for an entailment model. Leave it out for this one.")
        logits = np.array(_replies(checkpoint, engine, plain, names, long))
    else:
        raise GlassformerError(
            f"This model is {describe(plan)}, and takes no labels of yours. Use an entailment model such as "
            "facebook/bart-large-mnli, or one that follows instructions."
        )
    rows = (softmax(row) for row in logits.reshape(-1, len(names)))
    return [[Label(names[at], float(row[at])) for at in best(row, len(names))] for row in rows]


def _checked(labels: object) -> list[str]:
    if not isinstance(labels, list | tuple) or not 2 <= len(labels) <= MOST_LABELS:
        raise GlassformerError(f"Give a list of 2 to {MOST_LABELS:,} labels, such as sport and politics.")
    names = [check_text(label, "A label").strip() for label in labels]
    if twice := [name for name in names if names.count(name) > 1]:
        raise GlassformerError(f"The label {twice[0]!r} is given twice. Give each once.")
    return names


def _claims(labels: list[str], hypothesis: str | None) -> list[str]:
    hypothesis = _HYPOTHESES[any(map(has_chinese, labels))] if hypothesis is None else hypothesis
    if "{}" not in check_text(hypothesis, "The hypothesis"):
        raise GlassformerError('The hypothesis needs {} where the label goes, as in "This text is about {}."')
    return [hypothesis.replace("{}", label) for label in labels]


def _replies(checkpoint: Checkpoint, engine: Engine, texts: list[str], labels: list[str], long: str) -> list[Floats]:
    """For each text, the log-probability of each label as the reply to a request."""
    is_chinese, chats = any(map(has_chinese, labels)), checkpoint.plan.kind == "decoder"
    checkpoint = checkpoint.with_thinking(False)
    replies: Sequence[Text] = labels
    if chats and any(longer.startswith(label) for label, longer in permutations(labels, 2)):  # or it could never win
        end = [token for token in [checkpoint.tokenizers.turn_end] if token is not None]
        replies = [Tokens(ids + end) for ids in checkpoint.tokenizers.source.bare_ids(labels)]

    def request(text: str) -> Text:
        words = _REQUESTS[is_chinese].format(text=text, labels=("、" if is_chinese else ", ").join(labels))
        return [{"role": "user", "content": words}] if chats else words

    around = len(split_texts(checkpoint, [request("")], chats=True)[0].ids)
    longest = max(map(len, checkpoint.tokenizers.target.bare_ids(labels)))
    results = []
    size = max(checkpoint.plan.context - around - longest - _SLACK, 1)
    for text in chain.from_iterable(windowed_batches(checkpoint, texts, long, size)):
        pieces = (window.covered for window in text.windows)
        totals = [[one.total for one in score(checkpoint, engine, [request(piece)], replies)] for piece in pieces]
        results.append(text.mean([*np.array(totals)]))
    return results
