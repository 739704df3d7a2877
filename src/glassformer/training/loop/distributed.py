"""The processes of a run: one, or as many as `torchrun` started."""

import logging
import os
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import nn

from glassformer.engines.machine import torch_device
from glassformer.errors import GlassformerError, log

Value = TypeVar("Value")

_PATIENCE = timedelta(hours=12)  # the others wait while one tokenises a corpus


@dataclass(frozen=True)
class World:
    device: torch.device
    rank: int = 0
    size: int = 1  # the world size: how many processes there are
    leads_machine: bool = True

    @property
    def leads(self) -> bool:
        """The leader, rank 0, decides, validates, saves and speaks."""
        return self.rank == 0

    def decide(self, decision: Callable[[], Value]) -> Value:
        """Only the leader works it out, and all get the result."""
        box: list[Any] = [decision() if self.leads else None]
        if self.size > 1:
            dist.broadcast_object_list(box)
        return box[0]

    def gather(self, value: Value) -> list[Value]:
        """Each process's, in the order of their ranks."""
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values

    def add_up(self, *values: float) -> list[float]:
        """Each value's sum over all processes. It is also a place where all wait for the last."""
        if self.size == 1:
            return list(values)
        sums = torch.tensor(values, dtype=torch.float64, device=self.device)
        dist.all_reduce(sums)
        return sums.tolist()

    def share_gradients(self, module: nn.Module) -> nn.Module:
        """All begin with the same weights. Sending them round would copy those that are only mapped."""
        if self.size == 1:
            return module
        # Unless it looks for unused weights, DDP regroups the gradients after its first step. A resumed run would then
        # add them up in another order, and round differently. The sum of two is the same in any order.
        return nn.parallel.DistributedDataParallel(module, init_sync=False, find_unused_parameters=self.size > 2)

    def holding_gradients(self, shared: Any, more_to_come: bool) -> AbstractContextManager[object]:
        return shared.no_sync() if self.size > 1 and more_to_come else nullcontext()


@contextmanager
def join_world(device: str) -> Iterator[World]:
    chosen = torch_device(device)
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield World(chosen)
        return
    local_rank, is_ours = int(os.environ.get("LOCAL_RANK", "0")), not dist.is_initialized()
    if chosen.type == "cuda":
        chosen = torch.device("cuda", local_rank)
        torch.cuda.set_device(chosen)
    if is_ours:
        with _blaming_the_link(
            "The processes cannot reach each other",
            "On each machine, set GLOO_SOCKET_IFNAME (NCCL_SOCKET_IFNAME for GPUs) to the interface that leads to the "
            "others.",
        ):
            dist.init_process_group("nccl" if chosen.type == "cuda" else "gloo", timeout=_PATIENCE)
    world = World(chosen, dist.get_rank(), dist.get_world_size(), leads_machine=local_rank == 0)

    def only_the_leader(record: logging.LogRecord) -> bool:
        return world.leads

    log.addFilter(only_the_leader)
    try:
        with _blaming_the_link(
            "Contact with another process was lost",
            "If that one failed, its own output says why. To go on from the last save, repeat the command with "
            "--resume on every machine.",
        ):
            yield world
    finally:
        log.removeFilter(only_the_leader)
        if is_ours:
            dist.destroy_process_group()


@contextmanager
def _blaming_the_link(what: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        # Gloo raises plain RuntimeErrors, which only the place in its source tells from any other.
        from_gloo = re.search(r"\[[^]]*gloo.transport[^]]*\] (.*)", str(error))
        if not from_gloo and not isinstance(error, dist.DistNetworkError):
            raise
        cause = re.split(r"\. |\n", from_gloo[1] if from_gloo else str(error))[0]
        raise GlassformerError(f"{what}: {cause}. {remedy}") from error
