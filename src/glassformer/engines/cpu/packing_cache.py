"""Keeping a part's int8 weights on disk, since rounding them again takes a second for each 100 million.

The file is a zip, whose checksums show any damage. Each block of weights is named for the address that the
instructions hold. Wider precisions are not kept: packing them is a plain copy, as quick as reading one.
"""

import hashlib
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from zipfile import ZipFile

import numpy as np
from huggingface_hub import constants

from glassformer.engines.cpu.kernel_cache import source_version
from glassformer.engines.cpu.layout import ADDRESS_FIELDS, INSTRUCTION
from glassformer.engines.cpu.packing import PackedWeights
from glassformer.engines.program import Program
from glassformer.errors import log

LEAST_BYTES = 10_000_000  # fewer are packed in no time


def kept_program(name: str, stamp: str, packed: PackedWeights, write: Callable[[], Program]) -> Program:
    """What `write` gave under this name before, if the stamp is the same. Each name has one file."""
    path = Path(constants.HF_ASSETS_CACHE, "glassformer", hashlib.sha256(ascii(name).encode()).hexdigest() + ".zip")
    stamp = f"{source_version()} {stamp}"
    with suppress(Exception):  # a damaged archive raises anything
        return _read(path, stamp, packed)
    earlier = len(packed.blocks)
    program, blocks = write(), packed.blocks[earlier:]
    if sum(map(len, blocks)) >= LEAST_BYTES:
        try:
            _write(path, stamp, program, blocks)
        except OSError as error:
            log.warning("The int8 weights could not be kept for next time: %s.", error.strerror)
    return program


def _write(path: Path, stamp: str, program: Program, blocks: Sequence[np.ndarray]) -> None:
    ends = [(columns.start, columns.stop) for columns in (program.output, program.angles)]
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with ZipFile(path, "w") as archive:
            archive.writestr("about", json.dumps([stamp, program.columns, ends]))
            archive.writestr("instructions", program.instructions.tobytes())
            for block in blocks:
                archive.writestr(str(block.ctypes.data), block.data)
    except OSError:
        path.unlink(missing_ok=True)
        raise


def _read(path: Path, stamp: str, packed: PackedWeights) -> Program:
    with ZipFile(path) as archive:
        kept_stamp, columns, ends = json.loads(archive.read("about"))
        if kept_stamp != stamp:
            raise LookupError("The model has changed.")
        instructions, moved = np.frombuffer(bytearray(archive.read("instructions")), INSTRUCTION), {0: 0}
        for name in filter(str.isdigit, archive.namelist()):
            content = np.frombuffer(archive.read(name), np.uint8)
            (block := packed.take(len(content)))[:] = content
            moved[int(name)] = block.ctypes.data
    for field in ADDRESS_FIELDS:
        instructions[field] = [moved[address] for address in instructions[field].tolist()]
    return Program(instructions, columns, slice(*ends[0]), slice(*ends[1]))
