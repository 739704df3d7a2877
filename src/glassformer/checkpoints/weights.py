"""Translating between a checkpoint's tensors and ours, in both directions, by a family's table."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np

from glassformer.checkpoints.arrays import FLOAT_TYPES, FP8, Arrays, are_equal, widened
from glassformer.checkpoints.families.family import FP8_REMEDY, Architecture, Config, Family, Names, name_pattern
from glassformer.errors import GlassformerError
from glassformer.plan import Plan, Shape, tensor_shapes

# What DataParallel, torch.compile, FSDP and their like put into names, at any depth.
_WRAPPERS = re.compile(r"(?<![^.])(module|_orig_mod|_forward_module|_\w+_wrapped_module)\.")


def standard_names(family: Family, stored: Arrays) -> Arrays:
    """The trained tensors, under the names that the family's table uses."""
    renamed: Arrays = {}
    for name, tensor in _unwrapped(stored, family.top_level).items():
        name = family.standard(re.sub(r"\.gamma$", ".weight", re.sub(r"\.beta$", ".bias", name)))
        if not _matches(name, family.derived):
            respelled = family.respell(name, tensor)
            if twice := [name for name in respelled if name in renamed]:
                raise _mismatch("hold two of", twice)
            renamed |= respelled
    return renamed


def _unwrapped(stored: Arrays, top_level: set[str]) -> Arrays:
    """A model that was saved from inside another module has that module's name for it before every name."""
    names = [_WRAPPERS.sub("", name) for name in stored]
    while len(outer := {name.partition(".")[0] for name in names}) == 1:
        inner = [name.partition(".")[2] for name in names]
        holds_model = any(name.partition(".")[0] in top_level - {""} for name in inner)
        if outer <= {*top_level, "encoder", "decoder"} and not holds_model:  # our own layout may have one stack alone
            break
        names = inner
    return dict(zip(names, stored.values(), strict=True)) if len(set(names)) == len(names) else stored


@dataclass(frozen=True)
class WeightMap:
    family: Family
    parts: dict[str, dict[str, Shape]]  # their tensor -> the tensors of ours that it holds, in order
    ties: Names
    spare: list[str]  # patterns
    experts: int  # in a stacked tensor

    @classmethod
    def of(cls, family: Family, architecture: Architecture, config: Config, plan: Plan) -> "WeightMap":
        names = family.names(plan) | architecture.names
        parts: dict[str, dict[str, Shape]] = {}
        for ours, shape in tensor_shapes(plan).items():
            pattern, numbers = name_pattern(ours)
            module, _, kind = pattern.rpartition(".")
            theirs = names.get(pattern) or f"{names[module]}.{kind}"
            parts.setdefault(theirs.format(**numbers), {})[ours] = shape
        spare = [pattern.format(layers=plan.layers) for pattern in family.spare]
        experts = max((len(mixture.experts) for mixture in plan.mixtures.values()), default=1)
        return cls(family, parts, family.ties(config, architecture.ties), spare, experts)

    def missing(self, stored: Arrays) -> list[str]:
        present = self.with_ties(stored)
        return [name for name in self.parts if name not in present and name != self.family.optional_row]

    def ours(self, stored: Arrays) -> tuple[Arrays, Arrays]:
        """Our tensors as views of theirs, and their spare ones. Every tensor must be accounted for."""
        used = {*self.parts, *self.ties.values()}
        unused = {name: tensor for name, tensor in stored.items() if name not in used}
        if in_fp8 := [name for name, tensor in stored.items() if tensor.dtype == FP8]:
            raise GlassformerError(f"{in_fp8[0]} is stored in fp8. {FP8_REMEDY}")
        if missing := self.missing(stored):
            raise _mismatch("lack", missing)
        if unexplained := [name for name in unused if not _matches(name, self.spare)]:
            raise _mismatch("hold more than it explains:", unexplained)

        stored = self.with_ties(stored)
        weights: Arrays = {}
        for name, parts in self.parts.items():
            shapes = list(parts.values())
            shape = (sum(part[0] for part in shapes), *shapes[0][1:])
            tensor = stored[name] if name in stored else np.zeros((1, *shape), np.float32)
            if tensor.shape != (expected := self._stored_shape(name, shape)):
                raise _mismatch("hold", [f"{name} of shape {list(tensor.shape)}, not {list(expected)}"])
            if tensor.dtype not in FLOAT_TYPES:
                raise _mismatch("hold", [f"{name} as {tensor.dtype}, a quantised type"])
            tensor = tensor.T if _matches(name, self.family.transposed) else tensor.reshape(shape)
            weights |= dict(zip(parts, np.split(tensor, np.cumsum([part[0] for part in shapes])[:-1]), strict=True))
        return weights, unused

    def theirs(self, weights: Arrays) -> Arrays:
        """Their tensors, in fp32 and each in memory of its own. A tied tensor is stored once."""
        stored = {
            name: self._as_stored(name, np.concatenate([widened(weights[ours]) for ours in parts]))
            for name, parts in self.parts.items()
        }
        for copy, origin in self.ties.items():
            if origin not in stored:
                stored[origin] = stored.pop(copy)
            elif are_equal(stored[copy], stored[origin]):
                del stored[copy]
        return stored

    def _stored_shape(self, name: str, shape: Shape) -> Shape:
        if name == self.family.optional_row:
            return (1, *shape)
        if _matches(name, self.family.stacked):
            return (self.experts, shape[0] // self.experts, *shape[1:])
        return shape[::-1] if _matches(name, self.family.transposed) else shape

    def _as_stored(self, name: str, tensor: np.ndarray) -> np.ndarray:
        turned = tensor.T if _matches(name, self.family.transposed) else tensor
        return np.ascontiguousarray(turned).reshape(self._stored_shape(name, tensor.shape))

    def with_ties(self, stored: Arrays) -> Arrays:
        """Tied tensors may be stored under either name. One that is stored is never replaced."""
        origins = {origin: stored[copy] for copy, origin in reversed(self.ties.items()) if copy in stored} | stored
        return {copy: origins[origin] for copy, origin in self.ties.items() if origin in origins} | origins


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _mismatch(verb: str, names: list[str]) -> GlassformerError:
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return GlassformerError(
        f"The weights do not fit config.json: they {verb} {', '.join(names[:3])}{more}. "
        "Check that both files come from the same model."
    )
