"""A checkpoint, read from a folder."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import torch

from glassformer.checkpoints import files
from glassformer.checkpoints.configs import (
    LABEL_SETTINGS,
    class_ending,
    config_for,
    described,
    same_model,
    spec_and_map,
)
from glassformer.checkpoints.families import family_of
from glassformer.checkpoints.families.family import Config, Family
from glassformer.checkpoints.sentence_settings import SentenceSettings, read_sentence_settings
from glassformer.checkpoints.skeleton import skeleton
from glassformer.checkpoints.tokenizer_files import Tokenizers, read_tokenizers
from glassformer.checkpoints.weights import WeightMap, Weights, standard_names
from glassformer.nn.planning import make_plan
from glassformer.nn.spec import Spec
from glassformer.nn.transformer import Transformer
from glassformer.plan import Plan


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
    companions: dict[Path, bytes]  # the tokenizer's and other small files, to be saved as they were read

    @classmethod
    def read(cls, folder: Path) -> "Checkpoint":
        own_config = files.read_json(folder / files.CONFIG)
        family = family_of(own_config)
        config = {**family.defaults, **own_config}
        stored = standard_names(family, files.read_weights(folder))
        with files.reading(folder / files.CONFIG):
            spec, weight_map = _understand(family, config, stored)
        weights, spare = weight_map.ours(stored)
        return cls._around(folder, own_config, spec, weight_map, weights, spare)

    @classmethod
    def assemble(cls, config: Config, companions: Mapping[Path, bytes], weights: Weights) -> "Checkpoint":
        """A checkpoint that is not on disk yet. `weights` go by our names."""
        with tempfile.TemporaryDirectory() as folder:
            files.write_all(Path(folder), companions)
            return cls._around(Path(folder), config, *described(config), weights, {})

    @classmethod
    def _around(
        cls, folder: Path, own_config: Config, spec: Spec, weight_map: WeightMap, weights: Weights, spare: Weights
    ) -> "Checkpoint":
        """Add the small files in `folder` to the weights."""
        family, spec = weight_map.family, _with_ties_found(spec, weights)
        config = {**family.defaults, **own_config}
        paths = files.matching(folder, (*files.COMPANIONS, files.MODULE_CONFIGS))
        for path in paths:
            files.check_size(path)
        sentence = read_sentence_settings(folder, spec.context)
        tokenizers = read_tokenizers(folder, config.get("tokenizer_class") or family.tokenizer, sentence.lower_case)
        # Older checkpoints keep their decoding settings in config.json.
        generation = files.read_json(folder / "generation_config.json") or config
        generation = {"decoder_start_token_id": config.get("decoder_start_token_id"), **generation}
        with files.reading(folder):
            companions = {path.relative_to(folder): path.read_bytes() for path in paths}
        return cls(folder, own_config, generation, spec, weights, spare, weight_map, tokenizers, sentence, companions)

    @cached_property
    def plan(self) -> Plan:
        return make_plan(self.spec)

    @property
    def family(self) -> Family:
        return self.weight_map.family

    def with_spec(self, spec: Spec) -> "Checkpoint":
        """The same tokenizer and settings, for a network of this shape. It has no weights yet."""
        if same_model(spec, self.spec):
            return replace(self, spec=spec, weights={})
        config = config_for(spec) | {"tokenizer_class": self.config.get("tokenizer_class") or self.family.tokenizer}
        if spec.labels == self.spec.labels:
            config |= {key: self.config[key] for key in LABEL_SETTINGS if key in self.config}
        generation = {Path("generation_config.json"): files.json_bytes(self.generation)}  # it may be from config.json
        return replace(self.assemble(config, generation | self.companions, {}), spec=spec)

    def network(self, device: torch.device, dtype: torch.dtype = torch.float32, copy: bool = False) -> Transformer:
        """Weights that are stored as `dtype` stay mapped on the CPU, unless they are to be a `copy` that may change."""
        network = skeleton(self.spec)
        for name, _ in list(network.named_parameters()):  # lists a tied tensor once
            module, _, kind = name.rpartition(".")
            layout = torch.contiguous_format if copy else torch.preserve_format
            tensor = self.weights[name].to(device, dtype, copy=copy, memory_format=layout)
            setattr(network.get_submodule(module), kind, torch.nn.Parameter(tensor))
        network.tie_weights()
        return network.eval()


def _understand(family: Family, config: Config, stored: Weights) -> tuple[Spec, WeightMap]:
    """Take the architecture that the config names. Where it names no head, take the head that is stored."""
    ending = class_ending(family, config)
    if ending == "Model":
        for architecture in family.architectures.values():
            spec, weight_map = spec_and_map(family, architecture, config, len(stored))
            if not weight_map.missing(stored):
                return spec, weight_map
    return spec_and_map(family, family.architectures[ending], config, len(stored))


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
