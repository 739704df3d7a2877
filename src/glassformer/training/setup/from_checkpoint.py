"""Making a checkpoint ready for a task: the right head and, for chat, a template."""

import json
from pathlib import Path
from typing import Any

import torch
from tokenizers import AddedToken

from glassformer.checkpoints.arrays import Tensors, as_tensors
from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.configs import described, with_head, with_vocabulary
from glassformer.checkpoints.files import json_bytes
from glassformer.checkpoints.weights import WeightMap
from glassformer.data.records import CHAT_TASKS, LABEL_TASKS, Problem, Task, label_key
from glassformer.errors import GlassformerError, log
from glassformer.text.chat_template import CHATML, CHATML_END, CHATML_START, plain_template
from glassformer.text.pipeline import PipelineTokenizer
from glassformer.training.objectives import OBJECTIVES
from glassformer.training.objectives.regression import TARGET_SCALE, standardised

_EXAMPLES = {
    "encoder": "google-bert/bert-base-chinese",
    "decoder": "HuggingFaceTB/SmolLM2-135M",
    "encoder-decoder": "google-t5/t5-small",
}


def check_suits(base: Checkpoint, task: Task) -> None:
    kinds = OBJECTIVES[task].kinds
    if base.plan.kind not in kinds or not with_head(
        base.config, OBJECTIVES[task].head, ("a", "b") * (task in LABEL_TASKS)
    ):
        raise GlassformerError(
            f"This {base.plan.kind} cannot learn {task}. Start from a model of the kind {kinds[0]}, such as "
            f"{_EXAMPLES[kinds[0]]}, or leave out --from."
        )


def adapt(
    base: Checkpoint,
    task: Task,
    labels: tuple[str, ...],
    seed: int,
    is_frozen: bool = False,
    problem: Problem = "single-label",
) -> Checkpoint:
    """A head that already has all the labels is kept. A model that `is_frozen` can learn no new token's vector."""
    head = OBJECTIVES[task].head
    keeps_head = base.plan.head.kind == head and {*map(label_key, labels)} <= {*map(label_key, base.plan.head.labels)}
    if problem == "regression":  # the head's units must be known
        keeps_head = keeps_head and TARGET_SCALE in base.config
        base = standardised(base) if keeps_head else base
    config = with_head(base.config, head, base.spec.labels if keeps_head else labels)
    assert config is not None, "check_suits has seen to that"
    config.pop(TARGET_SCALE, None)
    companions = dict(base.companions)
    if is_frozen and not keeps_head and head in ("next-token", "masked-token"):
        raise GlassformerError(f"This model has no head for {task}, and LoRA cannot make one. Leave out --lora.")
    if task in CHAT_TASKS and base.tokenizers.chat_template is None:
        is_plain = is_frozen or task == "prefer"  # whose reference must know every token
        log.info("The model has no chat template, so it gets %s.", "one of plain words" if is_plain else "ChatML")
        config = (_add_plain_template if is_plain else _add_chatml)(base, config, companions)
    elif task in CHAT_TASKS:
        _end_at([base.tokenizers.turn_end, base.tokenizers.source.end_id], base, companions)

    def is_kept(name: str) -> bool:  # a classifier's hidden layer serves any labels
        return keeps_head or not name.startswith("head." if base.plan.head.kind != head else "head.output")

    kept = {name: tensor for name, tensor in base.weights.items() if is_kept(name)}
    return Checkpoint.assemble(config, companions, _complete(kept, as_tensors(base.spare), described(config)[1], seed))


def weight_size(checkpoint: Checkpoint) -> float:
    """The median, over the blocks' matrices, of their numbers' root mean square."""
    matrices = [x for name, x in checkpoint.weights.items() if ".blocks." in name and x.dim() == 2]
    return max(float(torch.stack([x[:64].float().square().mean().sqrt() for x in matrices]).median()), 0.01)


