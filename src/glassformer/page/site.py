"""The page as static files, for any web host or a USB stick: index.html, and a script for each part."""

import json
import re
from pathlib import Path

from glassformer.atomic import write_whole
from glassformer.errors import GlassformerError
from glassformer.page.document import Parts

PARTS = "parts"  # the folder

_OURS = b'<meta name="generator" content="Glassformer" />'
_PART_FILE = re.compile(r"[0-9a-f]{16}\.js")


def check_site(folder: Path) -> None:
    index = folder / "index.html"
    if folder.is_file():
        raise GlassformerError(f"{folder} is a file. Name a folder for the site.")
    if index.is_file() and (_OURS not in (page := index.read_bytes()) or f'data-parts="{PARTS}"'.encode() not in page):
        raise GlassformerError(f"{index} is another page, which would be lost. Name another folder.")


def write_site(folder: Path, index: str, parts: Parts) -> None:
    """An earlier site there works until the new index is in place. Files that are not its own stay."""
    check_site(folder)
    try:
        (folder / PARTS).mkdir(parents=True, exist_ok=True)
        main_file = folder / "index.html"
        for name, text in parts.items():
            script = f"document.currentScript.textContent = {json.dumps(text)};\n"
            write_whole(folder / PARTS / f"{name}.js", script.encode(), main_file)
        write_whole(main_file, index.encode(), main_file)
        for path in (folder / PARTS).iterdir():
            if _PART_FILE.fullmatch(path.name) and path.stem not in parts:
                path.unlink()
    except OSError as error:
        raise GlassformerError(f"Cannot write {folder}: {error.strerror}. Choose another place.") from error
