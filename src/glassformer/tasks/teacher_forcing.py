"""What each stack reads when a model is run once over a whole text, for its logits or a trace."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.engines.interface import Engine, Floats, Ids
from glassformer.errors import GlassformerError
from glassformer.plan import StackName
from glassformer.tasks.generation import Writer, start_token
from glassformer.tasks.inputs import Split, check_ids, segments_of, split_texts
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
    sources = [(split.text, split.tokens(tokenizers.source)) for split in splits]
    if plan.kind != "encoder-decoder":
        if targets is not None:
            raise GlassformerError(f"Only an encoder-decoder takes a target. Leave it out for this {plan.kind}.")
        return [({plan.kind: text}, {plan.kind: tokens}) for text, tokens in sources]
    if targets is None and echoes(checkpoint):
        return [_echoed(checkpoint, text, tokens) for text, tokens in sources]

    tokenizer, start = tokenizers.target, start_token(checkpoint)
    if targets is None:
        writer = Writer(checkpoint, engine(), {})
        end_tokens = writer.settings.end_tokens
        written = writer.write([split.ids for split in splits], texts=texts)
        answers = [Split(*tokenizer.locate(ids)) for ids in written]
    elif len(targets) == len(texts):
        end_tokens, answers = (), split_texts(checkpoint, targets, target=True)
    else:
        raise GlassformerError(f"There are {len(texts)} texts but {len(targets)} targets. Give one for each.")

    results: list[Reading] = []
    for (text, source), answer in zip(sources, answers, strict=True):
        ids, spans = answer.ids, answer.offsets
        is_closed = ids[-1] in end_tokens or (ids[-1] in tokenizer.special_ids and spans[-1] == (0, 0))
        count = min(len(ids) - is_closed, plan.context - 1)
        read = [start, *ids[:count]]
        target = Tokens(read, tokenizer.labels(read), [(0, 0), *spans[:count]])
        results.append(({"encoder": text, "decoder": answer.text}, {"encoder": source, "decoder": target}))
    return results


def with_written(checkpoint: Checkpoint, text: Text, written: Sequence[int]) -> Reading:
    """The decoder also reads these tokens, after its prompt or its start token."""
    plan, tokenizer = checkpoint.plan, checkpoint.tokenizers.target
    (split,), first = split_texts(checkpoint, [text]), plan.first_stack.name
    texts, tokens = {first: split.text}, {first: split.tokens(checkpoint.tokenizers.source)}
    if echoes(checkpoint):
        return _echoed(checkpoint, split.text, tokens[first])
    if plan.kind == "encoder-decoder":
        texts["decoder"], _, spans = tokenizer.locate(written)
        ids, spans = [start_token(checkpoint), *written], [(0, 0), *spans]
    elif written:
        texts["decoder"], ids, spans = tokenizer.locate([*split.ids, *written])
    else:
        return texts, tokens
    check_ids(plan, "decoder", ids)
    return texts, tokens | {"decoder": Tokens(ids, tokenizer.labels(ids), spans)}


def echoes(checkpoint: Checkpoint) -> bool:
    """Whether a decoder reads the encoder's own text, a token behind. So does BART's, to give a label."""
    return checkpoint.plan.kind == "encoder-decoder" and checkpoint.plan.head.kind != "next-token"


def echo(checkpoint: Checkpoint, ids: Ids) -> list[int]:
    return [start_token(checkpoint), *ids[:-1]]


def _echoed(checkpoint: Checkpoint, text: str, source: Tokens) -> Reading:
    ids = echo(checkpoint, source.ids)
    target = Tokens(ids, checkpoint.tokenizers.target.labels(ids), [(0, 0), *source.offsets[:-1]])
    return {"encoder": text, "decoder": text}, {"encoder": source, "decoder": target}


def keeping(
    checkpoint: Checkpoint, tokens: Mapping[StackName, Tokens], positions: Sequence[int]
) -> dict[StackName, Tokens]:
    """What the stacks read if the text has only these of its tokens. A written output stays as it is."""
    stack, own = next(iter(tokens.items()))
    ids = [own.ids[at] for at in positions] or [checkpoint.tokenizers.source.end_id or 0]  # none cannot be read
    kept = {**tokens, stack: Tokens(ids, segments=own.segments and [own.segments[at] for at in positions])}
    return kept | {"decoder": Tokens(echo(checkpoint, ids))} if echoes(checkpoint) else kept


def logits_of(
    checkpoint: Checkpoint, engine: Engine, texts: Sequence[Split], at: Sequence[Ids] | None = None
) -> Iterator[Floats]:
    """From a model that reads, and writes nothing."""
    targets = [echo(checkpoint, one.ids) for one in texts] if echoes(checkpoint) else None
    return engine.logits([one.ids for one in texts], targets, at, segments_of(texts))
