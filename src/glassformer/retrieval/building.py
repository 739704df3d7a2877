"""Making an index, or bringing one up to date. The old one stands until the new one is all on disk."""

import json
import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from uuid import uuid4

import numpy as np
from filelock import FileLock, Timeout

from glassformer import atomic
from glassformer.checkpoints.files import json_bytes
from glassformer.checkpoints.hub import lasting_name
from glassformer.data.text_files import TextFile, accessing, read_text
from glassformer.engines.interface import Floats
from glassformer.errors import GlassformerError, log, needing_memory, once_each
from glassformer.model import Model
from glassformer.progress import Progress
from glassformer.retrieval import index
from glassformer.retrieval.index import CONTENTS, DATA_FILE, MOST_PASSAGES, Document, Index
from glassformer.retrieval.passages import Passage, passages
from glassformer.tasks.embeddings import embed, unit_length
from glassformer.tasks.search import warn_if_not_for_search

SUFFIXES = (".txt", ".text", ".md", ".markdown", ".rst")

_MOST_TOKENS = 256  # in a passage: a longer one's vector blurs
_AT_ONCE = 64  # passages
_LOCK = ".index.lock"
_KINDS = ("vectors", "passages", "starts")


def find_documents(paths: Sequence[Path], out: Path) -> list[Path]:
    """A file that is named counts whatever its ending. Hidden folders and files are passed over."""
    found, others = [], Counter[str]()
    for path in paths:
        with accessing(path):
            path = path.resolve(strict=True)
        found += [] if path.is_dir() else [path]
        for root, folders, names in os.walk(path, onerror=_pass_over) if path.is_dir() else ():
            others["hidden"] += sum(name.startswith(".") and not _is_ours(name, root, out) for name in folders + names)
            folders[:] = [name for name in folders if not name.startswith(".") and Path(root, name) != out.resolve()]
            others["links to folders"] += sum(Path(root, name).is_symlink() for name in folders)
            shown = (name for name in names if not name.startswith(".") and not _is_ours(name, root, out))
            for file in (Path(root, name) for name in shown):
                if file.suffix.lower() in SUFFIXES:
                    found.append(file)
                else:
                    others[file.suffix.lower() or "with no ending"] += 1
    if others := +others:
        listing = ", ".join(f"{count:,} {kind}" for kind, count in others.most_common(8))
        log.warning("Only %s are read. Left out: %s%s.", ", ".join(SUFFIXES), listing, ", and more" * (len(others) > 8))
    if not found:
        raise GlassformerError(
            f"There is no text or Markdown file in {', '.join(map(str, paths))}. Name some that are."
        )
    return sorted(set(found))


