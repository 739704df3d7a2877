"""Writing a checkpoint to a folder, in fp32: in its family's layout, or as an adapter in peft's."""

import tempfile
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.numpy import save_file

from glassformer import atomic
from glassformer.checkpoints import files
from glassformer.checkpoints.arrays import Arrays, widened
from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.families import with_model_type
from glassformer.checkpoints.peft_layout import as_stored
from glassformer.errors import GlassformerError, needing_memory


@needing_memory("the model's weights in fp32, as they are saved")
def save(checkpoint: Checkpoint, folder: Path) -> None:
    """Whole, with any adapter merged in. A model already in `folder` is replaced, once the new one is all on disk."""
    config = {key: value for key, value in checkpoint.config.items() if key != "torch_dtype"} | {"dtype": "float32"}
    tensors = {name: widened(tensor).copy() for name, tensor in checkpoint.spare.items()}
    tensors |= checkpoint.weight_map.theirs(checkpoint.arrays)
    if checkpoint.plan.head.kind == "none":
        tensors = {name.removeprefix(checkpoint.family.prefix): tensor for name, tensor in tensors.items()}
    _write(folder, {files.CONFIG: config}, checkpoint.companions, files.WEIGHTS[0], tensors)


def check_spares_adapters(checkpoint: Checkpoint, folder: Path) -> None:
    if files.holds_adapter(folder):
        raise GlassformerError(f"{folder} holds an adapter, and saving would replace it. Choose a new folder.")
    check_spares_base(checkpoint, folder)


def check_spares_base(checkpoint: Checkpoint, folder: Path) -> None:
    """A folder of the base's name would hide a built-in model, or one from the hub."""
    if checkpoint.adapter and Path(checkpoint.adapter.base).resolve() == folder.resolve():
        raise GlassformerError(f"The adapter needs its base, and {folder} would replace it. Choose another folder.")


def save_adapter(checkpoint: Checkpoint, folder: Path) -> None:
    settings, own, tensors = as_stored(checkpoint)
    configs = {files.ADAPTER_CONFIG: settings, files.ADAPTED: own}
    _write(folder, configs, checkpoint.companions, files.ADAPTER_WEIGHTS[0], tensors)


def _write(folder: Path, configs: dict[str, Any], companions: dict[Path, bytes], weights: str, tensors: Arrays) -> None:
    """The first of `configs` is the one by which programs know the folder."""
    small_files = {Path(name): files.json_bytes(content) for name, content in configs.items()} | companions
    try:
        earlier = _earlier_model(folder)
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=atomic.STAGING) as name:
            files.write_all(staging := Path(name), small_files)
            save_file(tensors, staging / weights, metadata={"format": "pt"})
            _swap_in(staging, [*small_files, Path(weights)], folder, earlier)
    except (OSError, SafetensorError) as error:
        raise GlassformerError(f"Cannot save to {folder}: {error}. Choose another folder.") from error


def _swap_in(staging: Path, names: list[Path], folder: Path, earlier: set[Path]) -> None:
    """Wherever this is cut short, the folder holds the old model, the new one, or a config that no program takes."""
    config, weights = names[0], names[-1]
    old_weights = files.matching(folder, (str(weights), *files.WEIGHTS, *files.ADAPTER_WEIGHTS))
    main_file = old_weights[0] if old_weights else folder / weights
    stale = earlier - {folder / name for name in names}  # they would be read as part of the new model
    changed = [name for name in names if name != weights and not _is_same(staging / name, folder / name)]
    if not changed and not stale:  # as for a run's next best model
        atomic.install(staging / weights, folder / weights, main_file)
        return
    old_config = (folder / config).read_bytes() if folder / config in earlier else None
    atomic.write_whole(folder / config, files.json_bytes(files.UNFINISHED), main_file)
    try:
        atomic.install(staging / weights, folder / weights, main_file)
    except OSError:
        if old_config is not None:
            atomic.write_whole(folder / config, old_config, main_file)
        raise
    for path in stale:
        path.unlink()
    for name in [*(name for name in changed if name != config), config]:
        (folder / name).parent.mkdir(exist_ok=True)
        atomic.install(staging / name, folder / name, folder / weights)


def _is_same(new: Path, old: Path) -> bool:
    return old.is_file() and old.read_bytes() == new.read_bytes()


def _earlier_model(folder: Path) -> set[Path]:
    """The files of the model or adapter in a folder. Files of these names that belong to neither are someone's own."""
    found = files.matching(folder, (files.CONFIG, files.WEIGHTS[0], *files.COMPANIONS))
    if files.holds_adapter(folder):
        return {*found, *files.matching(folder, files.ADAPTER_FILES)}
    if found and "model_type" not in with_model_type(files.read_json(folder / files.CONFIG)):
        raise GlassformerError(f"{found[0]} is not part of a model, and saving would replace it. Choose a new folder.")
    return set(found)
