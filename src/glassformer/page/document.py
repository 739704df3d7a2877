"""The page as one HTML document that fetches nothing. The server sends the same one, with no content."""

import html
import json
from base64 import b64encode
from collections.abc import Mapping
from hashlib import sha256
from importlib.resources import files
from string import Template
from typing import Any

from glassformer.page.linking import link

_FOLDER = files("glassformer.page")
_PART = '<script type="application/json" id="{}">{}</script>\n'


class Parts(dict[str, str]):
    """What is large, and read only when it is needed: pieces of JSON, by name. A name changes with its content."""

    def add(self, content: Any) -> str:
        text = _inside_a_script(content)
        self[name := sha256(text.encode()).hexdigest()[:16]] = text
        return name


def document(
    entry: str,
    content: Any = None,
    title: str = "Glassformer",
    *,
    models: Any = None,
    parts: Mapping[str, str] | None = None,
    folder: str = "",
) -> str:
    """`entry` is "explorer", with its traces as `content`, or "course" for the lessons.

    `models` run in the page. The parts that they name come at the document's end, or else lie in a `folder` beside it.
    """
    script, styles = link(f"{entry}/main.js"), sorted((_FOLDER / "styles").iterdir(), key=lambda file: file.name)
    digest = b64encode(sha256(script.encode()).digest()).decode()
    rules = [
        "default-src 'none'",
        f"script-src 'sha256-{digest}'" + " 'wasm-unsafe-eval'" * bool(models) + " 'self'" * bool(folder),
        "style-src 'unsafe-inline'",
        "img-src data:",
        *(["worker-src blob:"] if models else ["connect-src 'self'"] if content is None else []),
    ]
    return Template((_FOLDER / "index.html").read_text(encoding="utf-8")).substitute(
        entry=entry,
        title=html.escape(title),
        policy="; ".join(rules),
        styles="\n".join(file.read_text(encoding="utf-8") for file in styles if file.name.endswith(".css")),
        content=_inside_a_script(content),
        models=_inside_a_script(models),
        script=script,
        folder=folder,
        parts="".join(_PART.format(*one) for one in (parts or {}).items()),
    )


def to_json(content: Any) -> str:
    return json.dumps(content, separators=(",", ":"))


def _inside_a_script(content: Any) -> str:
    return to_json(content).replace("<", "\\u003c")  # or a text could close the script element