def openings(documents: Sequence[Path], encoding: str | None = None) -> list[str]:
    """Of some documents from all over the list: enough to tell their language."""
    found: list[str] = []
    for path in filter(Path.is_file, documents[:: len(documents) // 100 + 1]):
        with suppress(GlassformerError), TextFile(path, encoding).open() as lines:
            found += filter(str.strip, [lines.read(2000)])
    return found or [documents[0].name]


def build(model: Model, documents: Sequence[Path], folder: Path, encoding: str | None = None) -> dict[str, int]:
    """Files that the index has from earlier runs stay in it while they exist. Returns what was done, in counts.

    The `encoding` is that of these documents, which are then read again: an earlier run may have misread them.
    """
    embed(model.checkpoint, model.engine(), [])  # refuses a model that cannot
    warn_if_not_for_search(model.checkpoint)
    with _claimed(folder) as staging:
        if old := Index(folder) if (folder / CONTENTS).exists() else None:
            old.check_made_by(model)
        builder = _Builder(model, folder, old)
        contents = builder.write(dict.fromkeys(documents, encoding), staging / (data := uuid4().hex))
        for kind in _KINDS:
            replaced = Path(f"{old.data}.{kind}") if old else None  # of another name, so that both can stand
            atomic.install(staging / f"{data}.{kind}", folder / f"{data}.{kind}", replaced)
        atomic.write_whole(folder / CONTENTS, json_bytes(contents | {"data": data}), folder / CONTENTS)
        counts = builder.counts
        del old, builder  # Windows deletes no file that is mapped
        for path in folder.iterdir():
            if DATA_FILE.fullmatch(path.name) and path.stem != data:
                with suppress(OSError):
                    path.unlink()
    return counts


class _Builder:
    def __init__(self, model: Model, folder: Path, old: Index | None) -> None:
        self.model, self.folder, self.old = model, folder.resolve(), old
        self.earlier = {old.path_of(document): (document, rows) for document, rows in old.rows()} if old else {}
        self.counts = dict.fromkeys(("files", "read", "unreadable", "removed", "passages", "embedded"), 0)
        self._said: set[str] = set()
        self.tokenizer, settings = model.checkpoint.tokenizers.source, model.checkpoint.sentence
        around = len(self.tokenizer.ids(settings.prompts.get("document", "")))
        self.size = max(min(settings.max_tokens or model.plan.context, _MOST_TOKENS) - around, 1)

    def write(self, documents: Mapping[Path, str | None], data: Path) -> dict[str, object]:
        """`documents` come with their encodings, where those were given. Returns the index's contents."""
        paths, listed, width = sorted({*documents, *filter(Path.is_file, self.earlier)}), [], 0
        with ExitStack() as stack:
            vectors, lines, starts = (stack.enter_context(data.with_suffix(f".{kind}").open("wb")) for kind in _KINDS)
            progress = stack.enter_context(Progress())
            for number, path in enumerate(paths):
                if (opened := self._open(path, documents.get(path))) is None:
                    continue
                document, found, known = opened
                if self.counts["passages"] + len(found) > MOST_PASSAGES:
                    raise GlassformerError(
                        f"An index holds {MOST_PASSAGES:,} passages. Make several, each of fewer files."
                    )
                for first in range(0, len(found), _AT_ONCE):
                    progress.advance((number + first / len(found)) / len(paths), f"{number:,} of {len(paths):,} files")
                    rows = self._vectors(chunk := found[first : first + _AT_ONCE], known)
                    width = rows.shape[1]
                    vectors.write(rows.astype("<f4").tobytes())
                    for passage in chunk:
                        starts.write(lines.tell().to_bytes(8, "little"))
                        lines.write(json.dumps(passage._asdict(), ensure_ascii=False).encode() + b"\n")
                listed.append(document)
                self.counts["passages"] += len(found)
            starts.write(lines.tell().to_bytes(8, "little"))
        if not self.counts["passages"]:
            raise GlassformerError("These files hold no text. Name others.")
        if gone := sorted(self.earlier.keys() - set(paths)):
            log.warning("Files that are gone leave the index: %d, such as %s.", len(gone), gone[0])
        self.counts |= {"files": len(listed), "removed": len(gone)}
        return {
            "format_version": index.FORMAT_VERSION,
            "model": lasting_name(self.model.name),
            "fingerprint": index.fingerprint(self.model.checkpoint),
            "width": width,
            "documents": [asdict(one) for one in listed],
        }

    def _open(self, path: Path, encoding: str | None) -> tuple[Document, list[Passage], dict[str, int]] | None:
        """With the old index's row for each text that it has of this file."""
        document, rows = self.earlier.get(path, (None, range(0)))
        before = [self.old.passage(row) for row in rows] if self.old else []
        known = {passage.text: row for passage, row in zip(before, rows, strict=True)}
        if document and document.is_as(path) and not encoding:
            return document, before, known
        try:
            with accessing(path):
                facts = path.stat()  # first, in case it changes while it is read
            name = index.relative(path, self.folder)
            if not path.is_file() or name != name.encode(errors="replace").decode():
                raise GlassformerError(f"{path} is no plain file, or its name is not valid Unicode. Rename it.")
            with needing_memory(f"the text of {path}"):
                text = read_text(path, encoding)
                found = list(islice(passages(text, self.tokenizer, self.size), MOST_PASSAGES + 1))
        except GlassformerError as error:
            log.warning("Left out: %s", error)
            self.counts["unreadable"] += 1
            return None
        self.counts["read"] += 1
        return Document(name, facts.st_size, facts.st_mtime_ns, len(found)), found, known

    def _vectors(self, chunk: list[Passage], known: dict[str, int]) -> Floats:
        new = [passage.text for passage in chunk if passage.text not in known]
        with once_each(self._said):
            made = iter(unit_length(embed(self.model.checkpoint, self.model.engine(), new, "document", "windows")))
        self.counts["embedded"] += len(new)
        return np.stack(
            [self.old.vectors[known[text]] if self.old and text in known else next(made) for _, text in chunk]
        )


@contextmanager
def _claimed(folder: Path) -> Iterator[Path]:
    """Keeps other runs out, and gives a folder to write in."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / _LOCK, blocking=False):
            for leftover in folder.glob(f"{atomic.STAGING}index-*"):  # of a run that was killed
                shutil.rmtree(leftover, ignore_errors=True)
            with tempfile.TemporaryDirectory(dir=folder, prefix=f"{atomic.STAGING}index-") as staging:
                yield Path(staging)
    except Timeout as error:
        raise GlassformerError(f"Another run is writing to {folder}. Wait for it, or choose another --out.") from error
    except OSError as error:
        raise GlassformerError(
            f"Cannot write to {folder}: {error.strerror}. Any earlier index there is whole."
        ) from error


def _is_ours(name: str, root: str, out: Path) -> bool:
    return (name in (CONTENTS, _LOCK) or bool(DATA_FILE.fullmatch(name))) and Path(root) == out.resolve()


def _pass_over(error: OSError) -> None:
    log.warning("Left out: cannot read %s: %s.", error.filename, error.strerror)
