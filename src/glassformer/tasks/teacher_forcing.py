"""What each stack reads when a model is run once over a whole text, for its logits or a trace."""

from collections.abc import Callable, Sequence

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.engines.interface import Engine
from glassformer.errors import GlassformerError
from glassformer.plan import StackName
from glassformer.tasks.generation import Writer, start_token
from glassformer.tasks.inputs import check_ids, split_texts
from glassformer.tasks.lists import Text
from glassformer.text.tokenizer import Tokens

Reading = tuple[dict[StackName, str], dict[StackName, Tokens]]  # each stack's text, and its tokens


def readings(
    checkpoint: Checkpoint, engine: Callable[[], Engine], texts: Sequence[Text], targets: Sequence[Text] | None
) -> list[Reading]:
    """A decoder reads its start token, then the target up to the end token. Row n predicts token n.

    The engine is asked for only if a target has to be written.
    """
    plan, tokenizers = checkpoint.plan, checkpoint.tokenizers
    splits = split_texts(checkpoint, texts, chats=True)
    sources = [(text, Tokens(ids, tokenizers.source.labels(ids), spans)) for text, ids, spans in splits]
    if plan.kind != "encoder-decoder":
        if targets is not None:
            raise GlassformerError(f"Only an encoder-decoder takes a target. Leave it out for this {plan.kind}.")
        return [({plan.kind: text}, {plan.kind: tokens}) for text, tokens in sources]

    tokenizer, start = tokenizers.target, start_token(checkpoint)
    if targets is None:
        writer = Writer(checkpoint, engine(), {})
        end_tokens = writer.settings.end_tokens
        answers = [tokenizer.locate(ids) for ids in writer.write([split.ids for split in splits])]
    elif len(targets) == len(texts):
        end_tokens, answers = (), [*split_texts(checkpoint, targets, target=True)]
    else:
        raise GlassformerError(f"There are {len(texts)} texts but {len(targets)} targets. Give one for each.")

    results: list[Reading] = []
    for (text, source), (answer, ids, spans) in zip(sources, answers, strict=True):
        is_closed = ids[-1] in end_tokens or (ids[-1] in tokenizer.special_ids and spans[-1] == (0, 0))
        count = min(len(ids) - is_closed, plan.context - 1)
        read = [start, *ids[:count]]
        target = Tokens(read, tokenizer.labels(read), [(0, 0), *spans[:count]])
        results.append(({"encoder": text, "decoder": answer}, {"encoder": source, "decoder": target}))
    return results


def with_written(checkpoint: Checkpoint, text: str, written: Sequence[int]) -> Reading:
    """The decoder also reads these tokens, after its prompt or its start token."""
    plan, tokenizer = checkpoint.plan, checkpoint.tokenizers.target
    ((_, ids, spans),) = split_texts(checkpoint, [text])
    first = plan.first_stack.name
    texts, tokens = {first: text}, {first: Tokens(ids, checkpoint.tokenizers.source.labels(ids), spans)}
    if plan.kind == "encoder-decoder":
        texts["decoder"], _, spans = tokenizer.locate(written)
        ids, spans = [start_token(checkpoint), *written], [(0, 0), *spans]
    elif written:
        texts["decoder"], ids, spans = tokenizer.locate([*ids, *written])
    else:
        return texts, tokens
    check_ids(plan, "decoder", ids)
    return texts, tokens | {"decoder": Tokens(ids, tokenizer.labels(ids), spans)}
