"""The `lessons` command."""

import shutil
from pathlib import Path
from typing import Annotated

from typer import Option

from glassformer.cli.options import Engine
from glassformer.cli.output import notice
from glassformer.errors import GlassformerError
from glassformer.lessons import TEXTS


def lessons(
    *,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="F", help="The file to write; course.html if left out.")
    ] = None,
    texts: Annotated[Path | None, Option("--lessons", metavar="DIR", help="Your own lessons.")] = None,
    copy: Annotated[Path | None, Option(metavar="DIR", help="Copy the lessons to a new folder, to edit.")] = None,
    engine: Engine = "auto",
) -> None:
    """Write the course as one file that works offline."""
    if copy is not None:
        if output or texts or engine != "auto":
            raise GlassformerError("--copy only copies the lessons. Leave out -o, --lessons and --engine.")
        _copy(copy.expanduser())
        return
    output = (output or Path("course.html")).expanduser()
    if output.suffix.lower() != ".html":
        raise GlassformerError(f"The course is a page, so {output.name} should end in .html.")

    from glassformer.atomic import write_whole
    from glassformer.lessons.course import offline
    from glassformer.lessons.markdown import read_lessons
    from glassformer.page.document import document

    course = offline(read_lessons((texts or TEXTS).expanduser()), engine)
    write_whole(output, document("course", course).encode())
    notice(f"Wrote {output}. Open it in a browser.")


def _copy(folder: Path) -> None:
    """File by file, since an installed package may be read-only and its copy must not be."""
    try:
        folder.mkdir(parents=True)
        for path in TEXTS.glob("*/*.md"):
            (folder / path.parent.name).mkdir(exist_ok=True)
            shutil.copyfile(path, folder / path.relative_to(TEXTS))
    except OSError as error:
        raise GlassformerError(f"Cannot make {folder}: {error.strerror}. Name a new folder.") from error
    notice(f"Edit the files in {folder}, then give it to `lessons` or `serve` with --lessons.")