def _complete(kept: Tensors, spare: Tensors, weight_map: WeightMap, seed: int) -> Tensors:
    """Add what a new head needs: from the checkpoint's spare tensors, by a tie, or at random."""
    random, weights = torch.Generator().manual_seed(seed), {}
    places = {ours: (theirs, shape) for theirs, parts in weight_map.parts.items() for ours, shape in parts.items()}
    stored_as = {weight_map.ties.get(theirs, theirs): ours for ours, (theirs, _) in places.items() if ours in kept}
    grown: dict[int, torch.Tensor] = {}
    for name, (theirs, shape) in places.items():
        origin = weight_map.ties.get(theirs, theirs)
        found = (kept.get(name), spare.get(theirs), spare.get(origin), kept.get(stored_as.get(origin, "")))
        tensor = next((one for one in found if one is not None), None)
        if tensor is None and len(shape) == 2:
            tensor = 0.02 * torch.randn(shape, generator=random)
        elif tensor is None:
            tensor = torch.ones(shape) if name.endswith("norm.weight") else torch.zeros(shape)
        elif len(tensor) < shape[0]:  # a new token starts as the mean of the others, and so is unlikely at first
            mean = tensor.float().mean(dim=0, keepdim=True).expand(shape[0] - len(tensor), *shape[1:])
            noise = 0.1 * tensor.float().std() * torch.randn(mean.shape, generator=random)
            tensor = grown.setdefault(tensor.data_ptr(), torch.cat([tensor.float(), mean + noise]))
        weights[name] = tensor
    return weights


def _add_chatml(base: Checkpoint, config: dict[str, Any], companions: dict[Path, bytes]) -> dict[str, Any]:
    """Changes `companions`, and returns the new config."""
    tokenizer = base.tokenizers.source
    assert isinstance(tokenizer, PipelineTokenizer), "only Marian has another, and it is no decoder"
    pipeline = tokenizer.copy_pipeline()
    pipeline.add_special_tokens([AddedToken(name, normalized=False) for name in (CHATML_START, CHATML_END)])
    start, end = pipeline.encode(CHATML_START + CHATML_END, add_special_tokens=False).ids

    settings = json.loads(companions.get(Path("tokenizer_config.json"), b"{}"))
    if "added_tokens_decoder" in settings:
        for token, name in ((start, CHATML_START), (end, CHATML_END)):
            settings["added_tokens_decoder"][str(token)] = {"content": name, "special": True, "normalized": False}
    _end_at([end], base, companions)
    companions |= {
        Path("tokenizer.json"): pipeline.to_str().encode(),
        Path("tokenizer_config.json"): json_bytes(settings),
        Path("chat_template.jinja"): _opened(CHATML, base),
    }
    return with_vocabulary(config, max(base.plan.first_stack.tokens.rows, start + 1, end + 1))


def _add_plain_template(base: Checkpoint, config: dict[str, Any], companions: dict[Path, bytes]) -> dict[str, Any]:
    """The same with no new token."""
    tokenizer = base.tokenizers.source
    if (end := next(iter(base.closing_tokens), tokenizer.end_id)) is None:
        raise GlassformerError("This model has no token to end a reply. First train it for chat, without --lora.")
    _end_at([end], base, companions)
    companions[Path("chat_template.jinja")] = _opened(plain_template(tokenizer.piece(end).decode()), base)
    return config


def _opened(template: str, base: Checkpoint) -> bytes:
    """After the tokens that the model expects before a text."""
    tokenizer = base.tokenizers.source
    opening = "".join(tokenizer.piece(token).decode() for token in tokenizer.frame[0])
    return (f"{{{{ {opening!r} }}}}" * bool(opening) + template).encode()


def _end_at(tokens: list[int | None], base: Checkpoint, companions: dict[Path, bytes]) -> None:
    """Saves what closes a turn among the end tokens, so that any program stops there."""
    generation = json.loads(companions.get(Path("generation_config.json"), b"{}"))
    earlier = base.generation.get("eos_token_id")
    ends = [token for token in (*tokens, *(earlier if isinstance(earlier, list) else [earlier])) if token is not None]
    generation |= {"eos_token_id": list(dict.fromkeys(ends)), "_from_model_config": False}
    companions[Path("generation_config.json")] = json_bytes(generation)
