"""An adapter's folder, in peft's layout, to a checkpoint and back. docs/adapters.md states the format."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from glassformer.checkpoints import files, peft_config
from glassformer.checkpoints.adapter import Adapter, is_adapted, merged
from glassformer.checkpoints.arrays import Arrays, as_arrays, widened
from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.configs import described
from glassformer.checkpoints.families.family import Config
from glassformer.checkpoints.hub import BUILTIN_FOLDER, lasting_name, locate
from glassformer.checkpoints.weights import WeightMap, standard_names
from glassformer.errors import GlassformerError, blaming, log
from glassformer.nn.planning import make_plan

FORMAT_VERSION = 1

_PREFIX = "base_model.model."
_FACTOR = re.compile(r"(.+)\.lora_(?:([AB])\.weight|embedding_([AB]))")

Factors = dict[str, tuple[np.ndarray, np.ndarray]]  # a tensor of the base -> the A and the B of its change


class Stored(NamedTuple):
    settings: Config  # adapter_config.json
    own: Config  # what peft has no place for. Where peft wrote the adapter, at most the names of its labels
    tensors: Arrays


def read_any(folder: Path) -> Checkpoint:
    """A model, or an adapter on its base."""
    if not files.holds_adapter(folder):
        if (folder / files.ADAPTER_CONFIG).is_file():
            log.warning("%s holds a whole model, so its adapter is not used. Give that a folder of its own.", folder)
        return Checkpoint.read(folder)
    own = files.read_json(folder / files.ADAPTED) or {
        "id2label": files.read_json(folder / files.CONFIG).get("id2label")
    }
    stored = Stored(_settings(folder), own, files.read_weights(folder, files.ADAPTER_WEIGHTS))
    return replace(on_base(stored, files.read_companions(folder), folder), folder=folder)


def stamp_any(folder: Path) -> files.FileStamps:
    if not files.holds_adapter(folder):
        return files.stamp_files(folder)
    own = files.stamps_of(files.matching(folder, (files.CONFIG, *files.ADAPTER_FILES)))
    return files.FileStamps(folder, own + files.stamp_files(_find_base(_settings(folder), folder)[1]).stamps)


def on_base(stored: Stored, companions: Mapping[Path, bytes], folder: Path) -> Checkpoint:
    """`folder` is where the adapter lies, for its base may lie beside it."""
    name, place = _find_base(stored.settings, folder)
    base = Checkpoint.read(place)
    if (version := stored.own.get("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
        raise GlassformerError(f"The adapter in {folder} is in format {version}. Upgrade Glassformer to use it.")
    if stored.own.get("base_fingerprint", base.fingerprint) != base.fingerprint:
        raise GlassformerError(
            f"The adapter in {folder} was trained on other weights than {name} has now. Bring those back or, if you "
            f"mean to use these, delete base_fingerprint in its {files.ADAPTED}."
        )
    with blaming(f"The adapter in {folder} does not fit {name}", "Check that it names the right base."):
        whole, factors = _sort_out(stored, base)
        config = stored.own.get("config") or peft_config.model_config(
            stored.settings, base.config, whole, stored.own.get("id2label") or {}
        )
        inherited = base.companions
        if any(path.name in ("tokenizer.json", *files.VOCABULARIES) for path in companions):  # two would not mix
            inherited = {path: content for path, content in inherited.items() if path.name not in files.TOKENIZER}
        spec, weight_map = described(config)
        weights, spare = weight_map.ours(
            _replaced(base, weight_map, whole, stored.settings.get("modules_to_save") or [])
        )
        kept, changes_more = _share_out(factors, weight_map, weights, spare)
    label_head = [theirs for theirs, parts in weight_map.parts.items() if min(parts).startswith("head.")]
    can_train = not changes_more and whole.keys() <= set(label_head if make_plan(spec).head.labels else ())
    checkpoint = Checkpoint.assemble(config, {**inherited, **companions}, weights)
    return replace(checkpoint, spare=spare, adapter=Adapter(name, base.fingerprint, kept, can_train))


def as_stored(checkpoint: Checkpoint) -> Stored:
    """Of an adapter that was trained here: its factors, and its head if that gives labels."""
    assert checkpoint.adapter
    weights, prefix = as_arrays(checkpoint.stored), checkpoint.family.prefix
    factors = {f"{module}.weight": (a, b) for module, a, b in checkpoint.adapter.pairs()}
    tensors, modules, whole, rank = {}, [], set(), 0
    for theirs, parts in checkpoint.weight_map.parts.items():
        name, first = theirs.removeprefix(prefix) if checkpoint.plan.head.kind == "none" else theirs, next(iter(parts))
        module = name.rpartition(".")[0]
        if first in factors:  # layers that are one to peft share their A
            modules.append(module)
            tensors[f"{module}.lora_A.weight"], rank = factors[first][0], len(factors[first][0])
            tensors[f"{module}.lora_B.weight"] = np.concatenate([factors[ours][1] for ours in parts])
        elif first.startswith("head.") and checkpoint.plan.head.labels:
            whole.add(module if module.startswith(prefix) else module.partition(".")[0])
            tensors[name] = widened(weights[first])
    own = {"format_version": FORMAT_VERSION, "base_fingerprint": checkpoint.adapter.fingerprint}
    return Stored(
        peft_config.settings_for(checkpoint, rank, modules, sorted(whole)),
        own | {"config": dict(checkpoint.config)},
        {_PREFIX + name: np.array(tensor, order="C") for name, tensor in tensors.items()},
    )


def _settings(folder: Path) -> Config:
    if (settings := files.read_json(folder / files.ADAPTER_CONFIG)) == files.UNFINISHED:
        raise GlassformerError(f"Saving to {folder} was cut short, so it holds parts of two models. Train again.")
    peft_config.check_settings(settings)
    return settings


def _find_base(settings: Config, folder: Path) -> tuple[str, Path]:
    """One that is gone, such as a folder on the machine that trained it, is looked for beside the adapter's."""
    name = str(settings.get("base_model_name_or_path") or "")
    if folder.resolve().parent == BUILTIN_FOLDER.resolve() and files.holds_model(Path(name)):
        name = str(BUILTIN_FOLDER / name)  # not a model of that name which happens to lie here
    try:
        if files.holds_adapter(place := locate(name)):
            raise GlassformerError(f"{name} is an adapter itself.")
    except GlassformerError as error:
        beside = folder.resolve().parent / re.split(r"[/\\]", name.rstrip("/\\"))[-1]
        if name and (beside / files.CONFIG).is_file() and not files.holds_adapter(beside):
            return str(beside), beside
        raise GlassformerError(
            f"The adapter in {folder} needs its base. {error} If it has moved, change base_model_name_or_path in "
            f"the adapter's {files.ADAPTER_CONFIG}."
        ) from error
    return lasting_name(name), place


