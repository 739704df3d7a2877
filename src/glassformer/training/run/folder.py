"""What a run keeps in its folder, so that nothing is lost whenever it stops."""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock, Timeout
from numpy.typing import NDArray

from glassformer.atomic import STAGING, staged
from glassformer.checkpoints import files
from glassformer.checkpoints.arrays import as_arrays, as_tensors
from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.families import with_model_type
from glassformer.checkpoints.peft_layout import Stored, as_stored, on_base
from glassformer.errors import GlassformerError
from glassformer.training.loop.steps import Tally
from glassformer.training.recipe import Recipe

STATE_FORMAT = 1
STATE, METRICS, CURVE, CARD = "training-state.pt", "metrics.json", "loss.png", "README.md"
_TOKENS, _LOCK = "training-tokens-{}.bin", ".training.lock"


@dataclass
class State:
    """All that a run needs to go on, but for its data files."""

    identity: dict[str, str]  # the task, the files' digests and the options given
    layout: dict[str, Any]
    recipe: Recipe
    checkpoint: Checkpoint
    tally: Tally = field(default_factory=Tally)
    optimisers: list[dict[str, Any]] = field(default_factory=list)
    reference: dict[str, float] = field(default_factory=dict)  # for prefer: the first model's margins

    def plain(self) -> dict[str, Any]:
        """Only what torch.load takes without running code."""
        return {
            "format_version": STATE_FORMAT,
            "identity": self.identity,
            "layout": self.layout,
            "recipe": asdict(self.recipe),
            **packed(self.checkpoint),
            "reference": self.reference,
            "tally": asdict(self.tally),
            "optimisers": self.optimisers,
        }

    @classmethod
    def of(cls, plain: dict[str, Any], folder: Path) -> "State":
        checkpoint = unpacked(plain, folder)
        recipe, tally, reference = Recipe(**plain["recipe"]), Tally(**plain["tally"]), plain.get("reference", {})
        return cls(plain["identity"], plain["layout"], recipe, checkpoint, tally, plain["optimisers"], reference)


def packed(checkpoint: Checkpoint) -> dict[str, Any]:
    """To be stored or sent. Under LoRA, the frozen weights are left where they are."""
    adapter = as_stored(checkpoint) if checkpoint.adapter else None
    return {
        "config": files.json_bytes(checkpoint.config),
        "companions": {path.as_posix(): content for path, content in checkpoint.companions.items()},
        "weights": as_tensors(adapter.tensors) if adapter else dict(checkpoint.weights),
        "adapter": adapter and files.json_bytes([adapter.settings, adapter.own]),
    }


def unpacked(plain: dict[str, Any], folder: Path) -> Checkpoint:
    companions = {Path(name): content for name, content in plain["companions"].items()}
    if adapter := plain.get("adapter"):
        settings, own = json.loads(adapter)
        return on_base(Stored(settings, own, as_arrays(plain["weights"])), companions, folder)
    return Checkpoint.assemble(json.loads(plain["config"]), companions, plain["weights"])


