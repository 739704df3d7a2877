"""A checkpoint, read from a folder and written back to one."""

import json
import shutil
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import save_file

from glassformer.checkpoints import files
from glassformer.checkpoints.families import family_of
from glassformer.checkpoints.families.family import Architecture, Config, Family
from glassformer.checkpoints.sentence_settings import SentenceSettings, read_sentence_settings
from glassformer.checkpoints.tokenizer_files import Tokenizers, read_tokenizers
from glassformer.checkpoints.weights import WeightMap, Weights, skeleton, standard_names
from glassformer.errors import GlassformerError
from glassformer.nn import Spec, Transformer


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    config: Config  # as in config.json
    generation: Config  # as in generation_config.json
    spec: Spec
    weights: Weights  # by our names; views of the mapped files, in the type that they were stored in
    spare: Weights  # by their names
    weight_map: WeightMap
    tokenizers: Tokenizers
    sentence: SentenceSettings

    @classmethod
    def read(cls, folder: Path) -> "Checkpoint":
        own_config = files.read_json(folder / files.CONFIG)
        family = family_of(own_config)
        config = {**family.defaults, **own_config}
        stored = standard_names(family, files.read_weights(folder))
        with files.reading(folder / files.CONFIG):
            spec, weight_map = _understand(family, config, stored)
        weights, spare = weight_map.ours(stored)
        spec = _with_ties_found(spec, weights)
        sentence = read_sentence_settings(folder, spec.context)
        tokenizers = read_tokenizers(folder, config.get("tokenizer_class") or family.tokenizer, sentence.lower_case)
        # Older checkpoints keep their decoding settings in config.json.
        generation = files.read_json(folder / "generation_config.json") or config
        generation = {"decoder_start_token_id": config.get("decoder_start_token_id"), **generation}
        return cls(folder, own_config, generation, spec, weights, spare, weight_map, tokenizers, sentence)

    @property
    def family(self) -> Family:
        return self.weight_map.family

    def network(self, device: torch.device, dtype: torch.dtype = torch.float32) -> Transformer:
        """The reference model. Weights that are stored as `dtype` stay mapped on the CPU."""
        network = skeleton(self.spec)
        for name, _ in list(network.named_parameters()):  # lists a tied tensor once
            module, _, kind = name.rpartition(".")
            setattr(network.get_submodule(module), kind, torch.nn.Parameter(self.weights[name].to(device, dtype)))
        network.tie_weights()
        return network.eval()

    def write(self, folder: Path) -> None:
        """Write in fp32. A model already in `folder` is replaced only once the new one is all on disk."""
        if not (self.folder / files.CONFIG).is_file():
            raise GlassformerError(f"{self.folder}, which held the tokenizer, is gone. Put it back to save.")
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder, prefix=".saving-") as staging:
                self._write_files(Path(staging))
                _replace_model(Path(staging), folder)
        except (OSError, SafetensorError) as error:
            raise GlassformerError(f"Cannot save to {folder}: {error}. Choose another folder.") from error

    def _write_files(self, folder: Path) -> None:
        spare = {name: tensor.float().contiguous().clone() for name, tensor in self.spare.items()}
        tensors = spare | self.weight_map.theirs(self.weights)
        if self.spec.head == "none":
            tensors = {name.removeprefix(self.family.prefix): tensors[name] for name in tensors}
        save_file(tensors, folder / files.WEIGHTS[0], metadata={"format": "pt"})

        config = {key: value for key, value in self.config.items() if key != "torch_dtype"} | {"dtype": "float32"}
        (folder / files.CONFIG).write_text(json.dumps(config, indent=2, ensure_ascii=False), encoding="utf-8")
        for path in _matching(self.folder, files.COMPANIONS):
            copy = folder / path.relative_to(self.folder)
            copy.parent.mkdir(exist_ok=True)
            shutil.copyfile(path, copy)


def _understand(family: Family, config: Config, stored: Weights) -> tuple[Spec, WeightMap]:
    """Take the architecture that the config names. Where it names no head, take the head that is stored."""

    def plan(architecture: Architecture) -> tuple[Spec, WeightMap]:
        fields: dict[str, Any] = family.fields(config) | architecture.fields(config)
        spec = Spec(**fields, shared_embeddings=False, tied_head=False)
        if sum(spec.stacks.values()) > len(stored):  # before building a skeleton of a million layers
            raise GlassformerError("config.json asks for more layers than there are weights. Check both files.")
        return spec, WeightMap.of(family, architecture, config, spec)

    name = (config.get("architectures") or ["Model"])[0]
    ending = next((ending for ending in family.architectures if name.endswith(ending)), None)
    if ending is None:
        raise GlassformerError(
            f"The architecture {name} is not supported. Choose a {family.name} checkpoint whose class "
            f"ends in one of: {', '.join(family.architectures)}."
        )
    if ending == "Model":
        for architecture in family.architectures.values():
            spec, weight_map = plan(architecture)
            if not weight_map.missing(stored):
                return spec, weight_map
    return plan(family.architectures[ending])


def _with_ties_found(spec: Spec, weights: Weights) -> Spec:
    """Tables count as one if they hold the same numbers, whatever the config says."""

    def same(first: str, second: str) -> bool:
        if first not in weights or second not in weights:
            return False
        one, other = weights[first], weights[second]
        return one.data_ptr() == other.data_ptr() or torch.equal(one, other)

    return replace(
        spec,
        shared_embeddings=spec.kind != "encoder-decoder" or same("encoder.tokens.weight", "decoder.tokens.weight"),
        tied_head=spec.scores_tokens and same("head.output.weight", f"{list(spec.stacks)[-1]}.tokens.weight"),
    )


def _replace_model(staging: Path, folder: Path) -> None:
    """Move the staged files in, and remove those of an earlier model that would be read with them."""
    stale = set()
    if (folder / files.CONFIG).is_file():
        stale = set(_matching(folder, files.COMPANIONS))
    for path in [path for path in staging.rglob("*") if path.is_file()]:
        target = folder / path.relative_to(staging)
        target.parent.mkdir(exist_ok=True)
        path.replace(target)
        stale.discard(target)
    for path in stale:
        path.unlink()


def _matching(folder: Path, patterns: tuple[str, ...]) -> list[Path]:
    return [path for pattern in patterns for path in folder.glob(pattern)]
