"""A checkpoint, read from a folder."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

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
        spec = _with_ties_found(spec, weights)
        sentence = read_sentence_settings(folder, spec.context)
        tokenizers = read_tokenizers(folder, config.get("tokenizer_class") or family.tokenizer, sentence.lower_case)
        # Older checkpoints keep their decoding settings in config.json.
        generation = files.read_json(folder / "generation_config.json") or config
        generation = {"decoder_start_token_id": config.get("decoder_start_token_id"), **generation}
        with files.reading(folder):
            paths = files.matching(folder, (*files.COMPANIONS, files.MODULE_CONFIGS))
            companions = {path.relative_to(folder): path.read_bytes() for path in paths}
        return cls(folder, own_config, generation, spec, weights, spare, weight_map, tokenizers, sentence, companions)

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


def _understand(family: Family, config: Config, stored: Weights) -> tuple[Spec, WeightMap]:
    """Take the architecture that the config names. Where it names no head, take the head that is stored."""

    def plan(architecture: Architecture) -> tuple[Spec, WeightMap]:
        fields: dict[str, Any] = family.fields(config) | architecture.fields(config)
        try:
            spec = Spec(**fields, shared_embeddings=False, tied_head=False)
        except GlassformerError as error:
            raise GlassformerError(f"config.json describes no possible model: {error} Check the file.") from error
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