def _share_out(factors: Factors, weight_map: WeightMap, weights: Arrays, spare: Arrays) -> tuple[Arrays, bool]:
    """Returns those of the blocks' layers, by our names, and whether there were others. Those are merged in at once."""
    kept: Arrays = {}
    changes_more = False
    for theirs, (a, b) in factors.items():
        parts = weight_map.parts.get(theirs) or {theirs: spare[theirs].shape}
        shapes = list(parts.values())
        if (len(b), a.shape[1], b.shape[1]) != (sum(shape[0] for shape in shapes), shapes[0][1], len(a)):
            raise ValueError(f"the factors of {theirs} have the shapes {list(b.shape)} and {list(a.shape)}")
        for ours, own in zip(parts, np.split(b, np.cumsum([shape[0] for shape in shapes])[:-1]), strict=True):
            if ours in spare:
                spare[ours] = merged(spare[ours], a, own)
            elif is_adapted(ours):
                kept |= {ours.replace(".weight", ".lora_a"): a, ours.replace(".weight", ".lora_b"): own}
            else:  # now, so that a table which no longer equals the head is not taken for tied
                weights[ours], changes_more = merged(weights[ours], a, own), True
    return kept, changes_more


def _sort_out(stored: Stored, base: Checkpoint) -> tuple[Arrays, Factors]:
    """By the names of the base's tensors: those that are replaced, and the A and B of those that are added to."""
    named = {key.removeprefix(_PREFIX).replace(".base_layer.", "."): x for key, x in stored.tensors.items()}
    whole = {name: x for name, x in named.items() if not _FACTOR.fullmatch(name)}
    factors = {}
    for module in dict.fromkeys(found[1] for name in named if (found := _FACTOR.fullmatch(name))):
        if f"{module}.lora_embedding_A" in named:  # a table has a row for each input
            b, a = (widened(named[f"{module}.lora_embedding_{letter}"]).T for letter in "AB")
        else:
            a, b = (widened(named[f"{module}.lora_{letter}.weight"]) for letter in "AB")
        factors[base.family.standard(f"{module}.weight")] = a, b * peft_config.scale_of(stored.settings, module, len(a))
    if not factors:
        raise ValueError("it holds no factors")
    return {base.family.standard(name): x for name, x in whole.items()}, factors


def _replaced(base: Checkpoint, weight_map: WeightMap, whole: Arrays, copied: list[str]) -> Arrays:
    """The base's tensors, with the `whole` ones in their places and without a head that is not used.

    A tied tensor changes with its partners, unless peft has `copied` its module to train it.
    """
    ties, stored = weight_map.ties, standard_names(base.family, files.read_weights(base.folder))
    old_head = {*base.weight_map.parts} - {*weight_map.parts, *ties.values()}
    kept = weight_map.with_ties({name: x for name, x in stored.items() if name not in old_head})
    shared = {ties.get(name, name): x for name, x in whole.items() if not name.rpartition(".")[0].endswith((*copied,))}
    return kept | {copy: shared[origin] for copy, origin in ties.items() if origin in shared} | shared | whole
