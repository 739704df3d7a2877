"""The page as one HTML document that fetches nothing. The server sends the same one, with no traces in it."""

import json
import re
from base64 import b64encode
from collections.abc import Sequence
from hashlib import sha256
from importlib.resources import files
from string import Template
from typing import Any

_FOLDER = files("glassformer.page")


def document(traces: Sequence[dict[str, Any]] = ()) -> str:
    # Each module becomes a data: URL. Those have no folder, so the modules find one another through an import map.
    modules = {
        f"page/{name}": "data:text/javascript;base64," + _base64(re.sub(r'(from) "\./', r'\1 "page/', source).encode())
        for name, source in _sources("scripts", ".js").items()
    }
    scripts = {"imports": json.dumps({"imports": modules}), "start": 'import "page/main.js";'}
    allowed = " ".join(f"'sha256-{_base64(sha256(script.encode()).digest())}'" for script in scripts.values())
    return Template((_FOLDER / "index.html").read_text(encoding="utf-8")).substitute(
        scripts,
        policy=f"default-src 'none'; script-src data: {allowed}; style-src 'unsafe-inline'; img-src data:"
        + "; connect-src 'self'" * (not traces),
        styles="\n".join(_sources("styles", ".css").values()),
        traces=to_json(traces).replace("<", "\\u003c"),  # or a text could close the script element
    )


def to_json(content: Any) -> str:
    return json.dumps(content, separators=(",", ":"))


def _sources(folder: str, ending: str) -> dict[str, str]:
    found = sorted((_FOLDER / folder).iterdir(), key=lambda file: file.name)
    return {file.name: file.read_text(encoding="utf-8") for file in found if file.name.endswith(ending)}


def _base64(content: bytes) -> str:
    return b64encode(content).decode()
