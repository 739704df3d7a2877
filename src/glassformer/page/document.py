"""The page as one HTML document that fetches nothing. The server sends the same one, with no content."""

import html
import json
import posixpath
import re
from base64 import b64encode
from hashlib import sha256
from importlib.resources import files
from string import Template
from typing import Any

_FOLDER = files("glassformer.page")
_IMPORT = re.compile(r'from "(\.[\w./-]+)";')


def document(entry: str, content: Any = None, title: str = "Glassformer") -> str:
    """`entry` is "explorer", with its traces as `content`, or "course" for the lessons."""
    # Each module becomes a data: URL. Those have no folder, so the modules find one another through an import map.
    modules = {
        f"page/{name}": "data:text/javascript;base64," + _base64(source.encode())
        for name, source in _modules(f"{entry}/main.js").items()
    }
    scripts = {"imports": json.dumps({"imports": modules}), "start": f'import "page/{entry}/main.js";'}
    styles = sorted((_FOLDER / "styles").iterdir(), key=lambda file: file.name)
    allowed = " ".join(f"'sha256-{_base64(sha256(script.encode()).digest())}'" for script in scripts.values())
    return Template((_FOLDER / "index.html").read_text(encoding="utf-8")).substitute(
        scripts,
        title=html.escape(title),
        policy=f"default-src 'none'; script-src data: {allowed}; style-src 'unsafe-inline'; img-src data:"
        + "; connect-src 'self'" * (content is None),
        styles="\n".join(file.read_text(encoding="utf-8") for file in styles if file.name.endswith(".css")),
        content=to_json(content).replace("<", "\\u003c"),  # or a text could close the script element
    )


def to_json(content: Any) -> str:
    return json.dumps(content, separators=(",", ":"))


def _modules(entry: str) -> dict[str, str]:
    """The sources of a module and of all that it imports, with those imports named as in the import map."""
    sources, needed = {}, [entry]
    for name in needed:
        sources[name] = (_FOLDER / "scripts" / name).read_text(encoding="utf-8")
        for relative in _IMPORT.findall(sources[name]):
            other = posixpath.normpath(f"{name}/../{relative}")
            sources[name] = sources[name].replace(f'from "{relative}";', f'from "page/{other}";')
            needed += [other] * (other not in needed)
    return sources


def _base64(content: bytes) -> str:
    return b64encode(content).decode()
