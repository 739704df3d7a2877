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
    site: Annotated[Path | None, Option(metavar="DIR", help="Write static files for a web host instead.")] = None,
    model: Annotated[
        list[str] | None,
        Option("--model", "-m", metavar="MODEL", help="A small model of yours, to run in the page. May be repeated."),
    ] = None,
    recorded: Annotated[bool, Option("--recorded", help="A small file, with recordings and no models.")] = False,
    texts: Annotated[Path | None, Option("--lessons", metavar="DIR", help="Your own lessons.")] = None,
    copy: Annotated[Path | None, Option(metavar="DIR", help="Copy the lessons to a new folder, to edit.")] = None,
    engine: Engine = "auto",
) -> None:
    """Write the course, the explorer and the built-in models as one file that works offline."""
    if copy is not None:
        if output or site or model or recorded or texts or engine != "auto":
            raise GlassformerError("--copy only copies the lessons. Leave out -o, --lessons and the other options.")
        _copy(copy.expanduser())
        return
    if site and (output or recorded):
        raise GlassformerError("--site writes a folder with the models. Leave out -o and --recorded, or --site.")
    output = (output or Path("course.html")).expanduser()
    if output.suffix.lower() != ".html":
        raise GlassformerError(f"The course is a page, so {output.name} should end in .html.")

    from glassformer.lessons import publishing
    from glassformer.lessons.course import Library
    from glassformer.lessons.markdown import read_lessons

    course, library = read_lessons((texts or TEXTS).expanduser()), Library(model or (), engine)
    if site:
        publishing.write_as_site(site := site.expanduser(), course, library)
        notice(f"Wrote {site}. Open its index.html in a browser, or put the folder on any web host.")
        return
    (publishing.write_recorded if recorded else publishing.write_file)(output, course, library)
    notice(f"Wrote {output} ({output.stat().st_size / 1e6:.0f} MB). Open it in a browser.")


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
