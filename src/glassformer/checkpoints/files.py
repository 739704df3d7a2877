"""The files of a checkpoint: their names, and reading JSON and weights from them."""

import json
import math
import zipfile
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import safe_open

from glassformer.checkpoints.arrays import BF16, FP8, Arrays, as_arrays
from glassformer.errors import GlassformerError, blaming, needing_memory

MOST_SETTINGS_BYTES = 200_000_000  # of each file other than weights

CONFIG = "config.json"
UNFINISHED = {"model_type": "unfinished-save"}  # stands in for the config while a model's files are replaced
# In order of preference.
WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json")
ADAPTER_CONFIG, ADAPTED = "adapter_config.json", "adapted_model.json"  # peft's, and ours
ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
ADAPTER_FILES = (ADAPTER_CONFIG, ADAPTED, *ADAPTER_WEIGHTS)
VOCABULARIES = (
    *("vocab.txt", "vocab.json", "merges.txt", "spiece.model", "sentencepiece.bpe.model", "tokenizer.model"),
    *("source.spm", "target.spm", "target_vocab.json"),
)
_TOKENIZER_SETTINGS = ("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "chat_template.jinja")
TOKENIZER = ("tokenizer.json", *VOCABULARIES, *_TOKENIZER_SETTINGS)
SETTINGS = (
    *("generation_config.json", *_TOKENIZER_SETTINGS),
    *("modules.json", "sentence_bert_config.json", "config_sentence_transformers.json"),
)
_HOLDERS = ("state_dict", "model_state_dict", "model", "module")  # of the weights, where a trainer saved more
MODULE_CONFIGS = "[0-9]_*/config.json"  # one folder for each sentence-transformers module
# All else that goes with the weights and their config.
COMPANIONS = ("tokenizer.json", *VOCABULARIES, *SETTINGS)

_TYPES: dict[str, Any] = {f"{kind}{bits}": f"<{kind.lower()}{bits // 8}" for kind in "FIU" for bits in (8, 16, 32, 64)}
_TYPES |= {"BF16": BF16, "BOOL": bool, "C64": "<c8"}
_TYPES |= dict.fromkeys(("F8_E4M3", "F8_E5M2", "F8_E8M0", "F8_E4M3FNUZ", "F8_E5M2FNUZ"), FP8)


def reading(path: Path) -> AbstractContextManager[None]:
    return blaming(f"Cannot read {path}", "It may be damaged or cut short: download or copy it again.")


def check_size(path: Path) -> None:
    if path.stat().st_size > MOST_SETTINGS_BYTES:
        raise GlassformerError(
            f"{path} is past the limit of {MOST_SETTINGS_BYTES / 1e6:.0f} MB. Use another checkpoint."
        )


def read_json(path: Path, kind: type = dict) -> Any:
    """The file's content, or an empty `kind` if there is no such file."""
    if not path.is_file():
        return kind()
    check_size(path)
    with reading(path):
        content = json.loads(path.read_bytes())
        if not isinstance(content, kind):
            raise ValueError(f"it holds a {type(content).__name__}, not a {kind.__name__}")
        return content


def inside(folder: Path, name: str) -> Path:
    """A path that a checkpoint names. It may not point out of its folder."""
    if Path(name).anchor or ".." in Path(name).parts:
        raise GlassformerError(f"{folder} refers to {name!r}, outside its folder. Use another checkpoint.")
    return folder / name


def matching(folder: Path, patterns: tuple[str, ...]) -> list[Path]:
    return [path for pattern in patterns for path in folder.glob(pattern) if path.is_file()]


def write_all(folder: Path, contents: Mapping[Path, bytes]) -> None:
    for name, content in contents.items():
        path = inside(folder, str(name))
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)


def json_bytes(content: object) -> bytes:
    return json.dumps(content, indent=2, ensure_ascii=False).encode() + b"\n"


def holds_adapter(folder: Path) -> bool:
    """And no whole model."""
    return (folder / ADAPTER_CONFIG).is_file() and not ((folder / CONFIG).is_file() and matching(folder, WEIGHTS))


def holds_model(folder: Path) -> bool:
    return (folder / CONFIG).is_file() or (folder / ADAPTER_CONFIG).is_file()


def read_companions(folder: Path) -> dict[Path, bytes]:
    paths = matching(folder, (*COMPANIONS, MODULE_CONFIGS))
    for path in paths:
        check_size(path)
    with reading(folder):
        return {path.relative_to(folder): path.read_bytes() for path in paths}


def weight_files(folder: Path, names: tuple[str, ...] = WEIGHTS) -> list[Path]:
    """The one file of weights, or the shards that an index lists."""
    path = next((folder / name for name in names if (folder / name).is_file()), None)
    if path is None:
        whole = (name for name in names if not name.endswith(".json"))
        raise GlassformerError(f"{folder} has no weights. It needs {' or '.join(whole)}.")
    if path.suffix != ".json":
        return [path]
    with reading(path):
        return [inside(folder, name) for name in sorted(set(read_json(path)["weight_map"].values()))]


class FileStamps(NamedTuple):
    folder: Path
    stamps: list[tuple[int, ...]]  # they change when the weights or their config are written


def stamp_files(folder: Path) -> FileStamps:
    return FileStamps(folder, stamps_of([folder / CONFIG, *weight_files(folder)]))


def stamps_of(paths: list[Path]) -> list[tuple[int, ...]]:
    states = (path.stat() for path in paths if path.is_file())
    return [(one.st_ino, one.st_size, one.st_mtime_ns, one.st_ctime_ns) for one in states]


def read_weights(folder: Path, names: tuple[str, ...] = WEIGHTS) -> Arrays:
    """Every tensor, memory-mapped: a page is read when it is first used."""
    arrays: Arrays = {}
    for path in weight_files(folder, names):
        with reading(path), needing_memory(f"the model's weights, which take {_megabytes(path)} in {path.name}"):
            arrays |= _map_safetensors(path) if path.suffix == ".safetensors" else _map_pickled(path)
    return arrays


def _megabytes(path: Path) -> str:
    return f"{path.stat().st_size / 1e6:,.0f} MB"


def _map_safetensors(path: Path) -> Arrays:
    """For NumPy the library would copy. It does check that the tensors fill the file to its end, with no gaps."""
    arrays: Arrays = {}
    with safe_open(path, "numpy") as file:
        unread = np.asarray(np.memmap(path, mode="c"))
        for name in reversed(file.offset_keys()):
            if (stored_as := (about := file.get_slice(name)).get_dtype()) not in _TYPES:
                raise GlassformerError(f"{name} is stored as {stored_as}, a quantised type. Choose the model in bf16.")
            kind, shape = np.dtype(_TYPES[stored_as]), about.get_shape()
            start = len(unread) - math.prod(shape) * kind.itemsize
            unread, arrays[name] = unread[:start], unread[start:].view(kind).reshape(shape)
    return dict(sorted(arrays.items()))


def _map_pickled(path: Path) -> Arrays:
    """With weights_only, a pickle's code never runs. Only PyTorch's zip format can be mapped."""
    import torch

    found = torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    return as_arrays(next((found[key] for key in _HOLDERS if isinstance(found.get(key), Mapping)), found))