def fingerprint(facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def has(self, name: str) -> bool:
        return (self.path / name).is_file()

    def has_finished(self, identity: dict[str, str]) -> bool:
        return not self.has(STATE) and self.metrics().get("run") == fingerprint(identity)

    def metrics(self) -> dict[str, Any]:
        """Empty unless a run of ours wrote them: other programs use the file's name too."""
        content = files.read_json(self.path / METRICS, object) if self.has(METRICS) else None
        return content if isinstance(content, dict) and {"format_version", "run"} <= content.keys() else {}

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keeps other runs out. The system frees the lock if the process is killed."""
        with self._blaming():
            if self.path.exists() and not self.path.is_dir():
                raise GlassformerError(f"{self.path} is a file. Give a folder as --out.")
            made = [folder for folder in (self.path, *self.path.parents) if not folder.exists()]
            try:
                (lock := FileLock(self.path / _LOCK)).acquire(blocking=False)
            except Timeout as error:
                raise GlassformerError(f"Another run is writing to {self.path}. Choose another --out.") from error
        try:
            yield
        finally:
            self._remove(_LOCK)  # first, so that nobody locks a file that is about to go
            lock.release()
            with suppress(OSError):  # a run that wrote nothing leaves nothing
                for folder in made:
                    folder.rmdir()

    def check_free(self, overwrite: bool) -> None:
        with self._blaming():
            found = files.matching(
                self.path,
                (STATE, files.CONFIG, *files.WEIGHTS, *files.ADAPTER_FILES, *files.COMPANIONS, METRICS, CURVE, CARD),
            )
        if not found:
            return
        is_ours = self.has(STATE) or self.has(files.ADAPTER_CONFIG)
        if not is_ours and "model_type" not in with_model_type(files.read_json(self.path / files.CONFIG)):
            raise GlassformerError(f"{found[0]} is not part of a model, and would be replaced. Choose a new folder.")
        if overwrite:
            return
        if self.has(STATE):
            raise GlassformerError(
                f"{self.path} holds an unfinished run. Go on with --resume, or replace it with --overwrite."
            )
        raise GlassformerError(f"{self.path} holds a model. Choose another --out, or replace it with --overwrite.")

    def prepare(self) -> None:
        """Clear away what a killed run was writing."""
        with self._blaming():
            with tempfile.TemporaryDirectory(dir=self.path, prefix=STAGING):  # fail now, and not after an hour
                pass
            for leftover in self.path.glob(f"{STAGING}*"):
                shutil.rmtree(leftover, ignore_errors=True)

    def read_state(self) -> dict[str, Any]:
        try:
            plain = dict(torch.load(self.path / STATE, map_location="cpu", weights_only=True))
            version = plain["format_version"]
        except Exception as error:  # a damaged archive raises anything
            raise GlassformerError(
                f"{self.path / STATE} is damaged, so the run cannot go on. Start a new one with --from {self.path}."
            ) from error
        if version != STATE_FORMAT:
            raise GlassformerError(f"The run in {self.path} is in format {version}. Upgrade Glassformer to resume it.")
        return plain

    def write_state(self, state: State) -> None:
        with self.writing(STATE) as path:
            torch.save(state.plain(), path)

    def write_tokens(self, key: str, dtype: np.dtype[np.integer], stream: Iterable[NDArray[np.int32]]) -> None:
        """`key` stands for the corpus and its tokenizer. If they have been tokenised, `stream` is not read."""
        if not self.has(_TOKENS.format(key)):
            self._remove(_TOKENS.format("*"))
            with self.writing(_TOKENS.format(key)) as path, path.open("wb") as file:
                for stretch in stream:
                    file.write(stretch.astype(dtype).tobytes())

    def map_tokens(self, key: str, dtype: np.dtype[np.integer]) -> NDArray[np.integer]:
        path = self.path / _TOKENS.format(key)
        return np.asarray(np.memmap(path, dtype, mode="r")) if path.stat().st_size else np.empty(0, dtype)

    def forget_run(self) -> None:
        """Remove what only resuming needs."""
        self._remove(STATE, _TOKENS.format("*"))

    def forget_tokens(self) -> None:
        """For a machine other than the leader's. If its disk is its own, all else in the folder is another run's."""
        self._remove(_TOKENS.format("*"))
        with suppress(OSError):
            self.path.rmdir()

    def forget_report(self) -> None:
        """Remove an earlier model's, where a run has replaced that model."""
        self._remove(METRICS, CARD, CURVE)

    def _remove(self, *patterns: str) -> None:
        for path in [path for pattern in patterns for path in self.path.glob(pattern)]:
            with suppress(OSError):  # Windows keeps a file that is mapped
                path.unlink()

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Gives a path to write to. The file takes its place only when it is whole."""
        with self._blaming():
            self.path.mkdir(parents=True, exist_ok=True)
            weights = files.matching(self.path, (*files.WEIGHTS, *files.ADAPTER_WEIGHTS, STATE))
            with staged(self.path / name, main_file=weights[0] if weights else self.path / name) as draft:
                yield draft

    @contextmanager
    def _blaming(self) -> Iterator[None]:
        try:
            yield
        except (OSError, RuntimeError) as error:  # torch.save raises the latter on a full disk
            raise GlassformerError(
                f"Cannot write to {self.path}: {error}. Check the path and the space; the last save is whole."
            ) from error
