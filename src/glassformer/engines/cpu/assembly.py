"""From a part of a program to what the compiled step runs: records, which name offsets into one block of weights.

Small instructions are folded into their neighbours on the way, so that threads wait for one another less often.
"""

from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from glassformer.checkpoints.arrays import BF16, Arrays, as_bf16, widened
from glassformer.engines.cpu import layout
from glassformer.engines.cpu.embedding import OPS as EMBEDDING_OPS
from glassformer.engines.cpu.layout import (
    FLOAT,
    FUNCTIONS,
    GROUP,
    INSTRUCTION,
    PANEL,
    Activation,
    Needs,
    Tasks,
    padded,
)
from glassformer.engines.cpu.memory import Memory
from glassformer.engines.cpu.outliers import balancing_factors, loud_channels, neuron_boosts
from glassformer.engines.cpu.packing import Matrix, Packer
from glassformer.engines.cpu.products.formats import Format, Rounded
from glassformer.engines.cpu.recipes import Recipe, exact_format
from glassformer.engines.interface import Floats
from glassformer.engines.program import Instruction, Part, Program, Slot, untapped

_TASKS = {"matmul": Tasks.PANELS, "store": Tasks.HEADS, "attend": Tasks.HEADS, "group": Tasks.ONE}  # or else ROWS


class Assembled(NamedTuple):
    records: np.ndarray  # of INSTRUCTION
    weights: Memory
    functions: list[str]  # that the records number
    columns: int  # of the work array
    grouped_columns: int  # and of the experts'


def assemble(program: Program, part: str, weights: Arrays, recipe: Recipe) -> Assembled:
    assembler = _Assembler(weights, recipe, program.parts[part])
    instructions = untapped(program.parts[part].instructions)
    for step, after in zip(instructions, [*instructions[1:], {"op": None}], strict=True):
        if step["op"] == "matmul":
            assembler.linear(step, after if after["op"] == "activate" else None)
        elif step["op"] in ("absorb", "expand"):
            assembler.by_head(step)
        elif step["op"] in ("store", "attend"):
            assembler.on_cache(step, program.parts["memory" if step.get("cross") else part].slots)
        elif step["op"] not in (*EMBEDDING_OPS, "activate"):
            assembler.on_rows(step)
    records, functions = _records(assembler.steps)
    # One more cache line, so that the rows of a tile do not compete for the same cache sets.
    return Assembled(records, assembler.packer.pack(), functions, *(columns + 16 for columns in assembler.columns))


def _records(steps: list[Instruction]) -> tuple[np.ndarray, list[str]]:
    records, numbers, last = np.zeros(len(steps), INSTRUCTION), dict[str, int](), None
    for record, step in zip(records, steps, strict=True):
        op = step.pop("op")
        tasks = _TASKS.get(op, Tasks.ROWS)
        are_both_on_rows = last is not None and last not in _TASKS and op not in _TASKS
        follows = are_both_on_rows or (last, op) == ("store", "attend")
        usual: Instruction = {"kernel": f"{op}.run", "tasks": tasks, "needs": Needs.SAME_TASK if follows else Needs.ALL}
        for field, value in (usual | step).items():
            record[field] = numbers.setdefault(value, len(numbers) + 1) if field in FUNCTIONS else value
        last = op
    return records, list(numbers)


