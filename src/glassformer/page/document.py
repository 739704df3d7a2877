"""The page as one HTML document that fetches nothing. The server sends the same one, with no content."""

import json
import re
from base64 import b64encode
from hashlib import sha256
from importlib.resources import files
from string import Template
from typing import Any

_FOLDER = files("glassformer.page")
_IMPORT = re.compile(r'(from )"\./([\w.-]+)";')


def document(entry: str, content: Any = None) -> str:
    """`entry` is "main" for the explorer, with its traces as `content`, or "course" for the lessons."""
    # Each module becomes a data: URL. Those have no folder, so the modules find one another through an import map.
    modules = {
        f"page/{name}": "data:text/javascript;base64," + _base64(_IMPORT.sub(r'\1"page/\2";', source).encode())
        for name, source in _modules(f"{entry}.js").items()
    }
    scripts = {"imports": json.dumps({"imports": modules}), "start": f'import "page/{entry}.js";'}
    allowed = " ".join(f"'sha256-{_base64(sha256(script.encode()).digest())}'" for script in scripts.values())
    return Template((_FOLDER / "index.html").read_text(encoding="utf-8")).substitute(
        scripts,
        policy=f"default-src 'none'; script-src data: {allowed}; style-src 'unsafe-inline'; img-src data:"
        + "; connect-src 'self'" * (content is None),
        styles="\n".join(_sources("styles", ".css").values()),
        content=to_json(content).replace("<", "\\u003c"),  # or a text could close the script element
    )


def to_json(content: Any) -> str:
    return json.dumps(content, separators=(",", ":"))


def _modules(entry: str) -> dict[str, str]:
    """Those that it imports, itself among them."""
    sources, needed = _sources("scripts", ".js"), [entry]
    for name in needed:
        needed += [other for _, other in _IMPORT.findall(sources[name]) if other not in needed]
    return {name: sources[name] for name in needed}


def _sources(folder: str, ending: str) -> dict[str, str]:
    found = sorted((_FOLDER / folder).iterdir(), key=lambda file: file.name)
    return {file.name: file.read_text(encoding="utf-8") for file in found if file.name.endswith(ending)}


def _base64(content: bytes) -> str:
    return b64encode(content).decode()
