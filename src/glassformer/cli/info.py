"""The `info` command."""

from dataclasses import asdict
from typing import Annotated, Any

from typer import Argument, Option

from glassformer.cli.defaults import DEFAULTS
from glassformer.cli.options import MODEL_HELP, Json, ModelName
from glassformer.cli.output import notice, print_json, print_table
from glassformer.nn.spec import EXPERT_FIELDS

_VERBS = {
    "next-token": ["predict", "generate"],
    "masked-token": ["fill"],
    "sentence-label": ["classify"],
    "token-label": ["entities"],
    "span": ["answer"],
}


def info(
    name: Annotated[str | None, Argument(metavar="[MODEL]", help=MODEL_HELP)] = None,
    *,
    model: ModelName = None,
    clear_cache: Annotated[bool, Option("--clear-cache", help="Delete the rounded weights that were kept.")] = False,
    json: Json = False,
) -> None:
    """Describe a model or, given none, this installation."""
    name = name or model
    if clear_cache:
        from glassformer.engines.cpu import packing_cache

        notice(f"Freed {packing_cache.clear() / 1e6:,.0f} MB.")
    facts = _about_installation() if name is None else _about_model(name)
    if json:
        print_json(facts)
        return
    if cache := facts.pop("int8_cache", None):
        facts["rounded weights"] = f"{cache['bytes'] / 1e6:,.0f} MB in {cache['folder']}"
        facts[""] = "`glassformer info --clear-cache` empties it. What is needed is made again."
    details = facts.pop("spec", {})
    details = {key: value for key, value in details.items() if details["experts"] or key not in EXPERT_FIELDS}
    defaults = facts.pop("defaults", {})
    print_table((), ((key.replace("_", " "), _plain(value)) for key, value in facts.items()), "<<")
    print()
    if details:
        print_table(
            ("Spec", ""), ((key, _plain(value)) for key, value in details.items() if value not in (None, ())), "<<"
        )
    else:
        rows = [(verb, pair["english"], pair["chinese"] or "none") for verb, pair in defaults.items()]
        print_table(("without -m", "for English", "for Chinese"), rows, "<<<")


def _about_installation() -> dict[str, Any]:
    from importlib.metadata import version

    import torch

    from glassformer.checkpoints.families import FAMILIES
    from glassformer.engines.cpu import packing_cache
    from glassformer.engines.machine import choose_device, thread_count

    return {
        "glassformer": version("glassformer"),
        "torch": torch.__version__,
        "numba": version("numba"),
        "device": choose_device("auto"),
        "threads": thread_count(),
        "int8_cache": {"folder": str(packing_cache.folder()), "bytes": packing_cache.size()},
        "families": [family.name for family in FAMILIES.values()],
        "defaults": {verb: {"english": english, "chinese": chinese} for verb, (english, chinese) in DEFAULTS.items()},
    }


def _about_model(name: str) -> dict[str, Any]:
    from glassformer.model import load
    from glassformer.tasks.embeddings import is_reranker

    checkpoint = load(name, device="cpu").checkpoint
    plan, verbs = checkpoint.plan, _VERBS.get(str(checkpoint.plan.head.kind), [])
    if "generate" in verbs:
        chats = bool(checkpoint.tokenizers.chat_template)
        verbs = [*verbs, *(["translate"] if plan.kind == "encoder-decoder" else ["chat"] * chats)]
    return {
        "model": name,
        "folder": str(checkpoint.folder),
        "family": checkpoint.family.name,
        "kind": plan.kind,
        "parameters": plan.parameters,
        "active_parameters": plan.active_parameters,
        "cache_bytes_per_token": 4 * plan.cached,  # in fp32
        "commands": [*verbs, *["embed", "index"] * (not is_reranker(checkpoint)), "search", "explain"],
        "spec": asdict(checkpoint.spec),
    }


def _plain(value: object) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(str, value))
    return f"{value:,}" if type(value) is int else str(value)