class _Assembler:
    def __init__(self, tensors: Arrays, recipe: Recipe, part: Part) -> None:
        self.tensors, self.recipe = tensors, recipe
        self.columns = [part.columns, part.grouped_columns]
        self.packer = Packer(recipe.cpu)
        self.steps: list[Instruction] = []
        self._rooms: dict[tuple[int, int, bool], int] = {}  # for rounded rows, by their source, size and array
        self._gains = np.ones(0)  # of the latest norm
        self._boosts: Floats | None = None  # of the neurons that the next matmul reads

    def on_rows(self, instruction: Instruction) -> None:
        step = dict(instruction)
        if step["op"] == "norm":
            self._gains = self.tensors[step["weight"]]
            step["weight"] = self.packer.vector(self._gains)
            step["bias"] = self.packer.vector(self.tensors[step["bias"]]) if step["bias"] else 0
            step["vector_bytes"] = 3 * padded(step["size"]) * FLOAT  # with the factors that may follow
        if step["op"] == "route":
            step["bias"] = self.packer.vector(self._bias(step["bias"], step["experts"]))
            step["sigmoid"] = step.pop("scoring") == "sigmoid"
        self.steps.append(step)

    def on_cache(self, instruction: Instruction, slots: list[Slot]) -> None:
        kind, last = self.recipe.cache, self.steps[-1]
        before = sum(heads * layout.head_numbers(*shape) for heads, *shape in slots[: instruction["slot"]])
        step: Instruction = instruction | {"slot": before * kind.dtype.itemsize, "number_bytes": kind.dtype.itemsize}
        step |= {name: f"{kind.name}.{name}" for name in ("multiply", "write_cache", "read_cache")}
        if step["op"] == "store" and last["op"] == "rotate":  # that is of these keys, and of any queries before them
            self.steps.pop()
            step |= {name: last[name] for name in ("angles", "turned", "interleaved")}
            step["heads"] = last["heads"] - step["kv_heads"]
        if step["op"] == "attend" and step["latent"]:
            step |= {"kernel": "attend_to_latents.run", "multiply_fp32": "fp32.multiply"}
        if buckets := step.pop("buckets", None):
            step |= {
                "bias": self.packer.vector(self.tensors[step["bias"]][list(buckets)].T),
                "reach": len(buckets) // 2,
            }
        self.steps.append(step)

    def linear(self, step: Instruction, activate: Instruction | None) -> None:
        """A matmul does the activation that follows it."""
        parts = [self.tensors[name] for name in step["weights"]]
        biases = [self._bias(name, len(part)) for name, part in zip(step["biases"], parts, strict=True)]
        fields: Instruction = {name: step[name] for name in ("source", "target", "add", "grouped") if name in step}
        kind = exact_format(parts) if step.get("exact") else self.recipe.format_of(step["weights"], parts)
        loud = loud_channels(self.tensors[step["gains"]]) if step.get("gains") and kind != exact_format(parts) else []
        picked, factor = self._set_apart(loud, step["source"], inputs := parts[0].shape[1])
        if isinstance(kind, Rounded):
            factors = balancing_factors(parts) / (1 if self._boosts is None else self._boosts)
            fields["source"] = self._quantised(step["source"], factors, kind, step.get("grouped", False))
            factor = (1 if factor is None else factor) / factors

        each, self._boosts = len(parts) // step.get("experts", 1), None
        experts = [parts[first : first + each] for first in range(0, len(parts), each)]
        if activate:
            fields |= {
                "activation": Activation[activate["activation"].upper().replace("-", "_")],
                "gated": activate["gated"],
            }
            if isinstance(kind, Rounded):
                self._boosts = neuron_boosts(experts, self._gains if len(self._gains) == inputs else np.ones(inputs))
        if activate or "experts" in step:
            self._matmul([[[part] for part in own] for own in experts], kind, np.stack(biases), factor, **fields)
        else:
            self._side_by_side(step, parts, biases, kind, factor, fields)
        if loud:
            self._exact([part[:, loud] for part in parts], source=picked, target=step["target"], add=True)

    def _set_apart(self, channels: list[int], source: int, inputs: int) -> tuple[int, Floats | None]:
        """Moves them out of the source, to meet exact weights. Returns their new column, and a 0 for each among 1s."""
        if not channels:
            return 0, None
        picking, picked = (np.arange(inputs) == np.c_[channels]).astype(np.float32), self._reserve(len(channels))
        self._exact([picking], source=source, target=picked)
        self._exact([-picking.T], source=picked, target=source, add=True)
        return picked, 1 - picking.sum(axis=0)

    def _side_by_side(
        self, step: Instruction, parts: Matrix, biases: Matrix, kind: Format, factor: Floats | None, fields: Instruction
    ) -> None:
        """Layers that fill whole panels may each have a format of their own."""
        kinds = [kind] * len(parts)
        if isinstance(kind, Rounded) and not any(len(part) % PANEL for part in parts):
            kinds = [self.recipe.format_of([name], [part]) for name, part in zip(step["weights"], parts, strict=True)]
        for own, same in groupby(range(len(parts)), kinds.__getitem__):
            places = [*same]
            bias = np.concatenate([biases[place] for place in places])
            self._matmul([[[parts[place] for place in places]]], own, bias[None], factor, **fields)
            fields = fields | {"target": fields["target"] + len(bias), "needs": Needs.NOTHING}

    def by_head(self, step: Instruction) -> None:
        """`absorb` or `expand`, as a small matmul for each head. Each writes over the padding of the one before."""
        for head, rows in enumerate(np.split(widened(weight := self.tensors[step["weight"]]), step["heads"])):
            keys, matrix = rows[: -step["value_size"]], rows[-step["value_size"] :]
            if step["op"] == "absorb":
                beside = np.zeros((keys.shape[1], step["turned"]))
                matrix = np.block([[keys.T, beside], [np.zeros((step["turned"], len(keys))), np.eye(step["turned"])]])
            outputs, inputs = matrix.shape
            fields = {"source": step["source"] + head * inputs, "target": step["target"] + head * outputs}
            fields["needs"] = Needs.NOTHING if head and not outputs % PANEL else Needs.ALL
            self._exact([as_bf16(matrix) if weight.dtype == BF16 else widened(matrix)], **fields)

    def _exact(self, parts: Matrix, **fields: Any) -> None:
        self._matmul([[parts]], exact_format(parts), np.zeros((1, sum(map(len, parts)))), None, **fields)

    def _matmul(
        self, experts: list[list[Matrix]], kind: Format, biases: np.ndarray, factor: Floats | None, **step: Any
    ) -> None:
        """`biases` has a row for each matrix."""
        outputs, inputs = biases.shape[1], experts[0][0][0].shape[1]
        panels, strip_bytes = padded(outputs) // PANEL, kind.strip_bytes(inputs)
        whole = np.pad(biases, [(0, 0), (0, -outputs % PANEL)]).reshape(len(experts), -1, panels, PANEL)
        step |= {"op": "matmul", "multiply": f"{kind.name}.multiply", "size": inputs, "outputs": outputs}
        step |= {"panels": panels, "strip_bytes": strip_bytes, "quarter_bytes": len(biases) * panels * strip_bytes}
        step["weight"] = self.packer.matrices(experts, kind, factor)
        step["bias"] = self.packer.vector(whole.swapaxes(1, 2)) if biases.any() else 0  # in the order of the panels
        self.steps.append(step)

    def _quantised(self, source: int, factors: Floats, kind: Rounded, grouped: bool) -> int:
        """Where these columns will be once they are rounded."""
        size, last = len(factors), self.steps[-1] if self.steps else {}
        columns = kind.row_bytes(size, self.recipe.cpu) // FLOAT
        if (source, size, grouped) not in self._rooms:
            self._rooms[source, size, grouped] = self._reserve(columns, grouped)
        room = self._rooms[source, size, grouped]
        if last.get("op") == "dispatch":  # a token is rounded once, before it is copied to its experts
            self.steps.pop()
            rounded = self._quantised(last["source"], factors, kind, False)
            self.steps.append(last | {"source": rounded, "target": room, "size": columns})
            return room
        if last.get("target") != source or _rounds_on_the_way(last) != size:
            self.steps.append({"op": "quantise", "target": source, "size": size})
        self.steps[-1] |= {
            "quantised": room,
            "group_bytes": kind.row_bytes(GROUP, self.recipe.cpu),
            "factors": self.packer.vector(factors),
            "quantise": f"{kind.name}.quantise",
        }
        return room

    def _reserve(self, columns: int, grouped: bool = False) -> int:
        self.columns[grouped] += padded(columns)
        return self.columns[grouped] - padded(columns)

    def _bias(self, name: str | None, size: int) -> np.ndarray:
        return widened(self.tensors[name]) if name else np.zeros(size, np.float32)


def _rounds_on_the_way(step: Instruction) -> int:
    """How many columns of its result an instruction can round too."""
    if step["op"] == "attend" and not step["latent"] and not step["heads"] // step["kv_heads"] * step["size"] % GROUP:
        return step["heads"] * step["size"]
    if step["op"] == "norm":
        return step["size"]
    return step["outputs"] if step.get("activation") else 0
