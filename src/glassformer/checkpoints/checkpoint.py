"""A checkpoint, read from a folder."""

import hashlib
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from glassformer.checkpoints import files
from glassformer.checkpoints.adapter import Adapter
from glassformer.checkpoints.arrays import Arrays, Either, Tensors, are_equal, as_arrays, as_tensors, widened
from glassformer.checkpoints.configs import (
    LABEL_SETTINGS,
    class_ending,
    config_for,
    described,
    same_model,
    spec_and_map,
)
from glassformer.checkpoints.families import family_of, with_model_type
from glassformer.checkpoints.families.family import Config, Family
from glassformer.checkpoints.sentence_settings import SentenceSettings, read_sentence_settings, settings_above
from glassformer.checkpoints.tokenizer_files import Tokenizers, read_tokenizers
from glassformer.checkpoints.weights import WeightMap, standard_names
from glassformer.errors import GlassformerError
from glassformer.nn.planning import make_plan
from glassformer.nn.spec import Spec
from glassformer.plan import Plan


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    config: Config  # as in config.json
    generation: Config  # as in generation_config.json
    spec: Spec
    stored: Either  # by our names: views of the mapped files, in their own type, or the tensors of a network
    spare: Arrays  # by their names
    weight_map: WeightMap
    tokenizers: Tokenizers
    sentence: SentenceSettings
    companions: dict[Path, bytes]  # the tokenizer's and other small files, to be saved as they were read
    adapter: Adapter | None = None  # its factors are not in `stored`, and are in `arrays` and `weights`

    @classmethod
    def read(cls, folder: Path) -> "Checkpoint":
        own_config = with_model_type(files.read_json(folder / files.CONFIG))
        if own_config == files.UNFINISHED:
            raise GlassformerError(
                f"Saving to {folder} was cut short, so it holds parts of two models. Save or train again."
            )
        family = family_of(own_config)
        stored, outer = standard_names(family, files.read_weights(folder)), settings_above(folder)
        has_head = not family.prefix or not all(name.startswith(family.prefix) for name in stored)
        with files.reading(folder / files.CONFIG):
            # sentence-transformers leaves the head out, and may keep the name of the class that had it.
            is_for_vectors = outer or (folder / "modules.json").is_file()
            if is_for_vectors and not has_head and class_ending(family, own_config) == "ForMaskedLM":
                own_config = {**own_config, "architectures": [f"{family.class_prefix}Model"]}
            spec, weight_map = _understand(family, {**family.defaults, **own_config}, stored)
        weights, spare = weight_map.ours(stored)
        checkpoint = cls._around(folder, own_config, spec, weight_map, weights, spare)
        if outer:
            return replace(cls.assemble(own_config, checkpoint.companions | outer, weights), folder=folder, spare=spare)
        return checkpoint

    @classmethod
    def assemble(cls, config: Config, companions: Mapping[Path, bytes], weights: Either) -> "Checkpoint":
        """A checkpoint that is not on disk yet. `weights` go by our names."""
        with tempfile.TemporaryDirectory() as folder:
            files.write_all(Path(folder), companions)
            return cls._around(Path(folder), config, *described(config), weights, {})

    @classmethod
    def _around(
        cls, folder: Path, own_config: Config, spec: Spec, weight_map: WeightMap, weights: Either, spare: Arrays
    ) -> "Checkpoint":
        """Add the small files in `folder` to the weights."""
        family, spec = weight_map.family, _with_ties_found(spec, weights)
        config = {**family.defaults, **own_config}
        companions = files.read_companions(folder)
        sentence = read_sentence_settings(folder, spec.context)
        tokenizers = read_tokenizers(folder, config.get("tokenizer_class") or family.tokenizer, sentence.lower_case)
        # Older checkpoints keep their decoding settings in config.json.
        generation = files.read_json(folder / "generation_config.json") or config
        generation = {"decoder_start_token_id": config.get("decoder_start_token_id"), **generation}
        return cls(folder, own_config, generation, spec, weights, spare, weight_map, tokenizers, sentence, companions)

    @cached_property
    def plan(self) -> Plan:
        return make_plan(self.spec)

    @property
    def arrays(self) -> Arrays:
        return as_arrays(self._merged)

    @cached_property
    def weights(self) -> Tensors:
        """The same for PyTorch."""
        return as_tensors(self._merged)

    @cached_property
    def _merged(self) -> Either:
        return self.adapter.merged_into(as_arrays(self.stored)) if self.adapter else self.stored

    @property
    def fingerprint(self) -> str:
        """Of a few rows from all over each tensor, which any further training would change."""
        digest = hashlib.sha256()
        for _, x in sorted(as_arrays({**self.stored, **(self.adapter.factors if self.adapter else {})}).items()):
            digest.update(widened(x[:: len(x) // 8 + 1]).astype("<f4").tobytes())
        return digest.hexdigest()[:32]

    @property
    def family(self) -> Family:
        return self.weight_map.family

    @property
    def closing_tokens(self) -> list[int]:
        """What a decoder's tokenizer puts after a text, as BERT's does for most Chinese GPT-2s. A prompt goes on, so
        it is read without them, and writing ends at them.
        """
        writes_on = self.plan.kind == "decoder" and self.plan.head.kind == "next-token"
        return self.tokenizers.source.frame[1] if writes_on else []

    def with_thinking(self, thinking: bool | None) -> "Checkpoint":
        """The same, with a chat template that does so."""
        if thinking is None or (template := self.tokenizers.chat_template) is None:
            return self
        template = template.with_thinking(thinking)
        companions = self.companions | {Path("chat_template.jinja"): template.source.encode()}
        return replace(self, tokenizers=replace(self.tokenizers, chat_template=template), companions=companions)

    def with_spec(self, spec: Spec) -> "Checkpoint":
        """The same tokenizer and settings, for a network of this shape. It has no weights yet."""
        if same_model(spec, self.spec):
            return replace(self, spec=spec, stored={}, adapter=None)
        config = config_for(spec) | {"tokenizer_class": self.config.get("tokenizer_class") or self.family.tokenizer}
        if spec.labels == self.spec.labels:
            config |= {key: self.config[key] for key in LABEL_SETTINGS if key in self.config}
        generation = {Path("generation_config.json"): files.json_bytes(self.generation)}  # it may be from config.json
        return replace(self.assemble(config, generation | self.companions, {}), spec=spec)


def _understand(family: Family, config: Config, stored: Arrays) -> tuple[Spec, WeightMap]:
    """Take the architecture that the config names. Where it names no head, take the head that is stored."""
    ending = class_ending(family, config)
    if ending == "Model":
        for architecture in family.architectures.values():
            spec, weight_map = spec_and_map(family, architecture, config, len(stored))
            if not weight_map.missing(stored):
                return spec, weight_map
    return spec_and_map(family, family.architectures[ending], config, len(stored))


def _with_ties_found(spec: Spec, weights: Either) -> Spec:
    """Tables count as one if they hold the same numbers, whatever the config says."""

    def same(first: str, second: str) -> bool:
        if first not in weights or second not in weights:
            return False
        return are_equal(*as_arrays({name: weights[name] for name in (first, second)}).values())

    return replace(
        spec,
        shared_embeddings=spec.kind != "encoder-decoder" or same("encoder.tokens.weight", "decoder.tokens.weight"),
        tied_head=spec.scores_tokens and same("head.output.weight", f"{list(spec.stacks)[-1]}.tokens.weight"),
    )
