"""An index: passages and their vectors in a folder. docs/retrieval.md states the format."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from glassformer.checkpoints.arrays import widened
from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.files import read_json
from glassformer.decoding.scores import best, check_finite
from glassformer.engines.interface import Floats
from glassformer.errors import GlassformerError, blaming, check_count, log
from glassformer.model import Model
from glassformer.retrieval.passages import Passage
from glassformer.tasks.search import query_vector

FORMAT_VERSION = 1
CONTENTS = "index.json"
MOST_PASSAGES = 2_000_000
DATA_FILE = re.compile(r"[0-9a-f]{32}\.(vectors|passages|starts)")


@dataclass(frozen=True)
class Found:
    file: str
    line: int
    text: str
    score: float


@dataclass(frozen=True)
class Document:
    path: str  # from the index's folder, so that both can move together
    size: int
    modified: int  # in nanoseconds
    passages: int

    def is_as(self, path: Path) -> bool:
        return path.is_file() and (self.size, self.modified) == ((facts := path.stat()).st_size, facts.st_mtime_ns)


class Index:
    def __init__(self, folder: Path) -> None:
        self.folder, contents = folder, _contents(folder)
        with self._reading():
            self.model, self._fingerprint = str(contents["model"]), contents["fingerprint"]
            self.documents = [Document(**one) for one in contents["documents"]]
            self._ends = np.cumsum([one.passages for one in self.documents])  # of each document's rows
            count, self.data = int(self._ends[-1]), folder / str(contents["data"])
            if not DATA_FILE.fullmatch(f"{contents['data']}.vectors"):
                raise ValueError("it names files that are not its own")
            self.vectors = np.memmap(f"{self.data}.vectors", "<f4", "r").reshape(count, contents["width"])
            self._starts = np.memmap(f"{self.data}.starts", "<i8", "r").reshape(count + 1)
            self._lines = np.memmap(f"{self.data}.passages", np.uint8, "r").reshape(int(self._starts[-1]))

    def path_of(self, document: Document) -> Path:
        return Path(os.path.normpath(self.folder.resolve() / document.path))

    def rows(self) -> Iterator[tuple[Document, range]]:
        return ((one, range(end - one.passages, end)) for one, end in zip(self.documents, self._ends, strict=True))

    def passage(self, row: int) -> Passage:
        with self._reading():
            return Passage(**json.loads(self._lines[self._starts[row] : self._starts[row + 1]].tobytes()))

    def check_made_by(self, model: Model) -> None:
        if fingerprint(model.checkpoint) != self._fingerprint:
            raise GlassformerError(
                f"The index in {self.folder} was made with {self.model} as it was then, and {model.name} gives other "
                "vectors. Name that model with -m, or make a new index in another folder."
            )

    def search(self, model: Model, query: str, top: int) -> list[Found]:
        self.check_made_by(model)
        return self.nearest(query_vector(model.checkpoint, model.engine(), query), top)

    def nearest(self, vector: Floats, top: int) -> list[Found]:
        """Exactly, by cosine."""
        check_count("top", top)
        check_finite(scores := np.asarray(self.vectors) @ vector, "scores in this index")
        found, changed = [], dict[str, None]()
        for row in best(scores, top).tolist():
            document = self.documents[int(self._ends.searchsorted(row, side="right"))]
            name = relative(path := self.path_of(document), Path.cwd(), inside=True)
            changed |= {} if document.is_as(path) else {name: None}
            found.append(Found(name, *self.passage(row), float(scores[row])))
        if changed:
            log.warning("Changed or gone since it was indexed, so run index again: %s", ", ".join(changed))
        return found

    def _reading(self) -> Any:
        return blaming(f"The index in {self.folder} is damaged", "Make it again in a new folder.")


def fingerprint(checkpoint: Checkpoint) -> str:
    """Of what decides the vectors: the pooling, the prompts and the beginning of each of the first stack's tensors."""
    settings, stack = checkpoint.sentence, checkpoint.plan.first_stack.name
    digest = hashlib.sha256(json.dumps([settings.pooling, settings.prompts.get("document", "")]).encode())
    for name, tensor in sorted(checkpoint.arrays.items()):
        if name.startswith(stack):
            digest.update(widened(tensor[:4]).astype("<f4").tobytes())
    return digest.hexdigest()[:32]


def relative(path: Path, start: Path, inside: bool = False) -> str:
    """Absolute where it is on another drive or, if it is to be `inside`, where it is not."""
    if path.anchor != start.anchor or (inside and not path.is_relative_to(start)):
        return str(path)
    return Path(os.path.relpath(path, start)).as_posix()


def _contents(folder: Path) -> Any:
    if (
        not (contents := read_json(folder / CONTENTS, object))
        or not isinstance(contents, dict)
        or "fingerprint" not in contents
    ):
        raise GlassformerError(f"{folder} holds no index. Make one in a new folder: glassformer index PATH --out DIR")
    if (version := contents.get("format_version")) != FORMAT_VERSION:
        raise GlassformerError(f"The index in {folder} is in format {version}. Upgrade Glassformer to use it.")
    return contents
