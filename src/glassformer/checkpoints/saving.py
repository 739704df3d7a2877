"""Writing a checkpoint to a folder, in fp32 and in its family's layout."""

import shutil
import tempfile
from pathlib import Path

from safetensors import SafetensorError
from safetensors.numpy import save_file

from glassformer import atomic
from glassformer.checkpoints import files
from glassformer.checkpoints.arrays import widened
from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.families import with_model_type
from glassformer.errors import GlassformerError


def save(checkpoint: Checkpoint, folder: Path) -> None:
    """A model already in `folder` is replaced, but only once the new one is all on disk."""
    try:
        earlier = _earlier_model(folder)
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=atomic.STAGING) as staging:
            _swap_in(Path(staging), _write_files(checkpoint, Path(staging)), folder, earlier)
    except (OSError, SafetensorError) as error:
        raise GlassformerError(f"Cannot save to {folder}: {error}. Choose another folder.") from error


def _swap_in(staging: Path, names: list[Path], folder: Path, earlier: set[Path]) -> None:
    """Wherever this is cut short, the folder holds the old model, the new one, or a config that no program takes."""
    config, weights = Path(files.CONFIG), Path(files.WEIGHTS[0])
    stale = earlier - {folder / name for name in names}  # they would be read as part of the new model
    changed = [name for name in names if name != weights and not _is_same(staging / name, folder / name)]
    if not changed and not stale:  # as for a run's next best model
        atomic.move_into_place(staging / weights, folder / weights)
        return
    old_config = (folder / config).read_bytes() if folder / config in earlier else None
    atomic.write_whole(folder / config, files.json_bytes(files.UNFINISHED))
    try:
        atomic.move_into_place(staging / weights, folder / weights)
    except OSError:
        if old_config is not None:
            atomic.write_whole(folder / config, old_config)
        raise
    for path in stale:
        path.unlink()
    for name in [*(name for name in changed if name != config), config]:
        (folder / name).parent.mkdir(exist_ok=True)
        atomic.move_into_place(staging / name, folder / name)


def _is_same(new: Path, old: Path) -> bool:
    return old.is_file() and old.read_bytes() == new.read_bytes()


def _earlier_model(folder: Path) -> set[Path]:
    """The files of the model in a folder. Files of these names that belong to no model are someone's own."""
    found = files.matching(folder, (files.CONFIG, files.WEIGHTS[0], *files.COMPANIONS))
    if found and "model_type" not in with_model_type(files.read_json(folder / files.CONFIG)):
        raise GlassformerError(f"{found[0]} is not part of a model, and saving would replace it. Choose a new folder.")
    return set(found)


def _write_files(checkpoint: Checkpoint, folder: Path) -> list[Path]:
    """Returns their names."""
    config = {key: value for key, value in checkpoint.config.items() if key != "torch_dtype"} | {"dtype": "float32"}
    small_files = {Path(files.CONFIG): files.json_bytes(config)} | checkpoint.companions
    files.write_all(folder, small_files)

    tensors = {name: widened(tensor).copy() for name, tensor in checkpoint.spare.items()}
    tensors |= checkpoint.weight_map.theirs(checkpoint.arrays)
    if checkpoint.plan.head.kind == "none":
        tensors = {name.removeprefix(checkpoint.family.prefix): tensor for name, tensor in tensors.items()}
    weights = Path(files.WEIGHTS[0])
    save_file(tensors, folder / weights, metadata={"format": "pt"})
    shutil.copymode(folder / files.CONFIG, folder / weights)  # safetensors leaves it readable by its owner alone
    return [*small_files, weights]
