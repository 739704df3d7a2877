"""The page's ES modules as one plain script, which a worker can run even in a page on a disk.

It knows only the forms of import and export that those modules use.
"""

import posixpath
import re
from graphlib import TopologicalSorter
from importlib.resources import files

_SCRIPTS = files("glassformer.page") / "scripts"
_IMPORT = re.compile(r'^import (\{[^}]*\}) from "(\.[\w./-]+)";', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:async )?(?:function|class|const) (\w+))", re.MULTILINE)
_EXPORT_LIST = re.compile(r"export\{([^}]*)\};\s*$")  # it ends a vendored module


def link(entry: str) -> str:
    """An expression that runs `entry`, after all that it imports, and whose value is its exports."""
    sources, imports, needed = {}, {}, [entry]
    for name in needed:
        sources[name] = (_SCRIPTS / name).read_text(encoding="utf-8")
        imports[name] = [_resolved(name, relative) for _, relative in _IMPORT.findall(sources[name])]
        needed += [other for other in dict.fromkeys(imports[name]) if other not in needed]
    modules = "".join(_module(name, sources[name]) for name in TopologicalSorter(imports).static_order())
    return f'(() => {{\n"use strict";\nconst modules = {{}};\n{modules}return modules["{entry}"];\n}})()'


def _module(name: str, source: str) -> str:
    exports = [exported for _, exported in _EXPORT.findall(source)]
    for listed in _EXPORT_LIST.findall(source):
        exports += [f"{outer}: {inner}" for inner, outer in re.findall(r"([\w$]+) as ([\w$]+)", listed)]
    source = _IMPORT.sub(lambda found: f'const {found[1]} = modules["{_resolved(name, found[2])}"];', source)
    source = _EXPORT_LIST.sub("", _EXPORT.sub(r"\1", source))
    licence = _SCRIPTS / f"{name.removesuffix('.js')}.LICENSE"
    notice = f"/*\n{licence.read_text(encoding='utf-8')}*/\n" if licence.is_file() else ""
    return f'{notice}modules["{name}"] = (() => {{\n{source}\nreturn {{ {", ".join(exports)} }};\n}})();\n'


def _resolved(name: str, relative: str) -> str:
    return posixpath.normpath(f"{name}/../{relative}")
